"""Signals that step from an item to its users, and on to what else they took."""

import numpy as np
from scipy.sparse import csr_array

from cfdb.interactions.history import with_values
from cfdb.models.sparse_products import nearest_products, stepping_stones
from cfdb.signals.signal import Past, Signal

# The discounts on active users, on popular items of the history, and on popular candidates.
_ACTIVITY, _SPECIFICITY, _POPULARITY = 0.75, 0.7, 0.3
_SMOOTHING_USERS, _POWER = 3, 0.8
# As shares of all pairs: the half-life of a recent one, and the age from which it counts no more.
_HALF_LIFE, _OLDEST = 0.05, 0.3
_NEXT_STEPS = {"window": 5, "decay": 1.0, "backward": 0.3, "popularity": 0.15, "oldest": 0.05}
_NEARBY_STEPS = {"window": 30, "decay": 0.5, "backward": 0.6, "oldest": 0.3}
_LOOSE_STEPS = {"window": 40, "decay": 0.4, "backward": 0.8, "popularity": 0.4, "power": 1.0}
_LOOSE_SHRINK = 20


class Lately(Signal):
    name = "lately"
    meaning = "What people with the same items have taken lately"

    def links(self, past: Past) -> csr_array | None:
        if not past.is_timed:
            return None
        recency = 0.5 ** (past.ages / _HALF_LIFE) - 0.5 ** (_OLDEST / _HALF_LIFE)
        return _walk(past, np.maximum(recency, 0))


class RightAfter(Signal):
    name = "sequence"
    meaning = "What people took right after the same items"

    def links(self, past: Past) -> csr_array | None:
        return _steps(past, _NEXT_STEPS)


class Around(Signal):
    """Reviews come in loose order, and there how many people agree says more than how close."""

    name = "around"
    meaning = "What many people took before or after the same items"

    def links(self, past: Past) -> csr_array | None:
        if past.model.settings.task != "next":  # The other tasks' metrics say as much.
            return None
        return _steps(past, _LOOSE_STEPS | {"shrink": _LOOSE_SHRINK})


class SecondHop(Signal):
    name = "second_hop"
    meaning = "The neighbours of the items' neighbours"

    def links(self, past: Past) -> csr_array:
        direct = _steps(past, _NEARBY_STEPS)
        if direct is None:
            direct = _walk(past, np.ones_like(past.strengths))
        # Two hops reach far more than k items, so those are kept that a list is likeliest to hold.
        worth = (past.lift * (past.user_counts + _SMOOTHING_USERS) ** _POPULARITY).astype(
            np.float32
        )
        onwards = with_values(direct, direct.data * worth[direct.indices]).T.tocsr()
        links = _products(past, stepping_stones(direct), onwards)
        links.data /= worth[links.indices]
        return links


def _steps(past: Past, parameters: dict[str, float]) -> csr_array | None:
    task = past.model.settings.task
    if task == "together" or (task != "next" and not past.is_timed):
        return None
    # Only for `next` does the order of the rows of one time mean anything.
    steps = past.training if task == "next" else past.pairs
    return past.metric_links(steps, metric="sequence", **parameters)


def _walk(past: Past, arrivals: np.ndarray) -> csr_array:
    """`arrivals` weighs each pair as the end of a walk."""
    items = past.evidence.indices
    leaving = (past.user_counts + _SMOOTHING_USERS) ** -_SPECIFICITY
    arriving = (past.totals(arrivals) + _SMOOTHING_USERS) ** -_POPULARITY
    sources = past.by_item(past.lengths**-_ACTIVITY * leaving[items])
    candidates = past.by_item(arrivals * arriving[items])
    links = _products(past, sources, candidates)
    links.data **= _POWER
    return links


def _products(past: Past, sources: csr_array, candidates: csr_array) -> csr_array:
    selves = np.arange(len(past.user_counts))
    return past.table(nearest_products(past.training, sources, candidates, past.k, selves))
