"""Loading the catalogue: an id, a title, and the user's own columns, typed for filters."""

from dataclasses import dataclass
from typing import Any

from cfdb import progress
from cfdb.errors import Error
from cfdb.ingest import values
from cfdb.ingest.columns import find_columns, plain_name
from cfdb.ingest.options import Choice
from cfdb.ingest.sources import tables
from cfdb.ingest.staging import WELL_FORMED, Check, Stage, any_fails, short_id
from cfdb.ingest.table import Column, Table, bound_memory, counted, listed_roles, quoted, workspace
from cfdb.store.file import DatabaseFile
from cfdb.store.quoting import identifier, literal

_TRUE = "('true', 't', 'yes', 'y', '1', '1.0', 'on', 'available', 'in stock')"
_FALSE = "('false', 'f', 'no', 'n', '0', '0.0', 'off', 'unavailable', 'out of stock', 'sold out')"


@dataclass(frozen=True)
class ItemsSummary:
    read: int
    items: int
    merged: int  # earlier rows of an id that comes again
    skipped: int
    columns: dict[str, str | int]  # by role; positions where there is no header
    types: dict[str, str]  # of the other columns, by their stored names

    def __str__(self) -> str:
        kept = ", ".join(f"{name} ({kind})" for name, kind in self.types.items())
        return (
            f"Read {counted(self.read, 'row')}: {counted(self.items, 'item')}, "
            f"{self.merged:,} merged, {self.skipped:,} skipped.\n"
            f"Columns: {listed_roles(self.columns)}.{f' For filters: {kept}.' if kept else ''}"
        )


def load_items(
    file: DatabaseFile,
    source: Any,
    *,
    item: Choice = None,
    title: Choice = None,
    skip_bad: bool = False,
    **options: Any,
) -> ItemsSummary:
    """Replace the table `items`; an id's last row wins. `options` are the fields of Options."""
    with workspace({"item": item, "title": title}, options) as work:
        stage = Stage(work)
        names: dict[str, str] = {}
        for table in tables(source, work):
            _add(stage, table, names)
        rows = stage.rows()
        checks = [WELL_FORMED, short_id("item")]
        if "available" in names:
            unclear = f"NOT (lower(available) IN {_TRUE} OR lower(available) IN {_FALSE})"
            checks.append(Check(unclear, "available", "available", "is neither true nor false"))
        if not skip_bad:
            stage.refuse_bad(rows, checks)
        good = f"item_id IS NOT NULL AND {any_fails(checks)} IS NOT TRUE"
        read, kept, items = work.first(f"""
            SELECT count(*), count(*) FILTER ({good}), count(DISTINCT item_id) FILTER ({good})
            FROM {rows}""")
        if not items:
            raise Error("The source has no items, so the catalogue was left as it is.")
        work.connection.execute(f"""
            CREATE TABLE catalogue AS FROM {rows} WHERE {good}
            QUALIFY position = max(position) OVER (PARTITION BY item_id)""")
        typed = _typed_catalogue(stage, names)
        with file.writing(create=True) as connection:
            bound_memory(connection)
            connection.execute(f"DROP TABLE IF EXISTS items; CREATE TABLE items AS FROM {typed}")
            stored = connection.execute("DESCRIBE items").fetchall()
    types = {name: kind for name, kind, *_ in stored[2:]}
    roles = {role: name for role, name in stage.roles().items() if role != "available"}
    return ItemsSummary(read, items, kept - items, read - kept, roles, types)


def _add(stage: Stage, table: Table, names: dict[str, str]) -> None:
    """Stage a table. `names` grows to map each other column's staged name to its stored one."""
    columns = find_columns(table, stage.work.choices)
    title = f"clean_text({columns['title'].sql}::VARCHAR)" if "title" in columns else "NULL"
    cells = {"title": f"{title}::VARCHAR"}
    taken = {"item_id", "title"}
    for column in [each for each in table.columns if each not in columns.values()]:
        name = column.name or f"column{column.index + 1}"
        if plain_name(name) == "available":
            name = "available"
        while name.lower() in taken:
            name += "_2"
        taken.add(name.lower())
        if name == "available":
            columns[name] = column
            staged, cell = name, f"present({column.sql}::VARCHAR)"
        else:
            # The user's names stay out of the queries, where they could hide cfdb's own.
            staged, cell = "x" + name.lower().encode().hex(), _cell(column)
        names.setdefault(staged, name)
        cells[staged] = cell
    stage.add(table, columns, cells)


def _cell(column: Column) -> str:
    if column.type == "VARCHAR":
        return f"clean_text({column.sql})"
    if column.type in ("FLOAT", "DOUBLE"):
        return f"if(isnan({column.sql}), NULL, {column.sql})"
    return column.sql


def _typed_catalogue(stage: Stage, names: dict[str, str]) -> str:
    work = stage.work
    types = {name: kind for name, kind, *_ in work.connection.sql("DESCRIBE catalogue").fetchall()}
    selected = ["item_id", "title"]
    for staged, name in names.items():
        if staged == "available":
            value = f"lower(available) IN {_TRUE}"
        elif types[staged] == "VARCHAR":
            value = _typed(stage, staged, name)
        else:
            value = staged
        selected.append(f"{value} AS {identifier(name)}")
    return work.save(f"SELECT {', '.join(selected)} FROM catalogue ORDER BY item_id")


def _typed(stage: Stage, column: str, name: str) -> str:
    """SQL for a text column in the type that all its values have; as it is if there is none."""
    work = stage.work
    cell = f"present({column})"
    texts = f"SELECT {cell} FROM catalogue"
    cells, flags, codes, integers, figures = work.first(f"""
        SELECT count(text),
               count(*) FILTER (lower(text) IN ('true', 'false', 'yes', 'no')),
               count(*) FILTER (regexp_full_match(text, '0\\d+|\\d{{19,}}|\\+\\d{{7,}}')),
               count(*) FILTER (regexp_full_match(text, '-?\\d{{1,18}}')),
               count(*) FILTER (regexp_matches(text, '\\pN') AND length(text) < 50)
        FROM ({texts}) t(text)""")
    if codes or not cells:
        return column
    if flags == cells:
        return f"lower({cell}) IN {_TRUE}"
    if integers == cells:
        return f"{cell}::BIGINT"
    if 2 * figures < cells:
        return column
    try:
        for kind, read in (
            ("number", lambda: values.read_numbers(work, texts, stage.parts[0][0].separator)),
            ("time", lambda: values.read_times(work, texts)),
        ):
            lookup = read()
            good, bad, text = work.first(f"""
                SELECT count(value), count(*) - count(value), min(text) FILTER (value IS NULL)
                FROM {lookup}""")
            if not bad:
                return f"(SELECT value FROM {lookup} WHERE text = {cell})"
            if good >= bad:
                raise values.Ambiguous(text, f"is not a {kind}.")
    except values.Ambiguous as doubt:
        (position,) = work.first(
            f"SELECT min(position) FROM catalogue WHERE {column} = {literal(doubt.text)}"
        )
        problem = f"column {quoted(name)} is kept as text, since {quoted(doubt.text)} {doubt}"
        progress.note(stage.describe(position, None, "", problem))
    return column
