"""Finding the k largest of some non-negative int32 keys, by bisection with vector compares.

Arrays have MASK_WIDTH spare places after their keys.
"""

import numpy as np
from numba import int32, uintp

from cfdb.kernels.compiling import called, inlined
from cfdb.kernels.simd import MASK_WIDTH, count_bits, lowest_bit, mask_at_least

LARGEST_KEY = 2**31 - 1
# The key of a score that was computed in float32 is within this many steps of the exact one.
ROUGH_ERROR = 64
# Keys are dealt into a multiple of this many groups, which suits vectors of any width.
_GROUP_STEP = 256


@inlined
def _count_at_least(keys: np.ndarray, size: int, bound: int) -> int:
    count = 0
    for at in range(0, size, MASK_WIDTH):
        count += count_bits(mask_at_least(keys, at, bound))
    return count


@called
def kth_bound(keys: np.ndarray, size: int, k: int, enough: int) -> tuple[int, int]:
    """A positive bound that k keys reach, or all positive ones, and how many reach it.

    No more than `enough` reach it, unless the k-th is tied; then the bound is the k-th.
    """
    for at in range(MASK_WIDTH):
        keys[uintp(size + at)] = 0
    low, high = 1, LARGEST_KEY + 1
    count = _count_at_least(keys, size, low)
    while count > enough and high - low > 1:
        middle = (low + high) >> 1
        reached = _count_at_least(keys, size, middle)
        is_low = reached >= k
        low = middle if is_low else low
        count = reached if is_low else count
        high = high if is_low else middle
    return low, count


@inlined
def group_count(k: int, size: int) -> int:
    """How many groups to deal keys into, so that few groups hold two of the k largest."""
    steps = (2 * k + _GROUP_STEP - 1) // _GROUP_STEP
    return min(steps * _GROUP_STEP, size)


@inlined
def bound_of_maxima(maxima: np.ndarray, groups: int, k: int) -> int:
    """From the largest key of each group, a bound that the k largest keys reach, and few others."""
    close_enough = k + k // 8  # Bisecting further would cost more than the keys that it saves.
    return kth_bound(maxima, groups, k, close_enough)[0]


@called
def places_at_least(keys: np.ndarray, size: int, bound: int, places: np.ndarray) -> int:
    """List where the keys reach a positive bound, and count them. The spare keys must be 0."""
    count = 0
    for at in range(0, size, MASK_WIDTH):
        mask = mask_at_least(keys, at, bound)
        while mask:
            places[uintp(count)] = at + lowest_bit(mask)
            count += 1
            mask &= mask - 1
    return count


@called
def top_places(
    keys: np.ndarray,
    size: int,
    k: int,
    columns: np.ndarray,
    ids: np.ndarray,
    places: np.ndarray,
    spare: np.ndarray,
) -> int:
    """List where the k largest positive keys are. Ties go to the smaller ids[columns[place]]."""
    bound, count = kth_bound(keys, size, k, k)
    places_at_least(keys, size, bound, places)
    if count <= k:
        return count
    for at in range(count):
        place = places[at]
        tie_break = int32(LARGEST_KEY - 1 - ids[columns[place]])
        spare[at] = tie_break if keys[place] == bound else int32(LARGEST_KEY)
    bound, _ = kth_bound(spare, count, k, k)
    kept = 0
    for at in range(count):
        places[uintp(kept)] = places[at]
        kept += spare[at] >= bound
    return kept
