"""Arrow columns in the order of their users. Sorting numbers is far faster than sorting texts."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cfdb import limits
from cfdb.store.engine import ROW_GROUP_ROWS

Columns = dict[str, Any]  # Arrow arrays by name
_LARGEST_DICTIONARY = 2 * ROW_GROUP_ROWS


def change_each(columns: Columns, change: Callable[[Any], Any], names: list[str]) -> None:
    """Replace some columns, side by side. Each old one is freed as soon as the new one is made."""

    def replace(name: str) -> None:
        columns[name] = change(columns[name])

    with ThreadPoolExecutor(limits.cores()) as pool:
        list(pool.map(replace, names))


def encoded(column: pa.ChunkedArray) -> pa.DictionaryArray:
    """The column as its distinct values, NULL among them, and a code for each row."""
    if (numbered := _encoded_numbers(column)) is not None:
        return numbered
    if pa.types.is_dictionary(column.type):
        chunks = column.unify_dictionaries().chunks
    else:
        chunks = column.dictionary_encode(null_encoding="encode").chunks
    codes = pa.concat_arrays([chunk.indices for chunk in chunks])
    return pa.DictionaryArray.from_arrays(codes, chunks[-1].dictionary, safe=False)


def _encoded_numbers(column: pa.ChunkedArray) -> pa.DictionaryArray | None:
    """Most ids are small whole numbers, which index a table of codes with no hashing."""
    is_text = pa.types.is_string(column.type) or pa.types.is_large_string(column.type)
    if column.null_count or not (is_text or pa.types.is_integer(column.type)):
        return None
    try:
        numbers = np.concatenate([each.cast(pa.uint32()).to_numpy() for each in column.chunks])
    except pa.ArrowInvalid:
        return None
    size = int(numbers.max()) + 1
    if size > 2 * len(numbers):
        return None
    # The cast also reads 007 and 0x7, which are other ids than 7.
    if is_text and pc.sum(pc.starts_with(column, "0")) != pc.sum(pc.equal(column, "0")):
        return None
    is_used = np.zeros(size, bool)
    is_used[numbers] = True
    codes = is_used.cumsum(dtype=np.int32) - 1
    distinct = pa.array(np.flatnonzero(is_used)).cast(column.type)
    return pa.DictionaryArray.from_arrays(codes[numbers], distinct, safe=False)


def user_order(users: pa.DictionaryArray, positions: np.ndarray | None = None) -> np.ndarray:
    """The indices of rows by user, guests last, and then by position or else as they come."""
    keys = pc.rank(users.dictionary).to_numpy()[users.indices.to_numpy()]
    by_position = None
    if positions is not None and (positions[:-1] > positions[1:]).any():
        by_position = positions.argsort(kind="stable")
        keys = keys[by_position]
    # One number holds the user's rank and the row's index, and plain numbers sort fastest.
    keys <<= np.uint64(32)
    keys |= np.arange(len(keys), dtype=np.uint32)
    keys.sort()
    order = keys.astype(np.uint32)
    return order if by_position is None else by_position[order]


def reordered(columns: Columns, order: np.ndarray) -> pa.Table:
    """The rows at these indices, in batches that DuckDB's threads store as whole row groups."""
    indices = pa.array(order)

    def take(column: Any) -> pa.Array:
        if isinstance(column, pa.ChunkedArray):
            column = column.combine_chunks()
        column = column.take(indices)
        # DuckDB would read a large dictionary anew for each batch.
        if pa.types.is_dictionary(column.type) and len(column.dictionary) > _LARGEST_DICTIONARY:
            return column.dictionary_decode()
        return column

    change_each(columns, take, list(columns))
    return pa.Table.from_batches(pa.table(columns).to_batches(ROW_GROUP_ROWS))
