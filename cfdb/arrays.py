"""`similarity` and `nearest`, for arrays, DataFrames and sparse matrices."""

import sys
from typing import Any

import numpy as np
from scipy import sparse

from cfdb.errors import Error
from cfdb.kernels.compiling import kernel
from cfdb.kernels.lists import nearest_matrix
from cfdb.kernels.metrics import METRICS
from cfdb.kernels.rows import Rows
from cfdb.kernels.search import Search
from cfdb.kernels.threads import offsets_of, thread_count
from cfdb.limits import require_memory
from cfdb.settings import number, one_of, read_value, remember, resolve, whole

LARGEST_VALUE = 1e15


def similarity(
    X: Any,
    Y: Any = None,
    metric: str = "cosine",
    *,
    missing: float | None = None,
    min_overlap: int = 0,
    shrink: float = 0,
    threads: int | None = None,
    **parameters: Any,
) -> Any:
    """The similarity of every row of X to every row of Y, or of X. DataFrames keep their labels."""
    search = _search(X, Y, metric, missing, min_overlap, shrink, threads, parameters)
    rows = len(search.ids) - search.first
    work = f"A full {rows:,} × {search.candidates:,} matrix"
    require_memory(8 * rows * search.candidates, work, "Use cfdb.nearest.")
    search.sum_head()
    result = search.full()
    labels = [side.index if _is_frame(side) else None for side in (X, X if Y is None else Y)]
    if labels[0] is None and labels[1] is None:
        return result
    return sys.modules["pandas"].DataFrame(result, *labels, copy=False)


def nearest(
    X: Any,
    k: int | str = 100,
    metric: str = "cosine",
    *,
    Y: Any = None,
    missing: float | None = None,
    min_overlap: int = 0,
    shrink: float = 0,
    threads: int | None = None,
    **parameters: Any,
) -> sparse.csr_array:
    """For each row of X, its k largest positive similarities to the other rows, or to Y's."""
    wanted = read_value("k", k)
    search = _search(X, Y, metric, missing, min_overlap, shrink, threads, parameters)
    most = search.candidates if wanted == "all" else wanted
    size = int(search.capacities(most).sum())
    require_memory(8 * size, f"Keeping up to {size:,} neighbours", "Choose a smaller k.")
    search.sum_head()
    return nearest_matrix(search, most)


def _search(
    X: Any,
    Y: Any,
    metric: str,
    missing: float | None,
    min_overlap: int,
    shrink: float,
    threads: int | None,
    parameters: dict[str, Any],
) -> Search:
    metric = read_value("metric", metric, one_of(*METRICS))
    for name in parameters.keys() - METRICS[metric].parameters:
        raise Error(f"The metric {metric} takes no argument {name!r}.")
    settings = resolve(remember({}, {"metric": metric, **parameters}), "rating")
    min_overlap = read_value("min_overlap", min_overlap, whole(0))
    shrink, threads = read_value("shrink", shrink), thread_count(threads)
    if _is_frame(X) and _is_frame(Y) and not X.columns.equals(Y.columns):
        if X.columns.has_duplicates or set(X.columns) != set(Y.columns):
            raise Error(
                "X and Y have different columns. Align them first, with X.align(Y, axis=1)."
            )
        Y = Y[X.columns]
    matrix, candidates = _as_sparse(X, "X", missing), None
    if Y is not None:
        others = _as_sparse(Y, "Y", missing)
        if others.shape[1] != matrix.shape[1]:
            raise Error(
                f"X has {matrix.shape[1]} columns and Y has {others.shape[1]}; they must match."
            )
        matrix, candidates = sparse.vstack([others, matrix], format="csr"), others.shape[0]
    rows = Rows.of(matrix)
    terms = METRICS[metric].prepare(rows, **settings.parameters)
    return Search(rows, terms, min_overlap, shrink, threads, candidates)


def _is_frame(data: Any) -> bool:
    return "pandas" in sys.modules and isinstance(data, sys.modules["pandas"].DataFrame)


def _as_sparse(data: Any, name: str, missing: float | None) -> Any:
    """A CSR matrix of floats that stores exactly the values that are present."""
    absent = (
        np.nan
        if missing is None or missing != missing
        else read_value("missing", missing, number())
    )
    if not sparse.issparse(data):
        data = _as_array(data, name)
    if data.ndim != 2 or 0 in data.shape:
        raise Error(
            f"{name} must be a 2-D matrix with a row for each vector, not {data.ndim}-D of shape "
            f"{data.shape}. For a single vector, pass [vector]."
        )
    if data.dtype.kind not in "biuf":
        raise Error(f"{name} must hold real numbers, not text or {data.dtype} values.")
    if data.dtype not in (np.float32, np.float64):
        data = data.astype(np.float64)
    if sparse.issparse(data):
        matrix = data.tocsr()
        if not matrix.has_canonical_format:
            matrix = matrix.copy() if matrix is data else matrix
            matrix.sum_duplicates()
    else:
        matrix = _compress(data, absent)
    extremes = np.abs([matrix.data.min(initial=0), matrix.data.max(initial=0)])
    if np.isnan(extremes).any() or (missing is not None and (matrix.data == absent).any()):
        present = ~np.isnan(matrix.data) & (matrix.data != absent)
        entries = (
            matrix.data[present],
            matrix.indices[present],
            offsets_of(present)[matrix.indptr],
        )
        return _as_sparse(sparse.csr_array(entries, matrix.shape), name, None)
    if extremes.max() > LARGEST_VALUE:
        raise Error(f"{name} holds an infinite value, or one beyond ±{LARGEST_VALUE:g}.")
    return matrix


def _as_array(data: Any, name: str) -> np.ndarray:
    try:
        array = data.to_numpy(na_value=np.nan) if _is_frame(data) else np.asanyarray(data)
        if array.dtype == object and not any(isinstance(v, str | bytes) for v in array.flat):
            array = array.astype(np.float64)
    except (ValueError, TypeError) as error:
        raise Error(f"{name} must be a matrix of numbers, with rows of one length.") from error
    is_masked = np.ma.isMaskedArray(array)
    return np.ma.filled(array.astype(float), np.nan) if is_masked else np.asarray(array)


def _compress(array: np.ndarray, absent: float) -> Any:
    if array.flags.f_contiguous and not array.flags.c_contiguous:
        return _compress(array.T, absent).T.tocsr()
    array = np.ascontiguousarray(array)
    # Room for every cell: the pages that are never written cost nothing.
    indices, values = np.empty(array.size, np.int32), np.empty(array.size, array.dtype)
    indptr = np.zeros(len(array) + 1, np.int32 if array.size < 2**31 else np.int64)
    _list_present(array, array.dtype.type(absent), indptr, indices, values)
    return sparse.csr_array((values[: indptr[-1]], indices[: indptr[-1]], indptr), array.shape)


@kernel
def _list_present(
    array: np.ndarray, absent: float, indptr: np.ndarray, indices: np.ndarray, values: np.ndarray
) -> None:
    count = np.uintp(0)
    for row in range(array.shape[0]):
        for column in range(array.shape[1]):
            value = values[count] = array[row, column]
            indices[count] = column
            count += np.uintp((value == value) & (value != absent))
        indptr[row + 1] = count
