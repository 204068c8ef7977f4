"""A snapshot made ready to answer by id: what `Recommender` and batches share."""

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cfdb import progress
from cfdb.ids import as_ids
from cfdb.limits import require_memory
from cfdb.model.ranker import Ranker, Request
from cfdb.queries import list_size, matching_items
from cfdb.store.engine import connect, user_errors
from cfdb.store.snapshot import Snapshot

LIST_ROWS = pa.schema(
    {
        "user_id": pa.string(),
        "rank": pa.int64(),
        "item_id": pa.string(),
        "score": pa.float64(),
        "source": pa.string(),
    }
)
_SOURCES = pa.array(["neighbors", "popular"])
_CONDITIONS_KEPT = 256
_BYTES_PER_ROW = 50


class Served:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        history = snapshot.history
        self.ranker = Ranker(
            history, snapshot.settings, snapshot.similarities, snapshot.baseline, snapshot.seen_by
        )
        self.item_ids: list[str] = history.items.to_pylist()
        self.item_codes = {item: code for code, item in enumerate(self.item_ids)}
        self._matching = lru_cache(_CONDITIONS_KEPT)(partial(_matching, snapshot))

    def codes_of(self, items: Any) -> np.ndarray:
        """The codes of the known ones among some items, once each."""
        known = {self.item_codes.get(item, -1) for item in as_ids(items)} - {-1}
        return np.array(sorted(known), np.int32)

    def request(
        self, n: int, among: Any, exclude: Any, where: str | None, include_seen: bool, fill: bool
    ) -> Request:
        allowed = self.snapshot.available if where is None else self._matching(where)
        if among is not None:
            chosen, codes = np.zeros_like(allowed), self.codes_of(among)
            chosen[codes] = allowed[codes]
            allowed = chosen
        if exclude is not None:
            allowed = allowed.copy()
            allowed[self.codes_of(exclude)] = False
        return Request(min(list_size(n), len(allowed)), allowed, include_seen, fill)

    def lists(
        self, users: Sequence[str] | None, request: Request, threads: int
    ) -> Iterator[pa.RecordBatch]:
        """The rows of some users' lists, in their order, or of everyone who has a history."""
        history = self.snapshot.history
        if users is None:
            codes = np.flatnonzero(np.diff(history.matrix.indptr))
            ids = history.users.take(codes)
        else:
            ids = pa.array(users, pa.string())
            codes = pc.index_in(ids, history.users).fill_null(len(history.users)).to_numpy()
        size = len(codes) * min(request.n, int(request.allowed.sum()))
        require_memory(_BYTES_PER_ROW * size, f"A result of {size:,} rows", "Choose a smaller n.")
        done = 0
        for items, scores, counts in self.ranker.for_users(codes, request, threads):
            rows, places = np.nonzero(np.arange(request.n) < counts[:, None])
            scores = scores[rows, places]
            is_popular = np.isnan(scores)
            columns = [
                ids.take(done + rows),
                places + 1,
                history.items.take(items[rows, places]),
                pa.array(scores, mask=is_popular),
                _SOURCES.take(is_popular.view(np.int8)),
            ]
            yield pa.record_batch(columns, schema=LIST_ROWS)
            done += len(counts)
            progress.step("Recommending", done, len(codes))


def _matching(snapshot: Snapshot, where: str) -> np.ndarray:
    """Which items are available and meet a condition on the catalogue."""
    with user_errors(), connect(":memory:") as connection:
        connection.register("items", snapshot.catalogue)
        ids = connection.execute(matching_items(where)).to_arrow_table().column(0)
    matches = pc.is_in(snapshot.history.items, ids.combine_chunks())
    return snapshot.available & matches.to_numpy(zero_copy_only=False)
