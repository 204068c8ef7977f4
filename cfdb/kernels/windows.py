"""Counting the items that stand within a few steps of each other in users' sequences.

No pair of steps is ever stored. An item's sums come from the windows around its own steps, so
memory follows the number of steps, and time that number times the window.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from numba import float32, uintp

from cfdb.kernels.compiling import inlined, kernel
from cfdb.kernels.grouping import grouped
from cfdb.kernels.lists import Lists
from cfdb.kernels.selection import top_places
from cfdb.kernels.simd import MASK_WIDTH, aligned, float_bits, prefetch
from cfdb.kernels.threads import offsets_of, per_thread, work_ranges

STEP = np.dtype([("item", np.int32), ("user", np.int32), ("weight", np.float32)])
_TALLY = np.dtype([("sum", np.float64), ("users", np.int32), ("last_user", np.int32)])
_STEPS_PER_CACHE_LINE = 5
_WINDOWS_AHEAD = 4
# One step of a window takes as long as about this many of a search's multiply-adds.
_STEP_WORK = 10


class Sequences(NamedTuple):
    steps: np.ndarray  # user after user, each one's oldest first
    item_starts: np.ndarray  # where each item starts in `positions`
    positions: np.ndarray  # of each item's steps, rising

    @classmethod
    def of(cls, steps: np.ndarray, items: int) -> "Sequences":
        item_starts, order = grouped(np.ascontiguousarray(steps["item"]), items)
        is_in_order = isinstance(order, slice)
        positions = np.arange(len(steps), dtype=np.int32) if is_in_order else order
        return cls(steps, item_starts, np.asarray(positions))


class Scoring(NamedTuple):
    """sim(j, i) = (sum · own[j] · other[i] · discounts[users who have the pair])^power."""

    gap_weights: np.ndarray  # from the furthest step back to the furthest ahead
    own: np.ndarray
    other: np.ndarray
    discounts: np.ndarray
    power: float


class _Scratch(NamedTuple):
    """One thread's working space. `tallies` is all zeros between items."""

    tallies: np.ndarray
    everyone: np.ndarray
    touched: np.ndarray
    keys: np.ndarray
    places: np.ndarray
    spare: np.ndarray


class WindowSearch:
    """Each item's k best neighbours in the sequences, for any block of items."""

    def __init__(self, sequences: Sequences, scoring: Scoring, k: int) -> None:
        items = len(scoring.own)
        self._sequences, self._scoring, self._k = sequences, scoring, min(k, items)
        self._visits = np.diff(sequences.item_starts) * len(scoring.gap_weights)
        self.capacities = np.minimum(self._visits, self._k)
        self._scratch = per_thread(partial(_new_scratch, items))

    def blocks(self, threads: int) -> list[tuple[int, int]]:
        """Ranges of items that take like time."""
        return work_ranges(offsets_of(_STEP_WORK * self._visits), threads)

    def lists(self, block: tuple[int, int]) -> Lists:
        owners = np.arange(*block, dtype=np.int32)
        counts = np.empty(len(owners), np.int64)
        ids, keys, overlaps = np.empty((3, self.capacities[owners].sum()), np.int32)
        search = (self._sequences, self._scoring, self._k, self._scratch())
        size = _write_nearest(*search, owners, counts, ids, keys, overlaps)
        similarities = keys[:size].view(np.float32) ** np.float32(self._scoring.power)
        return Lists(owners, counts, ids[:size], similarities, overlaps[:size]).best_first()


def _new_scratch(items: int) -> _Scratch:
    lists = (aligned(items + MASK_WIDTH, np.dtype(np.int32)) for _ in range(4))
    return _Scratch(np.zeros(items, _TALLY), np.arange(items, dtype=np.int32), *lists)


@kernel
def _write_nearest(
    sequences: Sequences,
    scoring: Scoring,
    k: int,
    scratch: _Scratch,
    owners: np.ndarray,
    counts: np.ndarray,
    out_ids: np.ndarray,
    out_keys: np.ndarray,
    out_overlaps: np.ndarray,
) -> int:
    """Write each owner's best k, list after list, unsorted and before the power."""
    tallies, everyone, touched, keys, places, spare = scratch
    written = 0
    for row, owner in enumerate(owners):
        size = _tally_windows(sequences, owner, scoring.gap_weights, tallies, touched)
        for at in range(size):
            item = uintp(touched[at])
            tally = tallies[item]
            scale = scoring.own[owner] * scoring.other[item] * scoring.discounts[tally.users]
            keys[at] = float_bits(float32(tally.sum * scale))
        counts[row] = top_places(keys, size, k, touched, everyone, places, spare)
        for place in places[: counts[row]]:
            out_ids[written] = touched[place]
            out_keys[written] = keys[place]
            out_overlaps[written] = tallies[touched[place]].users
            written += 1
        for item in touched[:size]:
            tallies[uintp(item)].sum = 0
            tallies[uintp(item)].users = 0
    return written


@inlined
def _tally_windows(
    sequences: Sequences,
    owner: int,
    gap_weights: np.ndarray,
    tallies: np.ndarray,
    touched: np.ndarray,
) -> int:
    """Add up the windows around an item's steps. Lists the items in them, and counts those."""
    steps, item_starts, positions = sequences
    window, size = len(gap_weights) // 2, 0
    first, stop = item_starts[owner], item_starts[owner + 1]
    while first < stop:
        user, last = steps[positions[first]].user, first + 1
        while last < stop and steps[positions[last]].user == user:
            last += 1
        # A user who keeps coming back to an item must not outvote everyone else.
        share = 1 / np.sqrt(last - first)
        for at in range(first, last):
            ahead = positions[min(at + _WINDOWS_AHEAD, len(positions) - 1)]
            for gap in range(-window, window + _STEPS_PER_CACHE_LINE, _STEPS_PER_CACHE_LINE):
                prefetch(steps, ahead + gap)
            centre = positions[at]
            weight = share * steps[centre].weight
            for position in range(max(centre - window, 0), min(centre + window + 1, len(steps))):
                step = steps[uintp(position)]
                gap_weight = gap_weights[uintp(position - centre + window)]
                if step.user == user and step.item != owner and gap_weight > 0:
                    tally = tallies[uintp(step.item)]
                    is_first = tally.users == 0
                    touched[uintp(size)] = step.item
                    size += is_first
                    tally.sum += weight * gap_weight
                    tally.users += is_first | (tally.last_user != user)
                    tally.last_user = user
        first = last
    return size
