"""Similarities of rows that have a value nearly everywhere, with the products on BLAS."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import float32, uintp
from scipy.sparse import csr_array
from threadpoolctl import ThreadpoolController

from cfdb.kernels.compiling import inlined, kernel
from cfdb.kernels.lists import compact_matrix
from cfdb.kernels.metrics import ROUNDING, Formula, Terms, powered, scaled_dot
from cfdb.kernels.rows import Rows
from cfdb.kernels.selection import (
    ROUGH_ERROR,
    bound_of_maxima,
    group_count,
    places_at_least,
    top_places,
)
from cfdb.kernels.simd import MASK_WIDTH, clear, float_bits
from cfdb.kernels.similarities import compiled_formula
from cfdb.kernels.threads import run_all
from cfdb.kernels.workers import strips

# From this share of filled cells, BLAS is faster than skipping the empty ones.
DENSE_SHARE = 0.3
# Fewer multiply-adds than this do not repay setting BLAS up.
LEAST_WORK = 20_000_000
# The side of a square of products. A power of two would make its columns collide in the cache.
_TILE = 760
# Rows whose neighbours are chosen from one product, and the most cells that it may have.
_BLOCK_ROWS = 256
_BLOCK_CELLS = 8_000_000
_FLOAT32_STEP = float(np.finfo(np.float32).eps)


class Sums(NamedTuple):
    """What a formula reads; see simd.SUMS. Where all is shared, only `dot` depends on both rows."""

    dot: float
    overlap: float
    xx: float
    yy: float
    x: float
    y: float


class Side(NamedTuple):
    """Some rows, and what a formula needs of each."""

    values: np.ndarray
    squares: np.ndarray
    totals: np.ndarray
    numbers: np.ndarray  # the formula's `own` or `other`

    def part(self, rows: slice) -> "Side":
        return Side(*(column[rows] for column in self))


def is_dense(rows: Rows, terms: Terms, candidates: int | None, counts_overlap: bool) -> bool:
    """Whether DenseSearch can compute a metric, and is the faster."""
    cells = len(rows) * rows.width
    pairs = len(rows) ** 2 if candidates is None else candidates * (len(rows) - candidates)
    # A missing value may stand as 0 only where it is the same to the metric.
    least_share = DENSE_SHARE if terms.needs == "dot" and not counts_overlap else 1
    return len(rows.values) >= least_share * cells and pairs * rows.width >= LEAST_WORK


class DenseSearch:
    """Like search.Search, for a matrix of which `is_dense` holds."""

    def __init__(
        self,
        rows: Rows,
        terms: Terms,
        min_overlap: int,
        shrink: float,
        threads: int,
        candidates: int | None = None,
    ) -> None:
        self._terms, self._threads = terms, threads
        self._is_square = candidates is None
        values, every_row = _as_table(rows, terms.values), np.ones(len(rows))
        own = every_row if terms.own is None else terms.own
        other = own if terms.other is None else terms.other
        squares = np.einsum("ij,ij->i", values, values, dtype=np.float64)
        totals = values.sum(1, np.float64)
        self._own = Side(values, squares, totals, own).part(slice(candidates, None))
        self._other = Side(values, squares, totals, other).part(slice(candidates))
        self._may_round = terms.formula is scaled_dot and not terms.is_delicate()

        overlap = rows.width - terms.overlap_lag
        is_enough = rows.width >= min_overlap and overlap > 0
        discount = (overlap / (overlap + shrink)) ** (1 / terms.power) if is_enough else 0.0
        self._rules = (discount, ROUNDING if values.min() < 0 else 0.0)

    def full(self) -> np.ndarray:
        """Every similarity. A product of float32 rows stays in float32 where that is safe."""
        values = self._own.values
        precision = values.dtype if self._may_round else np.float64
        left = values.astype(precision, copy=False)
        right = left if self._is_square else self._other.values.astype(precision, copy=False)
        out = np.empty((len(left), len(right)))
        run = _kernels(self._terms.formula).write_tile

        def write(rows: slice, columns: slice, dots: np.ndarray) -> None:
            sides = self._own.part(rows), self._other.part(columns)
            run(dots, *sides, self._rules, out[rows], columns.start)

        def write_both(tile: tuple[slice, slice]) -> None:
            rows, columns = tile
            dots = left[rows] @ right[columns].T
            write(rows, columns, dots)
            if self._is_square and rows != columns:
                write(columns, rows, dots.T)

        self._run(
            write_both,
            [
                (rows, columns)
                for rows in strips(len(left), _TILE)
                for columns in strips(rows.stop if self._is_square else len(right), _TILE)
            ],
        )
        return powered(out, self._terms.power)

    def nearest(self, k: int) -> csr_array:
        """Each row's k best. BLAS finds the leaders, which are then scored again in float64."""
        rows, size = len(self._own.values), len(self._other.values)
        precision = np.float32 if self._may_round else np.float64
        left, right = (
            side.values.astype(precision, copy=False) for side in (self._own, self._other)
        )
        k, errors = min(k, size), self._largest_errors()
        ids, keys = np.empty((rows, k), np.int32), np.empty((rows, k), np.int32)
        counts = np.empty(rows, np.int64)
        run = _kernels(self._terms.formula).write_nearest

        def write(block: slice) -> None:
            scratch = np.zeros((5, size + MASK_WIDTH), np.int32)
            scratch[0, :size] = np.arange(size)
            sides = self._own.part(block), self._other
            itself = block.start if self._is_square else size
            out = ids[block], keys[block], counts[block]
            products = np.matmul(left[block], right.T)
            run(products, *sides, self._rules, errors[block], itself, scratch, *out)

        self._run(write, strips(rows, int(np.clip(_BLOCK_CELLS // size, 1, _BLOCK_ROWS))))
        scores = keys.view(np.float32).ravel()
        offsets = np.arange(rows + 1) * k
        return compact_matrix(offsets, counts, ids.ravel(), scores, size, self._terms.power)

    def _largest_errors(self) -> np.ndarray:
        """For each row, how far a product in float32 can put a similarity off."""
        own, other = (np.sqrt(side.squares) * side.numbers for side in (self._own, self._other))
        if not self._may_round:
            return np.zeros(len(own))
        roundings = self._own.values.shape[1] + 2
        return roundings * _FLOAT32_STEP * own * other.max()

    def _run(self, work: Callable[[Any], None], tasks: Iterable[Any]) -> None:
        # BLAS's own threads would idle during our part of each task, and then compete with it.
        with _thread_pools().limit(limits=1, user_api="blas"):
            run_all(work, tasks, self._threads)


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def _as_table(rows: Rows, values: np.ndarray) -> np.ndarray:
    shape = (len(rows), rows.width)
    if len(values) == shape[0] * shape[1]:
        return values.reshape(shape)
    return csr_array((values, rows.indices, rows.indptr), shape).toarray()


class _Kernels(NamedTuple):
    write_tile: Any
    write_nearest: Any


@cache
def _kernels(formula: Formula) -> _Kernels:
    compiled_formula(formula)

    def write_tile(
        dots: np.ndarray,
        own: Side,
        other: Side,
        rules: tuple[float, float],
        out: np.ndarray,
        first_column: int,
    ) -> None:
        discount, floor = rules
        for row in range(dots.shape[0]):
            line = out[row, first_column:]
            for column in range(dots.shape[1]):
                sums = _sums(dots[row, column], own, row, other, column)
                score = discount * formula(sums, own.numbers[row], other.numbers[column])
                line[column] = score if abs(score) > floor else 0.0

    def write_nearest(
        dots: np.ndarray,
        own: Side,
        other: Side,
        rules: tuple[float, float],
        errors: np.ndarray,
        itself: int,
        scratch: np.ndarray,
        out_ids: np.ndarray,
        out_keys: np.ndarray,
        counts: np.ndarray,
    ) -> None:
        """`itself` is the column of the first row, which is not its own neighbour."""
        everyone, keys, columns, places = scratch[0], scratch[1], scratch[2], scratch[3]
        ceilings, size, k = keys.view(np.float32), dots.shape[1], out_ids.shape[1]
        discount, floor = rules
        for row in range(len(dots)):
            number, error = own.numbers[row], errors[row]
            for column in range(size):
                sums = _sums(dots[row, column], own, row, other, column)
                ceiling = discount * formula(sums, number, other.numbers[column]) + error
                ceilings[column] = ceiling if ceiling > 0 else 0.0
            count = _leaders(keys, size, k + 1, error, scratch[4], columns)
            for place in range(count):
                column = columns[place]
                dot = _dot(own.values[row], other.values[column])
                sums = _sums(dot, own, row, other, column)
                score = discount * formula(sums, number, other.numbers[column])
                is_wanted = score > floor and column != itself + row
                keys[place] = float_bits(float32(score if is_wanted else 0.0))
            counts[row] = top_places(keys, count, k, columns, everyone, places, scratch[4])
            for rank in range(counts[row]):
                out_ids[row, rank], out_keys[row, rank] = columns[places[rank]], keys[places[rank]]

    variant = f"{formula.__name__}_"
    return _Kernels(kernel(write_tile, variant), kernel(write_nearest, variant))


@inlined
def _sums(dot: float, own: Side, row: int, other: Side, column: int) -> Sums:
    overlap = np.float64(own.values.shape[1])
    xx, yy = own.squares[row], other.squares[column]
    return Sums(np.float64(dot), overlap, xx, yy, own.totals[row], other.totals[column])


@inlined
def _leaders(
    keys: np.ndarray, size: int, k: int, error: float, spare: np.ndarray, columns: np.ndarray
) -> int:
    """List the columns that may be among the k best, given keys up to twice `error` too high."""
    groups = group_count(k, size)
    clear(spare[:groups])
    for start in range(0, size, groups):
        for group in range(min(groups, size - start)):
            spare[group] = max(spare[group], keys[uintp(start + group)])
    spare[0] = bound_of_maxima(spare, groups, k)
    lowest = float32(max(spare.view(np.float32)[0] - 2 * error, 0))
    clear(keys[size:])
    return places_at_least(keys, size, max(float_bits(lowest) - ROUGH_ERROR, 1), columns)


@inlined
def _dot(x: np.ndarray, y: np.ndarray) -> float:
    """Four running totals keep the processor busy, and add in one order on every machine."""
    first = second = third = fourth = 0.0
    whole = len(x) // 4 * 4
    for at in range(0, whole, 4):
        first += np.float64(x[uintp(at)]) * y[uintp(at)]
        second += np.float64(x[uintp(at + 1)]) * y[uintp(at + 1)]
        third += np.float64(x[uintp(at + 2)]) * y[uintp(at + 2)]
        fourth += np.float64(x[uintp(at + 3)]) * y[uintp(at + 3)]
    for at in range(whole, len(x)):
        first += np.float64(x[at]) * y[at]
    return (first + second) + (third + fourth)
