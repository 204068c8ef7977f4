"""Dividing the stored ratings into a part that trains and a part that is held out."""

from dataclasses import dataclass, replace
from time import monotonic
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from cfdb.errors import Error
from cfdb.model.history import History, keep_entries, with_values
from cfdb.settings import one_of, read_value
from cfdb.store import schema
from cfdb.store.engine import Connection
from cfdb.store.history import read_history

PARTS = 5
# Unless a split by time is asked for, times that set apart less than this share count as none.
_LEAST_LATE_SHARE = 0.05


class Pairs(NamedTuple):
    """Distinct pairs. Codes past the last of training are ids that it lacks."""

    users: np.ndarray
    items: np.ndarray
    values: np.ndarray

    def where(self, kept: np.ndarray) -> "Pairs":
        return Pairs(*(column[kept] for column in self))


class Split(NamedTuple):
    """`train` does not know even the ids that occur only in `held`, nor any of its pairs."""

    train: History
    held: Pairs


@dataclass(frozen=True)
class Stored:
    """What an evaluation needs of the file, so that it can work with the file closed."""

    history: History
    unavailable: pa.Array
    late: pa.Table | None  # pairs with a row in the latest fifth, and any count before it
    reading_seconds: float  # for the history alone, as a refresh reads it

    def at_random(self, seed: int, part: int = 0) -> Split:
        """Hold out one of five parts, which share no pair for the same seed."""
        parts = np.resize(np.arange(PARTS, dtype=np.int8), self.history.matrix.nnz)
        return _without(self.history, np.random.default_rng(seed).permutation(parts) == part)

    def by_time(self) -> Split:
        assert self.late is not None
        history, matrix = self.history, self.history.matrix
        places = _places(matrix, *_codes(history, self.late))
        values, held = matrix.data.copy(), np.zeros(matrix.nnz, bool)
        before = self.late["before"].to_numpy()
        goes_on = ~np.isnan(before)
        values[places[goes_on]], held[places[~goes_on]] = before[goes_on], True
        return _without(replace(history, matrix=with_values(matrix, values)), held)

    def against(self, test: pa.Table) -> Split:
        """Train on everything stored, and hold out the pairs of a table that are not among it."""
        history = self.history
        codes = _codes(history, test)
        values = test["rating"].fill_null(1 if history.feedback == "count" else np.nan).to_numpy()
        shape = tuple(column.max(initial=0) + 1 for column in codes)
        summed = csr_array((values, codes), shape).tocoo()  # Repeated events add up.
        pairs = Pairs(summed.row, summed.col, summed.data)
        return Split(history, pairs.where(_places(history.matrix, *summed.coords) < 0))


def read_stored(connection: Connection, split: str | None) -> Stored:
    """With no split named, times are read if they can divide the ratings."""
    if split is not None:
        split = read_value("split", split, one_of("time", "random"))
    started = monotonic()
    history = read_history(connection, schema.feedback(connection) or "rating")
    reading_seconds = monotonic() - started
    if not history.matrix.nnz:
        raise Error("There are no ratings to learn from. Load some with `cfdb load`.")
    late = None
    if split != "random":
        late = _read_late(connection, history.feedback, 0 if split else _LEAST_LATE_SHARE)
        if split and late is None:
            raise Error("The ratings have no times that tell them apart. Use --split random.")
    unavailable = connection.execute("FROM cfdb_unavailable").to_arrow_table()["item_id"]
    return Stored(history, unavailable.combine_chunks(), late, reading_seconds)


def _read_late(connection: Connection, feedback: str, least_share: float) -> pa.Table | None:
    """Rows of one time stay together, on the side that leaves nearest a fifth. No time is early."""
    connection.execute(f"""
        SET VARIABLE cfdb_cutoff = (
            SELECT quantile_disc(coalesce(rated_at, '-infinity'), {1 - 1 / PARTS}) FROM ratings
        )
    """)
    conditions = [f"rated_at {sign} getvariable('cfdb_cutoff')" for sign in (">", ">=")]
    counts = ", ".join(f"count(*) FILTER ({late}) / count(*)" for late in conditions)
    shares = connection.execute(f"SELECT {counts} FROM ratings").fetchall()[0]
    usable = [
        (abs(share - 1 / PARTS), late)
        for share, late in zip(shares, conditions, strict=True)
        if least_share < share < 1 - least_share
    ]
    if not usable:
        return None
    _, late = min(usable)
    pairs = f"SELECT user_id, item_id, NULL::DOUBLE AS before FROM ratings WHERE {late}"
    totals = f"""
        SELECT user_id, item_id, sum(coalesce(rating, 1)) FILTER (({late}) IS NOT TRUE) AS before
        FROM ratings SEMI JOIN ({pairs}) USING (user_id, item_id)
        GROUP BY user_id, item_id
    """
    return connection.execute(totals if feedback == "count" else pairs).to_arrow_table()


def _without(history: History, held: np.ndarray) -> Split:
    """Split the entries of a history, and number the ids again with those that train first."""
    train, rest = keep_entries(history.matrix, ~held), keep_entries(history.matrix, held).tocoo()
    trains = np.diff(train.indptr) > 0, np.bincount(train.indices, minlength=train.shape[1]) > 0
    user_codes, item_codes = (np.argsort(np.argsort(~kept, kind="stable")) for kept in trains)
    users, items = history.users.filter(trains[0]), history.items.filter(trains[1])
    indptr = train.indptr[np.append(trains[0], True)]
    indices = item_codes.astype(train.indices.dtype)[train.indices]
    matrix = csr_array((train.data, indices, indptr), (len(users), len(items)))
    pairs = Pairs(user_codes[rest.row], item_codes[rest.col], rest.data)
    return Split(History(users, items, matrix, history.feedback), pairs)


def _codes(history: History, pairs: pa.Table) -> tuple[np.ndarray, ...]:
    """The codes of a table's users and items. Unknown ids are numbered on from the known ones."""
    return tuple(
        pc.index_in(ids, pc.unique(pa.chunked_array([known, *ids.chunks]))).to_numpy()
        for known, ids in ((history.users, pairs["user_id"]), (history.items, pairs["item_id"]))
    )


def _places(matrix: csr_array, users: np.ndarray, items: np.ndarray) -> np.ndarray:
    """Where each pair is among a matrix's entries, or −1."""
    return find(pair_keys(users, items), pair_keys(*matrix.tocoo().coords))


def find(wanted: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Where each wanted key is among sorted ones, or −1."""
    places = np.searchsorted(keys[:-1], wanted)
    return np.where(keys[places] == wanted, places, -1)


def pair_keys(users: np.ndarray, items: np.ndarray) -> np.ndarray:
    """A number for each pair, in the order of users and then items."""
    return (users.astype(np.int64) << 32) + items
