"""Fitting a model's parts to a history: its evidence, its baseline and its neighbours."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from threadpoolctl import threadpool_limits

from cfdb.kernels.ease import Regression, exact_weights, pooled_weights, regression
from cfdb.kernels.factors import Factors, item_factors
from cfdb.kernels.lists import Lists, as_matrix, block_lists
from cfdb.kernels.metrics import METRICS
from cfdb.kernels.rows import Rows
from cfdb.kernels.search import Search
from cfdb.kernels.weight_lists import DENSE_BLOCK, Cut, Gram, dense_lists, sparse_lists
from cfdb.kernels.workers import Workers, strips
from cfdb.limits import require_memory
from cfdb.model.history import History, says_something, with_values
from cfdb.settings import FACTORISATION, FITTED_METRICS, REGRESSION, Settings

# What serving a stored neighbour takes, at the peak of loading it.
BYTES_PER_NEIGHBOR = 32
_BYTES_PER_FACTOR = 16
_SPARSE_BLOCK = 2_000


@dataclass(frozen=True)
class Baseline:
    """b(u, i) = offset + users[u] + items[i], and the range that predictions are clipped to."""

    global_mean: float
    offset: float
    users: np.ndarray
    items: np.ndarray
    lowest: float
    highest: float


def with_neutral(settings: Settings, history: History) -> Settings:
    """The settings, with a neutral rating from the data unless one was named."""
    if history.feedback == "count" or settings.neutral is not None:
        return settings
    return replace(settings, neutral=history.scale.neutral)


def weighted(values: np.ndarray, weight: str) -> np.ndarray:
    """The values that similarity is computed from."""
    if weight == "binary":
        return np.ones(len(values), np.float32)
    return np.log2(1 + values) if weight == "log" else values


def evidence_weights(values: np.ndarray, settings: Settings, feedback: str) -> np.ndarray:
    """How much each rating or total speaks for an item's neighbours, as the SQL computes it."""
    if feedback == "rating":
        weights = values - settings.neutral
    else:
        weights = weighted(np.maximum(values, 0), settings.weight)
    return np.where(says_something(values, feedback), weights, 0).astype(np.float32)


def fit_baseline(history: History, settings: Settings) -> Baseline:
    ratings = history.evidence
    users, items = np.zeros(len(history.users)), np.zeros(len(history.items))
    if not settings.predicts(history.feedback) or not ratings.nnz:
        return Baseline(0.0, 0.0, users, items, 0.0, 0.0)
    mean = float(ratings.data.mean())
    if settings.baseline == "bias":
        _, users, items = Rows.of(ratings).biases("user")
    elif settings.baseline == "mean":
        axis = int(settings.by == "user")
        counts = with_values(ratings, np.ones(ratings.nnz)).sum(axis)
        excess = (ratings.sum(axis) - mean * counts) / np.maximum(counts, 1)
        users, items = (excess, items) if settings.by == "user" else (users, excess)
    offset = 0.0 if settings.baseline == "none" else mean
    return Baseline(mean, offset, users, items, history.scale.lowest, history.scale.highest)


def compared_rows(history: History, settings: Settings) -> csr_array:
    """The matrix whose rows get neighbours."""
    values = weighted(history.evidence.data, settings.weight)
    narrow = values.astype(np.float32)  # Halves the memory, where it changes nothing.
    matrix = with_values(history.evidence, narrow if np.array_equal(narrow, values) else values)
    return matrix if settings.by == "user" else matrix.T.tocsr()


def plan_search(history: History, settings: Settings, threads: int) -> tuple[Search, int]:
    """The search for a closed-form metric, and its k. A table too large to use is refused."""
    rows = Rows.of(compared_rows(history, settings))
    terms = METRICS[settings.metric].prepare(rows, **settings.parameters)
    search = Search(
        rows,
        terms,
        settings.min_overlap,
        settings.shrink,
        threads,
        count_overlap=True,
        k=settings.k,
    )
    k = settings.k or len(rows)
    _require_room(int(search.capacities(k).sum()), len(rows), settings.by)
    return search, k


def neighbor_lists(history: History, settings: Settings, threads: int) -> Iterator[Lists]:
    """Every id's neighbours, a block of ids at a time."""
    return Fitter(history, Workers(threads)).lists(settings)


class Fitter:
    """Fits neighbours to one history, keeping the latest parts that other settings can share."""

    def __init__(self, history: History, workers: Workers) -> None:
        self.history, self.workers = history, workers
        self._pools = lru_cache(2)(self._find_pools)
        self._pooled = lru_cache(2)(self._regress_on_pools)
        self._factors = lru_cache(2)(self._find_factors)

    def lists(self, settings: Settings) -> Iterator[Lists]:
        if settings.metric not in FITTED_METRICS:
            search, k = plan_search(self.history, settings, self.workers.threads)
            search.sum_head()
            yield from self._each(partial(block_lists, search, k=k), search.blocks(k))
        elif self.history.evidence.nnz:
            size = len(self.history.items)
            cut = Cut(min(settings.k or size, size), settings.min_overlap, settings.shrink)
            # The work is shared among our own threads, and BLAS's would only compete with them.
            with threadpool_limits(1, "blas"):
                fit = self._sparse_lists if settings.metric == "sparse_ease" else self._dense_lists
                yield from fit(settings, cut)

    def neighbors(self, settings: Settings) -> csr_array:
        """The same lists as one matrix."""
        ids = self.history.users if settings.by == "user" else self.history.items
        return as_matrix(self.lists(settings), len(ids))

    def _each(self, lists_of: Callable[[Any], Lists], blocks: list) -> Iterator[Lists]:
        return self.workers.each("Finding neighbours", lists_of, blocks)

    def _sparse_lists(self, settings: Settings, cut: Cut) -> Iterator[Lists]:
        weights = self._sparse_weights(settings)
        overlaps = _owned_via(self._pools(settings.pool), settings.via)
        blocks = strips(weights.shape[0], _SPARSE_BLOCK)
        return self._each(lambda block: sparse_lists(block, weights, overlaps, cut), blocks)

    def _dense_lists(self, settings: Settings, cut: Cut) -> Iterator[Lists]:
        size = len(self.history.items)
        _require_room(size * cut.k, size, settings.by)
        if settings.metric == "ease":
            weights = exact_weights(self._regression(settings), settings.via, self.workers)
        else:
            weights = self._blended_weights(settings)
        raters = Gram(compared_rows(self.history, Settings(weight="binary")).astype(np.int8))
        return self._each(
            lambda block: dense_lists(block, weights(block), raters, cut), strips(size, DENSE_BLOCK)
        )

    def _blended_weights(self, settings: Settings) -> Callable[[slice], np.ndarray]:
        """(1 − mix) · sparse_ease + mix · factors, for a block of rows."""
        mix = settings.parameters["mix"]
        history, candidate = self._factors(
            _only(with_neutral(settings, self.history), "weight", "neutral", *FACTORISATION)
        )
        own, other = (candidate, history) if settings.via == "candidate" else (history, candidate)
        own, near = mix * own, (1 - mix) * self._sparse_weights(settings)

        def weights(block: slice) -> np.ndarray:
            rows, entries = own[block] @ other.T, near[block].tocoo()
            rows[entries.coords] += entries.data
            return rows

        return weights

    def _sparse_weights(self, settings: Settings) -> csr_array:
        pooled = self._pooled(_only(settings, "weight", "pool", *REGRESSION))
        return _owned_via(pooled, settings.via)

    def _regression(self, settings: Settings) -> Regression:
        parameters = (getattr(settings, name) for name in REGRESSION)
        return regression(compared_rows(self.history, settings), *parameters)

    def _find_pools(self, pool: int) -> csr_array:
        """Each item's nearest by cosine, best first, with the overlaps as values."""
        blocks = self.lists(Settings(k=pool, weight="binary", shrink=0))
        overlaps = (lists._replace(similarities=lists.overlaps) for lists in blocks)
        return as_matrix(overlaps, len(self.history.items))

    def _regress_on_pools(self, settings: Settings) -> csr_array:
        return pooled_weights(self._regression(settings), self._pools(settings.pool), self.workers)

    def _find_factors(self, settings: Settings) -> Factors:
        said, feedback = self.history.evidence, self.history.feedback
        factors, confidence, ridge = (getattr(settings, name) for name in FACTORISATION)
        needed = _BYTES_PER_FACTOR * factors * (sum(said.shape) + factors)
        require_memory(needed, f"Finding {factors:,} factors", "Choose fewer factors.")
        evidence = with_values(said, evidence_weights(said.data, settings, feedback))
        return item_factors(evidence, factors, confidence, ridge, self.workers)


def _only(settings: Settings, *names: str) -> Settings:
    """The settings that one part of a fit depends on."""
    return Settings(**{name: getattr(settings, name) for name in names})


def _owned_via(by_candidate: csr_array, via: str) -> csr_array:
    return by_candidate if via == "candidate" else by_candidate.T.tocsr()


def _require_room(neighbors: int, ids: int, by: str) -> None:
    work = f"A model of up to {neighbors:,} neighbours for {ids:,} {by}s"
    require_memory(BYTES_PER_NEIGHBOR * neighbors, work, "Choose a smaller k.")
