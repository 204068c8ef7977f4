"""How popular each item is about to be, and so how much its score is lifted.

lift = (forecast rows / all-time rows) ^ trend · (goals / goals expected of its users) ^ trend
"""

import numpy as np

from cfdb.interactions.history import History
from cfdb.interactions.pairs import CONSIDERED
from cfdb.models.settings import Settings
from cfdb.models.training import Training
from cfdb.signals.forecast import fit_forecast, forecast_users

# Added to both sides of a ratio, so that a thin item's stays near 1.
_SMOOTHING_ROWS, _SMOOTHING_GOALS = 4, 2
# An audience divides by a history's size, so below 1 a fan beats a user who takes everything.
ACTIVITY_POWER = 0.8


def fit_trend(training: Training, settings: Settings) -> tuple[np.ndarray, np.ndarray]:
    """Each item's lift, and its popularity as a share of the most popular item's."""
    history, trust = training.history, training.interactions.goal_trust
    goals = training.shared("goals", None, lambda: count_goals(history))
    ratio, hot = np.ones(len(goals)), goals.astype(float)
    is_converting = has_open_interest(history)
    # Until there are enough goals, what is popular is in part what draws interest.
    drawn = history.user_counts.astype(float)
    if settings.recency == "on" and goals.any():
        key = (settings.half_life, settings.neutral)
        forecast = training.shared("forecast", key, lambda: fit_forecast(training, *key))
        ratio = (forecast.rows + _SMOOTHING_ROWS) / (forecast.all_time + _SMOOTHING_ROWS)
        drawn = forecast.liked_rows
        hot = drawn * (goals / np.maximum(history.user_counts, 1) if is_converting else goals > 0)
    if is_converting:
        expected = history.user_counts * (goals.sum() / history.user_counts.sum())
        ratio = ratio * ((goals + _SMOOTHING_GOALS) / (expected + _SMOOTHING_GOALS)) ** trust
        hot = trust * _as_shares(hot) + (1 - trust) * _as_shares(drawn)
    return rounded(ratio**settings.trend), rounded(_as_shares(hot))


def fit_activity(training: Training, settings: Settings) -> np.ndarray:
    """The factor of each user's score in an audience. A user who is new since then has 1."""
    interactions = training.interactions
    rows = np.diff(interactions.starts)[:-1].astype(float)
    if settings.recency == "on" and rows.any():
        rows = forecast_users(interactions)
    return rounded(rows**ACTIVITY_POWER)


def count_goals(history: History) -> np.ndarray:
    """How many users have taken each item, and kept it."""
    return history.count_by_item(history.pairs.item[history.is_goal()])


def has_open_interest(history: History) -> bool:
    """Whether some users have shown interest in items without reaching the goal."""
    pairs = history.pairs
    is_open = pairs.outcome == CONSIDERED
    if history.interest_is_goal or not is_open.any():
        return False
    return bool(((pairs.value[is_open] > 0) | (pairs.signal[is_open] > 0)).any())


def _as_shares(counts: np.ndarray) -> np.ndarray:
    return counts / (counts.max(initial=0) or 1)


def rounded(values: np.ndarray) -> np.ndarray:
    """Items with like rows stay tied, whatever order their rows were added in."""
    return values.astype(np.float32).astype(float)
