"""Bringing the rows of each user together, in their order."""

import numpy as np

from cfdb.kernels.compiling import kernel
from cfdb.kernels.threads import offsets_of, run_all
from cfdb.kernels.workers import strips

_ROWS_PER_STEP = 250_000


def grouped(keys: np.ndarray, groups: int) -> tuple[np.ndarray, np.ndarray | slice]:
    """Where each key's rows start, and the index that puts them there. It is a stable sort."""
    counts = np.zeros(groups, np.int64)
    is_sorted = count_keys(keys, counts)
    starts = offsets_of(counts)
    if is_sorted:
        return starts, slice(None)
    order = np.empty(len(keys), np.int32)
    _place(keys, starts.copy(), order)
    return starts, order


def gathered(column: np.ndarray, order: np.ndarray | slice, threads: int) -> np.ndarray:
    """column[order], a step at a time, since NumPy first copies an index to 64 bits."""
    if isinstance(order, slice):
        return column[order]
    result = np.empty(len(order), column.dtype)
    run_all(
        lambda step: np.take(column, order[step], out=result[step], mode="clip"),
        strips(len(order), _ROWS_PER_STEP),
        threads,
    )
    return result


@kernel
def count_keys(keys: np.ndarray, counts: np.ndarray) -> bool:
    """Add to each key's count, and say whether the keys are in order."""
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
