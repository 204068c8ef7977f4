"""The view `history` as a sparse matrix, through Arrow, with no Python object for a row."""

import numpy as np
import pandas  # noqa: F401  # Arrow would import it later, in C++ that swallows a Ctrl-C.
import pyarrow as pa
from scipy.sparse import csr_array

from cfdb import progress
from cfdb.model.history import History
from cfdb.store.engine import Connection

_SLICE_ROWS = 3_000_000


def read_history(
    connection: Connection,
    feedback: str,
    more_users: str | None = None,
    more_items: str | None = None,
) -> History:
    """Read `ratings` as `history` shows it. Queries may name more ids to give codes to."""
    progress.step("Reading ratings")
    users = _number_ids(connection, "user_id", more_users)
    items = _number_ids(connection, "item_id", more_items)
    shape = (len(users), len(items))
    # Grouping every row in `history` takes several times the time and memory of adding up here.
    unvalued = "1" if feedback == "count" else "'nan'::DOUBLE"
    *pairs, values = _read_ratings(connection, unvalued)
    matrix = csr_array((values, tuple(pairs)), shape)
    if feedback == "rating" and matrix.nnz < len(values):
        counts = csr_array((np.ones(len(values), np.int32), tuple(pairs)), shape)
        _settle_repeats(connection, matrix, np.flatnonzero(counts.data > 1), unvalued)
    connection.execute("DROP TABLE user_id_codes; DROP TABLE item_id_codes")
    return History(users, items, matrix, feedback)


def _number_ids(connection: Connection, column: str, more: str | None) -> pa.Array:
    connection.execute(f"""
        CREATE OR REPLACE TEMP TABLE {column}_codes AS
        SELECT {column}, (row_number() OVER (ORDER BY {column}) - 1)::INTEGER AS code
        FROM (SELECT DISTINCT {column} FROM ratings {f"UNION {more}" if more else ""})
    """)
    ids = connection.execute(f"SELECT {column} FROM {column}_codes ORDER BY code").to_arrow_table()
    return ids.column(0).combine_chunks()


def read_columns(connection: Connection, query: str) -> list[np.ndarray]:
    """A numeric result as arrays. It is fetched whole, since a stream would run on one core."""
    return [column.to_numpy() for column in connection.sql(query).to_arrow_table().columns]


def _read_ratings(connection: Connection, unvalued: str) -> list[np.ndarray]:
    """In slices, so that Arrow's copy stays small."""
    [(size, last)] = connection.execute("SELECT count(*), max(rowid) FROM ratings").fetchall()
    columns, done = [np.empty(size, dtype) for dtype in (np.int32, np.int32, np.float64)], 0
    for first in range(0, last + 1 if size else 0, _SLICE_ROWS):
        rows = f"(FROM ratings WHERE rowid >= {first} AND rowid < {first + _SLICE_ROWS})"
        parts = _read_entries(connection, rows, unvalued)
        for column, part in zip(columns, parts, strict=True):
            column[done : done + len(part)] = part
        done += len(parts[0])
        progress.step("Reading ratings", done, size)
    return columns


def _read_entries(connection: Connection, source: str, unvalued: str) -> list[np.ndarray]:
    query = f"""
        SELECT users.code, items.code, coalesce(rating, {unvalued})
        FROM {source}
        JOIN user_id_codes users USING (user_id)
        JOIN item_id_codes items USING (item_id)
    """
    return read_columns(connection, query)


def _settle_repeats(
    connection: Connection, matrix: csr_array, repeated: np.ndarray, unvalued: str
) -> None:
    """Where plain SQL rated a pair twice, take the value that `history` shows."""
    owners = np.unique(np.searchsorted(matrix.indptr, repeated, side="right") - 1)
    connection.register("repeaters", pa.table({"code": owners}))
    source = """(
        WITH ids AS (SELECT user_id FROM user_id_codes JOIN repeaters USING (code))
        FROM cfdb_history_of('ids')
    )"""
    users, items, values = _read_entries(connection, source, unvalued)
    matrix[users, items] = values
    connection.unregister("repeaters")
