"""A table from distinct 64-bit hashes to their places in a list, by open addressing."""

import numpy as np
from numba import uint64

from cfdb.kernels.compiling import kernel
from cfdb.kernels.simd import prefetch

_ENTRY = np.dtype([("hash", np.uint64), ("code", np.int64)])
_EMPTY = -1
_HASHES_AHEAD = 16


def lookup_table(hashes: np.ndarray) -> np.ndarray | None:
    """A table that is at most half full, or None if two of the hashes are equal."""
    table = np.full(2 << len(hashes).bit_length(), np.array((0, _EMPTY), _ENTRY))
    return table if _insert(np.array(hashes, np.uint64), table) else None


@kernel
def _insert(hashes: np.ndarray, table: np.ndarray) -> bool:
    last = uint64(len(table) - 1)
    for code, key in enumerate(hashes):
        at = key & last
        while table[at].code != _EMPTY:
            if table[at].hash == key:
                return False
            at = (at + uint64(1)) & last
        table[at].hash, table[at].code = key, code
    return True


@kernel
def look_up(table: np.ndarray, hashes: np.ndarray, codes: np.ndarray) -> None:
    """Write the code of each hash, or −1 if the table lacks it."""
    last = uint64(len(table) - 1)
    for row, key in enumerate(hashes):
        prefetch(table, hashes[min(row + _HASHES_AHEAD, len(hashes) - 1)] & last)
        at = key & last
        while table[at].hash != key and table[at].code != _EMPTY:
            at = (at + uint64(1)) & last
        codes[row] = table[at].code
