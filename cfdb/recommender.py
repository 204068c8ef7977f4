"""Serving requests from memory, with no lock on the file."""

import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from cfdb.errors import Error
from cfdb.ids import as_id, as_ids
from cfdb.kernels.threads import thread_count
from cfdb.model.ranker import Own
from cfdb.serving import LIST_ROWS, Served
from cfdb.settings import number, read_value
from cfdb.store.file import DatabaseFile
from cfdb.store.snapshot import Snapshot, read_snapshot

if TYPE_CHECKING:
    import pandas as pd


class Recommendation(NamedTuple):
    item_id: str
    score: float | None
    source: str


class SimilarItem(NamedTuple):
    item_id: str
    similarity: float
    overlap: int


class _State(Served):
    """One snapshot. It never changes, so a request that holds it is safe from reloads."""

    def __init__(self, snapshot: Snapshot, version: object, read_at: float) -> None:
        super().__init__(snapshot)
        self.version, self.read_at = version, read_at
        users = snapshot.history.users.to_pylist()
        self.user_codes = {user: code for code, user in enumerate(users)}
        # Loads the kernels now, so that no request waits for them.
        self.ranker.for_user(len(users), self.request(1, None, None, None, False, True))

    def rows(self, items: np.ndarray, scores: np.ndarray) -> list[Recommendation]:
        ids, new = self.item_ids, tuple.__new__  # Twice as fast as the named tuple's constructor.
        return [
            new(Recommendation, (ids[item], score, "neighbors"))
            if score == score
            else new(Recommendation, (ids[item], None, "popular"))
            for item, score in zip(items.tolist(), scores.tolist())  # noqa: B905
        ]

    def with_recent(self, user: int, recent: Any) -> Own:
        if not isinstance(recent, Mapping):
            return self.ranker.with_recent(user, self.codes_of(recent), None)
        values = {
            self.item_codes.get(as_id(item), -1): read_value("A recent rating", value, number())
            for item, value in recent.items()
        }
        values.pop(-1, None)
        items = np.array(list(values), np.int32)
        return self.ranker.with_recent(user, items, np.array(list(values.values())))

    def require_item_model(self) -> None:
        if self.snapshot.settings.by != "item":
            raise Error("This needs a model by item, and this one is by user.")


class Recommender:
    """A model and every user's history in memory. Safe across threads and forks."""

    def __init__(self, file: DatabaseFile, model: str) -> None:
        self._file, self.model = file, model
        self._state = self._read()

    def reload(self) -> bool:
        """Take up the file's newer state, if it has one. Requests go on meanwhile."""
        if self._file.version() == self._state.version:
            return False
        state = self._read()
        if state.read_at > self._state.read_at:  # Another thread may have been faster.
            self._state = state
        return True

    def recommend(
        self,
        user: Any,
        n: int = 10,
        *,
        recent: Any = None,
        among: Any = None,
        exclude: Any = None,
        where: str | None = None,
        include_seen: bool = False,
        fill: bool = True,
    ) -> list[Recommendation]:
        """A user's best unseen items. `recent` has later ratings by id, or ids as in a cart."""
        state = self._state
        code = state.user_codes.get(as_id(user), len(state.user_codes))
        request = state.request(n, among, exclude, where, include_seen, fill)
        own = None if recent is None else state.with_recent(code, recent)
        return state.rows(*state.ranker.for_user(code, request, own))

    def recommend_for_items(
        self,
        ids: Any,
        n: int = 10,
        *,
        among: Any = None,
        exclude: Any = None,
        where: str | None = None,
        include_seen: bool = False,
        fill: bool = True,
    ) -> list[Recommendation]:
        """The best items to go with a cart."""
        state = self._state
        state.require_item_model()
        cart = state.codes_of(ids)
        request = state.request(n, among, exclude, where, include_seen, fill)
        weights = np.ones(len(cart), np.float32)
        return state.rows(*state.ranker.by_evidence(cart, weights, cart, request))

    def similar_items(
        self,
        item: Any,
        n: int = 10,
        *,
        among: Any = None,
        exclude: Any = None,
        where: str | None = None,
    ) -> list[SimilarItem]:
        """An item's stored neighbours, best first."""
        state = self._state
        state.require_item_model()
        request = state.request(n, among, exclude, where, False, False)
        code = state.item_codes.get(as_id(item))
        if code is None:
            return []
        table = state.snapshot.similarities
        start, stop = table.indptr[code : code + 2]
        links = start + np.flatnonzero(request.allowed[table.indices[start:stop]])
        best = links[np.argsort(-table.data[links], kind="stable")[: request.n]]
        ids = [state.item_ids[neighbor] for neighbor in table.indices[best].tolist()]
        overlaps = state.snapshot.overlaps[best].tolist()
        return list(map(SimilarItem, ids, table.data[best].tolist(), overlaps))

    def recommend_many(
        self,
        users: Any = None,
        n: int = 10,
        *,
        among: Any = None,
        exclude: Any = None,
        where: str | None = None,
        include_seen: bool = False,
        fill: bool = True,
        threads: int | None = None,
    ) -> "pd.DataFrame":
        """The lists of some users, in their order, or of everyone."""
        state = self._state
        request = state.request(n, among, exclude, where, include_seen, fill)
        batches = state.lists(
            None if users is None else as_ids(users), request, thread_count(threads)
        )
        return pa.Table.from_batches(batches, LIST_ROWS).to_pandas()

    def _read(self) -> _State:
        with self._file.reading() as connection:
            version, read_at = self._file.version(), time.monotonic()
            snapshot = read_snapshot(connection, self.model)
        return _State(snapshot, version, read_at)
