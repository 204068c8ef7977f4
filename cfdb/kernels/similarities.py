"""From a row's sums to its similarities: all of them, or the k best.

Each formula gets kernels of its own, so that it is compiled into their vector loops.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import float32, int32, uintp
from numba.extending import overload

from cfdb.kernels.compiling import inlined, kernel
from cfdb.kernels.metrics import Formula
from cfdb.kernels.selection import (
    ROUGH_ERROR,
    bound_of_maxima,
    group_count,
    places_at_least,
    top_places,
)
from cfdb.kernels.simd import MASK_WIDTH, clear, float_bits
from cfdb.kernels.sums import read_head, read_lane, sum_tail


class Product(NamedTuple):
    """What the kernels read; see layout.Layout and sums for the parts."""

    ids: np.ndarray
    starts: np.ndarray
    by_row: np.ndarray
    spans: np.ndarray
    by_place: np.ndarray
    head: np.ndarray
    lanes: int
    candidates: int  # the rows that can be neighbours come first
    scanned: np.ndarray  # rows that touch so many others that a scan beats a list of them
    own: np.ndarray  # the formula's numbers
    other: np.ndarray
    rules: np.ndarray  # shrink, overlap lag, minimum overlap, 1 / power
    rough_own: np.ndarray  # the same three in the precision of the sums
    rough_other: np.ndarray
    rough_rules: np.ndarray
    floor: float  # the smallest similarity that is more than rounding


class Scratch(NamedTuple):
    """One thread's working space. `sums` is all zeros between rows."""

    sums: np.ndarray
    columns: np.ndarray
    pairs: np.ndarray
    others: np.ndarray
    keys: np.ndarray
    places: np.ndarray
    spare: np.ndarray


def overlap_of(sums: Any) -> float:
    """A pair's overlap, or None where it is not counted."""
    raise NotImplementedError


@overload(overlap_of, jit_options={"forceinline": True}, strict=False)
def _overlap_of(sums: Any) -> Callable[..., Any]:
    return (lambda sums: sums.overlap) if "overlap" in sums.fields else (lambda sums: None)


@inlined
def _discounted(similarity: float, overlap: float | None, rules: Any, rooted: bool) -> float:
    if overlap is None:
        return similarity
    shrink, lag, min_overlap, root = rules
    discount = (overlap - lag) / (overlap - lag + shrink)
    # The power comes last, on the chosen few, so the discount takes its root here.
    discount = discount**root if rooted else discount
    return similarity * discount if overlap >= min_overlap else float32(0)


@inlined
def _count(overlap: float | None) -> int:
    return 0 if overlap is None else int32(overlap)


@inlined
def _sum_row(
    product: Product, row: int, strip: np.ndarray, lane: int, scratch: Scratch, listed: bool
) -> int:
    """Fill the sums of a row, from a strip if one is given. If `listed`, list what they touch."""
    head_rows = len(product.head) * product.lanes
    read_head(product.head, row, product.lanes, scratch.sums)
    if row < head_rows:
        return 0
    if len(strip):
        read_lane(strip, lane, product.lanes, head_rows, scratch.sums)
        return 0
    if listed:
        for column in range(head_rows):
            scratch.columns[column] = column
    return sum_tail(
        product.by_row,
        product.starts[row],
        product.starts[row + 1],
        product.spans,
        product.by_place,
        scratch.sums,
        scratch.columns,
        head_rows if listed else -1,
    )


@cache
def compiled_formula(formula: Formula) -> Formula:
    """Let kernels call a metric's formula."""
    return inlined(formula)


@cache
def nearest_kernel(formula: Formula, rooted: bool) -> Any:
    """The kernel that writes the k best of some rows, unsorted, at the offsets given."""
    compiled_formula(formula)

    def nearest_rows(
        product: Product,
        first: int,
        last: int,
        strip: np.ndarray,
        k: int,
        scratch: Scratch,
        offsets: np.ndarray,
        counts: np.ndarray,
        out_ids: np.ndarray,
        out_keys: np.ndarray,
        out_overlaps: np.ndarray,
    ) -> None:
        sums, columns, pairs, others, keys, places, spare = scratch
        rules = (product.rules[0], product.rules[1], product.rules[2], product.rules[3])
        rough = product.rough_rules
        rough_rules = (rough[0], rough[1], rough[2], rough[3])
        size, empty = product.candidates, sums[-1]
        groups = group_count(k, size)
        for row in range(first, last):
            scanned = product.scanned[row] or len(strip) > 0
            count = _sum_row(product, row, strip, row - first, scratch, not scanned)
            if scanned:
                clear(spare[:groups])
                own = product.rough_own[row]
                for start in range(0, size, groups):
                    for group in range(min(groups, size - start)):
                        at = uintp(start + group)
                        pair = sums[at]
                        score = formula(pair, own, product.rough_other[at])
                        score = float32(_discounted(score, overlap_of(pair), rough_rules, rooted))
                        key = float_bits(score if score > 0 else float32(0))
                        keys[at] = key
                        spare[uintp(group)] = max(spare[uintp(group)], key)
                bound = bound_of_maxima(spare, groups, k + 1)  # One more, for the row itself.
                clear(keys[size:][:MASK_WIDTH])
                count = places_at_least(keys, size, max(bound - ROUGH_ERROR, 1), columns)
            # Gathered first, so that the formula runs in vectors.
            for place in range(count):
                column = columns[uintp(place)]
                pairs[uintp(place)] = sums[column]
                others[uintp(place)] = product.other[column]
                sums[column] = empty
            # In float64, so that equal similarities round to the same float32 and tie.
            exact_own, floor = product.own[row], product.floor
            for place in range(count):
                pair = pairs[uintp(place)]
                exact = formula(pair, exact_own, others[uintp(place)])
                exact = _discounted(exact, overlap_of(pair), rules, rooted)
                wanted = (exact > floor) & (columns[uintp(place)] != row)
                keys[uintp(place)] = float_bits(float32(exact if wanted else 0.0))
            if scanned:
                clear(sums)
            count = top_places(keys, count, k, columns, product.ids, places, spare)
            counts[row - first], offset = count, offsets[row - first]
            for rank in range(count):
                chosen = places[uintp(rank)]
                out_ids[uintp(offset + rank)] = product.ids[columns[chosen]]
                out_keys[uintp(offset + rank)] = keys[chosen]
                if len(out_overlaps):
                    out_overlaps[uintp(offset + rank)] = _count(overlap_of(pairs[chosen]))

    return kernel(nearest_rows, f"{formula.__name__}_{rooted:d}_")


@cache
def full_kernel(formula: Formula, rooted: bool) -> Any:
    """The kernel that writes every similarity of some rows into a dense matrix."""
    compiled_formula(formula)

    def full_rows(
        product: Product,
        first: int,
        last: int,
        strip: np.ndarray,
        scratch: Scratch,
        positions: np.ndarray,
        out: np.ndarray,
    ) -> None:
        """`positions` says where in the layout each column of `out` is."""
        rules = (product.rules[0], product.rules[1], product.rules[2], product.rules[3])
        sums, scores, others, floor = scratch.sums, scratch.others, product.other, product.floor
        for row in range(first, last):
            _sum_row(product, row, strip, row - first, scratch, False)
            own = product.own[row]
            # In two loops, so that the formula runs in vectors and `out` is written in order.
            for column in range(product.candidates):
                pair = sums[column]
                score = formula(pair, own, others[column])
                score = _discounted(score, overlap_of(pair), rules, rooted)
                scores[column] = score if abs(score) > floor else 0.0
            line = out[product.ids[row] - (len(product.ids) - len(out))]
            for column in range(product.candidates):
                line[column] = scores[positions[column]]
            clear(scratch.sums)

    return kernel(full_rows, f"{formula.__name__}_{rooted:d}_")
