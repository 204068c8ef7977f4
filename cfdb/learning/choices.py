"""A lesson as numbers: each case's likeliest items, and what each signal says of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import uintp
from scipy.sparse import csr_array

from cfdb.kernels.compiling import kernel
from cfdb.kernels.rows import kernel_arrays
from cfdb.kernels.workers import strips
from cfdb.learning.parts import Parts, table_names
from cfdb.scoring.evidence import OPEN, Evidence

CANDIDATES = 300
# The floor does not grow with a history, so popularity counts most where least else is known.
MOST_MASS = 1.0
_CASES_PER_BLOCK = 64


class Weights(NamedTuple):
    """score = factor · (Σ links · sums + floor · mass · popularity^floor_power)
    factor = exp(features · (factors + Σ traits · tilts))

    Each table is taken at the scale where a usual item's best link is 1.
    """

    links: np.ndarray  # tables × fades
    factors: np.ndarray
    tilts: np.ndarray  # traits × features
    floor: float
    floor_power: float


class Choices(NamedTuple):
    """The cases in which some candidate was wanted."""

    sums: np.ndarray  # tables × fades × cases × candidates
    masses: np.ndarray  # by case
    totals: np.ndarray  # cases × fades: the sum of the positive evidence
    items: np.ndarray  # cases × candidates, like the next two
    is_open: np.ndarray  # A small catalogue has too few items to fill every place.
    wanted: np.ndarray
    features: np.ndarray  # by item, like the next
    popularity: np.ndarray


def choices_of(parts: Parts, evidence: Evidence, wanted: csr_array, start: Weights) -> Choices:
    """The candidates are those that score best at the start, whether or not they were wanted."""
    cases, workers = wanted.shape[0], parts.past.training.workers
    owners = np.repeat(np.arange(cases), np.diff(evidence.starts))
    # Sums are rounded as they are added, so their order must not follow the source's.
    order = np.lexsort((evidence.items, owners))
    items, weights, standing = (column[order] for column in evidence[1:])
    totals = np.column_stack([np.bincount(owners, each, cases) for each in weights.clip(0).T])
    masses = np.minimum(totals[:, 0], MOST_MASS).astype(np.float32)
    links = [parts.links(name) for name in table_names()]
    scales = np.array([parts.scale(table) for table in links], np.float32)
    tables = [kernel_arrays(table.astype(np.float32, copy=False)) for table in links]
    mixed = (start.links / scales[:, None] @ weights.T).astype(np.float32)
    lift = np.exp(parts.features @ start.factors).astype(np.float32)
    floor = (start.floor * np.exp(start.floor_power * parts.popularity)).astype(np.float32)
    unknown, size = np.flatnonzero(parts.past.user_counts == 0), min(CANDIDATES, parts.items)

    def of_block(block: slice) -> tuple[np.ndarray, ...]:
        starts = evidence.starts[block.start : block.stop + 1]
        scores = masses[block, None] * floor
        for table, mix in zip(tables, mixed, strict=True):
            _add_scores(starts, items, mix, table, scores)
        scores *= lift
        seen = starts[0] + np.flatnonzero(standing[starts[0] : starts[-1]] != OPEN)
        scores[owners[seen] - block.start, items[seen]] = scores[:, unknown] = -np.inf
        best = np.sort(np.argpartition(scores, -size)[:, -size:])
        is_open = np.take_along_axis(scores, best, axis=1) > -np.inf
        # A user who takes a hundred items teaches more than one who takes one, but not by so much.
        taken = np.maximum(wanted[block].sum(axis=1), 1)[:, None]
        worth = is_open * np.take_along_axis(wanted[block].astype(np.float32).toarray(), best, 1)
        worth /= np.maximum(np.sqrt(taken), taken / 4)
        hits = np.flatnonzero(worth.any(axis=1) & (masses[block] > 0))
        sums = np.zeros((len(tables), weights.shape[1], len(hits), size), np.float32)
        places = np.full(parts.items, -1, np.int32)
        for table, out in zip(tables, sums, strict=True):
            _add_sums(starts, hits, items, weights, table, best, places, out)
        by_case = masses[block], totals[block], best, is_open, worth
        return sums, *(column[hits] for column in by_case)

    blocks = workers.run("Trying the signals", of_block, strips(cases, _CASES_PER_BLOCK))
    sums, *by_case = zip(*blocks, strict=True)
    scaled = np.concatenate(sums, axis=2) / scales[:, None, None, None]
    return Choices._make([scaled, *map(np.concatenate, by_case), parts.features, parts.popularity])


def joined(lessons: Sequence[Choices]) -> Choices:
    """An item has other features in each lesson, so it gets another number in each."""
    size = len(lessons[0].features)
    apart = [each._replace(items=each.items + at * size) for at, each in enumerate(lessons)]
    sums, *rest = zip(*apart, strict=True)
    return Choices(np.concatenate(sums, axis=2), *map(np.concatenate, rest))


@kernel
def _add_scores(
    starts: np.ndarray,
    items: np.ndarray,
    weights: np.ndarray,
    table: tuple[np.ndarray, ...],
    scores: np.ndarray,
) -> None:
    rows, targets, strengths = table
    for case in range(len(scores)):
        for at in range(starts[case], starts[case + 1]):
            for link in range(uintp(rows[items[at]]), uintp(rows[items[at] + 1])):
                scores[case, uintp(targets[link])] += weights[at] * strengths[link]


@kernel
def _add_sums(
    starts: np.ndarray,
    cases: np.ndarray,
    items: np.ndarray,
    weights: np.ndarray,
    table: tuple[np.ndarray, ...],
    candidates: np.ndarray,
    places: np.ndarray,
    sums: np.ndarray,
) -> None:
    """One table's sums for some cases, by fade. `places`, by item, is −1 before and after."""
    rows, targets, strengths = table
    for row, case in enumerate(cases):
        for place, item in enumerate(candidates[case]):
            places[item] = place
        for at in range(starts[case], starts[case + 1]):
            for link in range(uintp(rows[items[at]]), uintp(rows[items[at] + 1])):
                place = places[uintp(targets[link])]
                if place >= 0:
                    for fade in range(len(sums)):
                        sums[fade, row, uintp(place)] += weights[at, fade] * strengths[link]
        for item in candidates[case]:
            places[item] = -1
