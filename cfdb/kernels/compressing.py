"""From a dense array to a sparse matrix, in one pass."""

import numpy as np
from numba import uintp
from scipy.sparse import csr_array

from cfdb.kernels.compiling import kernel


def compress(array: np.ndarray, absent: float, drops_zeros: bool) -> csr_array:
    """The cells that are neither NaN nor `absent`, and if asked, not 0 either."""
    dropped = (array.dtype.type(absent), array.dtype.type(0 if drops_zeros else np.nan))
    if array.flags.f_contiguous and not array.flags.c_contiguous:
        return compress(array.T, absent, drops_zeros).T.tocsr()
    array = np.ascontiguousarray(array)
    # Room for every cell: the pages that are never written cost nothing.
    indices, values = np.empty(array.size, np.int32), np.empty(array.size, array.dtype)
    indptr = np.zeros(len(array) + 1, np.int32 if array.size < 2**31 else np.int64)
    _list_present(array, dropped, indptr, indices, values)
    return csr_array((values[: indptr[-1]], indices[: indptr[-1]], indptr), array.shape)


@kernel
def _list_present(
    array: np.ndarray,
    dropped: tuple[float, float],
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
) -> None:
    count = uintp(0)
    for row in range(array.shape[0]):
        for column in range(array.shape[1]):
            value = values[count] = array[row, column]
            indices[count] = column
            count += uintp((value == value) & (value != dropped[0]) & (value != dropped[1]))
        indptr[row + 1] = count
