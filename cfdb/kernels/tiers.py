"""Sparse rows, laid out so that the largest sums of some rows are found without taking them all.

The columns, called items, are dealt into *tiers*, the strongest first, and renumbered: an item's
new number is its *slot*. Each row of links is ordered by tier, and its largest lift × strength into
each tier is kept. A weighted sum of these *peaks* is more than any item of the tier can score.

A query's traits multiply an item's score by its *suit*, exp(traits · tilts). The largest products
with it are kept for each point of a grid of traits. They are convex in the traits, so between the
points they stay below the straight line.
"""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from numba import uintp
from scipy.sparse import csr_array, hstack

from cfdb.kernels.compiling import inlined, kernel
from cfdb.kernels.rows import Matrix, kernel_arrays
from cfdb.kernels.simd import MASK_WIDTH
from cfdb.kernels.threads import even_ranges, run_all

# Slots are scanned in blocks, and tiers are whole blocks.
BLOCK = MASK_WIDTH
FIRST_TIER = 256
# The sums of this many slots stay in a core's own cache.
_CACHED_SLOTS = 32_768
# Tiers are as many as leave a typical row this many links in each, within these limits.
LINKS_PER_TIER = 48
_FEWEST_TIERS, _MOST_TIERS = 3, 48
_MOST_WIDE_TIERS = 16
_LINKS_PER_THREAD = 1_000_000
_GRID_POINTS = 5  # for each trait


class Tiers(NamedTuple):
    edges: np.ndarray  # the first slot of each tier, and then the end
    usual: int  # how many tiers come before those of the items that are kept apart
    slot_of: np.ndarray  # by item
    items: np.ndarray  # by slot, like the next three. A spare slot scores nothing.
    lift: np.ndarray
    floor: np.ndarray
    tilts: np.ndarray  # a row for each slot
    grid: np.ndarray  # its points along any one trait, evenly spaced
    # These have a row for each point of the grid.
    block_lift: np.ndarray  # the largest lift × suit of each block
    block_floor: np.ndarray  # the largest floor × suit of each block, and of each tier
    tier_floor: np.ndarray
    tier_suit: np.ndarray


class TieredLinks(NamedTuple):
    cuts: np.ndarray  # where the links of each row into each tier start, and then the end
    slots: np.ndarray
    strengths: np.ndarray
    peaks: np.ndarray  # rows × tiers
    is_signed: bool  # With negative links, a negative weight can raise a score too.


def joined(tables: Sequence[csr_array]) -> Matrix:
    """Tables as one. Links of one row to the same item are not added up; nor are they in SQL."""
    if len(tables) == 1:
        return kernel_arrays(tables[0])
    starts, columns, strengths = kernel_arrays(hstack(tables, format="csr"))
    return starts, columns % tables[0].shape[1], strengths


def deal_tiers(
    parts: Sequence[Matrix],
    weights: Sequence[float],
    lift: np.ndarray,
    floor: np.ndarray,
    tilts: np.ndarray,
    most_trait: float,
    apart: np.ndarray,
) -> Tiers:
    """Deal items by the weighted total of their links. Those `apart` get tiers of their own."""
    totals = np.zeros(len(lift))
    for (_, targets, strengths), weight in zip(parts, weights, strict=True):
        _add_sizes(targets, strengths, float(weight), totals)
    totals *= lift
    # The items with the highest floors are strong without any links.
    totals[np.argsort(-floor)[: min(FIRST_TIER // 2, np.count_nonzero(floor))]] = np.inf
    lengths = np.concatenate([[0.0], *(np.diff(part[0]) for part in parts)])
    typical_row = np.square(lengths).sum() / max(lengths.sum(), 1)

    order = np.argsort(-totals).astype(np.int32)
    usual, others = order[~apart[order]], order[apart[order]]
    usual_edges = _edges(len(usual), typical_row)
    other_edges = _edges(len(others), 0)[1:] if len(others) else usual_edges[:0]
    edges = np.r_[usual_edges, usual_edges[-1] + other_edges]
    slots = np.r_[np.arange(len(usual)), usual_edges[-1] + np.arange(len(others))]
    # In order of lift within a tier, a block's largest is close to that of all its items.
    order = np.r_[usual, others]
    order = order[np.lexsort((-lift[order], np.searchsorted(edges, slots, "right")))]

    slot_of, items = np.empty(len(lift), np.uint32), np.zeros(edges[-1], np.int32)
    slot_of[order], items[slots] = slots, order
    slot_lift, slot_floor = np.zeros((2, edges[-1]))
    slot_tilts = np.zeros((edges[-1], tilts.shape[1]))
    slot_lift[slot_of], slot_floor[slot_of], slot_tilts[slot_of] = lift, floor, tilts
    grid = np.linspace(-most_trait, most_trait, _GRID_POINTS)
    blocks, block_lift, block_floor, tier_suit = np.arange(0, edges[-1], BLOCK), [], [], []
    for traits in product(grid, repeat=tilts.shape[1]):
        suits = np.exp(slot_tilts @ traits)
        block_lift.append(np.maximum.reduceat(slot_lift * suits, blocks))
        block_floor.append(np.maximum.reduceat(slot_floor * suits, blocks))
        tier_suit.append(np.maximum.reduceat(suits, edges[:-1]))
    return Tiers(
        edges=edges,
        usual=len(usual_edges) - 1,
        slot_of=slot_of,
        items=items,
        lift=slot_lift,
        floor=slot_floor,
        tilts=slot_tilts,
        grid=grid,
        block_lift=np.array(block_lift),
        block_floor=np.array(block_floor),
        tier_floor=np.maximum.reduceat(block_floor, edges[:-1] // BLOCK, axis=1),
        tier_suit=np.array(tier_suit),
    )


def tier_maxima(tiers: Tiers, by_item: np.ndarray) -> np.ndarray:
    return np.maximum.reduceat(by_item[tiers.items], tiers.edges[:-1])


@inlined
def place_on_grid(
    grid: np.ndarray, traits: np.ndarray, corners: np.ndarray, shares: np.ndarray
) -> None:
    """Find the points around some traits, and the share that each has in them."""
    corners[0], shares[0], count = 0, 1, 1
    for trait in traits:
        position = (trait - grid[0]) / (grid[1] - grid[0])
        below = min(int(position), len(grid) - 2)
        for at in range(count):
            corners[at] = corners[at] * len(grid) + below
            corners[count + at], shares[count + at] = (
                corners[at] + 1,
                shares[at] * (position - below),
            )
            shares[at] -= shares[count + at]
        count *= 2


@inlined
def is_empty(links: TieredLinks, row: int) -> bool:
    tiers = links.peaks.shape[1]
    return links.cuts[uintp(row * tiers)] == links.cuts[uintp((row + 1) * tiers)]


def arrange_links(tiers: Tiers, parts: Sequence[Matrix], threads: int = 1) -> TieredLinks:
    """One table of the rows of several matrices, part after part."""
    count, slot_of = len(tiers.edges) - 1, tiers.slot_of
    by_item = np.zeros(len(slot_of), [("slot", "u4"), ("lift", "f4"), ("size", "f4")])
    by_item["slot"], by_item["lift"] = slot_of, tiers.lift[slot_of]
    tier_of = np.repeat(np.arange(count, dtype=np.uint8), np.diff(tiers.edges))[slot_of]

    rows, size = sum(len(part[0]) - 1 for part in parts), sum(len(part[1]) for part in parts)
    links = TieredLinks(
        cuts=np.zeros(rows * count + 1, np.uint32),
        slots=np.empty(size, np.uint32),
        strengths=np.empty(size, np.float32),
        peaks=np.zeros((rows, count), np.float32),
        is_signed=any(bool(part[2].min(initial=0) < 0) for part in parts),
    )
    tasks, first_row, first_link = [], 0, 0
    for part in parts:
        shares = min(threads, len(part[1]) // _LINKS_PER_THREAD)
        tasks += [(part, *share, first_row, first_link) for share in even_ranges(part[0], shares)]
        first_row, first_link = first_row + len(part[0]) - 1, first_link + len(part[1])
    threads = threads if size > _LINKS_PER_THREAD else 1
    run_all(lambda task: _arrange(*task, tier_of, by_item.copy(), links), tasks, threads)
    return links


def _edges(items: int, typical_row: float) -> np.ndarray:
    """Tiers widen by a constant factor, until their sums would leave the cache."""
    size = max(-(-items // BLOCK), 1) * BLOCK
    count = np.clip(typical_row // LINKS_PER_TIER, _FEWEST_TIERS, _MOST_TIERS)
    growth = (size / FIRST_TIER) ** (1 / (count - 1))
    widest = max(_CACHED_SLOTS, size // _MOST_WIDE_TIERS)
    edges = [0, min(FIRST_TIER, size)]
    while edges[-1] < size:
        width = min(edges[-1] * (growth - 1), widest)
        edges.append(min(edges[-1] + int(-(-width // BLOCK)) * BLOCK, size))
    return np.array(edges)


@kernel
def _add_sizes(
    targets: np.ndarray, strengths: np.ndarray, weight: float, totals: np.ndarray
) -> None:
    for link in range(len(targets)):
        totals[uintp(targets[link])] += weight * abs(strengths[link])


@kernel
def _arrange(
    part: Matrix,
    first: int,
    last: int,
    first_row: int,
    first_link: int,
    tier_of: np.ndarray,
    by_item: np.ndarray,
    links: TieredLinks,
) -> None:
    """A counting sort of each row by tier. A tier's cursor ends as the next one's cut.

    An item's `size` adds up the links that one row has to it.
    """
    starts, targets, strengths = part
    count = links.peaks.shape[1]
    for row in range(first, last):
        cursors, peaks = links.cuts[(first_row + row) * count + 1 :], links.peaks[first_row + row]
        start, stop = uintp(starts[row]), uintp(starts[row + 1])
        for link in range(start, stop):
            cursors[tier_of[uintp(targets[link])]] += 1
            by_item[uintp(targets[link])].size = 0
        cut = first_link + starts[row]
        for tier in range(count):
            cursors[tier], cut = cut, cut + cursors[tier]
        for link in range(start, stop):
            item, own_tier = by_item[uintp(targets[link])], tier_of[uintp(targets[link])]
            item.size += abs(strengths[link])
            to = cursors[own_tier]
            cursors[own_tier] = to + 1
            links.slots[to], links.strengths[to] = item.slot, strengths[link]
            peaks[own_tier] = max(peaks[own_tier], item.size * item.lift)
