"""Planning a similarity search by the matrix's shape, and running it block by block."""

from functools import partial
from typing import Any

import numpy as np

from cfdb.kernels.layout import lay_out
from cfdb.kernels.metrics import ROUNDING, Terms, powered
from cfdb.kernels.rows import Rows
from cfdb.kernels.simd import MASK_WIDTH, STRIP_BYTES, aligned, sums_dtype
from cfdb.kernels.similarities import Product, Scratch, full_kernel, nearest_kernel
from cfdb.kernels.strips import LIST_COST, Strips
from cfdb.kernels.threads import offsets_of, per_thread, run_all, work_ranges

# Choosing and writing one neighbour costs about this many multiply-adds.
NEIGHBOR_WORK = 50


class Search:
    """One metric over one matrix, ready to give the similarities of any block of rows.

    With `candidates`, that many first rows are the possible neighbours of the remaining ones.
    With `k`, no longer list will be asked for, which lets the search pass some rows over.
    """

    def __init__(
        self,
        rows: Rows,
        terms: Terms,
        min_overlap: int,
        shrink: float,
        threads: int,
        candidates: int | None = None,
        count_overlap: bool = False,
        k: int | None = None,
    ) -> None:
        self.threads, self.formula, self.power = threads, terms.formula, terms.power
        self.first = candidates or 0
        self.candidates = len(rows) if candidates is None else candidates
        self.rooted = shrink > 0 and terms.power != 1
        needs_overlap = count_overlap or terms.counts_overlap(min_overlap, shrink)
        needs = "overlap" if terms.needs == "dot" and needs_overlap else terms.needs
        is_signed = terms.values.min(initial=0) < 0
        precision = np.dtype(np.float64 if is_signed or terms.is_delicate() else np.float32)
        self.sums: Any = sums_dtype(needs, precision)

        reaches_all = terms.needs_no_overlap and not terms.counts_overlap(min_overlap, shrink)
        outranked = np.zeros(0, np.int64)
        if k is not None and not reaches_all:
            outranked = _outranked(rows, terms.values, self.candidates, min_overlap, k)
        matrix = (rows.indptr, rows.indices, terms.values, rows.width)
        layout = lay_out(*matrix, self.candidates, outranked, precision, threads)
        self.ids, self.visits = layout.ids, layout.visits
        self._all_spans, self._contenders = layout.spans, layout.contenders
        if reaches_all:
            self.visits[:] = np.maximum(self.visits, self.candidates)
        own = np.ones(len(rows)) if terms.own is None else terms.own[layout.ids]
        other = own if terms.other is None else terms.other[layout.ids]
        least = max(min_overlap, 1 + terms.overlap_lag)
        rules = np.array([shrink, terms.overlap_lag, least, 1 / terms.power], np.float64)
        self.product = Product(
            ids=layout.ids,
            starts=layout.starts,
            by_row=layout.by_row,
            spans=np.column_stack([layout.spans[:, 0], layout.stops]),
            by_place=layout.by_place,
            head=np.zeros((0, 0), self.sums),
            lanes=max(1, STRIP_BYTES // self.sums.itemsize),
            candidates=self.candidates,
            scanned=self.visits * LIST_COST >= self.candidates,
            own=own,
            other=other,
            rules=rules,
            rough_own=own.astype(precision),
            rough_other=other.astype(precision),
            rough_rules=rules.astype(precision),
            floor=ROUNDING if is_signed else 0.0,
        )
        self._strips = Strips(self.sums, self.product.lanes, rows.width, self.candidates)
        self._scratch = per_thread(partial(_new_scratch, self.candidates, self.sums))

    def sum_head(self) -> None:
        """Sum the longest rows ahead of time, which pays where one process computes every row."""
        if self.first == 0:
            visits = self.visits[: self._contenders]
            self.product = self._strips.with_head(
                self.product, self._all_spans, visits, self.threads
            )

    def capacities(self, k: int, block: tuple[int, int] | None = None) -> np.ndarray:
        """For each row of a block, or of the search, a number of neighbours that it cannot pass."""
        first, last = block or (self.first, len(self.ids))
        return np.minimum(self.visits[first:last], min(k, self.candidates))

    def blocks(self, k: int) -> list[tuple[int, int]]:
        """Ranges of rows, in the layout's order, that take like time."""
        costs = self.visits + self.product.scanned * (self.candidates // LIST_COST)
        work = offsets_of(costs[self.first :] + NEIGHBOR_WORK * self.capacities(k))
        ranges = work_ranges(work, self.threads, self.product.lanes)
        return [(self.first + first, self.first + last) for first, last in ranges]

    def write_nearest(
        self,
        block: tuple[int, int],
        k: int,
        offsets: np.ndarray,
        ids: np.ndarray,
        scores: np.ndarray,
        overlaps: np.ndarray,
    ) -> np.ndarray:
        """Write each row's best k at its offset, unsorted and before the power, and count them."""
        counts = np.empty(block[1] - block[0], np.int64)
        run, k = nearest_kernel(self.formula, self.rooted), min(k, self.candidates)
        for first, last, strip in self._strips.runs(self.product, self.visits, block):
            places = (offsets[first - block[0] :], counts[first - block[0] :])
            out = (*places, ids, scores.view(np.int32), overlaps)
            run(self.product, first, last, strip, k, self._scratch(), *out)
        return counts

    def full(self) -> np.ndarray:
        """Every similarity, with the rows and columns in their first order."""
        out = np.empty((len(self.ids) - self.first, self.candidates))
        run = full_kernel(self.formula, self.rooted)
        positions = np.argsort(self.ids[: self.candidates]).astype(np.uint32)

        def write(block: tuple[int, int]) -> None:
            for rows in self._strips.runs(self.product, self.visits, block):
                run(self.product, *rows, self._scratch(), positions, out)

        run_all(write, self.blocks(0), self.threads)
        return powered(out, self.power)


def _new_scratch(candidates: int, record: np.dtype) -> Scratch:
    size = candidates + MASK_WIDTH
    columns, places = np.zeros(size, np.uint32), np.zeros(size, np.uint32)
    sums, pairs = aligned(size, record), aligned(size, record)
    keys, spare = (aligned(size, np.dtype(np.int32)) for _ in range(2))
    return Scratch(sums, columns, pairs, np.zeros(size), keys, places, spare)


def _outranked(
    rows: Rows, values: np.ndarray, candidates: int, min_overlap: int, k: int
) -> np.ndarray:
    """Rows of a crowd that enter no list of k. Twins always tie, and ties go to the earlier ones.

    Without them, one user of many items that no one else has costs linear time.
    """
    crowd = rows.crowded()
    crowd = crowd[crowd < candidates]
    if min_overlap > 1:
        return crowd
    entries = rows.indptr[crowd]
    order = np.lexsort((values[entries], rows.indices[entries]))
    crowd, entries = crowd[order], entries[order]
    # A list leaves out its own row, so the first k + 1 of each set of twins are kept.
    later, earlier = entries[k + 1 :], entries[: -(k + 1)]
    is_twin = (rows.indices[later] == rows.indices[earlier]) & (values[later] == values[earlier])
    return crowd[k + 1 :][is_twin]
