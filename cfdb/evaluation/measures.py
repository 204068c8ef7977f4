"""How good, how varied and how popular lists are."""

from typing import NamedTuple

import numpy as np

# Standard errors on each side of a mean, for 95%.
_INTERVAL = 1.96


class Accuracy(NamedTuple):
    """A number for each list."""

    ndcg: np.ndarray
    recall: np.ndarray
    precision: np.ndarray
    hit_rate: np.ndarray


class Spread(NamedTuple):
    """What some lists hold between them."""

    coverage: float  # the share of the items that is in some list
    diversity: float  # the share of a list that another user's lacks
    popularity: float  # the share of the users who have a listed item


def accuracy(hits: np.ndarray, relevant: np.ndarray, n: int) -> Accuracy:
    """`hits` says, by list and rank, whether an item is one of the list's `relevant` ones.

    nDCG = Σ hit / log2(1 + rank), over the same sum for a list with every relevant item first.
    """
    ideal_hits = np.minimum(relevant, n)
    gains = 1 / np.log2(2 + np.arange(ideal_hits.max(initial=hits.shape[1])))
    ndcg = hits @ gains[: hits.shape[1]] / gains.cumsum()[ideal_hits - 1]
    found = hits.sum(axis=1)
    return Accuracy(ndcg, found / relevant, found / n, found > 0)


def spread(listings: np.ndarray, lists: int, candidates: int, reach: np.ndarray) -> Spread:
    """By item, `listings` counts the lists that hold it, and `reach` is its share of users."""
    places = listings.sum()
    if not places:
        return Spread(0.0, np.nan, np.nan)
    shared = listings @ (listings - 1) / (places * (lists - 1)) if lists > 1 else np.nan
    return Spread(np.count_nonzero(listings) / candidates, 1 - shared, listings @ reach / places)


def mean(values: np.ndarray) -> float:
    return float(values.mean()) if len(values) else np.nan


def standard_error(values: np.ndarray) -> float:
    return float(values.std(ddof=1) / np.sqrt(len(values))) if len(values) > 1 else np.inf


def margin(values: np.ndarray) -> float:
    """Half the width of the 95% interval of a mean."""
    return _INTERVAL * standard_error(values)
