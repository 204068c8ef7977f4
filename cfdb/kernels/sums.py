"""The sums over shared places, between one row and all the others.

The longest rows, the *head*, share most of their places. So they are summed in strips, a cache
line of rows at a time, against the later rows alone, and each such pair is read from both sides.
What is left, tail against tail, is summed row by row. Both ways add in the order of the places,
so the size of the head changes no bit of the result.
"""

import numpy as np
from numba import uintp

from cfdb.kernels.compiling import called, inlined, kernel
from cfdb.kernels.simd import add_terms, clear, prefetch, read_strip, terms, write_strip

_AHEAD = 8
_LINES_AHEAD = 8


@inlined
def _skip_before(spans: np.ndarray, by_place: np.ndarray, place: int, row: int) -> np.int64:
    at, stop = np.int64(spans[place, 0]), np.int64(spans[place, 1])
    while at < stop and by_place[uintp(at)].index < row:
        at += 1
    spans[place, 0] = at
    return at


@kernel
def sum_strip(
    spans: np.ndarray, by_place: np.ndarray, first: int, strip: np.ndarray, panel: np.ndarray
) -> None:
    """Sum the rows from `first`, as many as fit in the panel, against every row from there on.

    Moves the spans past earlier rows, so `first` must not fall between calls on the same spans.
    """
    lanes = len(panel)
    for place in range(len(spans)):
        prefetch(by_place, spans[min(place + _AHEAD, len(spans) - 1), 0])
        prefetch(by_place, spans[min(place + _AHEAD, len(spans) - 1), 0] + 8)
        start, stop = _skip_before(spans, by_place, place, first), np.int64(spans[place, 1])
        if start == stop or by_place[uintp(start)].index >= first + lanes:
            continue
        clear(panel)
        for at in range(start, stop):
            entry = by_place[uintp(at)]
            if entry.index >= first + lanes:
                break
            write_strip(panel, entry.index - first, terms(panel, entry.value))
        x_terms = read_strip(panel, 0)
        for at in range(start, stop):
            entry = by_place[uintp(at)]
            add_terms(strip, entry.index * lanes, x_terms, entry.value)


@inlined
def read_head(head: np.ndarray, row: int, lanes: int, sums: np.ndarray) -> None:
    """Copy a row's sums with the head, which for a row of the head are all its sums."""
    own_strip = row // lanes
    for strip in range(min(own_strip, len(head))):
        prefetch(head[strip], (row + 1) * lanes)
        write_strip(sums, strip * lanes, read_strip(head[strip], row * lanes))
    if own_strip < len(head):
        source, lane = head[own_strip], row % lanes
        for other in range(own_strip * lanes, len(source) // lanes):
            sums[uintp(other)] = source[uintp(other * lanes + lane)]


@called
def sum_tail(
    by_row: np.ndarray,
    start: int,
    stop: int,
    spans: np.ndarray,
    by_place: np.ndarray,
    sums: np.ndarray,
    touched: np.ndarray,
    count: int,
) -> int:
    """Add a row's products with the tail. Unless `count` is negative, extend `touched` from it."""
    last = len(by_row) - 1
    for at in range(start, stop):
        prefetch(spans, 2 * np.int64(by_row[uintp(min(at + 2 * _AHEAD, last))].index))
        soon = by_row[uintp(min(at + _AHEAD, last))].index
        for line in range(_LINES_AHEAD):  # A fixed count: a loop of varying length mispredicts.
            prefetch(by_place, min(spans[soon, 0] + 8 * line, spans[soon, 1] - 1))
        own = by_row[uintp(at)]
        x_terms = terms(sums, own.value)
        first, end = np.int64(spans[own.index, 0]), np.int64(spans[own.index, 1])
        if count < 0:
            for entry in range(first, end):
                other = by_place[uintp(entry)]
                add_terms(sums, other.index, x_terms, other.value)
        else:
            # Listing a row again is harmless, and cheaper than a branch that tests for it.
            for entry in range(first, end):
                other = by_place[uintp(entry)]
                column = touched[uintp(count)] = other.index
                add_terms(sums, column, x_terms, other.value)
                count += 1
    return count
