"""EASE (Steck, 2019): each item regressed on all the others, in closed form.

Z is the items × users matrix, each row divided by the root of its ridge, and H = I − (ZZᵀ + I)⁻¹.
Item j then counts H_ij / (1 − H_ii) for item i, once the rows' scales are undone.
"""

import numpy as np
from scipy.sparse import csr_array

from cfdb.kernels.inverse import invert, strips
from cfdb.kernels.threads import run_all
from cfdb.kernels.weight_lists import Gram, Weights
from cfdb.limits import require_memory

# Up to this condition number, float32 keeps the weights right to about five digits.
_WELL_CONDITIONED = 2_000


def ease(matrix: csr_array, threads: int, ridge: float) -> Weights:
    scaled = matrix.astype(np.float64) / np.sqrt(ridge)
    sizes = abs(scaled)
    condition = (sizes @ sizes.sum(0)).max(initial=0)
    scaled = scaled.astype(np.float32 if condition < _WELL_CONDITIONED else np.float64)
    items, users = scaled.shape
    needed = min(items, users) ** 2 * scaled.dtype.itemsize
    require_memory(needed, f"ease on {items:,} items", "Use the metric walk.")
    ones = np.ones(items)
    if items <= users:
        inverse = _regularised_inverse(scaled, threads)
        return Weights(lambda block: -inverse[block], ones, 1 / inverse.diagonal())

    # H = Z (ZᵀZ + I)⁻¹ Zᵀ, which inverts the smaller matrix.
    inverse = _regularised_inverse(scaled.T.tocsr(), threads)
    explained = [scaled[part].multiply(scaled[part] @ inverse).sum(1) for part in strips(items)]
    return Weights(
        lambda block: (scaled @ (scaled[block] @ inverse).T).T,
        ones,
        1 / (1 - np.concatenate(explained)),
    )


def _regularised_inverse(scaled: csr_array, threads: int) -> np.ndarray:
    matrix, gram = np.eye(scaled.shape[0], dtype=scaled.dtype), Gram(scaled)
    run_all(lambda part: gram.add(part, matrix[part]), strips(len(matrix), 32), threads)
    invert(matrix, threads)
    return matrix
