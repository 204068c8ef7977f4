"""Serving requests from memory, with no lock on the file."""

import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa

from cfdb.ids import as_id, as_ids
from cfdb.kernels.threads import thread_count
from cfdb.serving import explaining, neighbors
from cfdb.serving.audience import audience
from cfdb.serving.catalogue import Catalogue, read_columns
from cfdb.serving.memory import LIST_ROWS, ModelInMemory
from cfdb.serving.request import DEFAULT_SIZE, Recent, Request
from cfdb.serving.results import (
    Prediction,
    Prospect,
    Reason,
    Recommendation,
    SimilarItem,
    SimilarUser,
    TrendingItem,
)
from cfdb.store.file import DatabaseFile
from cfdb.store.snapshot import read_snapshot

if TYPE_CHECKING:
    import pandas as pd


class _State(NamedTuple):
    """One snapshot. A request that holds it is safe from reloads."""

    memory: ModelInMemory
    version: object
    read_at: float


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
        n: int = DEFAULT_SIZE,
        *,
        recent: Any = None,
        among: Any = None,
        exclude: Any = None,
        where: str | None = None,
        at_most: Mapping[str, int] | None = None,
        new: int = 0,
        include_seen: bool = False,
        fill: bool = True,
    ) -> list[Recommendation]:
        """A user's best items. `recent` has their latest: ids as in a cart, or ratings by id."""
        request = Request(n, among, exclude, where, at_most, new, include_seen, fill)
        latest = None if recent is None else Recent.of(recent)
        return self._state.memory.recommend(as_id(user), request, latest)

    def recommend_for_items(
        self,
        ids: Any,
        n: int = DEFAULT_SIZE,
        *,
        among: Any = None,
        exclude: Any = None,
        where: str | None = None,
        at_most: Mapping[str, int] | None = None,
        new: int = 0,
        include_seen: bool = False,
        fill: bool = True,
    ) -> list[Recommendation]:
        """The best items to go with a cart, or to follow a sequence that is given oldest first."""
        request = Request(n, among, exclude, where, at_most, new, include_seen, fill)
        return self._state.memory.recommend_for_items(Recent(as_ids(ids)), request)

    def recommend_many(
        self,
        users: Any = None,
        n: int = DEFAULT_SIZE,
        *,
        among: Any = None,
        exclude: Any = None,
        where: str | None = None,
        at_most: Mapping[str, int] | None = None,
        new: int = 0,
        include_seen: bool = False,
        fill: bool = True,
        threads: int | None = None,
    ) -> "pd.DataFrame":
        """The lists of some users, in their order, or of everyone."""
        request = Request(n, among, exclude, where, at_most, new, include_seen, fill)
        memory, ids = self._state.memory, None if users is None else as_ids(users)
        batches = memory.lists(ids, request.n, memory.limits(request), thread_count(threads))
        return pa.Table.from_batches(batches, LIST_ROWS).to_pandas()

    def trending(
        self,
        n: int = DEFAULT_SIZE,
        *,
        among: Any = None,
        exclude: Any = None,
        where: str | None = None,
        at_most: Mapping[str, int] | None = None,
    ) -> list[TrendingItem]:
        """What is popular now."""
        return neighbors.trending(self._state.memory, Request(n, among, exclude, where, at_most))

    def similar_items(
        self,
        item: Any,
        n: int = DEFAULT_SIZE,
        *,
        among: Any = None,
        exclude: Any = None,
        where: str | None = None,
        at_most: Mapping[str, int] | None = None,
    ) -> list[SimilarItem]:
        """An item's neighbours, best first."""
        request = Request(n, among, exclude, where, at_most)
        return neighbors.similar_items(self._state.memory, as_id(item), request)

    def similar_users(
        self, user: Any, n: int = DEFAULT_SIZE, *, among: Any = None, exclude: Any = None
    ) -> list[SimilarUser]:
        """A user's neighbours in a model by user, best first."""
        return neighbors.similar_users(self._state.memory, as_id(user), Request(n, among, exclude))

    def audience(self, item: Any, n: int = DEFAULT_SIZE) -> list[Prospect]:
        """The users likeliest to take an item."""
        return audience(self._state.memory, as_id(item), Request(n).n)

    def explain(self, user: Any, item: Any, *, recent: Any = None) -> list[Reason]:
        """The reasons behind an item's score, whose contributions add up to it."""
        latest = None if recent is None else Recent.of(recent)
        return explaining.explain(self._state.memory, as_id(user), as_id(item), latest)

    def explain_for_items(self, ids: Any, item: Any) -> list[Reason]:
        """The same for a cart."""
        memory = self._state.memory
        memory.require("item")
        return explaining.explain(memory, None, as_id(item), Recent(as_ids(ids)))

    def predict(self, user: Any, item: Any) -> float:
        """The rating that a user would give an item."""
        return self.prediction(user, item).prediction

    def prediction(self, user: Any, item: Any) -> Prediction:
        """The same, with the number of neighbours that it rests on."""
        return explaining.predict(self._state.memory, as_id(user), as_id(item))

    def _read(self) -> _State:
        with self._file.reading() as connection:
            version, read_at = self._file.version(), time.monotonic()
            interactions, models = read_snapshot(connection, [self.model], thread_count())
            columns = read_columns(connection)
            catalogue = Catalogue(interactions.items, connection, self._file.reading, columns)
        memory = ModelInMemory(models[self.model], interactions, catalogue)
        memory.recommend("", Request(), None)  # Loads the kernels, so that no request waits.
        return _State(memory, version, read_at)
