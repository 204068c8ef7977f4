"""Scoring users: a sparse row times a sparse matrix, less what was seen, cut to the best n.

Products are float32 and their sums float64, here and in SQL. Such sums are exact for any usual
spread of sizes, so the two agree to the last bit in whatever order they add.
"""

import numpy as np
from numba import uintp

from cfdb.kernels.compiling import called, inlined, kernel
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

_SMALLEST_SCORE = float(np.finfo(np.float64).tiny)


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


def new_sums(items: int) -> np.ndarray:
    """One thread's working space for the kernels here."""
    return aligned(items + items // 64 + 2 * LINE_WIDTH, np.dtype(np.float64))


@called
def fill_with_popular(
    count: int,
    seen: np.ndarray,
    allowed: np.ndarray,
    popular: np.ndarray,
    marks: np.ndarray,
    items: np.ndarray,
    scores: np.ndarray,
) -> int:
    """Extend a list of `count` items with popular ones, whose score is NaN. Gives its length."""
    for taken in (seen, items[:count]):
        for item in taken:
            marks[item] = 1
    for item in popular:
        if count == len(items):
            break
        if allowed[item] and not marks[item]:
            items[count], scores[count] = item, np.nan
            count += 1
    for taken in (seen, items[:count]):
        for item in taken:
            marks[item] = 0
    return count


@inlined
def _add(item: int, product: float, sums: np.ndarray, touched: np.ndarray, untracked: bool) -> None:
    at = uintp(np.uint32(item))
    sums[at] += product
    if not untracked:
        touched[at // uintp(LINE_WIDTH)] = 1


@inlined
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
def _keep_best(
    sums: np.ndarray,
    touched: np.ndarray,
    allowed: np.ndarray,
    items: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Make a heap of the best of the sums, and clear them all."""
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
                if allowed[item] and _is_worse(scores[0], items[0], sums[item], item):
                    _replace_worst(items, scores, len(items), item, sums[item])
                    bar = max(scores[0], _SMALLEST_SCORE)
            for item in range(LINE_WIDTH):
                sums[uintp(first + item)] = 0
    clear(touched)


@called
def _rank(
    sources: np.ndarray,
    weights: np.ndarray,
    seen: np.ndarray,
    starts: np.ndarray,
    targets: np.ndarray,
    strengths: np.ndarray,
    allowed: np.ndarray,
    popular: np.ndarray,
    space: np.ndarray,
    items: np.ndarray,
    scores: np.ndarray,
) -> int:
    """Fill `items` and `scores`, best first, and count them. `space` is zeros before and after."""
    if not len(items):
        return 0
    size = (len(allowed) + LINE_WIDTH - 1) // LINE_WIDTH * LINE_WIDTH
    sums, touched = space[:size], space[size:].view(np.int8)
    _add_products(sources, weights, starts, targets, strengths, sums, touched)
    for item in seen:
        sums[uintp(item)] = 0
    _keep_best(sums, touched, allowed, items, scores)

    count = 0
    for last in range(len(items) - 1, -1, -1):
        worst_item, worst_score = items[0], scores[0]
        _replace_worst(items, scores, last, items[last], scores[last])
        items[last], scores[last] = worst_item, worst_score
        count += worst_score > 0
    if count == len(items):
        return count
    return fill_with_popular(count, seen, allowed, popular, sums, items, scores)


rank_one = kernel(_rank)
fill_one = kernel(fill_with_popular)


@kernel
def rank_many(
    users: np.ndarray,
    source_starts: np.ndarray,
    sources: np.ndarray,
    weights: np.ndarray,
    seen_starts: np.ndarray,
    seen: np.ndarray,
    links: tuple[np.ndarray, np.ndarray, np.ndarray],
    allowed: np.ndarray,
    popular: np.ndarray,
    sums: np.ndarray,
    items: np.ndarray,
    scores: np.ndarray,
    counts: np.ndarray,
) -> None:
    for at, user in enumerate(users):
        own = slice(source_starts[user], source_starts[user + 1])
        own_seen = seen[seen_starts[user] : seen_starts[user + 1]]
        starts, targets, strengths = links
        counts[at] = _rank(
            sources[own],
            weights[own],
            own_seen,
            starts,
            targets,
            strengths,
            allowed,
            popular,
            sums,
            items[at],
            scores[at],
        )
