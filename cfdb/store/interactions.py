"""The table `ratings` as arrays, through Arrow, with no Python object for a row."""

import numpy as np
import pandas  # noqa: F401  # Arrow would import it later, in C++ that swallows a Ctrl-C.

from cfdb import progress
from cfdb.interactions.event_codes import UNTYPED, EventCodes
from cfdb.interactions.events import Meaning
from cfdb.interactions.log import COLUMNS, NO_BASKET, Interactions
from cfdb.interactions.vocabulary import Vocabulary
from cfdb.kernels.pairs import NO_TIME
from cfdb.store import schema
from cfdb.store.engine import Connection

_SLICE_ROWS = 3_000_000


def read_interactions(
    connection: Connection, threads: int, more_users: str = "", more_items: str = ""
) -> Interactions:
    """Every row. `more_users` and `more_items` are queries for further ids to give codes to."""
    progress.step("Reading ratings")
    users = _number(connection, "user_id", more_users)
    items = _number(connection, "item_id", more_items)
    events, baskets = _number(connection, "event"), _number(connection, "basket_id")
    selected = {
        "user": _code("user_id", users, 0, len(users)),
        "item": _code("item_id", items, 0, 0),
        "value": "coalesce(rating, 'nan'::DOUBLE)",
        "time": f"coalesce(epoch_us(rated_at), ({NO_TIME})::BIGINT)",
    }
    if len(events):
        selected["event"] = _code("event", events, 1, UNTYPED)
    if len(baskets):
        selected["basket"] = _code("basket_id", baskets, 1, NO_BASKET)
    columns = _read_in_slices(connection, selected)
    event_codes = read_event_codes(connection)
    if len(events):
        codes = np.array([UNTYPED, *map(event_codes.code, events.ids)], COLUMNS["event"][0])
        columns["event"] = codes[columns["event"]]
    feedback, user = schema.feedback(connection) or "rating", columns.pop("user")
    rest = {"event_codes": event_codes, "basket_ids": baskets, "threads": threads}
    return Interactions.of(users, items, feedback, user, columns, **rest)


def read_event_codes(connection: Connection) -> EventCodes:
    types = connection.execute("SELECT event, role, weight FROM event_types ORDER BY 1").fetchall()
    return EventCodes({name: Meaning(role, weight) for name, role, weight in types})


def read_arrays(connection: Connection, query: str) -> list[np.ndarray]:
    """A numeric result as arrays. It is fetched whole, since a stream would run on one core."""
    return [column.to_numpy() for column in connection.sql(query).to_arrow_table().columns]


def _number(connection: Connection, column: str, more: str = "") -> Vocabulary:
    """A column's distinct values in text order, which a temporary ENUM then turns into codes."""
    distinct = f"SELECT DISTINCT {column} FROM ratings WHERE {column} IS NOT NULL"
    query = f"{distinct} UNION {more} ORDER BY 1" if more else f"{distinct} ORDER BY 1"
    ids = connection.sql(query).to_arrow_table()
    if len(ids):
        connection.register("cfdb_distinct", ids)
        connection.execute(
            f"CREATE OR REPLACE TEMP TYPE cfdb_{column} AS ENUM (FROM cfdb_distinct)"
        )
        connection.unregister("cfdb_distinct")
    return Vocabulary(ids.column(0))


def _code(column: str, ids: Vocabulary, first: int, missing: int) -> str:
    if not len(ids):
        return str(missing)
    return f"coalesce(enum_code({column}::cfdb_{column})::INTEGER + {first}, {missing})"


def _read_in_slices(connection: Connection, selected: dict[str, str]) -> dict[str, np.ndarray]:
    """In the order of the rows, a slice at a time, so that Arrow's copy stays small."""
    [(size, last)] = connection.execute("SELECT count(*), max(rowid) FROM ratings").fetchall()
    dtypes = {"value": np.float64, "time": np.int64}
    columns = {name: np.empty(size, dtypes.get(name, np.int32)) for name in selected}
    query, done = f"SELECT {', '.join(selected.values())} FROM ratings", 0
    for first in range(0, last + 1 if size else 0, _SLICE_ROWS):
        parts = read_arrays(
            connection, f"{query} WHERE rowid >= {first} AND rowid < {first + _SLICE_ROWS}"
        )
        for column, part in zip(columns.values(), parts, strict=True):
            column[done : done + len(part)] = part
        done += len(parts[0])
        progress.step("Reading ratings", done, size)
    return columns
