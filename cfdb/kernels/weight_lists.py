"""Neighbour lists from a fitted item × item matrix that is computed a block of rows at a time."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import float32, uintp
from scipy.sparse import csr_array

from cfdb.kernels.compiling import kernel
from cfdb.kernels.lists import Lists
from cfdb.kernels.selection import top_places
from cfdb.kernels.simd import MASK_WIDTH, aligned

Matrix = tuple[np.ndarray, np.ndarray, np.ndarray]  # a CSR matrix's starts, indices and values


class Weights(NamedTuple):
    """Item j counts history[j] · rows(i)[j] · candidate[i] for item i. `rows` are symmetric."""

    rows: Callable[[slice], np.ndarray]
    history: np.ndarray
    candidate: np.ndarray


class Gram:
    """The products of a sparse matrix's rows with each other, as dense rows."""

    def __init__(self, matrix: csr_array) -> None:
        self._sides = [
            (side.indptr.astype(np.int64), side.indices.astype(np.int32, copy=False), side.data)
            for side in (matrix, matrix.T.tocsr())
        ]

    def add(self, block: slice, out: np.ndarray) -> np.ndarray:
        _add_products(block.start, *self._sides, out)
        return out


def largest_lists(
    weights: Weights, raters: Gram, block: slice, k: int, via: str, min_overlap: int, shrink: float
) -> Lists:
    """Each row's k weights that are largest in size, best first. `raters` counts overlaps."""
    own, other = weights[:0:-1] if via == "candidate" else weights[1:]
    rows = np.ascontiguousarray(weights.rows(block), np.float32)
    size = rows.shape[1]
    overlaps = raters.add(block, np.zeros(rows.shape, np.int32))
    out = [np.empty(len(rows) * min(k, size), dtype) for dtype in (np.int32, np.float32, np.int32)]
    counts = np.empty(len(rows), np.int64)
    scratch = tuple(aligned(size + MASK_WIDTH, np.dtype(np.int32)) for _ in range(3))
    everyone = np.arange(size, dtype=np.int32)
    scales = (own[block].astype(np.float32), other.astype(np.float32))
    rules = (block.start, min(k, size), min_overlap, np.float32(shrink))
    _write_largest(rows, overlaps, *scales, *rules, everyone, scratch, counts, *out)
    return Lists(everyone[block], counts, *(part[: counts.sum()] for part in out)).best_first()


@kernel
def _add_products(first: int, by_row: Matrix, by_column: Matrix, out: np.ndarray) -> None:
    starts, columns, values = by_row
    column_starts, rows, column_values = by_column
    for row in range(len(out)):
        sums = out[row]
        for at in range(starts[first + row], starts[first + row + 1]):
            value = values[at]
            for link in range(column_starts[columns[at]], column_starts[columns[at] + 1]):
                sums[uintp(rows[uintp(link)])] += value * column_values[uintp(link)]


@kernel
def _write_largest(
    rows: np.ndarray,
    shared: np.ndarray,
    own: np.ndarray,
    other: np.ndarray,
    first: int,
    k: int,
    min_overlap: int,
    shrink: float,
    everyone: np.ndarray,
    scratch: tuple[np.ndarray, ...],
    counts: np.ndarray,
    ids: np.ndarray,
    similarities: np.ndarray,
    overlaps: np.ndarray,
) -> None:
    keys, places, spare = scratch
    sizes = keys.view(np.float32)  # Positive floats are in the order of their bits.
    written = 0
    for row in range(len(rows)):
        weights, overlap, scale = rows[row], shared[row], own[row]
        for at in range(len(weights)):
            kept = float32(overlap[at]) / (float32(overlap[at]) + shrink) if shrink else float32(1)
            weights[at] *= scale * other[at] * kept * float32(overlap[at] >= min_overlap)
            sizes[at] = abs(weights[at])
        keys[first + row] = 0
        counts[row] = top_places(keys, len(weights), k, everyone, everyone, places, spare)
        for at in places[: counts[row]]:
            ids[written], similarities[written], overlaps[written] = at, weights[at], overlap[at]
            written += 1
