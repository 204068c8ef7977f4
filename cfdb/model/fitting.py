"""Fitting a model's parts to a history: its evidence, its baseline and its neighbours."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from threadpoolctl import threadpool_limits

from cfdb import progress
from cfdb.kernels.ease import ease
from cfdb.kernels.inverse import strips
from cfdb.kernels.lists import Lists, block_lists
from cfdb.kernels.metrics import METRICS
from cfdb.kernels.rows import Rows
from cfdb.kernels.search import Search
from cfdb.kernels.threads import in_order
from cfdb.kernels.weight_lists import Gram, largest_lists
from cfdb.limits import require_memory
from cfdb.model.history import History, says_something, with_values
from cfdb.settings import FITTED_METRICS, Settings

# What serving a stored neighbour takes, at the peak of loading it.
BYTES_PER_NEIGHBOR = 32
# Rows of a fitted metric's weights that are computed together.
_FITTED_BLOCK = 64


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
    search = Search(rows, terms, settings.min_overlap, settings.shrink, threads, count_overlap=True)
    k = settings.k or len(rows)
    _require_room(int(search.capacities(k).sum()), len(rows), settings.by)
    return search, k


def neighbor_lists(history: History, settings: Settings, threads: int) -> Iterator[Lists]:
    """Every id's neighbours, a block of ids at a time."""
    if settings.metric in FITTED_METRICS:
        yield from _fitted_lists(history, settings, threads)
        return
    search, k = plan_search(history, settings, threads)
    search.sum_head()
    yield from _each_block(partial(block_lists, search, k=k), search.blocks(k), threads)


def _fitted_lists(history: History, settings: Settings, threads: int) -> Iterator[Lists]:
    matrix = compared_rows(history, settings)
    size = matrix.shape[0]
    k = min(settings.k or size, size)
    _require_room(size * k, size, settings.by)
    # The blocks run on our own threads, so BLAS's would only compete with them.
    with threadpool_limits(1, "blas"):
        weights = ease(matrix, threads, **settings.parameters)
        raters = Gram(with_values(matrix, np.ones(matrix.nnz, np.int8)))
        rules = (k, settings.via, settings.min_overlap, settings.shrink)
        yield from _each_block(
            lambda block: largest_lists(weights, raters, block, *rules),
            strips(size, _FITTED_BLOCK),
            threads,
        )


def _each_block(lists_of: Callable[[Any], Lists], blocks: list, threads: int) -> Iterator[Lists]:
    for done, lists in enumerate(in_order(lists_of, blocks, threads), 1):
        progress.step("Finding neighbours", done, len(blocks))
        yield lists


def _require_room(neighbors: int, ids: int, by: str) -> None:
    work = f"A model of up to {neighbors:,} neighbours for {ids:,} {by}s"
    require_memory(BYTES_PER_NEIGHBOR * neighbors, work, "Choose a smaller k.")
