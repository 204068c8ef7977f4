"""Rows added to `ratings` in the order of their users, which lets a query skip most of the table.

Each user's rows keep the order of their source. DuckDB sorts a small load. A large one is sorted
three times as fast by the users' numbers, a range of users at a time.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import TYPE_CHECKING

from cfdb import limits, progress
from cfdb.ingest.workspace import ROW_GROUP_ROWS, memory_share
from cfdb.store.engine import Connection
from cfdb.store.quoting import literal

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa

COLUMNS = "user_id, item_id, rating, rated_at, event, basket_id"
_WORTH_ARROW = 500_000  # From this many rows on, the faster sort repays its imports.
_BYTES_PER_ROW = 72  # The sort needs this much, and twice the length of a row's texts.
_SAMPLE_ROWS = 10_000


def append(connection: Connection, rows: str) -> int:
    """Insert a relation that has the columns of `ratings` and `position`. Returns its size."""
    [(count, events, baskets)] = connection.execute(
        f"SELECT count(*), count(event), count(basket_id) FROM {rows}"
    ).fetchall()
    if count < _WORTH_ARROW:
        connection.execute(f"""
            INSERT INTO ratings ({COLUMNS})
            SELECT {COLUMNS} FROM {rows} ORDER BY user_id, position""")
        return int(count)
    texts = ["user_id", "item_id", *["event"] * bool(events), *["basket_id"] * bool(baskets)]
    connection.execute("SET arrow_large_buffer_size = true")
    done = 0
    for users in _user_ranges(connection, rows, count, texts):
        progress.step("Storing ratings", done, count)
        query = f"SELECT position, rating, rated_at, {', '.join(texts)} FROM {rows} WHERE {users}"
        done += _append_sorted(connection, query)
    return done


def _user_ranges(connection: Connection, rows: str, count: int, texts: list[str]) -> Iterator[str]:
    """Conditions that split the rows, in order, into parts that fit in memory."""
    [(text_bytes,)] = connection.execute(
        f"SELECT avg(strlen(concat({', '.join(texts)}))) FROM (FROM {rows} LIMIT {_SAMPLE_ROWS})"
    ).fetchall()
    parts = 1 + int(count * (_BYTES_PER_ROW + 2 * text_bytes) / memory_share())
    if parts == 1:
        yield "true"
        return
    shares = [part / parts for part in range(1, parts)]
    [(cuts,)] = connection.execute(f"""
        SELECT quantile_disc(user_id, {shares}) FROM {rows}
        WHERE hash(position) % {1 + count // _SAMPLE_ROWS} = 0""").fetchall()
    for low, high in pairwise(["", *sorted(set(cuts or ())), None]):
        if high is None:
            yield f"user_id >= {literal(low)} OR user_id IS NULL"
        else:
            yield f"user_id >= {literal(low)} AND user_id < {literal(high)}"


def _append_sorted(connection: Connection, query: str) -> int:
    import pyarrow as pa

    table = connection.execute(query).to_arrow_table()
    if not table.num_rows:
        return 0
    columns = dict(zip(table.column_names, table.columns, strict=True))
    del table  # Each column is freed once its sorted copy is made.
    order = pa.array(_order(columns["user_id"], columns.pop("position").to_numpy()))
    names = list(columns)
    with ThreadPoolExecutor(limits.cores()) as pool:
        arrays = list(pool.map(lambda name: columns.pop(name).combine_chunks().take(order), names))
    batches = pa.table(arrays, names).to_batches(ROW_GROUP_ROWS)
    connection.register("cfdb_sorted", pa.Table.from_batches(batches))
    connection.execute("INSERT INTO ratings BY NAME FROM cfdb_sorted")
    connection.unregister("cfdb_sorted")
    return len(order)


def _order(users: "pa.ChunkedArray", positions: "np.ndarray") -> "np.ndarray":
    """The indices of rows by user, guests last, and then by position."""
    import numpy as np
    import pyarrow.compute as pc

    encoded = users.dictionary_encode(null_encoding="encode")
    ranks = pc.rank(encoded.chunks[-1].dictionary).to_numpy()
    keys = np.concatenate([ranks[chunk.indices.to_numpy()] for chunk in encoded.chunks])
    # A join may have shuffled the rows, though as a rule they come in order.
    by_position = (
        None if (positions[:-1] < positions[1:]).all() else positions.argsort(kind="stable")
    )
    if by_position is not None:
        keys = keys[by_position]
    # One number holds the user's rank and the row's index, and plain numbers sort fastest.
    keys <<= np.uint64(32)
    keys |= np.arange(len(keys), dtype=np.uint32)
    keys.sort()
    order = keys.astype(np.uint32)
    return order if by_position is None else by_position[order]
