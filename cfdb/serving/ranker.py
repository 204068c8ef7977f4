"""Lists from a model in memory, by code: the same lists that sql/ gives."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from cfdb.interactions.log import Interactions
from cfdb.kernels.evidence import BARRED, SEEN
from cfdb.kernels.predicting import Matrix
from cfdb.kernels.ranking import (
    NEIGHBORS,
    Limits,
    Own,
    Ranked,
    Scoring,
    new_space,
    padded_size,
    rank_many,
    rank_one,
)
from cfdb.kernels.threads import in_order, per_thread
from cfdb.kernels.weight_lists import kernel_arrays
from cfdb.models.evidence import evidence_of
from cfdb.models.model import Model
from cfdb.serving.predictor import Predictor, arrays_of
from cfdb.serving.request import Request

# Predictions that differ by less are tied, whatever order their terms were added in.
PREDICTION_DIGITS = 9
_USERS_PER_BLOCK = 2_000
_ROWS_PER_BLOCK = 200_000
_FEWEST_USERS_PER_BLOCK = 16
_NO_GROUPS = np.zeros((0, 0), np.int32), np.zeros(0, np.int64)
_NO_ITEMS, _NO_WEIGHTS = np.zeros(0, np.int32), np.zeros(0, np.float32)
NOTHING_OWNED = Own(_NO_ITEMS, _NO_WEIGHTS, _NO_WEIGHTS, np.zeros(0, np.int8))
_NO_LINKS = np.zeros(1, np.int64), _NO_ITEMS, _NO_WEIGHTS


class Profile(NamedTuple):
    """One user's items with their evidence, and the rating or total of each."""

    own: Own
    values: np.ndarray


class Block(NamedTuple):
    """The lists of some users, a row for each, of which the first `counts` places are used."""

    items: np.ndarray
    scores: np.ndarray
    sources: np.ndarray
    counts: np.ndarray


class Ranker:
    """Ids are codes of the model. The code after the last user stands for any unknown one."""

    def __init__(self, model: Model, interactions: Interactions) -> None:
        self.model, self.history = model, interactions.history
        self.evidence = evidence_of(interactions, model.settings, model.constants)
        starts = np.append(self.evidence.starts, self.evidence.starts[-1])
        self._own_starts, self._all_own = starts, Own(*self.evidence[1:])
        self._bounds = starts.data  # It gives Python ints, which slice faster.
        by_source = model.neighbors.arranged(model.settings.reads_backwards).similarities
        if model.settings.by == "user":
            self.sources, links = arrays_of(by_source), (starts, *self._all_own[:2])
        else:
            self.sources, links = (starts, *self._all_own[:2]), kernel_arrays(by_source)
        self.scoring = _scoring(model, links)
        self._space = per_thread(lambda: new_space(len(model.items)))

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.model, self.history)

    def limits(
        self,
        request: Request,
        allowed: np.ndarray,
        groups: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> Limits:
        """A request for the kernel, given its mask and the groups of its `at_most`."""
        allowed_new = allowed
        if request.new:
            is_new = self.model.terms.is_new
            allowed, allowed_new = allowed & ~is_new, allowed & is_new
        scores_new = request.new > 0 or request.names_items
        hidden_from = BARRED if request.include_seen else SEEN
        flags = request.new, scores_new, hidden_from, request.fill
        return Limits(allowed, allowed_new, *flags, *(groups or _NO_GROUPS))

    def profile(self, user: int) -> Profile:
        part = slice(self._bounds[user], self._bounds[user + 1])
        items, weights, unfaded, standings = self._all_own
        own = Own(items[part], weights[part], unfaded[part], standings[part])
        return Profile(own, self.history.pairs.value[part])

    def for_user(self, user: int, n: int, limits: Limits, profile: Profile | None = None) -> Ranked:
        """One list. `profile` stands in for the user's stored one."""
        own, values = profile or self.profile(user)
        if self.model.settings.rank_by == "rating":
            return self._by_rating(user, own, values, n, limits)
        if self.model.settings.by == "item":
            return self.rank(self.scoring, own.items, own.weights, own, n, limits)
        return self.rank(self.scoring, *self.peers(user), own, n, limits)

    def peers(self, user: int) -> tuple[np.ndarray, np.ndarray]:
        """A user's neighbours and their similarities, in a model by user."""
        starts, peers, similarities = self.sources
        part = slice(starts[user], starts[user + 1])
        return peers[part], similarities[part]

    def rank(
        self,
        scoring: Scoring,
        sources: np.ndarray,
        weights: np.ndarray,
        own: Own,
        n: int,
        limits: Limits,
    ) -> Ranked:
        """One list, from weighted rows of a scoring's links."""
        n = min(n, len(limits.allowed))
        ranked = Ranked(np.empty(n, np.int32), np.empty(n), np.empty(n, np.int8))
        room = limits.room.copy() if len(limits.room) else limits.room
        count = rank_one(scoring, limits, room, sources, weights, own, self._space(), ranked)
        return ranked if count == n else Ranked(*(column[:count] for column in ranked))

    def in_given_order(self, items: np.ndarray, own: Own, n: int, limits: Limits) -> Ranked:
        """A list of distinct items that come best first. An item's score is its place from 0."""
        merits = np.arange(len(items), 0, -1, dtype=np.float32)
        links = np.array([0, len(items)]), items.astype(np.int32), merits
        scoring = self.scoring._replace(
            links=links, content=_NO_LINKS, repeat=_NO_WEIGHTS, is_plain=True
        )
        ranked = self.rank(scoring, np.zeros(1, np.int32), np.ones(1, np.float32), own, n, limits)
        return ranked._replace(scores=len(items) - ranked.scores)

    def for_users(self, users: np.ndarray, n: int, limits: Limits, threads: int) -> Iterator[Block]:
        """The lists of many users, in their order, a block at a time. There is always a block."""
        n, by_rating = min(n, len(limits.allowed)), self.model.settings.rank_by == "rating"

        def rank(codes: np.ndarray) -> Block:
            places = (np.empty((len(codes), n), dtype) for dtype in (np.int32, float, np.int8))
            ranked, counts = Ranked(*places), np.empty(len(codes), np.int64)
            if by_rating:
                for at, user in enumerate(codes.tolist()):
                    counts[at] = put_list(ranked, at, self.for_user(user, n, limits))
            else:
                everyone = self.sources, self._own_starts, self._all_own
                room, space = limits.room.copy(), self._space()
                rank_many(self.scoring, limits, room, codes, *everyone, space, ranked, counts)
            return Block(*ranked, counts)

        size = min(_USERS_PER_BLOCK, _ROWS_PER_BLOCK // max(n, 1), len(users) // (2 * threads))
        size = _FEWEST_USERS_PER_BLOCK if by_rating else max(size, _FEWEST_USERS_PER_BLOCK)
        users = np.ascontiguousarray(users, np.int64)
        blocks = [users[at : at + size] for at in range(0, max(len(users), 1), size)]
        return in_order(rank, blocks, threads)

    def _by_rating(self, user: int, own: Own, values: np.ndarray, n: int, limits: Limits) -> Ranked:
        candidates, is_rated = np.flatnonzero(limits.allowed), ~np.isnan(values)
        ratings = own.items[is_rated], values[is_rated]
        predictions, support = self.predictor.unclipped(user, candidates, ratings)
        candidates, predictions = candidates[support > 0], predictions[support > 0]
        order = np.argsort(-predictions.round(PREDICTION_DIGITS), kind="stable")
        ranked = self.in_given_order(candidates[order], own, n, limits)
        is_scored = ranked.sources == NEIGHBORS
        places = ranked.scores[is_scored].astype(np.int64)
        ranked.scores[is_scored] = self.predictor.clip(predictions[order[places]])
        return ranked


def put_list(rows: Ranked | Block, at: int, one: Ranked) -> int:
    """Copy one list into a row of many, and give its length."""
    for column, values in zip(rows, one, strict=False):
        column[at, : len(values)] = values
    return len(one.items)


def _scoring(model: Model, links: Matrix) -> Scoring:
    lift, hot, repeat, is_new = model.terms
    popular = np.argsort(-hot, kind="stable")[: np.count_nonzero(hot)].astype(np.int32)
    padding = (0, padded_size(len(lift)) - len(lift))
    prior = float(model.settings.prior)
    return Scoring(
        links=links,
        content=_content_links(model) if model.constants.has_content else _NO_LINKS,
        lift=np.pad(lift, padding),
        hot=np.pad(hot, padding),
        repeat=repeat if model.constants.has_repeats else _NO_WEIGHTS,
        prior=prior,
        most_mass=float(model.constants.most_mass),
        is_plain=bool(prior == 0 and (lift == 1).all()),
        popular=popular,
        new_items=np.flatnonzero(is_new).astype(np.int32),
    )


def _content_links(model: Model) -> Matrix:
    """Links by content, both ways. Those to new items have rows of their own, after the rest."""
    size, backwards = len(model.items), model.content.T.tocoo()
    forwards = model.content.tocoo()
    rows = np.r_[forwards.row, backwards.row + size * model.terms.is_new[backwards.col]]
    # Shifted columns keep a pair's two links apart, since each is rounded by itself.
    columns = np.r_[forwards.col, backwards.col + size]
    strengths = np.r_[forwards.data, backwards.data]
    both = sparse.csr_array((strengths, (rows, columns)), (2 * size, 2 * size))
    starts, targets, strengths = kernel_arrays(both)
    return starts, targets % np.int32(size), strengths
