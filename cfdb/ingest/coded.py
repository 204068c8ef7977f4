"""A column as its distinct values and a code for each row.

A log repeats its ids, types and prices many times over. Each distinct one is cleaned and checked
once, and the rows are then counted, compared and sorted as small numbers.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cfdb.store.engine import ROW_GROUP_ROWS


@dataclass(frozen=True)
class Coded:
    codes: np.ndarray
    values: pa.Array  # An empty cell is a null among them.

    @classmethod
    def empty(cls, size: int) -> "Coded":
        return cls(np.zeros(size, np.int32), pa.nulls(1, pa.string()))

    @classmethod
    def of(cls, column: pa.ChunkedArray) -> "Coded":
        """Texts that are whole numbers come back as numbers, until they are `joined`."""
        if column.null_count == len(column):
            return cls(np.zeros(len(column), np.int32), pa.nulls(1, column.type))
        cells = _as_integers(column)
        if pa.types.is_integer(cells.type) and not cells.null_count:
            numbers = cells.to_numpy().astype(np.int64, copy=False)
            if numbers.min() >= 0 and (size := int(numbers.max()) + 1) <= 4 * len(numbers):
                # Small numbers index a table of their codes, with no hashing.
                is_used = np.zeros(size, bool)
                is_used[numbers] = True
                codes = (is_used.cumsum(dtype=np.int32) - 1).take(numbers)
                return cls(codes, pa.array(np.flatnonzero(is_used)))
        chunks = cells.dictionary_encode(null_encoding="encode").chunks
        codes = np.concatenate([chunk.indices.to_numpy() for chunk in chunks])
        return cls(codes, chunks[-1].dictionary)

    @classmethod
    def joined(cls, parts: Sequence["Coded"]) -> "Coded":
        """The rows of several columns, with one code for each value."""
        types = {part.values.type for part in parts if part.values.null_count < len(part.values)}
        kind = types.pop() if len(types) == 1 else pa.string()
        merged = cls.of(pa.chunked_array([part.values.cast(kind) for part in parts]))
        if len(parts) == 1 and len(merged.values) == len(parts[0].values):
            return parts[0]
        codes = np.zeros(sum(len(part.codes) for part in parts), np.int32)
        row = value = 0
        for part in parts if len(merged.values) > 1 else ():
            new_codes = merged.codes[value : value + len(part.values)]
            new_codes.take(part.codes, out=codes[row : row + len(part.codes)], mode="clip")
            row, value = row + len(part.codes), value + len(part.values)
        return cls(codes, merged.values.cast(kind))

    def where(self, flags: pa.Array) -> np.ndarray:
        """For each row, whether its value is flagged. A null flag is false."""
        is_flagged = pc.fill_null(flags, False).to_numpy(zero_copy_only=False)
        if is_flagged.all() or not is_flagged.any():
            return np.full(len(self.codes), is_flagged[0])
        return np.asarray(is_flagged[self.codes])

    def is_filled(self) -> np.ndarray:
        return self.where(self.values.is_valid())

    def counts(self, rows: np.ndarray) -> np.ndarray:
        """For each value, how many of the flagged rows hold it."""
        if len(self.values) == 1:
            return np.array([np.count_nonzero(rows)])
        return np.bincount(self.codes if rows.all() else self.codes[rows], None, len(self.values))

    def cell(self, row: int) -> str:
        return str(self.values[self.codes[row]].cast(pa.string()))

    def take(self, rows: np.ndarray) -> pa.Array:
        is_constant = len(self.values) == 1
        codes = np.zeros(len(rows), np.int8) if is_constant else self.codes.take(rows)
        if len(self.values) < ROW_GROUP_ROWS / 2:
            return pa.DictionaryArray.from_arrays(codes, self.values, safe=False)
        # DuckDB reads a dictionary anew for each row group, so it gets a value for each run.
        starts_run = np.diff(codes, prepend=np.int32(-1)) != 0
        runs = starts_run.cumsum(dtype=np.int32) - 1
        return pa.DictionaryArray.from_arrays(runs, self.values.take(codes[starts_run]), safe=False)

    def sorted_rows(self) -> np.ndarray:
        """The rows by their values, nulls last, and then as they come."""
        # One number holds the value's rank and the row's index, and plain numbers sort fastest.
        keys = (pc.rank(self.values).to_numpy() << np.uint64(32))[self.codes]
        keys |= np.arange(len(keys), dtype=np.uint32)
        keys.sort()
        return np.asarray(keys.astype(np.uint32))


def repeated(keys: np.ndarray) -> np.ndarray:
    """The indices of the keys that come more than once."""
    ordered = np.sort(keys)
    twice = ordered[1:][ordered[1:] == ordered[:-1]]
    return np.flatnonzero(pc.is_in(keys, pa.array(twice))) if len(twice) else twice


def _as_integers(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Texts as whole numbers, which are quicker to code, if they would come back the same."""
    if pa.types.is_string(column.type):
        with suppress(pa.ArrowInvalid):
            column[:100].cast(pa.uint64())  # A cast is slow to fail on a whole column.
            # It also reads 007 and 0x7, which are other ids than 7.
            if pc.sum(pc.starts_with(column, "0")) == pc.sum(pc.equal(column, "0")):
                return column.cast(pa.uint64()).cast(pa.int64())
    return column
