"""Bringing the rows of each user together, in their order."""

import numpy as np

from cfdb.kernels.compiling import kernel
from cfdb.kernels.threads import offsets_of


def grouped(keys: np.ndarray, groups: int) -> tuple[np.ndarray, np.ndarray | slice]:
    """Where each key's rows start, and the index that puts them there. It is a stable sort."""
    counts = np.zeros(groups, np.int64)
    is_sorted = _count(keys, counts)
    starts = offsets_of(counts)
    if is_sorted:
        return starts, slice(None)
    order = np.empty(len(keys), np.int32)
    _place(keys, starts.copy(), order)
    return starts, order


@kernel
def _count(keys: np.ndarray, counts: np.ndarray) -> bool:
    is_sorted, previous = True, 0
    for key in keys:
        counts[key] += 1
        is_sorted &= key >= previous
        previous = key
    return is_sorted


@kernel
def _place(keys: np.ndarray, cursors: np.ndarray, order: np.ndarray) -> None:
    for row, key in enumerate(keys):
        order[cursors[key]] = row
        cursors[key] += 1
