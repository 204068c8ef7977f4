"""How good lists and predictions are."""

from typing import NamedTuple

import numpy as np

# Standard errors on each side of a mean, for 95%.
_INTERVAL = 1.96


class ListMeasures(NamedTuple):
    """A number for each user."""

    ndcg: np.ndarray
    recall: np.ndarray
    precision: np.ndarray
    hit_rate: np.ndarray


def list_measures(hits: np.ndarray, relevant: np.ndarray, n: int) -> ListMeasures:
    """`hits` says, by user and rank, whether a list's item is one of the user's `relevant`.

    nDCG = Σ hit / log2(1 + rank), over the same sum for a list with every relevant item first.
    """
    ideal_hits = np.minimum(relevant, n)
    gains = 1 / np.log2(2 + np.arange(ideal_hits.max(initial=hits.shape[1])))
    ndcg = hits @ gains[: hits.shape[1]] / gains.cumsum()[ideal_hits - 1]
    found = hits.sum(axis=1)
    return ListMeasures(ndcg, found / relevant, found / n, found > 0)


def rating_errors(predictions: np.ndarray, ratings: np.ndarray) -> dict[str, float]:
    errors = predictions - ratings
    return {"rmse": np.sqrt(mean(errors**2)), "mae": mean(np.abs(errors))}


def mean(values: np.ndarray) -> float:
    return float(values.mean()) if len(values) else np.nan


def margin(values: np.ndarray) -> float:
    """Half the width of the 95% interval of a mean over users."""
    return _INTERVAL * values.std(ddof=1) / np.sqrt(len(values)) if len(values) > 1 else np.inf
