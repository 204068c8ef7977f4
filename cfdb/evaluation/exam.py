"""Putting a fitted model to the pairs that were held out from it."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from cfdb.errors import Error
from cfdb.evaluation.measures import ListMeasures, list_measures, rating_errors
from cfdb.evaluation.splits import Split, find, pair_keys
from cfdb.kernels.workers import Workers
from cfdb.model.fitting import fit_baseline, with_neutral
from cfdb.model.predictor import Predictor
from cfdb.model.ranker import Ranker, Request
from cfdb.settings import Settings, number, read_value, whole

# A rating is relevant from this share of the top one.
_RELEVANT_SHARE = 0.8


class Rules(NamedTuple):
    """The length of lists, the least value that is relevant, and the seed of random choices."""

    n: int
    relevant: float | None
    seed: int

    @classmethod
    def checked(cls, n: int, relevant: float | None, seed: int) -> "Rules":
        least = None if relevant is None else read_value("relevant", relevant, number())
        return cls(read_value("n", n, whole(1)), least, read_value("seed", seed, whole(0)))


class Exam:
    """What one split asks: a list for each user with a relevant pair, and each rating."""

    def __init__(self, split: Split, unavailable: pa.Array, rules: Rules) -> None:
        self.train, held, self._n = *split, rules.n
        if not self.train.matrix.nnz or not len(held.users):
            raise Error(
                "Nothing is held out that training has not seen. "
                "Load more ratings, or test on pairs that are not stored."
            )
        self.least = rules.relevant
        if self.least is None:
            top = self.train.scale.highest if self.train.feedback == "rating" else -np.inf
            self.least = round(_RELEVANT_SHARE * top, 9)
        self.rated = held.where(~np.isnan(held.values))
        self.relevant = held.where(held.values >= self.least)
        self.users, self._counts = np.unique(self.relevant.users, return_counts=True)
        self._keys = np.sort(pair_keys(self.relevant.users, self.relevant.items))
        self._allowed = ~np.asarray(pc.is_in(self.train.items, unavailable))

    def rank(
        self, settings: Settings, neighbors: csr_array, workers: Workers
    ) -> tuple[ListMeasures, float]:
        """The measures of each user's list, and the share of the catalogue that the lists hold."""
        train, settings = self.train, with_neutral(settings, self.train)
        baseline = fit_baseline(train, settings) if settings.rank_by == "rating" else None
        ranker = Ranker(train, settings, neighbors, baseline)
        request = Request(min(self._n, len(train.items)), self._allowed)
        hits, listed = np.zeros((len(self.users), request.n), bool), np.zeros_like(self._allowed)
        done = 0
        known = np.minimum(self.users, len(train.users))
        for ranked in ranker.for_users(known, request, workers.threads):
            block = slice(done, done := done + len(ranked.counts))
            used = np.arange(request.n) < ranked.counts[:, None]
            keys = pair_keys(self.users[block, None], ranked.items)
            hits[block] = used & (find(keys, self._keys) >= 0)
            listed[ranked.items[used]] = True
            workers.step("Ranking", done, len(self.users))
        coverage = listed.sum() / max(self._allowed.sum(), 1)
        return list_measures(hits, self._counts, self._n), coverage

    def predict(self, settings: Settings, neighbors: csr_array) -> dict[str, float]:
        """The errors of the predicted ratings."""
        train, (users, items, ratings) = self.train, self.rated
        predictor = Predictor(train, settings, neighbors, fit_baseline(train, settings))
        codes = np.minimum(users, len(train.users)), np.minimum(items, len(train.items))
        return rating_errors(predictor.predict(*codes), ratings)
