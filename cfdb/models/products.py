"""The largest products between the rows of two sparse matrices."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from cfdb.interactions.history import keep_entries
from cfdb.kernels.lists import Lists
from cfdb.kernels.metrics import Terms, scaled_dot
from cfdb.kernels.rows import Rows
from cfdb.kernels.search import Search
from cfdb.kernels.threads import offsets_of
from cfdb.models.training import Training


def nearest_products(
    training: Training,
    owners: sparse.csr_array,
    candidates: sparse.csr_array,
    k: int,
    selves: np.ndarray,
) -> Iterator[Lists]:
    """For each row of `owners`, its k best rows of `candidates`, other than its row in `selves`."""
    stacked = sparse.vstack([candidates, owners], format="csr")
    stacked.sort_indices()
    rows, first = Rows.of(stacked), candidates.shape[0]
    terms = Terms(scaled_dot, rows.values)
    search = Search(rows, terms, 1, 0, training.workers.threads, candidates=first, k=k + 1)
    for lists in training.nearest(search, k + 1):
        lists = lists._replace(owners=lists.owners - first)
        lists = _kept(lists, lists.ids != np.repeat(selves[lists.owners], lists.counts))
        yield _kept(lists, lists.ranks() <= k)


def first_entries(matrix: sparse.csr_array, count: int) -> sparse.csr_array:
    """The matrix with each row cut after this many entries, which bounds a product's work."""
    places = np.arange(matrix.nnz) - np.repeat(matrix.indptr[:-1], np.diff(matrix.indptr))
    return keep_entries(matrix, places < count)


def _kept(lists: Lists, is_kept: np.ndarray) -> Lists:
    counts = np.diff(offsets_of(is_kept)[offsets_of(lists.counts)])
    return Lists(lists.owners, counts, *(column[is_kept] for column in lists[2:]))
