"""The sum that `models/model.py` states, for the best items. sql/scoring/sum.sql is the twin."""

from typing import Any, NamedTuple

import numpy as np
from numba import uintp
from scipy.sparse import csr_array

from cfdb.kernels.compiling import called, inlined, kernel
from cfdb.kernels.rows import Matrix
from cfdb.kernels.threads import offsets_of
from cfdb.kernels.tiers import (
    TieredLinks,
    Tiers,
    arrange_links,
    deal_tiers,
    is_empty,
    joined,
    place_on_grid,
)
from cfdb.kernels.top_sums import Filter, Heap, Query, Sums, find_best, is_wanted, suit
from cfdb.models.constants import MOST_SPREADS, TRAIT_CUSHION, Mix, shares_of
from cfdb.models.model import Model
from cfdb.scoring.evidence import OPEN, Evidence


class Tables(NamedTuple):
    """A model's tables as one. In a model by user, the first rows are the users' own items."""

    tiers: Tiers
    links: TieredLinks
    first_rows: np.ndarray  # of each table from item to item
    shares: np.ndarray  # tables × fades, and then a row for the floor and one for each trait
    open_only: np.ndarray
    floor: np.ndarray
    floor_weight: float
    most_mass: float
    trait_scales: np.ndarray  # the centre and the spread of each trait

    @classmethod
    def of(cls, model: Model, peers: Matrix | None, threads: int, like: Tiers | None) -> "Tables":
        """`peers` are the items of users, in a model by user. `like` is an order to keep."""
        constants, terms = model.constants, model.terms
        # Tables that read the same evidence are served as one, since each row has its cost.
        alike: dict[tuple[Mix, bool], list[csr_array]] = {}
        for table in model.item_tables:
            alike.setdefault((table.evidence, table.open_only), []).append(model.links_of(table))
        parts = [joined(tables) for tables in alike.values()]
        mixes = [*(mix for mix, _ in alike), *(constants.mixes if peers is None else [()])]
        shares = np.array([shares_of(mix, model.fades) for mix in mixes])
        strengths = np.abs(shares[: len(alike)]).sum(1).tolist()
        if peers is not None:
            parts, strengths = [peers, *parts], [1, *strengths]
        floor = terms.floor * bool(constants.floor_weight)
        tiers = like or deal_tiers(
            parts, strengths, terms.lift, floor, model.tilts, MOST_SPREADS, terms.is_new
        )
        first_rows = offsets_of(np.array([len(starts) - 1 for starts, _, _ in parts], np.int64))
        trait_scales = [(trait.centre, trait.spread) for trait in constants.traits]
        return cls(
            tiers=tiers,
            links=arrange_links(tiers, parts, threads),
            first_rows=first_rows[len(parts) - len(alike) : -1],
            shares=shares,
            open_only=np.array([open_only for _, open_only in alike], bool),
            floor=floor,
            floor_weight=float(constants.floor_weight),
            most_mass=float(constants.most_mass),
            trait_scales=np.array(trait_scales).reshape(-1, 2),
        )


class Candidates(NamedTuple):
    """Which items a list may hold. Its arrays may be longer than the model's items."""

    allowed: np.ndarray
    boost: np.ndarray  # by item, or empty
    ceilings: np.ndarray  # the largest boost in each tier
    hidden_from: int  # the least standing that keeps a user's own item out
    with_new: bool
    needs_evidence: bool  # The floor alone gives no score.
    # These follow the scored items, in this order. A user's factors count for `hot` too.
    fill: np.ndarray = np.zeros(0, np.int32)
    hot: np.ndarray = np.zeros(0)
    # A sparse row of groups for each item, and how many items a list may take from each group.
    group_starts: np.ndarray = np.zeros(0, np.int32)
    groups: np.ndarray = np.zeros(0, np.int32)
    most: np.ndarray = np.zeros(0, np.int64)


class Scored(NamedTuple):
    """Items, best first, or a row of them for each of many users. Fill has the score NaN."""

    items: np.ndarray
    scores: np.ndarray
    sources: np.ndarray  # 1 where more than the floor speaks for the item, and else 0

    @classmethod
    def empty(cls, size: int) -> "Scored":
        return cls(np.zeros(size, np.int32), np.zeros(size), np.zeros(size, np.int8))


class ListScratch(NamedTuple):
    """One thread's working space. Between lists `scales` are ones."""

    sums: Sums
    scales: np.ndarray
    bounds: np.ndarray
    rows: np.ndarray
    weights: np.ndarray
    traits: np.ndarray
    corners: np.ndarray
    shares: np.ndarray
    offered: Heap

    @classmethod
    def of(cls, tables: Tables, items: int) -> "ListScratch":
        rows, tiers = tables.links.peaks.shape
        sums = Sums.of(tables.tiers)
        query = np.empty(rows, np.int32), np.empty(rows, np.float32)
        traits = np.empty(len(tables.trait_scales))
        on_grid = np.empty(2 ** len(traits), np.int64), np.empty(2 ** len(traits))
        offered = Heap(np.empty(items, np.int32), np.empty(items))
        return cls(sums, np.ones(items), np.zeros(tiers), *query, traits, *on_grid, offered)


@kernel
def score_users(
    tables: Tables,
    evidence: Evidence,
    peers: Matrix,
    users: np.ndarray,
    candidates: Candidates,
    factors: tuple[np.ndarray, np.ndarray],
    room: np.ndarray,
    scratch: ListScratch,
    scored: Scored,
    counts: np.ndarray,
) -> int:
    """Write each user's list into an equal share of `scored`. Gives the last one's length.

    `room` stands in for `candidates.most`, and is changed until the call ends.
    """
    width, found, scales = len(scored.items) // len(users), 0, scratch.scales
    allowed, boost, ceilings, hidden_from, with_new, needs_evidence = candidates[:6]
    groups = candidates.group_starts, candidates.groups, room
    for place, user in enumerate(users):
        query = _query(tables, evidence, peers, user, scratch)
        own = slice(evidence.starts[user], evidence.starts[user + 1])
        most_scale = 1.0
        for at, item in enumerate(factors[0]):
            scales[item] *= factors[1][at]
            most_scale = max(most_scale, scales[item])
        for at, item in enumerate(evidence.items[own]):
            if item < len(tables.floor) and evidence.standing[own.start + at] >= hidden_from:
                scales[uintp(item)] = 0

        wanted = Filter(
            allowed, boost, ceilings, scales, most_scale, with_new, needs_evidence, *groups
        )
        part = slice(place * width, (place + 1) * width)
        row = Scored(scored.items[part], scored.scores[part], scored.sources[part])
        counts[place] = found = _take_best(tables, query, candidates, wanted, scratch, row)
        for item in row.items[:found]:
            _change_room(wanted, item, 1)
        _reset(scales, row.items[:found])
        _reset(scales, factors[0])
        _reset(scales, evidence.items[own])
    return found


@inlined
def _take_best(
    tables: Tables,
    query: Query,
    candidates: Candidates,
    wanted: Filter,
    scratch: ListScratch,
    row: Scored,
) -> int:
    """Take items in turn while their groups have room: the scored ones, and then fill."""
    found, is_filling, scales, boost = 0, False, wanted.scales, wanted.boost
    # Under limits some will not fit, and another round costs more than a few spare items.
    offers_per_place = 2 if len(wanted.room) else 1
    while found < len(row.items):
        size = offers_per_place * (len(row.items) - found)
        heap = Heap(scratch.offered.items[:size], scratch.offered.scores[:size])
        if is_filling:
            count = _most_popular(candidates.fill, candidates.hot, wanted, heap)
        else:
            count = find_best(
                tables.tiers, tables.links, query, wanted, scratch.bounds, scratch.sums, heap
            )
        for at, item in enumerate(heap.items[:count]):
            if found < len(row.items) and is_wanted(wanted, item):
                row.items[found], row.scores[found], row.sources[found] = item, np.nan, 0
                if not is_filling:
                    floor = query.floor_weight * tables.floor[item]
                    floor *= suit(tables.tiers, query, tables.tiers.slot_of[item])
                    floor = floor * (boost[item] if len(boost) else 1.0) * scales[item]
                    row.scores[found], row.sources[found] = heap.scores[at], heap.scores[at] > floor
                _change_room(wanted, item, -1)
                scales[item], found = 0, found + 1
        if count < size:
            if is_filling:
                break
            is_filling = True
    return found


@called
def _most_popular(order: np.ndarray, hot: np.ndarray, wanted: Filter, best: Heap) -> int:
    """Put the first wanted items of an order in `best`. A scale below 1 moves an item down."""
    items, scales, count = best.items, wanted.scales, 0
    for item in order:
        if count == len(items) and not _outranks(hot, item, 1.0, items[-1], scales[items[-1]]):
            break
        if scales[item] and is_wanted(wanted, item):
            at = count
            while at and _outranks(hot, item, scales[item], items[at - 1], scales[items[at - 1]]):
                if at < len(items):
                    items[at] = items[at - 1]
                at -= 1
            if at < len(items):
                items[at], count = item, min(count + 1, len(items))
    return count


@inlined
def _outranks(hot: np.ndarray, item: int, scale: float, earlier: int, its_scale: float) -> bool:
    return its_scale < 1 and (hot[item] * scale, scale) > (hot[earlier] * its_scale, its_scale)


@inlined
def _change_room(wanted: Filter, item: int, change: int) -> None:
    if len(wanted.room):
        for at in range(wanted.group_starts[item], wanted.group_starts[item + 1]):
            wanted.room[wanted.groups[at]] += change


@inlined
def _reset(scales: np.ndarray, items: np.ndarray) -> None:
    for item in items:
        if item < len(scales):
            scales[uintp(item)] = 1


@inlined
def _query(
    tables: Tables, evidence: Evidence, peers: Matrix, user: int, scratch: ListScratch
) -> Query:
    """The rows of links that speak for a user, each with its weight."""
    count, mass = 0, 0.0
    peer_starts, peer_rows, similarities = peers
    if len(peer_starts):
        for at in range(peer_starts[user], peer_starts[user + 1]):
            scratch.rows[count], scratch.weights[count] = peer_rows[at], similarities[at]
            count += 1
            mass += max(similarities[at], 0)
    pairs = range(uintp(evidence.starts[user]), uintp(evidence.starts[user + 1]))
    for table, first_row in enumerate(tables.first_rows):
        for at in pairs:
            item, weight = evidence.items[at], _mixed(evidence.weights, at, tables.shares[table])
            if weight == 0 or item >= len(tables.floor) or is_empty(tables.links, first_row + item):
                continue
            if evidence.standing[at] == OPEN or not tables.open_only[table]:
                scratch.rows[uintp(count)], scratch.weights[uintp(count)] = first_row + item, weight
                count += 1
    of_floor = len(tables.first_rows)
    if tables.floor_weight:
        mass += _positive_total(evidence, user, tables.shares[of_floor])
    for at in range(len(scratch.traits)):
        total = _positive_total(evidence, user, tables.shares[of_floor + 1 + at])
        scratch.traits[at] = trait_of(total, tables.trait_scales[at, 0], tables.trait_scales[at, 1])
    floor_weight = tables.floor_weight * min(mass, tables.most_mass)
    placed = scratch.traits, scratch.corners, scratch.shares
    place_on_grid(tables.tiers.grid, *placed)
    return Query(scratch.rows[:count], scratch.weights[:count], floor_weight, *placed)


@inlined
def trait_of(total: Any, centre: float, spread: float) -> Any:
    """The trait of a user, or of each of some, given the total of their positive evidence."""
    spreads = (np.log(TRAIT_CUSHION + total) - centre) / spread
    return np.minimum(np.maximum(spreads, -MOST_SPREADS), MOST_SPREADS)


@inlined
def _positive_total(evidence: Evidence, user: int, shares: np.ndarray) -> float:
    total = 0.0
    for pair in range(uintp(evidence.starts[user]), uintp(evidence.starts[user + 1])):
        total += max(_mixed(evidence.weights, pair, shares), 0)
    return total


@inlined
def _mixed(weights: np.ndarray, pair: int, shares: np.ndarray) -> np.float32:
    total = 0.0
    for fade in range(len(shares)):
        total += shares[fade] * weights[pair, fade]
    return np.float32(total)
