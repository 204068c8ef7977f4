"""What the kinds that count pairs share: the weights of old rows, and of common items.

    sim(j, i) = (pairs(j, i) / ((n_j + smoothing)^specificity · (n_i + smoothing)^popularity))^power

j is the item in the history or cart, i the candidate, and n counts users or baskets.
"""

from typing import Any

import numpy as np

from cfdb.domains import number
from cfdb.models.settings import Settings, setting
from cfdb.models.training import Training

DEFAULTS: dict[str, Any] = {"via": "history", "weight": "binary"}


def specificity_setting(default: float) -> Any:
    meaning = "The discount on popular items of the history."
    return setting(default, number(0, 2), meaning, (0, 0.25, 0.5, 0.75, 1, 1.25))


def smoothing_setting(default: float) -> Any:
    meaning = "Added to each item's count, so that rare items count less."
    return setting(default, number(0), meaning, (0, 3, 10, 30, 100))


def oldest_setting(default: float) -> Any:
    meaning = "The weight of the oldest pairs, against 1 for the newest."
    return setting(default, number(1e-6, 1), meaning, (0.001, 0.02, 0.1, 0.3, 0.7, 1))


def item_scales(counts: np.ndarray, parameters: Any) -> tuple[np.ndarray, np.ndarray]:
    """What a pair is multiplied by for each item as j, and as i."""
    smoothed = np.maximum(counts, 1.0) + parameters.smoothing
    return smoothed**-parameters.specificity, smoothed**-parameters.popularity


def age_weights(training: Training, settings: Settings, rows: np.ndarray) -> np.ndarray:
    """Weights for some rows that fall from 1 for the newest row to `oldest`."""
    oldest = settings.parameters.oldest
    if settings.recency == "off" or oldest == 1:
        return np.ones(len(rows), np.float32)
    ages = training.interactions.timeline.ages()[rows]
    return np.exp(np.float32(np.log(oldest)) * ages)
