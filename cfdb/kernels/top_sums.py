"""The best items for some weighted rows of links, found a few tiers at a time; see `tiers`.

Products are float32 and their sums float64, here and in SQL. Such sums are exact for any usual
spread of sizes, so the two agree to the last bit in whatever order they add.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uintp

from cfdb.kernels.compiling import called, inlined
from cfdb.kernels.simd import aligned, clear, lowest_bit, mask_at_least, prefetch
from cfdb.kernels.tiers import BLOCK, TieredLinks, Tiers

_SMALLEST_SCORE = 1e-300
# Bounds are rounded, so they are trusted only this far.
_SLACK = 1 - 1e-6
# A round ends by this multiple of the slot where it starts, so that the bar rises early.
_ROUND_GROWTH = 2
# Going over a link again costs as much as scanning this many sums.
_REVISIT_COST = 12
_ROWS_AHEAD = 3
_LINKS_AHEAD = 112
_LINKS_PER_LINE = 16


class Query(NamedTuple):
    """An item scores (lift × Σ weight × link + floor_weight × floor) × exp(Σ trait × tilt)."""

    rows: np.ndarray
    weights: np.ndarray
    floor_weight: float
    traits: np.ndarray
    corners: np.ndarray  # the traits' place on the grid, with `shares`
    shares: np.ndarray


class Filter(NamedTuple):
    """Which items may be found, and what their scores are multiplied by."""

    allowed: np.ndarray
    boost: np.ndarray  # by item, or empty
    ceilings: np.ndarray  # the largest boost in each tier
    scales: np.ndarray  # by item, after the boost
    most_scale: float
    with_apart: bool  # whether the tiers after the usual ones are searched
    needs_links: bool  # The floor alone does not do.
    group_starts: np.ndarray  # with `groups`, a sparse row of groups for each item
    groups: np.ndarray
    room: np.ndarray  # how many more items each group takes, or empty


class Heap(NamedTuple):
    """The best items so far, with the worst at the root. Empty places score 0."""

    items: np.ndarray
    scores: np.ndarray


class Sums(NamedTuple):
    """Working space for one round of tiers. Between rounds `totals` are zeros."""

    totals: np.ndarray  # by slot
    lifts: np.ndarray  # by block, like the next: the most that it can be for the query's traits
    floors: np.ndarray

    @classmethod
    def of(cls, tiers: Tiers) -> "Sums":
        slots = int(np.diff(tiers.edges).max())
        return cls(aligned(slots, np.dtype(np.float64)), *np.empty((2, slots // BLOCK)))


@called
def find_best(
    tiers: Tiers,
    links: TieredLinks,
    query: Query,
    wanted: Filter,
    bounds: np.ndarray,
    sums: Sums,
    heap: Heap,
) -> int:
    """Fill the heap with wanted items, sort it best first, and count them."""
    if not len(heap.items):
        return 0
    clear(heap.items)
    clear(heap.scores)
    bounds = bounds if wanted.with_apart else bounds[: tiers.usual]
    for row in query.rows[:_ROWS_AHEAD]:
        _prefetch(links, row, 0, 1)
    _bound_tiers(tiers, links, query, wanted, bounds)
    edges, first = tiers.edges, 0
    while first < len(bounds):
        bar = _bar(heap) * _SLACK
        if bounds[first] < bar:
            first += 1
            continue
        reach = min(_ROUND_GROWTH * edges[first], edges[first] + len(sums.totals))
        last, ceiling = first + 1, wanted.ceilings[first]
        floor = _at_most(tiers.tier_floor, query, first)
        while last < len(bounds) and edges[last + 1] <= reach and bounds[last] >= bar:
            floor = max(floor, _at_most(tiers.tier_floor, query, last))
            ceiling = max(ceiling, wanted.ceilings[last])
            last += 1
        start, stop = edges[first], edges[last]
        visits = _add_links(links, query, first, last, start, sums.totals)
        _bound_blocks(tiers.block_lift, query, start, stop, sums.lifts)
        # An item must reach this share of the bar before it is multiplied.
        share, headroom = _SLACK / (ceiling * wanted.most_scale), query.floor_weight * floor
        # Going back over the links misses items without any, so the floor must not suffice.
        if visits * _REVISIT_COST < stop - start and headroom < _bar(heap) * share:
            _offer_linked(tiers, links, query, wanted, first, last, share, headroom, sums, heap)
        else:
            _offer_all(tiers, query, wanted, start, stop, share, sums, heap)
        first = last
    return _sort(heap)


@inlined
def _bound_tiers(
    tiers: Tiers, links: TieredLinks, query: Query, wanted: Filter, bounds: np.ndarray
) -> None:
    clear(bounds)
    for at, row in enumerate(query.rows):
        signed = np.float64(query.weights[at])
        weight = abs(signed) if links.is_signed else np.maximum(signed, 0.0)
        for tier in range(len(bounds)):
            bounds[tier] += weight * links.peaks[uintp(row), tier]
    for tier in range(len(bounds)):
        linked = bounds[tier] * _at_most(tiers.tier_suit, query, tier)
        floor = query.floor_weight * _at_most(tiers.tier_floor, query, tier)
        bounds[tier] = (linked + floor) * wanted.ceilings[tier] * wanted.most_scale


@inlined
def _at_most(by_point: np.ndarray, query: Query, column: int) -> float:
    """What the query's traits make at most of a figure that is kept for each point of the grid."""
    total = 0.0
    for at, corner in enumerate(query.corners):
        total += query.shares[at] * by_point[uintp(corner), uintp(column)]
    return total


@inlined
def _bound_blocks(
    by_point: np.ndarray, query: Query, start: int, stop: int, out: np.ndarray
) -> None:
    """The same for each block of some slots, in a loop that is done a vector at a time."""
    first, count = uintp(start // BLOCK), uintp((stop - start) // BLOCK)
    clear(out[:count])
    for at, corner in enumerate(query.corners):
        share, row = query.shares[at], by_point[uintp(corner)]
        for block in range(count):
            out[block] += share * row[first + block]


@inlined
def _tilt(tiers: Tiers, query: Query, slot: int) -> float:
    power = 0.0
    for at, trait in enumerate(query.traits):
        power += trait * tiers.tilts[slot, at]
    return power


@inlined
def suit(tiers: Tiers, query: Query, slot: int) -> float:
    power = _tilt(tiers, query, slot)
    return np.exp(power) if power else 1.0


@inlined
def _span(links: TieredLinks, row: int, first: int, last: int) -> tuple[int, int]:
    """Where a row's links into some tiers start and stop."""
    cut = row * links.peaks.shape[1]
    return int64(links.cuts[uintp(cut + first)]), int64(links.cuts[uintp(cut + last)])


@inlined
def _prefetch(links: TieredLinks, row: int, first: int, last: int) -> None:
    start, stop = _span(links, row, first, last)
    for ahead in range(0, _LINKS_AHEAD, _LINKS_PER_LINE):
        prefetch(links.slots, min(start + ahead, stop))
        prefetch(links.strengths, min(start + ahead, stop))


@called
def _add_links(
    links: TieredLinks, query: Query, first: int, last: int, start: int, sums: np.ndarray
) -> int:
    """Add the products into some tiers to `sums`, which begin at the slot `start`. Count them."""
    rows, slots, strengths, base = query.rows, links.slots, links.strengths, uintp(start)
    visits = 0
    for at in range(len(rows)):
        later = at + _ROWS_AHEAD
        if later < len(rows):
            _prefetch(links, rows[later], first, last)
        elif last < links.peaks.shape[1]:  # The next round starts with the first rows again.
            _prefetch(links, rows[later % len(rows)], last, last + 1)
        begin, end = _span(links, rows[at], first, last)
        visits, weight = visits + end - begin, query.weights[at]
        for link in range(uintp(begin), uintp(end)):
            sums[slots[link] - base] += weight * strengths[link]
    return visits


@called
def _offer_linked(
    tiers: Tiers,
    links: TieredLinks,
    query: Query,
    wanted: Filter,
    first: int,
    last: int,
    share: float,
    headroom: float,
    sums: Sums,
    heap: Heap,
) -> None:
    """Offer the items that links reached, and clear their sums."""
    slots, base = links.slots, uintp(tiers.edges[first])
    least = _bar(heap) * share - headroom
    for row in query.rows:
        start, stop = _span(links, row, first, last)
        for link in range(uintp(start), uintp(stop)):
            slot = uintp(slots[link])
            total, sums.totals[slot - base] = sums.totals[slot - base], 0
            if total * sums.lifts[(slot - base) // uintp(BLOCK)] >= least:
                _offer(tiers, query, wanted, slot, _score(tiers, query, slot, total), heap)
                least = _bar(heap) * share - headroom


@called
def _offer_all(
    tiers: Tiers,
    query: Query,
    wanted: Filter,
    start: int,
    stop: int,
    share: float,
    sums: Sums,
    heap: Heap,
) -> None:
    """Offer every item from the slot `start` to `stop`, and clear the sums."""
    totals, lifts, floors = sums
    _bound_blocks(tiers.block_floor, query, start, stop, floors)
    for block in range(uintp((stop - start) // BLOCK)):
        first = block * uintp(BLOCK)
        least = _bar(heap) * share - query.floor_weight * floors[block]
        leaders = mask_at_least(totals, first, least / lifts[block] if least > 0 else -np.inf)
        while leaders:
            at = first + uintp(lowest_bit(leaders))
            leaders &= leaders - 1
            slot = uintp(start) + at
            _offer(tiers, query, wanted, slot, _score(tiers, query, slot, totals[at]), heap)
    clear(totals[: stop - start])


@inlined
def _score(tiers: Tiers, query: Query, slot: int, total: float) -> float:
    linked = tiers.lift[slot] * total
    return linked + query.floor_weight * tiers.floor[slot] if query.floor_weight else linked


@inlined
def _offer(tiers: Tiers, query: Query, wanted: Filter, slot: int, score: float, heap: Heap) -> None:
    if score <= (query.floor_weight * tiers.floor[slot] if wanted.needs_links else 0):
        return
    item = tiers.items[slot]
    boost = wanted.boost[uintp(item)] if len(wanted.boost) else 1.0
    scale = wanted.scales[uintp(item)]
    # exp(x) ≤ 1 / (1 − x), which turns most items away at a fraction of the cost.
    if score * boost * scale < _bar(heap) * _SLACK * (1 - _tilt(tiers, query, slot)):
        return
    score = score * suit(tiers, query, slot) * boost * scale
    if _is_worse(heap.scores[0], heap.items[0], score, item) and is_wanted(wanted, item):
        _replace_worst(heap.items, heap.scores, len(heap.items), item, score)


@inlined
def is_wanted(wanted: Filter, item: int) -> bool:
    if len(wanted.room):
        for at in range(wanted.group_starts[item], wanted.group_starts[item + 1]):
            if wanted.room[wanted.groups[at]] <= 0:
                return False
    return wanted.allowed[uintp(item)]


@inlined
def _bar(heap: Heap) -> float:
    """The score that an item must reach to enter."""
    return max(heap.scores[0], _SMALLEST_SCORE)


@inlined
def _is_worse(score: float, item: int, other_score: float, other_item: int) -> bool:
    return (score < other_score) | ((score == other_score) & (item > other_item))


@inlined
def _replace_worst(
    items: np.ndarray, scores: np.ndarray, size: int, item: int, score: float
) -> None:
    """Sift an item down from the root."""
    at, child = 0, 1
    while child < size:
        if child + 1 < size:
            child += _is_worse(scores[child + 1], items[child + 1], scores[child], items[child])
        if not _is_worse(scores[child], items[child], score, item):
            break
        items[at], scores[at] = items[child], scores[child]
        at, child = child, 2 * child + 1
    items[at], scores[at] = item, score


@inlined
def _sort(heap: Heap) -> int:
    items, scores = heap
    count = 0
    for last in range(len(items) - 1, -1, -1):
        worst_item, worst_score = items[0], scores[0]
        _replace_worst(items, scores, last, items[last], scores[last])
        items[last], scores[last] = worst_item, worst_score
        count += worst_score > 0
    return count
