"""Scoring users: a sparse row times a sparse matrix, less what was seen, cut to the best n.

Products are float32 and their sums float64, here and in SQL. Such sums are exact for any usual
spread of sizes, so the two agree to the last bit in whatever order they add.
"""

import numpy as np
from numba import uintp

from cfdb.kernels.compiling import called, inlined, kernel
from cfdb.kernels.simd import MASK_WIDTH, clear, lowest_bit, mask_at_least, prefetch

# Walking the products again costs this many times as much, for each, as a scan of all items.
_REVISIT_COST = 6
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


@inlined
def _offer(
    item: int, score: float, allowed: np.ndarray, items: np.ndarray, scores: np.ndarray
) -> float:
    """Keep an item if it is among the best so far. Gives the score that the next must reach."""
    if allowed[item] and _is_worse(scores[0], items[0], score, item):
        _replace_worst(items, scores, len(items), item, score)
    return max(scores[0], _SMALLEST_SCORE)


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
    sums: np.ndarray,
    items: np.ndarray,
    scores: np.ndarray,
) -> int:
    """Fill `items` and `scores`, best first, and count them. `sums` is zeros before and after."""
    if not len(items):
        return 0
    visits = 0
    for at in range(len(sources)):
        soon = starts[sources[min(at + 2, len(sources) - 1)]]
        for line in range(0, 64, 16):
            prefetch(targets, soon + line)
            prefetch(strengths, soon + line)
        start, stop, weight = starts[sources[at]], starts[sources[at] + 1], weights[at]
        visits += stop - start
        for link in range(start, stop):
            sums[uintp(targets[uintp(link)])] += weight * strengths[uintp(link)]
    for item in seen:
        sums[uintp(item)] = 0

    clear(scores)
    clear(items)
    bar = _SMALLEST_SCORE
    if visits * _REVISIT_COST < len(allowed):
        for source in sources:
            for link in range(starts[source], starts[source + 1]):
                target = targets[uintp(link)]
                score, sums[uintp(target)] = sums[uintp(target)], 0
                if score >= bar:
                    bar = _offer(target, score, allowed, items, scores)
    else:
        for chunk in range(0, len(allowed), MASK_WIDTH):
            mask = mask_at_least(sums, chunk, bar)
            while mask:
                found = chunk + lowest_bit(mask)
                bar = _offer(found, sums[found], allowed, items, scores)
                mask &= mask - 1
        clear(sums)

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
