"""What every user has seen, as a matrix."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from cfdb.interactions.scale import Scale, scale_of
from cfdb.kernels.threads import offsets_of


@dataclass(frozen=True)
class History:
    """A users × items matrix with an entry for each seen pair: its rating or its total count.

    Ids are in text order, so the smaller code is the smaller id. A missing rating is NaN.
    """

    users: pa.Array
    items: pa.Array
    matrix: csr_array
    feedback: str

    @cached_property
    def evidence(self) -> csr_array:
        """The pairs that say something: those with a rating, or with a total above 0."""
        values = self.matrix.data
        return keep_entries(self.matrix, says_something(values, self.feedback))

    @cached_property
    def seen_by(self) -> np.ndarray:
        """How many users have seen each item."""
        counts = np.zeros(len(self.items), np.int32)
        np.add.at(counts, self.matrix.indices, np.int32(1))
        return counts

    @cached_property
    def scale(self) -> Scale:
        return scale_of(*np.unique(self.evidence.data, return_counts=True))


def says_something(values: np.ndarray, feedback: str) -> np.ndarray:
    return values > 0 if feedback == "count" else ~np.isnan(values)


def keep_entries(matrix: csr_array, kept: np.ndarray) -> csr_array:
    """The matrix with only some of its entries; stored zeros stay."""
    if kept.all():
        return matrix
    indptr = offsets_of(kept)[matrix.indptr].astype(matrix.indptr.dtype)
    return csr_array((matrix.data[kept], matrix.indices[kept], indptr), matrix.shape)


def with_values(matrix: csr_array, values: np.ndarray) -> csr_array:
    return csr_array((values, matrix.indices, matrix.indptr), matrix.shape)
