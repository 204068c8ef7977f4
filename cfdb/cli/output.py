"""A query's result as a table on the screen, as CSV or JSON, or as a file.

Each result is made while the database is open and printed after it is closed, so that a pager
that waits for a key holds no lock.
"""

import sys
import tempfile
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import IO, Any

from duckdb import DuckDBPyRelation as Relation

from cfdb import progress
from cfdb.cli import messages
from cfdb.cli.options import given
from cfdb.cli.table import table_lines
from cfdb.store.engine import Connection, connect, user_errors
from cfdb.store.quoting import identifier, literal

Printer = Callable[[], None]

_COPY_OPTIONS = {
    "csv": "FORMAT csv",
    "json": "FORMAT json, ARRAY true",
    "parquet": "FORMAT parquet",
}
_TEXTS = ("varchar", "enum", "blob", "union", "variant")
_FORMULA = r"^(=|[-+@](?s:.*)[(|!])"


def prepare(connection: Connection, query: str, titled: str | None = None) -> Printer:
    """Run a query, and give what prints it. Titles are added for the items in column `titled`."""
    result = connection.sql(query)
    if result is None:
        return lambda: None
    connection.register("cfdb_result", result)
    if titled in result.columns and _has_titles(connection):
        result = connection.sql(f"""
            SELECT result.* EXCLUDE (cfdb_place), title
            FROM (SELECT row_number() OVER () AS cfdb_place, * FROM cfdb_result) result
            LEFT JOIN (SELECT item_id AS cfdb_item, any_value(title) AS title FROM items GROUP BY 1)
              ON cfdb_item = {titled}
            ORDER BY cfdb_place
        """)
    if (output := given("output")) is not None:
        return _saved(connection, result, output)
    if (form := given("format", "table")) == "table":
        return partial(_print_lines, table_lines(result.columns, _rows(result)))
    with tempfile.TemporaryDirectory(prefix="cfdb-") as folder:
        _copy(connection, result, Path(folder, "result"), form)
        return partial(_print_file, Path(folder, "result").open(encoding="utf-8", newline=""))


def show_frame(frame: Any) -> None:
    with user_errors(), connect(":memory:") as connection:
        connection.register("frame", frame)
        printer = prepare(connection, "FROM frame")
    printer()


def _rows(result: Relation) -> list[tuple[Any, ...]]:
    zoned = ["TIME ZONE" in str(kind) for kind in result.types]
    if any(zoned):  # Python's own form of a zoned time would need pytz.
        columns = (f"#{at}" + "::VARCHAR" * is_zoned for at, is_zoned in enumerate(zoned, 1))
        result = result.project(", ".join(columns))
    return result.fetchall()


def _has_titles(connection: Connection) -> bool:
    return bool(connection.execute("FROM items WHERE title IS NOT NULL LIMIT 1").fetchall())


def _saved(connection: Connection, result: Relation, path: Path) -> Printer:
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".cfdb-") as folder:
        rows = _copy(connection, result, Path(folder, "result"), path.suffix[1:].lower())
        Path(folder, "result").replace(path)
    return partial(progress.note, f"Wrote {rows:,} rows to {path}.")


def _copy(connection: Connection, result: Relation, path: Path, form: str) -> int:
    columns = "*"
    if form == "csv":
        names = connection.execute(
            f"SELECT {_defused(f'unnest({literal(result.columns)})')}"
        ).fetchall()
        columns = ", ".join(
            f"{_defused(f'#{at}') if kind.id in _TEXTS else f'#{at}'} AS {identifier(name)}"
            for at, ((name,), kind) in enumerate(zip(names, result.types, strict=True), 1)
        )
    connection.register("cfdb_output", result)
    copy = f"COPY (SELECT {columns} FROM cfdb_output) TO {literal(path)} ({_COPY_OPTIONS[form]})"
    return connection.execute(copy).fetchall()[0][0]


def _defused(text: str) -> str:
    """SQL for the text, with an apostrophe in front where a spreadsheet would run it."""
    return f"regexp_replace({text}::VARCHAR, {literal(_FORMULA)}, '''\\1')"


def _print_file(source: IO[str]) -> None:
    with source:
        safe = (messages.printable(line, keep="\n\t") for line in source)
        _print_lines(safe if sys.stdout.isatty() else source)


def _print_lines(lines: Iterable[str]) -> None:
    messages.clear()
    sys.stdout.writelines(lines)
    sys.stdout.flush()
