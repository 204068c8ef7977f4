"""The catalogue as masks and groups over a model's items, and as titles and rows for people."""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cached_property
from time import monotonic
from typing import Any, TypeVar

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cfdb.interactions.vocabulary import Vocabulary
from cfdb.serving.conditions import matching_items
from cfdb.serving.queries import require_column
from cfdb.store.engine import Connection, connect, user_errors
from cfdb.store.quoting import identifier

Answer = TypeVar("Answer")
Opener = Callable[[], AbstractContextManager[Connection]]
Limited = tuple[tuple[str, int], ...]
Groups = tuple[np.ndarray, np.ndarray]

_CONDITIONS_KEPT = 256
# A condition that reads the clock, or another table, is met again after this many seconds.
_SHORT_LIFE = 1.0
_READS_CLOCK = re.compile(r"now|current|today|local_?time|transaction_t|\bag[eo]\s*\(|random", re.I)
# A column with more text than this stays in the file, and a condition on it reads it there.
_LARGEST_COLUMN_BYTES = 100_000_000


def read_columns(connection: Connection) -> pa.Table:
    """The catalogue, less columns too large to keep."""
    sizes = connection.sql("SELECT sum(strlen(COLUMNS(*)::VARCHAR)) FROM items")
    kept = [
        identifier(name)
        for name, size in zip(connection.table("items").columns, sizes.fetchall()[0], strict=True)
        if (size or 0) <= _LARGEST_COLUMN_BYTES or name in ("item_id", "title")
    ]
    return connection.execute(f"SELECT {', '.join(kept)} FROM items").to_arrow_table()


class Catalogue:
    """Answers from `columns` where they suffice, and otherwise from the file."""

    def __init__(
        self, items: Vocabulary, connection: Connection, opened: Opener, columns: pa.Table | None
    ) -> None:
        self.items, self.columns, self._opened = items, columns, opened
        unavailable = connection.execute("FROM cfdb_unavailable").to_arrow_table()["item_id"]
        self.available = ~items.mask(unavailable)
        self._matches: dict[str, tuple[np.ndarray, float]] = {}
        self._groups: dict[Limited, Groups] = {}
        table = connection.table("items")
        self.types = dict(zip(table.columns, map(str, table.types), strict=True))

    @cached_property
    def titles(self) -> dict[str, str]:
        pairs = zip(self.text("item_id").to_pylist(), self.text("title").to_pylist(), strict=True)
        return {item: title for item, title in pairs if title is not None}

    def text(self, column: str) -> pa.ChunkedArray:
        assert self.columns is not None
        return self.columns[column].cast(pa.string())

    def row(self, item: str) -> dict[str, Any] | None:
        assert self.columns is not None
        found = self.columns.filter(pc.equal(self.text("item_id"), item))
        return next(iter(found.to_pylist()), None)

    def codes(self, ids: list[str]) -> np.ndarray:
        """The codes of the known ones among some ids."""
        code_of = self.items.code_of
        return np.array([code_of[item] for item in ids if item in code_of], np.int32)

    def matching(self, where: str) -> np.ndarray:
        """Which items are available and meet a condition."""
        mask, expiry = self._matches.get(str(where), (None, 0.0))
        if mask is None or monotonic() >= expiry:
            query = matching_items(where)
            ids, is_from_file = self._answer(lambda c: c.execute(query).to_arrow_table()["item_id"])
            mask = self.available & self.items.mask(ids)
            life = _SHORT_LIFE if is_from_file or _READS_CLOCK.search(where) else np.inf
            if len(self._matches) >= _CONDITIONS_KEPT:
                self._matches = {}
            self._matches[where] = mask, monotonic() + life
        return mask

    def groups(self, limits: Limited) -> Groups:
        """Each item's group in each limited column, or −1, and the room in each group."""
        groups = self._groups.get(limits)
        if groups is None:
            if len(self._groups) >= _CONDITIONS_KEPT:
                self._groups = {}
            groups = self._groups[limits] = self._read_groups(limits)
        return groups

    def _read_groups(self, limits: Limited) -> Groups:
        groups = np.full((len(limits), len(self.items)), -1, np.int32)
        room: list[np.ndarray] = []
        for row, (column, most) in zip(groups, limits, strict=True):
            ids, values = self._values(column)
            codes, distinct = self.items.codes(ids), pc.dictionary_encode(values.combine_chunks())
            numbers = distinct.indices.to_numpy(zero_copy_only=False) + sum(map(len, room))
            row[codes[codes >= 0]] = numbers[codes >= 0]
            room.append(np.full(len(distinct.dictionary), most, np.int64))
        return groups, np.concatenate(room)

    def _values(self, column: str) -> list[pa.ChunkedArray]:
        name = identifier(column)
        query = f"SELECT item_id::VARCHAR, {name}::VARCHAR FROM items WHERE {name} IS NOT NULL"

        def read(connection: Connection) -> pa.Table:
            require_column(connection, column)
            return connection.execute(query).to_arrow_table()

        if self.columns is not None and column.lower() in map(str.lower, self.columns.column_names):
            return self._answer(read)[0].columns
        with self._opened() as connection:
            return read(connection).columns

    def _answer(self, ask: Callable[[Connection], Answer]) -> tuple[Answer, bool]:
        """The answer, and whether the file had to be asked."""
        if self.columns is not None:
            with user_errors(), connect(":memory:") as connection:
                connection.register("items", self.columns)
                try:
                    return ask(connection), False
                except (duckdb.CatalogException, duckdb.BinderException):
                    pass  # It names something that only the file has, or nothing has.
        with self._opened() as connection:
            return ask(connection), True
