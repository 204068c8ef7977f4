"""Where a predicted rating starts, before its neighbours move it."""

import numpy as np

from cfdb.interactions.history import History, with_values
from cfdb.kernels.rows import Rows
from cfdb.models.model import Biases
from cfdb.models.settings import Settings


def fit_biases(history: History, settings: Settings) -> Biases:
    """Under the baseline `mean`, one side's bias is its mean less the global mean."""
    ratings = history.valued
    users, items = np.zeros(len(history.users)), np.zeros(len(history.items))
    if settings.baseline == "none" or not ratings.nnz:
        return Biases(users, items)
    if settings.baseline == "bias":
        return Biases(*Rows.of(ratings).biases("user")[1:])
    axis = 1 if settings.by == "user" else 0
    counts = with_values(ratings, np.ones(ratings.nnz)).sum(axis)
    excess = (ratings.sum(axis) - ratings.data.mean() * counts) / np.maximum(counts, 1)
    return Biases(excess, items) if settings.by == "user" else Biases(users, excess)
