"""Chosen columns of a source, copied to disk in order, with a way back to each row's line."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from cfdb.errors import Error
from cfdb.ids import MAX_ID_LENGTH
from cfdb.ingest.parsing.cells import id_sql
from cfdb.ingest.table import Column, Table
from cfdb.ingest.wording import SWALLOWED, quoted
from cfdb.ingest.workspace import Workspace, copy_to, read_parquet
from cfdb.progress import counted
from cfdb.store.engine import ROW_GROUP_ROWS
from cfdb.store.quoting import literal

# A row's position is its file's number above these bits, and its index in that file below.
PART_BITS = 40
SKIP_BAD = "Nothing was loaded. Fix them, or pass --skip-bad."


class Check(NamedTuple):
    """A way for a row to be bad."""

    fails: str  # an SQL condition
    role: str | None  # of the cell at fault; None for the whole row
    text: str  # SQL for that cell
    complaint: str  # empty where the text is the complaint


class Part(NamedTuple):
    """One table of a source."""

    table: Table
    columns: dict[str, Column]  # by role


WELL_FORMED = Check("fault IS NOT NULL", None, "fault", "")


def id_checks(*roles: str) -> list[Check]:
    too_long = f"is over the limit of {MAX_ID_LENGTH:,} characters for an id"
    rounded = "is an id that was rounded as a number. Export that column as text"
    checks = []
    for role in roles:
        cell = f"{role}_id"
        # Bytes are counted for free, and the rest is tried only where they leave a doubt.
        is_long = f"if(strlen({cell}) > {MAX_ID_LENGTH}, length({cell}) > {MAX_ID_LENGTH}, false)"
        pattern = r"'-?\d[.,]\d+[eE]\+\d\d'"
        is_rounded = f"if(strlen({cell}) > 7 AND contains({cell}, '+'), {cell} ~ {pattern}, false)"
        checks += [Check(is_long, role, cell, too_long), Check(is_rounded, role, cell, rounded)]
    return checks


def any_fails(checks: list[Check]) -> str:
    return "(" + " OR ".join(f"({check.fails})" for check in checks) + ")"


class Stage:
    """`rows` has `position`, `fault`, the ids of the roles, and whatever was added."""

    def __init__(self, work: Workspace, group_rows: int = ROW_GROUP_ROWS) -> None:
        self.work = work
        self.parts: list[Part] = []
        self.paths: list[Path] = []
        self._group_rows = group_rows
        # For each id, the parts in which all are like 42.0: a float column saved as text.
        self._float_parts: dict[str, list[int]] = {}

    def add(
        self,
        table: Table,
        columns: dict[str, Column],
        cells: dict[str, str],
        derived: Sequence[str] = (),
    ) -> None:
        """Copy a table's ids, `cells` (SQL by name), and expressions `derived` from those."""
        ids = {f"{role}_id": id_sql(columns[role]) for role in ("user", "item") if role in columns}
        if "basket" in columns:
            ids["basket_id"] = f"present({id_sql(columns['basket'])})"
        # Two steps, because DuckDB computes an alias again wherever its own SELECT uses it.
        inner = ", ".join(f"{sql} AS {name}" for name, sql in (ids | cells).items())
        outer = ", ".join([*ids, *cells, *derived, f"{_is_filler(table, columns)} AS is_filler"])
        fault = "fault"
        if table.separator and not table.plain_path and self.work.options.quotes is None:
            fault = f"coalesce(fault, {_swallowed_rows(list(ids), table.separator)})"
        path = self.work.new_path()
        table.run(
            self.work.connection,
            lambda rows: copy_to(
                path,
                f"SELECT {fault} AS fault, {outer} FROM (SELECT *, {inner} FROM {rows})",
                self._group_rows,
            ),
        )
        for name in ids if table.is_grid else ():
            other = f"NOT is_filler AND NOT regexp_full_match({name}, '-?(0|[1-9]\\d*)\\.0')"
            if not self.work.first(f"SELECT 1 FROM {read_parquet(path)} WHERE {other} LIMIT 1"):
                self._float_parts.setdefault(name, []).append(len(self.parts))
        self.parts.append(Part(table, columns))
        self.paths.append(path)

    def rows(self) -> str:
        """A query of all that was added, which any connection can run."""
        ids = ", ".join(
            f"if(file_index IN {parts}, {name}[:-3], {name}) AS {name}"
            for name, parts in self._float_parts.items()
        )
        files = read_parquet(*self.paths)
        return f"""(SELECT * {f"REPLACE ({ids})" if ids else ""},
                           (file_index::BIGINT << {PART_BITS}) + file_row_number AS position
                    FROM {files} WHERE NOT is_filler)"""

    def count_fillers(self) -> int:
        files = read_parquet(*self.paths)
        return int(self.work.first(f"SELECT count(*) FROM {files} WHERE is_filler")[0])

    def roles(self) -> dict[str, str | int]:
        """The first table's columns in use, by name or else by position."""
        table, columns = self.parts[0]
        if table.roles:
            return {}
        return {role: column.name or column.index + 1 for role, column in columns.items()}

    def has(self, role: str) -> bool:
        return any(role in part.columns for part in self.parts)

    def describe(self, position: int, role: str | None, text: str, complaint: str) -> str:
        """What is wrong with a cell, or with a whole row if there is no role, and where."""
        table, columns = self.parts[position >> PART_BITS]
        cell = f"{quoted(text)} " if role else ""
        if role and not table.roles:
            cell += f"in column {columns[role].label} "
        return f"{table.where(position % 2**PART_BITS)}: {cell}{complaint}"

    def refuse_bad(
        self, rows: str, checks: list[Check], cure: str | Callable[[Part, Check], str] = SKIP_BAD
    ) -> None:
        """Raise an error about the first row that fails a check, if one does."""
        verdicts = ", ".join(f"if({check.fails}, {check.text}, NULL)" for check in checks)
        position, texts, count = self.work.first(f"""
            SELECT min(position), arg_min([{verdicts}], position), count(*)
            FROM {rows} WHERE {any_fails(checks)}""")
        if count:
            check, text = next(each for each in zip(checks, texts, strict=True) if each[1])
            problem = self.describe(position, check.role, text, check.complaint or text)
            if callable(cure):
                cure = cure(self.parts[position >> PART_BITS], check)
            raise Error(f"{problem} ({counted(count, 'such row')}).\n{cure}")


def _swallowed_rows(ids: list[str], separator: str) -> str:
    """SQL for the fault of a row in which two stray quotes have made one id of several lines."""
    spans = (
        f"contains({name}, chr(10)) AND contains({name}, {literal(separator)})" for name in ids
    )
    return f"CASE WHEN {' OR '.join(spans)} THEN {literal(SWALLOWED)} END"


def _is_filler(table: Table, columns: dict[str, Column]) -> str:
    """SQL for whether a row is empty, or is the header again, as in files joined with `cat`."""
    if not table.is_grid:
        return "false"
    cells = ", ".join(column.sql for column in table.columns)
    named = " AND ".join(
        f"clean_text({column.sql}) = {literal(column.name)}" for column in columns.values()
    )
    item = columns["item"]
    return f"""CASE WHEN item_id IS NULL THEN clean_text(concat(fault, {cells})) IS NULL
                    WHEN item_id = {literal(item.name)} THEN coalesce({named}, false)
                    ELSE false END"""
