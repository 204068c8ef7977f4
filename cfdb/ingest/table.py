"""The one shape that every source takes: named columns, rows in SQL, and where each row stood."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import duckdb

from cfdb.errors import Error
from cfdb.ingest.wording import quoted
from cfdb.store.engine import Connection

MAX_LINE_LENGTH = 1_000_000
SAMPLE_ROWS = 100


class Record(NamedTuple):
    """A row as text, with its line's number and the reason why it could not be split, if any."""

    line: int
    cells: list[str]
    fault: str | None = None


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

    @property
    def is_fraction(self) -> bool:
        return self.type in ("FLOAT", "DOUBLE") or self.type.startswith("DECIMAL")

    @property
    def is_number(self) -> bool:
        return self.is_fraction or self.type.endswith(("INT", "INTEGER"))

    @property
    def is_nested(self) -> bool:
        return self.type.endswith("]") or self.type.startswith(("STRUCT", "MAP", "JSON"))


@dataclass
class Table:
    """One file, frame or result.

    Its query has the columns c0, c1… and `fault`, which says why a row could not be split into
    them. `place` words where the row with a given index stands in the source.
    """

    name: str
    columns: list[Column]
    query: str | None
    place: Callable[[int], str] = lambda index: f"row {index + 1}"
    # Gives the query from a slower reader, where DuckDB's gives up or was not tried.
    spool: Callable[[], str] | None = None
    # The rows of a text file or a sheet, below its header.
    grid_records: Callable[[], Iterable[Record]] | None = None
    # Semicolons mark the countries in which 1.234 is a whole number.
    separator: str | None = None
    # Set where cfdb made the columns itself, and so knows their roles.
    roles: dict[str, Column] | None = None
    # A text file that has no quotes and no title, which any reader splits in the same way.
    plain_path: Path | None = None
    # Whether the query reads columns that have types, and so has no faults.
    is_typed: bool = False

    @classmethod
    def typed(
        cls, name: str, connection: Connection, relation: str, names: Sequence[str]
    ) -> "Table":
        """The table of a relation whose columns have types of their own."""
        types = connection.sql(f"FROM {relation}").types
        columns = [Column(at, names[at].strip(), str(kind)) for at, kind in enumerate(types)]
        aliases = ", ".join(column.sql for column in columns)
        query = f"SELECT *, NULL::VARCHAR AS fault FROM {relation} t({aliases})"
        return cls(name, columns, query, is_typed=True)

    @property
    def has_header(self) -> bool:
        return any(column.name for column in self.columns)

    @property
    def is_grid(self) -> bool:
        """Whether it is text or a sheet, whose empty rows are not data."""
        return self.grid_records is not None

    def where(self, index: int) -> str:
        return f"{self.name}, {self.place(index)}"

    def run(self, connection: Connection, statement: Callable[[str], str]) -> list[Any]:
        """Execute a statement built around the rows."""
        if self.query is not None:
            try:
                return connection.execute(statement(f"({self.query})")).fetchall()
            # DuckDB's complaint quotes the line, and may cut it in the middle of a character.
            except (duckdb.InvalidInputException, UnicodeDecodeError) as error:
                if self.spool is None:
                    raise unreadable(self.name, error) from None
        assert self.spool is not None
        self.query, self.spool = self.spool(), None
        return self.run(connection, statement)


def unreadable(name: str, error: Exception) -> Error:
    """DuckDB's complaint about a file, under the name by which the user knows it."""
    text = error.object.decode(errors="ignore") if isinstance(error, UnicodeDecodeError) else error
    cause = str(text).splitlines()[0].split("Error: ", 1)[-1]
    cause = re.sub(r""" ?["'][^"']*scratch_\d+["']""", "", cause)
    return Error(f"{name} cannot be read: {cause}")
