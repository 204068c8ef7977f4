"""Which rows are summed in strips, by the matrix's shape. See `sums` for the kernels."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from cfdb import progress
from cfdb.kernels.simd import STRIP_BYTES, aligned
from cfdb.kernels.similarities import Product
from cfdb.kernels.sums import Panel, fill_panel, skip_entries, sum_strip
from cfdb.kernels.threads import in_order, offsets_of, per_thread, work_ranges

# A row joins the head when it takes this many multiply-adds for each sum that the head would keep.
HEAD_WORTH = 10
# With so few rows the head stays in the cache, and costs next to nothing to keep.
FEW_ROWS = 1_024
# The head's memory follows the ratings, up to a ceiling.
HEAD_BYTES_PER_VALUE = 32
HEAD_BYTES = (32 << 20, 1 << 30)
# Other rows are tried in strips from this many multiply-adds for each sum.
STRIP_WORTH = 3
# Adding to a whole strip costs this many times as much as adding to one sum.
STRIP_COST = 3
# A list of touched rows costs this many times as much, for each, as a scan of all of them.
LIST_COST = 10
# A tile fits a core's own cache, unless that would leave a place fewer additions in it than this.
TILE_BYTES = 256 << 10
RUN_LENGTH = 64


class Strips:
    def __init__(self, record: Any, lanes: int, places: int, candidates: int) -> None:
        self._lanes, self._size = lanes, candidates
        # Wider records leave too few lanes, and differ between the two sides of a pair.
        self._usable = "xx" not in record.fields
        self._record, self._no_strip = record, np.zeros(0, record)
        self._panel = per_thread(partial(_new_panel, record, lanes, places))
        self._strip = per_thread(partial(aligned, candidates * lanes, record))

    def with_head(
        self, product: Product, all_spans: np.ndarray, visits: np.ndarray, threads: int
    ) -> Product:
        """The product with its head summed, and with spans that hold only the other rows.

        `all_spans` include the outranked rows, which read their sums with the head from it.
        """
        lanes, size = self._lanes, self._size
        budget = np.clip(HEAD_BYTES_PER_VALUE * len(product.by_row), *HEAD_BYTES)
        worth = HEAD_WORTH if size > FEW_ROWS else 1
        worthy = np.count_nonzero(visits > worth * size)
        count = int(min(worthy // lanes, budget // (STRIP_BYTES * max(size, 1))))
        if not count or not self._usable:
            return product
        head = aligned(count * size * lanes, self._record).reshape(count, -1)
        passed: per_thread[list[Any]] = per_thread(lambda: [0, all_spans.copy()])

        def spans_from(row: int) -> np.ndarray:
            """A thread's rows only rise, so its spans move on from where they were."""
            earlier, spans = passed()
            skip_entries(spans, product.by_row[product.starts[earlier] : product.starts[row]])
            passed()[0] = row
            return spans

        def sum_strips(rows: tuple[int, int]) -> int:
            for first in range(*rows, lanes):
                filled = self._fill(product, first, first + lanes, spans_from(first))
                self._sum(product, *filled, head[first // lanes])
            return rows[1]

        work = offsets_of(visits[: count * lanes])
        for done in in_order(sum_strips, work_ranges(work, threads, lanes), threads):
            progress.step("Comparing the most popular", work[done], work[-1])
        scanned = product.scanned | (count * lanes * LIST_COST >= size)
        scanned[: count * lanes] = True
        spans = spans_from(count * lanes)
        spans[:, 1] = product.spans[:, 1]
        return product._replace(head=head, scanned=scanned, spans=spans)

    def runs(
        self, product: Product, visits: np.ndarray, block: tuple[int, int]
    ) -> Iterator[tuple[int, int, np.ndarray]]:
        """A block as runs of rows, each with its summed strip, or with an empty one."""
        lanes, (done, end) = self._lanes, block
        firsts = np.arange(max(done, len(product.head) * lanes), end if self._usable else 0, lanes)
        least = STRIP_WORTH * self._size + len(product.spans) // lanes
        for first in firsts[visits[firsts] > least].tolist():
            last = min(first + lanes, end)
            count, additions = self._fill(product, first, last, product.spans)
            own = product.by_row["index"][product.starts[first] : product.starts[last]]
            one_by_one = int((product.spans[own, 1] - product.spans[own, 0]).sum())
            if STRIP_COST * additions + lanes * self._size < one_by_one:
                yield done, first, self._no_strip
                strip = self._strip()
                strip.view(np.uint8).fill(0)
                self._sum(product, count, additions, strip)
                yield first, last, strip
                done = last
        yield done, end, self._no_strip

    def _fill(self, product: Product, first: int, last: int, spans: np.ndarray) -> tuple[int, int]:
        starts = product.starts[first : last + 1]
        return fill_panel(starts, product.by_row, spans, self._lanes, self._panel())

    def _sum(self, product: Product, count: int, additions: int, strip: np.ndarray) -> None:
        tiles = max(additions // max(RUN_LENGTH * count, 1), 1)
        tile = max(TILE_BYTES // STRIP_BYTES, -(-self._size // tiles))
        sum_strip(self._panel(), count, self._lanes, product.by_place, tile, strip)


def _new_panel(record: np.dtype, lanes: int, places: int) -> Panel:
    slots, listed = np.zeros(places, np.uint32), np.zeros(places + 1, np.uint32)
    return Panel(slots, listed, np.zeros((places, 2), np.uint32), aligned(places * lanes, record))
