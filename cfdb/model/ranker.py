"""Recommendation lists from a model in memory: the same lists that sql/ gives."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from cfdb.kernels.ranking import fill_one, new_sums, rank_many, rank_one
from cfdb.kernels.threads import in_order, per_thread
from cfdb.model.fitting import Baseline, evidence_weights
from cfdb.model.history import History, with_values
from cfdb.model.predictor import Predictor, arrays_of
from cfdb.settings import Settings

# Predictions that differ by less are tied, whatever order their terms were added in.
PREDICTION_DIGITS = 9
_USERS_PER_BLOCK = 2_000
_ROWS_PER_BLOCK = 200_000
_NOTHING = np.zeros(0, np.int32)


@dataclass(slots=True)
class Request:
    """What a list may hold."""

    n: int
    allowed: np.ndarray  # a bool for each item
    include_seen: bool = False
    fill: bool = True


class Ranked(NamedTuple):
    """A row for each user, of which the first `counts` places are used. Popular fill scores NaN."""

    items: np.ndarray
    scores: np.ndarray
    counts: np.ndarray


class Own(NamedTuple):
    """A user's items, with their ratings or totals and their evidence."""

    items: np.ndarray
    values: np.ndarray
    weights: np.ndarray


class Ranker:
    """Ids are codes of the history; the code after the last user stands for any unknown one."""

    def __init__(
        self,
        history: History,
        settings: Settings,
        neighbors: csr_array,
        baseline: Baseline | None = None,
        seen_by: np.ndarray | None = None,
    ) -> None:
        """`baseline` is needed to rank by rating; `seen_by` is the history's unless given."""
        self.history, self.settings = history, settings
        weights = evidence_weights(history.matrix.data, settings, history.feedback)
        evidence = with_values(history.matrix, weights)
        if settings.by == "user":
            sources, links = neighbors, evidence
        else:
            sources, links = (
                evidence,
                neighbors if settings.via == "history" else neighbors.T.tocsr(),
            )
        self._sources, self._links = arrays_of(sources), arrays_of(links)
        self._seen_starts, self._seen, self._values = arrays_of(history.matrix)
        self._own_starts = self._seen_starts.data  # It gives Python ints, which slice faster.
        seen_by = history.seen_by if seen_by is None else seen_by
        self._popular = np.argsort(-seen_by, kind="stable")[: np.count_nonzero(seen_by)]
        self._popular = self._popular.astype(np.int32)
        self._sums = per_thread(lambda: new_sums(len(history.items)))
        self._predictor = None
        if settings.rank_by == "rating":
            assert baseline is not None
            self._predictor = Predictor(history, settings, neighbors, baseline)

    def with_recent(self, user: int, items: np.ndarray, values: np.ndarray | None) -> Own:
        """A user's history after more ratings or events; without values, after a cart of items."""
        part = slice(self._seen_starts[user], self._seen_starts[user + 1])
        merged = np.union1d(self._seen[part], items)
        is_count = self.history.feedback == "count"
        totals = np.full(len(merged), 0 if is_count else np.nan)
        totals[np.searchsorted(merged, self._seen[part])] = self._values[part]
        recent = np.searchsorted(merged, items)
        if values is not None:
            totals[recent] = values + totals[recent] if is_count else values
        weights = evidence_weights(totals, self.settings, self.history.feedback)
        if values is None:
            weights[recent] = 1
        return Own(merged, totals, weights)

    def for_user(
        self, user: int, request: Request, own: Own | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """One list's items and scores. `own` stands in for the user's history."""
        start, stop = self._own_starts[user], self._own_starts[user + 1]
        seen = self._seen[start:stop] if own is None else own.items
        if self._predictor is not None:
            return self._by_rating(self._predictor, user, seen, request, own)
        starts, sources, weights = self._sources
        if self.settings.by == "user":
            peers = slice(starts[user], starts[user + 1])
            return self.by_evidence(sources[peers], weights[peers], seen, request)
        return self.by_evidence(
            seen, weights[start:stop] if own is None else own.weights, seen, request
        )

    def by_evidence(
        self, sources: np.ndarray, weights: np.ndarray, seen: np.ndarray, request: Request
    ) -> tuple[np.ndarray, np.ndarray]:
        """One list, from weighted items in an item model or weighted users in a user model."""
        n, (starts, targets, strengths) = request.n, self._links
        items, scores = np.empty(n, np.int32), np.empty(n)
        count = rank_one(
            sources,
            weights,
            _NOTHING if request.include_seen else seen,
            starts,
            targets,
            strengths,
            request.allowed,
            self._popular if request.fill else _NOTHING,
            self._sums(),
            items,
            scores,
        )
        return (items, scores) if count == n else (items[:count], scores[:count])

    def for_users(self, users: np.ndarray, request: Request, threads: int) -> Iterator[Ranked]:
        """The lists of many users, in their order, a block at a time. There is always a block."""
        seen_starts = (
            np.zeros_like(self._seen_starts) if request.include_seen else self._seen_starts
        )
        popular = self._popular if request.fill else _NOTHING

        def rank(block: np.ndarray) -> Ranked:
            shape = (len(block), request.n)
            ranked = Ranked(np.empty(shape, np.int32), np.empty(shape), np.empty(len(block), int))
            if self._predictor:
                for at, user in enumerate(block.tolist()):
                    items, scores = self.for_user(user, request)
                    count = ranked.counts[at] = len(items)
                    ranked.items[at, :count], ranked.scores[at, :count] = items, scores
            else:
                context = (self._links, request.allowed, popular, self._sums())
                rank_many(block, *self._sources, seen_starts, self._seen, *context, *ranked)
            return ranked

        size = min(
            _USERS_PER_BLOCK, _ROWS_PER_BLOCK // max(request.n, 1), len(users) // (2 * threads)
        )
        size = 16 if self._predictor else max(size, 16)
        users = np.ascontiguousarray(users, np.int64)
        blocks = [users[at : at + size] for at in range(0, max(len(users), 1), size)]
        return in_order(rank, blocks, threads)

    def _by_rating(
        self,
        predictor: Predictor,
        user: int,
        seen: np.ndarray,
        request: Request,
        own: Own | None,
    ) -> tuple[np.ndarray, np.ndarray]:
        seen = _NOTHING if request.include_seen else seen
        wanted = request.allowed.copy()
        wanted[seen] = False
        candidates = np.flatnonzero(wanted)
        predictions, support = predictor.unclipped(user, candidates, own[:2] if own else None)
        candidates, predictions = candidates[support > 0], predictions[support > 0]
        best = np.argsort(-predictions.round(PREDICTION_DIGITS), kind="stable")[: request.n]
        items, scores = np.empty(request.n, np.int32), np.empty(request.n)
        items[: len(best)], scores[: len(best)] = (
            candidates[best],
            predictor.clip(predictions[best]),
        )
        popular = self._popular if request.fill else _NOTHING
        count = fill_one(len(best), seen, request.allowed, popular, self._sums(), items, scores)
        return items[:count], scores[:count]
