"""The sums over shared places, between one row and all the others.

Long rows share many of their places, so they are summed in *strips*: a cache line of rows at once.
The longest, the *head*, are summed ahead of time against the later rows alone, and each such pair
is read from both sides. Short rows are summed one by one. Every way adds in the order of the
places, so the choice among them changes no bit of the result.
"""

from typing import NamedTuple

import numpy as np
from numba import uintp

from cfdb.kernels.compiling import called, inlined, kernel
from cfdb.kernels.simd import add_terms, clear, prefetch, read_strip, terms, write_strip

# How many places ahead spans are fetched from memory, and how many cache lines of each.
_AHEAD = 8
_LINES_AHEAD = 8
_ENTRIES_PER_LINE = 8


class Panel(NamedTuple):
    """The places of a strip's rows, in order, in one thread's working space."""

    slots: np.ndarray  # by place: its position in the other arrays
    places: np.ndarray
    spans: np.ndarray  # what is left to add of each
    x_terms: np.ndarray  # a strip's width of records for each


@inlined
def _prefetch_span(spans: np.ndarray, at: int, by_place: np.ndarray) -> None:
    for line in range(_LINES_AHEAD):  # A fixed count: a loop of varying length mispredicts.
        prefetch(by_place, min(spans[at, 0] + _ENTRIES_PER_LINE * line, spans[at, 1] - 1))


@kernel
def fill_panel(
    starts: np.ndarray, by_row: np.ndarray, spans: np.ndarray, lanes: int, panel: Panel
) -> tuple[int, int]:
    """Gather the rows that `starts` delimits. Gives their places, and the additions ahead."""
    slots, places, own_spans, x_terms = panel
    clear(slots)
    for entry in by_row[starts[0] : starts[-1]]:
        slots[entry.index] = 1
    count = 0
    for place in range(len(slots)):
        is_own, slots[place], places[uintp(count)] = slots[place], count, place
        count += is_own
    additions = 0
    for slot in range(count):
        start, stop = spans[places[slot], 0], spans[places[slot], 1]
        own_spans[slot, 0], own_spans[slot, 1] = start, stop
        additions += (stop - start).item()
    clear(x_terms[: count * lanes])
    for lane in range(len(starts) - 1):
        for entry in by_row[starts[lane] : starts[lane + 1]]:
            write_strip(x_terms, slots[entry.index] * lanes + lane, terms(x_terms, entry.value))
    return count, additions


@kernel
def sum_strip(
    panel: Panel, count: int, lanes: int, by_place: np.ndarray, tile: int, strip: np.ndarray
) -> None:
    """Add a panel's products to a strip, `tile` other rows at a time, which stay in the cache."""
    spans = panel.spans
    for limit in range(tile, len(strip) // lanes + tile, tile):
        for slot in range(count):
            _prefetch_span(spans, min(slot + 2, count - 1), by_place)
            x_terms = read_strip(panel.x_terms, slot * lanes)
            at, stop = np.int64(spans[slot, 0]), np.int64(spans[slot, 1])
            while at < stop and by_place[uintp(at)].index < limit:
                other = by_place[uintp(at)]
                add_terms(strip, other.index * lanes, x_terms, other.value)
                at += 1
            spans[slot, 0] = at


@kernel
def skip_entries(spans: np.ndarray, entries: np.ndarray) -> None:
    """Move the spans past the entries of the rows that they start with."""
    for entry in entries:
        spans[entry.index, 0] += 1


@inlined
def read_lane(strip: np.ndarray, lane: int, lanes: int, first: int, sums: np.ndarray) -> None:
    for other in range(first, len(strip) // lanes):
        sums[uintp(other)] = strip[uintp(other * lanes + lane)]


@inlined
def read_head(head: np.ndarray, row: int, lanes: int, sums: np.ndarray) -> None:
    """Copy a row's sums with the head, which for a row of the head are all its sums."""
    own_strip = row // lanes
    for strip in range(min(own_strip, len(head))):
        prefetch(head[strip], (row + 1) * lanes)
        write_strip(sums, strip * lanes, read_strip(head[strip], row * lanes))
    if own_strip < len(head):
        read_lane(head[own_strip], row % lanes, lanes, own_strip * lanes, sums)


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
        _prefetch_span(spans, by_row[uintp(min(at + _AHEAD, last))].index, by_place)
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
