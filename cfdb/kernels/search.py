"""Planning a similarity search by the matrix's shape, and running it block by block."""

from functools import partial
from typing import Any

import numpy as np

from cfdb import progress
from cfdb.kernels.compiling import kernel
from cfdb.kernels.finishing import Product, Scratch, full_kernel, nearest_kernel
from cfdb.kernels.layout import lay_out
from cfdb.kernels.metrics import ROUNDING, Terms
from cfdb.kernels.rows import Rows
from cfdb.kernels.simd import MASK_WIDTH, STRIP_BYTES, aligned, sums_dtype
from cfdb.kernels.sums import sum_strip
from cfdb.kernels.threads import even_ranges, in_order, offsets_of, per_thread, run_all

# A row joins the head when it takes this many multiply-adds for each sum that the head would keep.
HEAD_WORTH = 10
# The head's memory follows the ratings, up to a ceiling.
HEAD_BYTES_PER_VALUE = 32
HEAD_BYTES = (32 << 20, 1 << 30)
# A list of touched rows costs this many times as much, for each, as a scan of all of them.
LIST_COST = 10
# Multiply-adds in one block: a fraction of a second, so that Ctrl-C is seen.
BLOCK_WORK = 100_000_000
# Choosing and writing one neighbour costs about this many multiply-adds.
NEIGHBOR_WORK = 50


class Search:
    """One metric over one matrix, ready to give the similarities of any block of rows.

    With `candidates`, that many first rows are the possible neighbours of the remaining ones.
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
    ) -> None:
        self.threads, self.formula, self.power = threads, terms.formula, terms.power
        self.first = candidates or 0
        self.candidates = len(rows) if candidates is None else candidates
        self.rooted = shrink > 0 and terms.power != 1
        needs_overlap = count_overlap or shrink > 0 or min_overlap > (not terms.needs_no_overlap)
        needs = "overlap" if terms.needs == "dot" and needs_overlap else terms.needs
        is_signed = terms.values.min(initial=0) < 0
        precision = np.dtype(np.float64 if is_signed or _is_delicate(terms) else np.float32)
        self.sums: Any = sums_dtype(needs, precision)

        layout = lay_out(
            rows.indptr, rows.indices, terms.values, rows.width, self.candidates, precision, threads
        )
        self.ids, self.visits = layout.ids, layout.visits
        if terms.needs_no_overlap and not needs_overlap:
            self.visits[:] = np.maximum(self.visits, self.candidates)
        own = np.ones(len(rows)) if terms.own is None else terms.own[layout.ids]
        other = own if terms.other is None else terms.other[layout.ids]
        least = max(min_overlap, 1 + terms.overlap_lag)
        rules = np.array([shrink, terms.overlap_lag, least, 1 / terms.power], np.float64)
        self.product = Product(
            ids=layout.ids,
            starts=layout.starts,
            by_row=layout.by_row,
            spans=layout.spans,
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
        self._scratch = per_thread(partial(_new_scratch, self.candidates, self.sums))

    def sum_head(self) -> None:
        """Sum the longest rows ahead of time, which pays where one process computes every row."""
        product, size = self.product, self.candidates
        if self.first or "xx" in self.sums.fields:  # It differs between the two sides of a pair.
            return
        budget = np.clip(HEAD_BYTES_PER_VALUE * len(product.by_row), *HEAD_BYTES)
        worthy = np.count_nonzero(self.visits > HEAD_WORTH * size)
        strips = int(min(worthy // product.lanes, budget // (STRIP_BYTES * max(size, 1))))
        if not strips:
            return
        head = aligned(strips * size * product.lanes, self.sums).reshape(strips, -1)
        state = per_thread(lambda: (product.spans.copy(), aligned(product.lanes, self.sums)))

        def sum_strips(part: tuple[int, int]) -> int:
            spans, panel = state()
            for strip in range(*part):
                sum_strip(spans, product.by_place, strip * product.lanes, head[strip], panel)
            return part[1]

        head_rows = strips * product.lanes
        work = offsets_of(self.visits[:head_rows])[:: product.lanes]
        for done in in_order(sum_strips, self._ranges(work), self.threads):
            progress.step("Comparing the most popular", work[done], work[-1])
        in_head = product.by_row["index"][: product.starts[head_rows]]
        _skip_head(product.spans, in_head)
        scanned = product.scanned | (head_rows * LIST_COST >= size)
        scanned[:head_rows] = True
        self.product = product._replace(head=head, scanned=scanned)

    def capacities(self, k: int, block: tuple[int, int] | None = None) -> np.ndarray:
        """For each row of a block, or of the search, a number of neighbours that it cannot pass."""
        first, last = block or (self.first, len(self.ids))
        return np.minimum(self.visits[first:last], min(k, self.candidates))

    def blocks(self, k: int) -> list[tuple[int, int]]:
        """Ranges of rows, in the layout's order, that take like time."""
        costs = self.visits + self.product.scanned * (self.candidates // LIST_COST)
        ranges = self._ranges(offsets_of(costs[self.first :] + NEIGHBOR_WORK * self.capacities(k)))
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
        out = (offsets, counts, ids, scores.view(np.int32), overlaps)
        run = nearest_kernel(self.formula, self.rooted)
        run(self.product, *block, min(k, self.candidates), self._scratch(), *out)
        return counts

    def full(self) -> np.ndarray:
        """Every similarity, with the rows and columns in their first order."""
        out = np.empty((len(self.ids) - self.first, self.candidates))
        run = full_kernel(self.formula, self.rooted)
        blocks = self.blocks(0)
        run_all(lambda block: run(self.product, *block, self._scratch(), out), blocks, self.threads)
        return out if self.power == 1 else np.sign(out) * np.abs(out) ** self.power

    def _ranges(self, work: np.ndarray) -> list[tuple[int, int]]:
        to_balance = min(8 * self.threads, work[-1] // 1_000_000)
        return even_ranges(work, int(max(to_balance, work[-1] // BLOCK_WORK)))


def _new_scratch(candidates: int, record: np.dtype) -> Scratch:
    size = candidates + MASK_WIDTH
    columns, places = np.zeros(size, np.uint32), np.zeros(size, np.uint32)
    sums, pairs = aligned(size, record), aligned(size, record)
    keys, spare = (aligned(size, np.dtype(np.int32)) for _ in range(2))
    return Scratch(sums, columns, pairs, np.zeros(size), keys, places, spare)


def _is_delicate(terms: Terms) -> bool:
    """Whether float32 would lose the result to cancelling, overflow or underflow."""
    scale = 1 if terms.own is None else terms.own.max(initial=1)
    extreme = max(scale, terms.values.max(initial=1)) > 1e9
    return terms.needs != "dot" or terms.needs_no_overlap or bool(extreme)


@kernel
def _skip_head(spans: np.ndarray, places: np.ndarray) -> None:
    for place in places:
        spans[place, 0] += 1
