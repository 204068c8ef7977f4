"""How much a user's own evidence for an item counts for that same item."""

import numpy as np

from cfdb.kernels.pairs import CONSIDERED
from cfdb.models.model import Links
from cfdb.models.settings import Settings
from cfdb.models.training import Training

# In a sequence, seen items come back once this share of the steps return to one.
_LEAST_RETURNS = 0.01


def default_repeat(training: Training, settings: Settings) -> float:
    """The setting `repeat`, where it was not named."""
    if settings.task == "again":
        return 16.0
    if settings.task == "next":
        steps = np.count_nonzero(training.interactions.is_step())
        return float(len(training.history.pairs.item) < (1 - _LEAST_RETURNS) * steps)
    has_open_items = (training.history.pairs.outcome == CONSIDERED).any()
    return 4.0 * (has_open_items and not training.interactions.interest_is_goal)


def fit_repeats(training: Training, settings: Settings, neighbors: Links) -> np.ndarray:
    """repeat(i) for each item."""
    return np.full(len(training.history.items), settings.repeat, np.float32)
