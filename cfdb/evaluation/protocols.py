"""How each task is judged."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from cfdb.evaluation import baselines, cases, splits
from cfdb.interactions.log import Interactions
from cfdb.models.model import Model
from cfdb.models.training import Training

Baseline = Callable[[Training, str], Model]


class Protocol(NamedTuple):
    cases: Callable[[splits.Split, cases.Rules], cases.Cases]
    # Without times: the rows to hold out, for a seed and one of its parts, and what they are.
    held_at_random: Callable[[Interactions, int, int], np.ndarray]
    held_in_words: str
    baselines: Mapping[str, Baseline]


PROTOCOLS = {
    "discover": Protocol(cases.unseen_items, splits.random_pairs, "a random fifth", {}),
    "next": Protocol(
        cases.next_items,
        splits.last_steps,
        "the last steps of a fifth of the users",
        {"followers": baselines.followers},
    ),
    "together": Protocol(
        cases.rest_of_baskets,
        splits.random_baskets,
        "a fifth of the baskets",
        {"association rules": baselines.association_rules},
    ),
    "again": Protocol(
        cases.all_items,
        splits.last_orders,
        "the last order of a fifth of the users",
        {"own most frequent": baselines.own_most_frequent},
    ),
}
