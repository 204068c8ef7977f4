"""The one shape that every source takes: named columns, rows in SQL, and where each row stood."""

import csv
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from itertools import count
from pathlib import Path
from typing import Any

import duckdb

from cfdb.errors import Error
from cfdb.ingest.options import Choice, Options
from cfdb.store import engine
from cfdb.store.quoting import literal

MAX_LINE_LENGTH = 1_000_000
MAX_COLUMNS = 1_000
_MEMORY_LIMIT = 4 * 2**30
_MOST_THREADS = 12  # each needs a share of that memory which it cannot spill


@dataclass(frozen=True)
class Column:
    index: int
    name: str
    type: str = "VARCHAR"

    @property
    def sql(self) -> str:
        return f"c{self.index}"

    @property
    def label(self) -> str:
        """How messages refer to it: by name, or failing that by position."""
        return quoted(self.name) if self.name else str(self.index + 1)


@dataclass(frozen=True)
class Table:
    """One file, frame or result.

    The query `rows` has the columns c0, c1… and `fault`, which says why a row could not be split
    into them. `place` words where the row with a given index stands in the source.
    """

    name: str
    columns: list[Column]
    rows: str
    place: Callable[[int], str] = lambda index: f"row {index + 1}"
    # Text and sheets, whose empty rows are layout and not data.
    is_grid: bool = False
    # Semicolons mark the countries in which 1.234 is a whole number.
    separator: str | None = None
    # Gives `rows` again, from a slower reader that copes where DuckDB's gives up.
    reread: Callable[[], str] | None = None

    def __post_init__(self) -> None:
        if len(self.columns) > MAX_COLUMNS:
            raise Error(
                f"{self.name} has {len(self.columns):,} columns, and the limit is {MAX_COLUMNS:,}. "
                "If it is a matrix, save it with a row for each user and item."
            )

    @property
    def has_header(self) -> bool:
        return any(column.name for column in self.columns)

    def where(self, index: int) -> str:
        return f"{self.name}, {self.place(index)}"

    def run(self, connection: engine.Connection, statement: Callable[[str], str]) -> list[Any]:
        """Execute a statement built around the rows."""
        try:
            return connection.execute(statement(f"({self.rows})")).fetchall()
        except duckdb.InvalidInputException as error:
            if self.reread is None:
                raise unreadable(self.name, error) from None
        return connection.execute(statement(f"({self.reread()})")).fetchall()


class Workspace:
    """One reading of a source: what was asked for, and scratch space to work in."""

    def __init__(
        self,
        connection: engine.Connection,
        folder: Path,
        choices: dict[str, Choice],
        options: Options,
    ) -> None:
        self.connection = connection
        self.choices = choices
        self.options = options
        self._folder = folder
        self._numbers = count()

    def new_name(self) -> str:
        return f"scratch_{next(self._numbers)}"

    def new_path(self) -> Path:
        return self._folder / self.new_name()

    def first(self, query: str) -> Any:
        """The first row of a query, or None."""
        return next(iter(self.connection.execute(query).fetchall()), None)

    def save(self, query: str) -> str:
        """Write a query's rows to disk; the SQL returned reads them on any connection."""
        path = self.new_path()
        self.connection.execute(copy_to(path, query))
        return parquet(path)

    def spool(self, rows: Iterable[Sequence[str | None]], width: int) -> str:
        """A table's `rows` from Python's, each of which is `width` cells and then the fault."""
        path = self.new_path()
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(rows)
        names = [*(f"c{index}" for index in range(width)), "fault"]
        return "FROM " + read_csv(path, names, f"new_line = '\\r\\n', max_line_size = {2**23}")

    def typed_table(self, name: str, relation: str, names: Sequence[str]) -> Table:
        """The table of a relation whose columns have types of their own."""
        types = self.connection.sql(f"FROM {relation}").types
        columns = [
            Column(index, names[index].strip(), str(kind)) for index, kind in enumerate(types)
        ]
        aliases = ", ".join(column.sql for column in columns)
        return Table(
            name, columns, f"SELECT *, NULL::VARCHAR AS fault FROM {relation} t({aliases})"
        )


@contextmanager
def workspace(choices: dict[str, Choice], options: dict[str, Any]) -> Iterator[Workspace]:
    """Scratch space for reading the columns whose roles are the keys of `choices`."""
    checked = Options(**options)
    with engine.scratch() as (connection, folder):
        bound_memory(connection)
        connection.execute(Path(__file__).with_name("cells.sql").read_text(encoding="utf-8"))
        yield Workspace(connection, folder, choices, checked)


def bound_memory(connection: engine.Connection) -> None:
    """Make DuckDB spill to disk long before its default, which is most of the machine's memory."""
    connection.execute(f"""
        SET memory_limit = least({_MEMORY_LIMIT},
                                 parse_formatted_bytes(current_setting('memory_limit'))) || 'B';
        SET threads = least({_MOST_THREADS}, current_setting('threads'))""")


def copy_to(path: Path, query: str) -> str:
    # Packing takes longer than the few readings of the file would save.
    plain = "COMPRESSION uncompressed, DICTIONARY_SIZE_LIMIT 0"
    return f"COPY ({query}) TO {literal(path)} (FORMAT parquet, {plain})"


def parquet(*paths: Path) -> str:
    files = literal([str(path) for path in paths])
    return f"read_parquet({files}, union_by_name = true, hive_partitioning = false)"


def read_csv(path: Path, names: Sequence[str], settings: str) -> str:
    """DuckDB's reader with every guess turned off."""
    columns = ", ".join(f"{name}: 'VARCHAR'" for name in names)
    return f"""read_csv({literal(path)}, columns = {{{columns}}}, auto_detect = false,
                        hive_partitioning = false, {settings})"""


def unreadable(name: str, error: duckdb.Error) -> Error:
    """DuckDB's complaint about a file, under the name by which the user knows it."""
    cause = str(error).splitlines()[0].split("Error: ", 1)[-1]
    cause = re.sub(r""" ?["'][^"']*scratch_\d+["']""", "", cause)
    return Error(f"{name} cannot be read: {cause}")


def cell_text(value: Any) -> str:
    """A Python value as a text file would hold it."""
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    if isinstance(value, float | Decimal) and math.isfinite(value) and value == int(value):
        return str(int(value))
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, bytes | memoryview):
        return value.hex()
    return str(value)


def quoted(text: str) -> str:
    """A user's text for a message: short, and on one line."""
    return json.dumps(text if len(text) <= 60 else text[:57] + "...", ensure_ascii=False)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed_roles(columns: dict[str, str | int]) -> str:
    return ", ".join(
        f"{role} {quoted(name) if isinstance(name, str) else name}"
        for role, name in columns.items()
    )
