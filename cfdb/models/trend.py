"""How popular each item is, and whether it is rising."""

import numpy as np

from cfdb.models.settings import Settings
from cfdb.models.training import Training

_SMOOTHING_ROWS = 2


def fit_trend(training: Training, settings: Settings) -> tuple[np.ndarray, np.ndarray]:
    """Each item's lift, and its popularity as a share of the most popular item's."""
    interactions, history = training.interactions, training.history
    size = len(history.items)
    kept_by = history.count_by_item(history.pairs.item[history.is_goal()])
    if settings.recency == "off":
        return np.ones(size), kept_by / max(kept_by.max(initial=0), 1)
    ages = interactions.timeline.ages()
    weights = interactions.is_goal() * 0.5 ** (ages / settings.half_life)
    recent = np.bincount(interactions.item, weights, size) * (kept_by > 0)
    always = np.bincount(interactions.item, interactions.is_step(), size)
    scaled = recent * always.sum() / (recent.sum() or 1)
    lift = ((scaled + _SMOOTHING_ROWS) / (always + _SMOOTHING_ROWS)) ** settings.trend
    return lift, recent / (recent.max(initial=0) or 1)


def fit_activity(training: Training, settings: Settings) -> np.ndarray:
    """The factor of each user's score in an audience. A user who is new since then has 1."""
    return np.diff(training.interactions.starts)[:-1] ** 0.75
