"""Scratch space for reading a source, while the database file is closed."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

from cfdb import limits
from cfdb.ingest.options import Choice, ReadOptions
from cfdb.ingest.precedent import Precedent
from cfdb.store import engine
from cfdb.store.engine import ROW_GROUP_ROWS
from cfdb.store.quoting import literal

_MOST_MEMORY = 4 * 2**30
_LEAST_MEMORY_FOR_ARROW = 2**30
_MEMORY_PER_THREAD = 2**28  # A thread cannot spill its own buffers.
_LONGEST_SPOOLED_LINE = 2**23


@dataclass
class Workspace:
    """One reading of a source: what was asked for, what came before, and room to work in."""

    connection: engine.Connection
    folder: Path
    choices: dict[str, Choice]  # by role
    options: ReadOptions
    precedent: Precedent
    _numbers: Iterator[int] = field(default_factory=count)

    def new_name(self) -> str:
        return f"scratch_{next(self._numbers)}"

    def new_path(self) -> Path:
        return self.folder / self.new_name()

    def first(self, query: str) -> Any:
        """The first row of a query, or None."""
        return next(iter(self.connection.execute(query).fetchall()), None)

    def save(self, query: str, group_rows: int = ROW_GROUP_ROWS) -> str:
        """Write a query's rows to disk; the SQL returned reads them on any connection."""
        path = self.new_path()
        self.connection.execute(copy_to(path, query, group_rows))
        return read_parquet(path)

    def spool(self, rows: Iterable[Sequence[str | None]], width: int) -> str:
        """A table's query, from Python's rows, each of which is `width` cells and the fault."""
        path = self.new_path()
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(rows)
        names = [*(f"c{index}" for index in range(width)), "fault"]
        settings = f"""new_line = '\\r\\n', max_line_size = {_LONGEST_SPOOLED_LINE},
                       buffer_size = {4 * _LONGEST_SPOOLED_LINE}"""
        return f"FROM {read_csv(path, names, settings)}"


@contextmanager
def workspace(
    choices: dict[str, Choice], options: ReadOptions, precedent: Precedent
) -> Iterator[Workspace]:
    """Scratch space for reading the columns whose roles are the keys of `choices`."""
    with engine.scratch() as (connection, folder):
        bound_memory(connection)
        macros = Path(__file__).parent / "parsing" / "cells.sql"
        connection.execute(macros.read_text(encoding="utf-8"))
        yield Workspace(connection, folder, choices, options, precedent)


def memory_share() -> int:
    """The bytes for each of a load's three large users of memory: reading, sorting, storing."""
    return min(_MOST_MEMORY, limits.memory_limit() // 3)


def has_room_for_arrow() -> bool:
    """Arrow keeps much of the memory that it frees, so a small container leaves all to DuckDB."""
    return memory_share() >= _LEAST_MEMORY_FOR_ARROW


def bound_memory(connection: engine.Connection) -> None:
    """Make DuckDB spill to disk long before its default, which is most of the machine's memory."""
    share = memory_share()
    engine.cap_memory(connection, share)
    most_threads = max(1, share // _MEMORY_PER_THREAD)
    connection.execute(f"SET threads = least({most_threads}, current_setting('threads'))")


def copy_to(path: Path, query: str, group_rows: int = ROW_GROUP_ROWS) -> str:
    # Packing takes longer than the few readings of the file would save.
    plain = f"COMPRESSION uncompressed, DICTIONARY_SIZE_LIMIT 0, ROW_GROUP_SIZE {group_rows}"
    return f"COPY ({query}) TO {literal(path)} (FORMAT parquet, {plain})"


def read_parquet(*paths: Path) -> str:
    files = literal([str(path) for path in paths])
    return f"read_parquet({files}, union_by_name = true, hive_partitioning = false)"


def read_csv(path: Path, names: Sequence[str], settings: str) -> str:
    """DuckDB's reader with every guess turned off."""
    columns = ", ".join(f"{name}: 'VARCHAR'" for name in names)
    return f"""read_csv({literal(path)}, columns = {{{columns}}}, auto_detect = false,
                        hive_partitioning = false, {settings})"""
