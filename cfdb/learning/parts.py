"""What a score is mixed from: tables of links, fades of the user's evidence, and item features."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from cfdb.interactions.log import Interactions
from cfdb.interactions.timeline import HOUR
from cfdb.models.constants import Fade
from cfdb.models.model import Model
from cfdb.signals.signal import Past, Signal, signals

# The tables of a hand-set model that are weighed like any other.
NEIGHBORS, OWN = "neighbors", "own"
CLOSEST = "closest"
# What is recent fades by half over the time that this share of the latest rows took.
_RECENT_SHARE, _SHORTEST_RECENT = 0.02, HOUR
_LAST_USERS = 5
_READ_BY_SIGNALS = (
    "task",
    "recency",
    "weight",
    "neutral",
    "k",
    "min_overlap",
    "trend",
    "half_life",
)


class Reading(NamedTuple):
    """A way to read a user's history. `start` is its weight until a log shows a better one."""

    name: str
    fade: Fade
    start: float
    meaning: str
    group: int = 0  # All tables read one group's fades in the same mix, and so are served as one.
    trait: str = ""  # the name of the trait that its total gives, if any


def readings_of(model: Model, rows: Interactions) -> list[Reading]:
    """The first is the hand-set model's, which is the only one if `fade` is named."""
    [(_, usual)] = model.constants.floor_evidence
    task, is_timed = model.settings.task, model.settings.recency == "on"
    if task == "next":
        readings = [
            Reading("latest", usual, 0.6, "The last few steps"),
            Reading("last", usual._replace(length=0.5), 0.5, "The very last step"),
            Reading("history", Fade("items", 10, norm=1), 0.5, "The whole history", group=1),
        ]
    elif task == "again":
        readings = [
            Reading("history", usual, 0.6, "How many of the user's orders held an item"),
            Reading("latest", usual._replace(length=4), 0.6, "The last few orders"),
            Reading("amount", Fade("items", 100), 0.05, "How much of an item the user took"),
        ]
    elif task == "together":
        readings = [Reading("history", usual, 1, "The cart, or the whole history")]
    else:
        usual = usual._replace(norm=0.5)
        readings = [Reading("history", usual, 0.3, "The whole history, by how much was liked")]
        if model.constants.highest == model.constants.lowest:
            flat = usual._replace(emphasis=0)
            readings.append(Reading("breadth", flat, 0.2, "The whole history, every item alike"))
        if is_timed:
            latest = Fade("items", 3, steepness=2, norm=1)
            readings.append(Reading("latest", latest, 0.6, "The user's last few items"))
    if is_timed and task == "discover":
        times = rows.timeline.sample
        span = now_of(rows) - int(times[int((1 - _RECENT_SHARE) * len(times))]) if len(times) else 0
        recent = Fade("time", float(max(span, _SHORTEST_RECENT)), norm=1, cushion=1)
        meaning = "What the user has done lately"
        readings.append(Reading("recent", recent, 1, meaning, trait="recency"))
    readings[0] = readings[0]._replace(trait="size")
    return readings[:1] if "fade" in model.settings.fixed else readings


def now_of(rows: Interactions) -> int:
    """When the log ends, but for its last few users: they must not age everyone else's past."""
    times = rows.timeline.believed(rows.time)[: rows.starts[-2]]
    firsts = rows.starts[:-2][np.diff(rows.starts[:-1]) > 0]
    latest = np.sort(np.maximum.reduceat(times, firsts))
    return max(int(latest[-_LAST_USERS:][0]), 0)


def ties_of(readings: Sequence[Reading]) -> np.ndarray:
    """What each link's weight is a product of: a row of 0 and 1 for each table and fade.

    A table has a weight in each group, and a fade has one for all tables. Repeats are on their own.
    """
    products = [
        [(name, each.name)] if name == OWN else [(name, each.group), each.name]
        for name in table_names()
        for each in readings
    ]
    factors = dict.fromkeys(factor for product in products for factor in product)
    return np.array([[factor in product for factor in factors] for product in products], float)


def table_names() -> list[str]:
    linking = [name for name, each in signals().items() if type(each).links is not Signal.links]
    return [NEIGHBORS, OWN, *sorted(linking)]


def feature_names() -> list[str]:
    return sorted(
        name for name, each in signals().items() if type(each).feature is not Signal.feature
    )


class Parts:
    """What the signals find in one past. One that does not apply has no links, or only zeros."""

    def __init__(self, past: Past) -> None:
        self.past, self.items = past, len(past.user_counts)

    def links(self, name: str) -> csr_array:
        model, settings = self.past.model, self.past.model.settings
        if name in (NEIGHBORS, OWN):
            found = next((model.links_of(t) for t in model.signals if t.signal == name), None)
        else:
            key, make = tuple(map(settings.value, _READ_BY_SIGNALS)), signals()[name].links
            found = self.past.training.shared(f"signal {name}", key, lambda: make(self.past))
        return csr_array((self.items,) * 2, dtype=np.float32) if found is None else found

    def scale(self, links: csr_array) -> float:
        """The size of the best link of a usual item of a history."""
        listed = np.flatnonzero(np.diff(links.indptr[: self.items + 1]))
        if not len(listed):
            return 1.0
        best = np.maximum.reduceat(np.abs(links.data), links.indptr[listed])
        return float(np.average(best, weights=self.past.user_counts[listed] + 1e-9)) or 1.0

    @cached_property
    def features(self) -> np.ndarray:
        """Items × `feature_names`, each 0 for a usual item."""
        found = (signals()[name].feature(self.past) for name in feature_names())
        return np.column_stack(
            [np.zeros(self.items) if each is None else self.past.centred(each) for each in found]
        )

    @cached_property
    def popularity(self) -> np.ndarray:
        return self.past.centred(np.log1p(self.past.user_counts))
