"""Every closed-form similarity: how its values are prepared, and its formula.

Notation: x and y are two rows, S the places where both have a value, n a number of values.
A formula gets the sums over S (see simd.SUMS) and one number for each of the two rows.
It may divide by zero: NaN counts as no similarity.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cfdb.kernels.rows import Rows

Formula = Callable[[Any, float, float], float]
# A difference this small, against the size of what was subtracted, is rounding.
ROUNDING = 1e-12
# Products of larger factors, and their sums, could leave the range of float32.
_LARGEST_ROUGH = 1e9
# A squared distance this small, against a squared length, is rounding.
_DISTANCE_ROUNDING = 1e-15


@dataclass(frozen=True)
class Terms:
    """A metric applied to a matrix: all that the kernel needs."""

    formula: Formula
    values: np.ndarray
    needs: str = "dot"  # the last of simd.SUMS that the formula reads
    own: np.ndarray | None = None  # the number for a row whose neighbours are sought
    other: np.ndarray | None = None  # the number for a possible neighbour, if it differs
    power: float = 1  # applied to the formula's result
    overlap_lag: int = 0  # taken from the overlap before shrinking
    needs_no_overlap: bool = False  # rows that share nothing are similar too

    def is_delicate(self) -> bool:
        """Whether float32 would lose the result to cancelling, overflow or underflow."""
        scale = 1 if self.own is None else self.own.max(initial=1)
        largest = max(scale, self.values.max(initial=1), -self.values.min(initial=0))
        return self.needs != "dot" or self.needs_no_overlap or bool(largest > _LARGEST_ROUGH)

    def counts_overlap(self, min_overlap: int, shrink: float) -> bool:
        """Whether these options make the result depend on the number of shared places."""
        implied = 0 if self.needs_no_overlap else 1
        return shrink > 0 or min_overlap > implied


@dataclass(frozen=True)
class Metric:
    prepare: Any  # (Rows, **parameters) -> Terms
    parameters: tuple[str, ...]
    defaults: Mapping[str, Any] = field(default_factory=dict)  # where they are not cosine's
    predicts: bool = True
    ignores_zeros: bool = False  # A 0 is as good as no value, unless overlap is counted.


METRICS: dict[str, Metric] = {}


def metric(
    *parameters: str, predicts: bool = True, ignores_zeros: bool = False, **defaults: Any
) -> Callable[..., Any]:
    """Register a metric, with the settings that it takes and its defaults as a model."""

    def register(prepare: Callable[..., Terms]) -> Callable[..., Terms]:
        METRICS[prepare.__name__] = Metric(prepare, parameters, defaults, predicts, ignores_zeros)
        return prepare

    return register


def powered(scores: np.ndarray, power: float) -> np.ndarray:
    """Raise the size of each score to a power, in place."""
    if power != 1:
        np.copysign(np.abs(scores) ** scores.dtype.type(power), scores, out=scores)
    return scores


def scaled_dot(s: Any, own: float, other: float) -> float:
    return s.dot * (own * other)


@metric(ignores_zeros=True)
def cosine(rows: Rows) -> Terms:
    """x·y / (‖x‖ ‖y‖) over whole vectors, missing as 0."""
    # The size of a row's only value changes no cosine. Without it, more such rows are twins.
    rows = rows.with_signs_at(rows.indptr[rows.crowded()])
    norms = np.sqrt(rows.squares())
    return Terms(scaled_dot, rows.values, own=1 / np.where(norms > 0, norms, np.inf))


@metric(shrink=100, damping=0.1)
def adjusted_cosine(rows: Rows) -> Terms:
    """`cosine` after taking from each value the mean of its column."""
    return cosine(rows.less(rows.column_means(), ROUNDING))


def shared_cosine(s: Any, own: float, other: float) -> float:
    return s.dot / np.sqrt(s.xx * s.yy)


@metric(min_overlap=3, shrink=100)
def cosine_corated(rows: Rows) -> Terms:
    """Σ_S xy / √(Σ_S x² Σ_S y²)."""
    return Terms(shared_cosine, rows.values, needs="yy")


@metric(min_overlap=3, shrink=300, damping=0.25)
def pearson(rows: Rows) -> Terms:
    """`cosine_corated` after taking from each row the mean of all its values."""
    return cosine_corated(rows.less(rows.row_means(), ROUNDING))


@metric("by", shrink=100)
def pearson_baseline(rows: Rows, by: str) -> Terms:
    """`cosine_corated` of the residuals r − b, shrunk by (n − 1) / (n − 1 + shrink)."""
    residuals = rows.less(rows.baselines(by), ROUNDING)
    return Terms(shared_cosine, residuals.values, needs="yy", overlap_lag=1)


def shared_correlation(s: Any, own: float, other: float) -> float:
    x_spread, y_spread = s.overlap * s.xx - s.x * s.x, s.overlap * s.yy - s.y * s.y
    varies = (x_spread > ROUNDING * s.overlap * s.xx) & (y_spread > ROUNDING * s.overlap * s.yy)
    return (s.overlap * s.dot - s.x * s.y) / np.sqrt(x_spread * y_spread) if varies else 0.0


@metric(min_overlap=3, shrink=300, damping=0.25)
def correlation(rows: Rows) -> Terms:
    """Pearson's correlation over S, with the means taken over S alone."""
    # Centring changes no correlation, and spares the formula a difference of large numbers.
    return Terms(shared_correlation, rows.less(rows.row_means(), ROUNDING).values, needs="y")


def shared_closeness(s: Any, own: float, other: float) -> float:
    return s.overlap / (s.overlap + max(s.xx + s.yy - 2 * s.dot, 0.0))


@metric(min_overlap=3, shrink=100)
def msd(rows: Rows) -> Terms:
    """1 / (1 + mean over S of (x − y)²)."""
    return Terms(shared_closeness, rows.values, needs="yy")


def closeness(s: Any, own: float, other: float) -> float:
    squared_distance = own + other - 2 * s.dot
    is_apart = squared_distance > _DISTANCE_ROUNDING * own
    return 1 / (1 + np.sqrt(squared_distance if is_apart else 0.0))


@metric(ignores_zeros=True, shrink=300, damping=0.01)
def euclidean(rows: Rows) -> Terms:
    """1 / (1 + ‖x − y‖) over whole vectors, missing as 0."""
    return Terms(closeness, rows.values, own=rows.squares(), needs_no_overlap=True)


def shared_fraction(s: Any, own: float, other: float) -> float:
    return s.dot / (own + other - s.dot)


@metric()
def jaccard(rows: Rows) -> Terms:
    """Size of S / number of places where either has a value."""
    return Terms(shared_fraction, np.ones(len(rows.values), np.float32), own=rows.lengths())


@metric("k1", "b", predicts=False, k1=1.2, b=0.75)
def bm25(rows: Rows, k1: float, b: float) -> Terms:
    """x·y after weighting each value v to idf · v (k1 + 1) / (v + k1 (1 − b + b Σx / mean Σx)).

    A place's idf is ln(rows / (1 + its number of values)). A negative value counts as 0.
    """
    values = np.maximum(rows.values, 0)
    totals = rows.totals(values)
    saturation = k1 * (1 - b + b * totals / (totals.mean() or 1))
    idf = np.log(len(totals) / (1 + rows.column_lengths()))
    weights = rows.per_column(np.abs(idf) * (k1 + 1)) * values
    weights /= np.maximum(values + rows.per_row(saturation), np.finfo(np.float32).tiny)
    return Terms(scaled_dot, weights)


@metric(
    "activity",
    "popularity",
    "power",
    "via",
    predicts=False,
    weight="binary",
    shrink=3,
    activity=0.5,
    popularity=0.5,
    power=1.0,
)
def walk(rows: Rows, activity: float, popularity: float, power: float, via: str) -> Terms:
    """(Σ_u x_ui x_uj / n_u^activity / (n_i^popularity n_j^(1 − popularity)))^power.

    i is the candidate and j the history item; `via` says which of them owns the list.
    """
    values = rows.values * rows.per_column(np.maximum(rows.column_lengths(), 1) ** (-activity / 2))
    lengths = np.maximum(rows.lengths(), 1)
    candidate, history = lengths**-popularity, lengths ** (popularity - 1)
    own, other = (candidate, history) if via == "candidate" else (history, candidate)
    return Terms(scaled_dot, values, own=own, other=other, power=power)
