"""One list in four steps: score, mask, rules and cut. sql/ gives the same lists.

Products are float32 and their sums float64, here and in SQL. Such sums are exact for any usual
spread of sizes, so the two agree to the last bit in whatever order they add.
"""

from typing import NamedTuple

import numpy as np
from numba import uintp

from cfdb.kernels.compiling import called, inlined, kernel
from cfdb.kernels.evidence import OPEN
from cfdb.kernels.predicting import Matrix
from cfdb.kernels.simd import (
    LINE_WIDTH,
    MASK_WIDTH,
    aligned,
    clear,
    four_products,
    line_at_least,
    lowest_bit,
    mask_at_least,
    prefetch,
)

SOURCES = ("neighbors", "popular", "new")
NEIGHBORS, POPULAR, NEW = range(len(SOURCES))
_SMALLEST_SCORE = float(np.finfo(np.float64).tiny)
_MASKED = -np.inf


class Scoring(NamedTuple):
    """A model, laid out by the source of each link. Arrays by item fill whole cache lines."""

    links: Matrix
    content: Matrix  # a row for each item, and then its row of links to new items
    lift: np.ndarray
    hot: np.ndarray
    repeat: np.ndarray
    prior: float
    most_mass: float
    is_plain: bool  # Every lift is 1, and there is no prior.
    popular: np.ndarray  # the fill, in its order
    new_items: np.ndarray


class Limits(NamedTuple):
    """What a request lets a list hold."""

    allowed: np.ndarray
    allowed_new: np.ndarray  # for the places kept for new items
    new_places: int
    scores_new: bool
    hidden_from: int  # the least standing that keeps a user's own item out
    fill: bool
    groups: np.ndarray  # for each limited column, each item's group, or −1
    room: np.ndarray  # how many items of each group a list may hold


class Own(NamedTuple):
    """A user's own items."""

    items: np.ndarray
    weights: np.ndarray
    unfaded: np.ndarray
    standings: np.ndarray


class Ranked(NamedTuple):
    """A list's places, or a row of them for each of many users. A score of NaN is none."""

    items: np.ndarray
    scores: np.ndarray
    sources: np.ndarray


def padded_size(items: int) -> int:
    return -(-items // LINE_WIDTH) * LINE_WIDTH


def new_space(items: int) -> np.ndarray:
    """One thread's sums, and after them a flag for each cache line of sums that is in use."""
    return aligned(items + items // 64 + 2 * LINE_WIDTH, np.dtype(np.float64))


@inlined
def _is_worse(score: float, item: int, other_score: float, other_item: int) -> bool:
    return (score < other_score) | ((score == other_score) & (item > other_item))


@called
def _replace_worst(
    items: np.ndarray, scores: np.ndarray, size: int, item: int, score: float
) -> None:
    """Sift an item down a heap, from the root, where the worst is."""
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
def _add(item: int, product: float, sums: np.ndarray, touched: np.ndarray, untracked: bool) -> None:
    at = uintp(np.uint32(item))
    sums[at] += product
    if not untracked:
        touched[at // uintp(LINE_WIDTH)] = 1


@called
def _add_products(
    sources: np.ndarray,
    weights: np.ndarray,
    starts: np.ndarray,
    targets: np.ndarray,
    strengths: np.ndarray,
    sums: np.ndarray,
    touched: np.ndarray,
) -> None:
    """`touched` gets a flag for each cache line of sums, so that a scan reads only those in use."""
    visits = 0
    for source in sources:
        visits += starts[source + 1] - starts[source]
    touches_most = visits > 2 * len(sums)
    for at in range(len(sources)):
        soon = starts[sources[min(at + 5, len(sources) - 1)]]
        for ahead in range(0, 112, 16):
            prefetch(targets, soon + ahead)
            prefetch(strengths, soon + ahead)
        link, stop, weight = starts[sources[at]], starts[sources[at] + 1], weights[at]
        if weight == 0:
            continue
        while link + 4 <= stop:
            products = four_products(strengths, link, weight)
            four = (
                targets[uintp(link)],
                targets[uintp(link + 1)],
                targets[uintp(link + 2)],
                targets[uintp(link + 3)],
            )
            _add(four[0], products[0], sums, touched, touches_most)
            _add(four[1], products[1], sums, touched, touches_most)
            _add(four[2], products[2], sums, touched, touches_most)
            _add(four[3], products[3], sums, touched, touches_most)
            link += 4
        for rest in range(link, stop):
            _add(targets[rest], weight * strengths[rest], sums, touched, touches_most)
    if touches_most:
        for line in range(len(sums) // LINE_WIDTH):
            touched[line] = 1


@inlined
def _score(
    scoring: Scoring,
    limits: Limits,
    sources: np.ndarray,
    weights: np.ndarray,
    own: Own,
    sums: np.ndarray,
    touched: np.ndarray,
) -> float:
    """Put every item's score in `sums`. Gives the weight of popularity in them."""
    starts, targets, strengths = scoring.links
    _add_products(sources, weights, starts, targets, strengths, sums, touched)
    starts, targets, strengths = scoring.content
    if len(targets) and len(own.unfaded):
        _add_products(own.items, own.unfaded, starts, targets, strengths, sums, touched)
        if limits.scores_new:
            to_new = starts[len(limits.allowed) :]
            _add_products(own.items, own.unfaded, to_new, targets, strengths, sums, touched)
    if len(scoring.repeat):
        for at, item in enumerate(own.items):
            if own.standings[at] == OPEN:
                _add(item, scoring.repeat[item] * own.weights[at], sums, touched, False)
    if scoring.is_plain:
        return 0.0

    mass = 0.0
    for weight in weights:
        mass += max(weight, 0)
    popularity = scoring.prior * min(mass, scoring.most_mass)
    if popularity > 0 and limits.fill:
        for line in range(len(sums) // LINE_WIDTH):
            touched[line] = 1
    for chunk in range(0, len(sums) // LINE_WIDTH, MASK_WIDTH):
        in_use = mask_at_least(touched, chunk, 1)
        while in_use:
            first = (chunk + lowest_bit(in_use)) * LINE_WIDTH
            in_use &= in_use - 1
            for lane in range(LINE_WIDTH):
                item = uintp(first + lane)
                popular = popularity * scoring.hot[item]
                score = scoring.lift[item] * sums[item] + popular
                sums[item] = score if limits.fill | (score > popular) else 0.0
    return popularity


@inlined
def _mask(item: int, sums: np.ndarray, touched: np.ndarray) -> None:
    sums[uintp(item)] = _MASKED
    touched[uintp(item) // uintp(LINE_WIDTH)] = 1


@inlined
def _has_room(item: int, groups: np.ndarray, room: np.ndarray) -> bool:
    for column in range(len(groups)):
        if groups[column, item] >= 0 and room[groups[column, item]] <= 0:
            return False
    return True


@inlined
def _change_room(item: int, groups: np.ndarray, room: np.ndarray, change: int) -> None:
    for column in range(len(groups)):
        if groups[column, item] >= 0:
            room[groups[column, item]] += change


@called
def _best(
    allowed: np.ndarray,
    groups: np.ndarray,
    room: np.ndarray,
    sums: np.ndarray,
    touched: np.ndarray,
    items: np.ndarray,
    scores: np.ndarray,
) -> int:
    """Fill `items` and `scores` with the best that have room, best first, and count them."""
    clear(scores)
    clear(items)
    bar = _SMALLEST_SCORE
    for chunk in range(0, len(sums) // LINE_WIDTH, MASK_WIDTH):
        in_use = mask_at_least(touched, chunk, 1)
        while in_use:
            first = (chunk + lowest_bit(in_use)) * LINE_WIDTH
            in_use &= in_use - 1
            leaders = line_at_least(sums, first, bar)
            while leaders:
                item = first + lowest_bit(leaders)
                leaders &= leaders - 1
                is_better = _is_worse(scores[0], items[0], sums[item], item)
                if is_better and allowed[item] and _has_room(item, groups, room):
                    _replace_worst(items, scores, len(items), item, sums[item])
                    bar = max(scores[0], _SMALLEST_SCORE)
    count = 0
    for last in range(len(items) - 1, -1, -1):
        worst_item, worst_score = items[0], scores[0]
        _replace_worst(items, scores, last, items[last], scores[last])
        items[last], scores[last] = worst_item, worst_score
        count += worst_score > 0
    return count


@called
def _cut(
    allowed: np.ndarray,
    fill: np.ndarray,
    groups: np.ndarray,
    room: np.ndarray,
    sums: np.ndarray,
    touched: np.ndarray,
    items: np.ndarray,
    scores: np.ndarray,
) -> int:
    """Take the best items in turn while their groups have room, and then those of the fill."""
    count, is_spent = 0, False
    while count < len(items) and not is_spent:
        start = count
        found = _best(allowed, groups, room, sums, touched, items[start:], scores[start:])
        is_spent = start + found < len(items)
        for at in range(start, start + found):
            item = items[at]
            if _has_room(item, groups, room):
                _change_room(item, groups, room, -1)
                _mask(item, sums, touched)
                items[count], scores[count] = item, scores[at]
                count += 1
    for item in fill:
        if count == len(items):
            break
        if allowed[item] and sums[item] != _MASKED and _has_room(item, groups, room):
            _change_room(item, groups, room, -1)
            items[count], scores[count] = item, np.nan
            count += 1
    return count


@inlined
def _clear(sums: np.ndarray, touched: np.ndarray) -> None:
    for chunk in range(0, len(sums) // LINE_WIDTH, MASK_WIDTH):
        in_use = mask_at_least(touched, chunk, 1)
        while in_use:
            first = (chunk + lowest_bit(in_use)) * LINE_WIDTH
            in_use &= in_use - 1
            for lane in range(LINE_WIDTH):
                sums[uintp(first + lane)] = 0
    clear(touched)


@called
def _rank(
    scoring: Scoring,
    limits: Limits,
    room: np.ndarray,
    sources: np.ndarray,
    weights: np.ndarray,
    own: Own,
    space: np.ndarray,
    ranked: Ranked,
) -> int:
    """Fill in one list, and give its length. `space` and `room` are left as they were."""
    items, scores, kinds = ranked
    size = (len(limits.allowed) + LINE_WIDTH - 1) // LINE_WIDTH * LINE_WIDTH
    sums, touched = space[:size], space[size:].view(np.int8)
    popularity = _score(scoring, limits, sources, weights, own, sums, touched)
    for at, item in enumerate(own.items):
        if own.standings[at] >= limits.hidden_from:
            _mask(item, sums, touched)

    # New items choose first, from the last places, which then close up to the others.
    filled = len(limits.allowed) if limits.fill else 0
    groups, kept = limits.groups, max(len(items) - limits.new_places, 0)
    fill = scoring.new_items[:filled]
    new = _cut(limits.allowed_new, fill, groups, room, sums, touched, items[kept:], scores[kept:])
    kept_from, kept = kept, len(items) - new
    for at in range(new - 1, -1, -1):
        items[kept + at], scores[kept + at] = items[kept_from + at], scores[kept_from + at]
    fill = scoring.popular[:filled]
    count = _cut(limits.allowed, fill, groups, room, sums, touched, items[:kept], scores[:kept])
    for at in range(count):
        kinds[at] = NEIGHBORS if scores[at] > popularity * scoring.hot[items[at]] else POPULAR
    for at in range(kept, len(items)):
        items[count], scores[count], kinds[count] = items[at], scores[at], NEW
        count += 1

    for item in items[:count]:
        _change_room(item, groups, room, 1)
    _clear(sums, touched)
    return count


rank_one = kernel(_rank)


@kernel
def rank_many(
    scoring: Scoring,
    limits: Limits,
    room: np.ndarray,
    users: np.ndarray,
    all_sources: Matrix,
    own_starts: np.ndarray,
    all_own: Own,
    space: np.ndarray,
    ranked: Ranked,
    counts: np.ndarray,
) -> None:
    starts, sources, weights = all_sources
    for at, user in enumerate(users):
        part = slice(own_starts[user], own_starts[user + 1])
        items, faded, unfaded, standings = all_own
        own = Own(items[part], faded[part], unfaded[part], standings[part])
        part = slice(starts[user], starts[user + 1])
        row = Ranked(ranked.items[at], ranked.scores[at], ranked.sources[at])
        counts[at] = _rank(scoring, limits, room, sources[part], weights[part], own, space, row)
