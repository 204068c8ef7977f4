"""A sparse matrix laid out for its product with its own transpose.

Rows are renumbered with the longest first, so that the sums that are touched most lie together.
A *place* is a column of the matrix: a rater, where the rows are items.
"""

from dataclasses import dataclass

import numpy as np
from numba import uintp

from cfdb.kernels.compiling import kernel
from cfdb.kernels.simd import prefetch
from cfdb.kernels.threads import even_ranges, offsets_of, run_all

# Below this many values a thread costs more to start than it saves.
_VALUES_PER_THREAD = 200_000
# How far ahead of their use rows and entries are fetched from memory.
_ROWS_AHEAD = 4
_ENTRIES_AHEAD = 16


@dataclass
class Layout:
    ids: np.ndarray  # each row's number in the matrix as it was given
    starts: np.ndarray  # where each row starts in `by_row`
    by_row: np.ndarray  # (place, value) entries
    spans: np.ndarray  # each place's start and stop in `by_place`
    by_place: np.ndarray  # (row, value) entries of the rows that can be neighbours, in row order
    stops: np.ndarray  # where each place's span stops, without the outranked rows
    contenders: int  # the candidates before the outranked ones
    visits: np.ndarray  # the multiply-adds that each row's product takes


def lay_out(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    places: int,
    candidates: int,
    outranked: np.ndarray,
    precision: np.dtype,
    threads: int,
) -> Layout:
    """Lay out a CSR matrix whose first `candidates` rows can be neighbours.

    The `outranked` among them are known to enter no list, and come last.
    """
    lengths = np.diff(indptr)
    # 16-bit keys get NumPy's radix sort; the order of longer rows does not matter.
    sizes = np.minimum(lengths[:candidates] + 1, np.iinfo(np.uint16).max).astype(np.uint16)
    sizes[outranked] = 0
    ids = np.r_[np.argsort(~sizes, kind="stable"), candidates : len(lengths)].astype(np.int32)
    starts = offsets_of(lengths[ids])
    entry = np.dtype([("index", np.uint32), ("value", precision)])
    by_row, by_place = np.empty(starts[-1], entry), np.empty(starts[candidates], entry)

    threads = max(1, min(threads, len(by_row) // max(_VALUES_PER_THREAD, places)))
    parts = even_ranges(starts[: candidates + 1], threads)
    cursors = np.zeros((len(parts) + 1, places), np.uint32)
    source = (indptr.astype(np.int64), indices.astype(np.int32, copy=False), values)
    run_all(
        lambda task: _copy_rows(*source, ids, starts, *task[0], by_row, task[1]),
        zip([*parts, (candidates, len(ids))], cursors, strict=True),
        threads,
    )
    spans = np.empty((places, 2), np.uint32)
    _counts_to_cursors(cursors[:-1], spans)
    run_all(
        lambda task: _transpose(starts, by_row, *task[0], task[1], by_place),
        zip(parts, cursors, strict=False),
        threads,
    )
    contenders, stops = candidates - len(outranked), spans[:, 1].copy()
    np.subtract.at(stops, by_row["index"][starts[contenders] : starts[candidates]], np.uint32(1))
    sizes, visits = stops - spans[:, 0], np.empty(len(ids), np.int64)
    run_all(
        lambda part: _count_visits(starts, by_row, sizes, *part, visits),
        even_ranges(starts, threads),
        threads,
    )
    return Layout(ids, starts, by_row, spans, by_place, stops, contenders, visits)


@kernel
def _copy_rows(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    ids: np.ndarray,
    starts: np.ndarray,
    first: int,
    last: int,
    by_row: np.ndarray,
    counts: np.ndarray,
) -> None:
    for row in range(first, last):
        ahead = indptr[ids[min(row + _ROWS_AHEAD, last - 1)]]
        prefetch(indices, ahead)
        prefetch(values, ahead)
        source = indptr[ids[row]] - starts[row]
        for at in range(starts[row], starts[row + 1]):
            place = uintp(indices[uintp(source + at)])
            by_row[uintp(at)].index = place
            by_row[uintp(at)].value = values[uintp(source + at)]
            counts[place] += 1


@kernel
def _counts_to_cursors(cursors: np.ndarray, spans: np.ndarray) -> None:
    total = 0
    for place in range(len(spans)):
        spans[place, 0] = total
        for part in range(len(cursors)):
            count = cursors[part, place]
            cursors[part, place] = total
            total += count
        spans[place, 1] = total


@kernel
def _transpose(
    starts: np.ndarray,
    by_row: np.ndarray,
    first: int,
    last: int,
    cursors: np.ndarray,
    by_place: np.ndarray,
) -> None:
    end = starts[last] - 1
    for row in range(first, last):
        for at in range(starts[row], starts[row + 1]):
            prefetch(by_place, cursors[by_row[uintp(min(at + _ENTRIES_AHEAD, end))].index])
            entry = by_row[uintp(at)]
            to = cursors[entry.index]
            cursors[entry.index] = to + 1
            by_place[to].index = row
            by_place[to].value = entry.value


@kernel
def _count_visits(
    starts: np.ndarray,
    by_row: np.ndarray,
    sizes: np.ndarray,
    first: int,
    last: int,
    visits: np.ndarray,
) -> None:
    for row in range(first, last):
        total = 0
        for at in range(starts[row], starts[row + 1]):
            total += sizes[by_row[uintp(at)].index]
        visits[row] = total
