"""Neighbour lists: collecting them from a search, and putting each in order."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numba import uintp
from scipy.sparse import csr_array

from cfdb.kernels.compiling import kernel
from cfdb.kernels.metrics import powered
from cfdb.kernels.search import Search
from cfdb.kernels.simd import MASK_WIDTH, count_bits, mask_at_least
from cfdb.kernels.threads import offsets_of, run_all

# Up to this length, counting the keys above each key is faster than sorting them.
_SHORT_LIST = 192


class Lists(NamedTuple):
    """The neighbours of some rows, list after list, each best first."""

    owners: np.ndarray
    counts: np.ndarray
    ids: np.ndarray
    similarities: np.ndarray
    overlaps: np.ndarray

    def best_first(self) -> "Lists":
        order = best_first_order(offsets_of(self.counts), self.ids, self.similarities)
        return Lists(self.owners, self.counts, *(column[order] for column in self[2:]))

    def ranks(self) -> np.ndarray:
        starts = np.repeat(offsets_of(self.counts)[:-1], self.counts)
        return (np.arange(1, len(self.ids) + 1) - starts).astype(np.int32)


def block_lists(search: Search, block: tuple[int, int], k: int) -> Lists:
    """The lists of one of a search's blocks."""
    offsets = offsets_of(search.capacities(k, block))
    out = [np.empty(offsets[-1], dtype) for dtype in (np.int32, np.float32, np.int32)]
    counts = search.write_nearest(block, k, offsets, *out)
    ids, scores, overlaps = (_without_gaps(column, offsets, counts) for column in out)
    owners = search.ids[slice(*block)]
    return Lists(owners, counts, ids, powered(scores, search.power), overlaps).best_first()


def nearest_matrix(search: Search, k: int) -> csr_array:
    """Every list of a search, unsorted, written straight into one matrix."""
    rows = len(search.ids) - search.first
    capacities, counts = np.zeros(rows, np.int64), np.zeros(rows, np.int64)
    capacities[search.ids[search.first :] - search.first] = search.capacities(k)
    offsets = offsets_of(capacities)
    ids, scores = np.empty(offsets[-1], np.int32), np.empty(offsets[-1], np.float32)

    def write(block: tuple[int, int]) -> None:
        owners = search.ids[slice(*block)] - search.first
        counts[owners] = search.write_nearest(block, k, offsets[owners], ids, scores, ids[:0])

    run_all(write, search.blocks(k), search.threads)
    return compact_matrix(offsets, counts, ids, scores, search.candidates, search.power)


def compact_matrix(
    offsets: np.ndarray,
    counts: np.ndarray,
    ids: np.ndarray,
    scores: np.ndarray,
    width: int,
    power: float,
) -> csr_array:
    """Lists that were written at their offsets, with room to spare, as a matrix."""
    ids, scores = (_without_gaps(column, offsets, counts) for column in (ids, scores))
    indptr = offsets_of(counts).astype(np.int32 if len(ids) < 2**31 else np.int64)
    return csr_array((powered(scores, power), ids, indptr), (len(counts), width))


def as_matrix(blocks: Iterable[Lists], size: int) -> csr_array:
    """Blocks of lists as a square matrix of similarities, each row still best first."""
    parts = [Lists(*(np.zeros(0, dtype) for dtype in "iiifi")), *blocks]
    whole = Lists(*map(np.concatenate, zip(*parts, strict=True)))
    rows = np.full(size, len(whole.owners))  # An extra, empty row serves ids without a list.
    rows[whole.owners] = np.arange(len(whole.owners))
    indptr = offsets_of(np.append(whole.counts, 0))
    return csr_array((whole.similarities, whole.ids, indptr), (len(indptr) - 1, size))[rows]


def best_first_order(offsets: np.ndarray, ids: np.ndarray, similarities: np.ndarray) -> np.ndarray:
    """The order that sorts each list by falling similarity, and ties by rising id."""
    bits = similarities.view(np.int32)
    rising = np.where(bits < 0, ~(bits & 0x7FFFFFFF), bits).astype(np.int64)
    keys = np.append((rising << 32) - ids, np.zeros(MASK_WIDTH, np.int64))
    order = np.empty(len(ids), np.int64)
    _order_short_lists(offsets, keys, order)
    for row in np.flatnonzero(np.diff(offsets) > _SHORT_LIST):
        start, stop = offsets[row : row + 2]
        order[start:stop] = start + np.argsort(-keys[start:stop])
    return order


def _without_gaps(column: np.ndarray, offsets: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return column[: _close_gaps(column.view(np.int32), offsets, counts)]


@kernel
def _close_gaps(values: np.ndarray, offsets: np.ndarray, counts: np.ndarray) -> int:
    to = 0
    for run in range(len(counts)):
        if offsets[run] != to:
            source, target = values[offsets[run] :], values[to:]
            for at in range(counts[run]):
                target[at] = source[at]
        to += counts[run]
    return to


@kernel
def _order_short_lists(offsets: np.ndarray, keys: np.ndarray, order: np.ndarray) -> None:
    for row in range(len(offsets) - 1):
        start, stop = offsets[row], offsets[row + 1]
        if stop - start <= _SHORT_LIST:
            for at in range(start, stop):
                rank = -1
                for chunk in range(start, stop, MASK_WIDTH):
                    inside = (1 << min(stop - chunk, MASK_WIDTH)) - 1
                    rank += count_bits(mask_at_least(keys, chunk, keys[uintp(at)]) & inside)
                order[uintp(start + rank)] = at
