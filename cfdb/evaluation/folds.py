"""The splits that `tune` scores settings on, and the work that it reuses on each."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from cfdb.errors import Error
from cfdb.evaluation.exam import Exam, Rules
from cfdb.evaluation.measures import mean
from cfdb.evaluation.splits import PARTS, Split, Stored
from cfdb.kernels.weight_lists import among_largest
from cfdb.kernels.workers import Workers
from cfdb.model.fitting import Fitter
from cfdb.model.history import keep_entries
from cfdb.settings import Settings

# With fewer held-out pairs than this, chance would pick among close settings: more folds are used.
_ENOUGH_PAIRS = 30_000
# More users than this add more time to a score than accuracy.
_MOST_USERS = 10_000
_TABLES_KEPT = 3


class Table(NamedTuple):
    k: int
    neighbors: csr_array


class Fold:
    """One split. `size` is the number of users, or of ratings, that a score is the mean of."""

    def __init__(self, exam: Exam, goal: str, workers: Workers) -> None:
        self.exam, self._goal, self._workers = exam, goal, workers
        self._fitter = Fitter(exam.train, workers)
        self._tables: dict[Settings, Table] = {}
        judged = exam.relevant if goal == "ndcg" else exam.rated
        self.size = len(exam.users if goal == "ndcg" else judged.users)
        # A new user gets the same from every model.
        self.telling_pairs = int(np.count_nonzero(judged.users < len(exam.train.users)))

    def neighbors(self, settings: Settings) -> csr_array:
        """The table of some settings: cut from a recent one with a larger k, if there is one."""
        assert settings.k is not None
        key = replace(settings, k=None, baseline="", damping=0, predict_k=None)
        key = key if settings.metric == "blend" else replace(key, neutral=None)
        table = self._tables.pop(key, None)
        if table is None or table.k < settings.k:
            table = Table(settings.k, self._fitter.neighbors(settings))
        self._tables = dict([*self._tables.items(), (key, table)][-_TABLES_KEPT:])
        if table.k == settings.k:
            return table.neighbors
        return keep_entries(table.neighbors, among_largest(table.neighbors, settings.k))

    def score(self, settings: Settings, neighbors: csr_array) -> float:
        if self._goal == "rmse":
            return self.exam.predict(settings, neighbors)["rmse"]
        return mean(self.exam.rank(settings, neighbors, self._workers)[0].ndcg)


def make_folds(
    stored: Stored, goal: str, rules: Rules, only_time: bool, share: float, workers: Workers
) -> list[Fold]:
    """The split that `evaluate` makes, and random ones while those tell too little.

    The most telling comes first. `share` of the users train.
    """
    folds: list[Fold] = []
    for split in _splits(stored, rules.seed, only_time):
        if len(split.held.users):
            exam = Exam(_sampled(split, share, rules.seed), stored.unavailable, rules)
            folds.append(Fold(exam, goal, workers))
        if sum(fold.telling_pairs for fold in folds) >= _ENOUGH_PAIRS:
            break
    folds = sorted((fold for fold in folds if fold.size), key=lambda fold: -fold.telling_pairs)
    if not folds:
        raise Error("No held-out pair is relevant. Load more ratings, or lower --relevant.")
    return folds


def _splits(stored: Stored, seed: int, only_time: bool) -> Iterator[Split]:
    if stored.late is not None:
        yield stored.by_time()
    if not only_time:
        yield from (stored.at_random(seed, part) for part in range(PARTS))


def _sampled(split: Split, share: float, seed: int) -> Split:
    """The split with a share of its users, of whom a bounded number are judged."""
    train, held = split
    lots = np.random.default_rng(seed).random(max(held.users.max() + 1, len(train.users)))
    judged = np.sort(lots[np.bincount(held.users, minlength=len(lots)) > 0])[:_MOST_USERS]
    held = held.where(lots[held.users] <= min(judged[-1], max(share, judged[0])))
    trains = np.repeat(lots[: len(train.users)] <= share, np.diff(train.matrix.indptr))
    return Split(replace(train, matrix=keep_entries(train.matrix, trains)), held)
