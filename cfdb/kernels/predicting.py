"""The sums of a prediction, for one user and many items, as sql/ defines them.

Each kernel adds to totals[item] = (Σ similarity · residual, Σ similarity, support).
"""

import numpy as np

from cfdb.kernels.compiling import inlined, kernel

Matrix = tuple[np.ndarray, np.ndarray, np.ndarray]  # a CSR matrix's starts, indices and values


@inlined
def _add(total: np.ndarray, similarity: float, residual: float) -> None:
    total[0] += similarity * residual
    total[1] += similarity
    total[2] += 1


@kernel
def sum_item_neighbors(
    items: np.ndarray, residuals: np.ndarray, lists: Matrix, most: int, totals: np.ndarray
) -> None:
    """`residuals` has the user's for every item, NaN where unrated. Totals follow `items`."""
    starts, neighbors, similarities = lists
    for at, item in enumerate(items):
        for link in range(starts[item], starts[item + 1]):
            residual = residuals[neighbors[link]]
            if not np.isnan(residual):
                _add(totals[at], similarities[link], residual)
                if totals[at, 2] == most:
                    break


@kernel
def sum_user_neighbors(
    user: int, slots: np.ndarray, residuals: Matrix, lists: Matrix, most: int, totals: np.ndarray
) -> None:
    """`slots` has for every item its row of the totals, NaN where it is not asked for."""
    starts, neighbors, similarities = lists
    rated_starts, rated, values = residuals
    for link in range(starts[user], starts[user + 1]):
        for at in range(rated_starts[neighbors[link]], rated_starts[neighbors[link] + 1]):
            slot = slots[rated[at]]
            if not np.isnan(slot) and totals[int(slot), 2] < most:
                _add(totals[int(slot)], similarities[link], values[at])
