"""The questions that a model can answer. Each is the one score with other defaults."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class Task(NamedTuple):
    defaults: Mapping[str, Any]  # They yield to a kind's own defaults.
    fading: str  # what a user's past fades over; see kernels/evidence.py
    compares_baskets: bool = False
    allows_repeats: bool = False


TASKS = {
    "discover": Task({}, "items"),
    "next": Task({"metric": "walk", "via": "history", "fade": 2.0}, "steps", allows_repeats=True),
    "together": Task({"metric": "walk", "via": "history"}, "items", compares_baskets=True),
    "again": Task({"via": "history"}, "orders", allows_repeats=True),
}
