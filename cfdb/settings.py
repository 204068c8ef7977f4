"""A model's settings, declared once for Python, the command line, storage and the docs."""

import math
import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from cfdb.errors import Error
from cfdb.kernels.metrics import METRICS, Metric

REGRESSION = ("ridge", "ridge_power", "activity", "popularity")
FACTORISATION = ("factors", "confidence", "factor_ridge")

_EASE = {"weight": "binary", "min_overlap": 0, "shrink": 0, "k": 200}
_EASE |= {"ridge": 250.0, "ridge_power": 0.0, "activity": 0.0, "popularity": 0.0}
_SPARSE_EASE = _EASE | {"pool": 200, "ridge": 125.0, "ridge_power": 0.25, "activity": 0.5}
_BLEND = _SPARSE_EASE | {"via": "history", "k": 500, "mix": 0.5}
_BLEND |= {"factors": 64, "confidence": 4.0, "factor_ridge": 16.0}
# Metrics that are fitted to the whole matrix, and so have no formula for a pair.
FITTED_METRICS = {
    "ease": Metric(None, REGRESSION, _EASE, predicts=False),
    "sparse_ease": Metric(None, (*REGRESSION, "pool"), _SPARSE_EASE, predicts=False),
    "blend": Metric(None, (*REGRESSION, "pool", *FACTORISATION, "mix"), _BLEND, predicts=False),
}
MODEL_METRICS = METRICS | FITTED_METRICS


@dataclass(frozen=True)
class Domain:
    """The values that a setting takes. `read` gives one of them, or raises ValueError."""

    description: str
    read: Callable[[Any], Any]


def one_of(*choices: str) -> Domain:
    return Domain(" | ".join(choices), lambda value: choices[choices.index(str(value).lower())])


def number(low: float = -1e15, high: float = 1e15) -> Domain:
    def read(value: Any) -> float:
        if isinstance(value, bool) or not low <= float(value) <= high:
            raise ValueError
        return float(value)

    limits = f" from {low:g} to {high:g}" if high < 1e15 else f" of at least {low:g}"
    return Domain("a number" + limits * (low > -1e15), read)


def whole(low: int, or_all: bool = False) -> Domain:
    def read(value: Any) -> int | str:
        if or_all and (str(value).lower() == "all" or value == math.inf):
            return "all"
        if not number(low).read(value).is_integer():
            raise ValueError
        return int(value) if isinstance(value, numbers.Integral) else int(float(value))

    return Domain(f"a whole number of at least {low}" + ", or all" * or_all, read)


def setting(default: Any, domain: Domain, meaning: str) -> Any:
    return field(default=default, metadata={"domain": domain, "meaning": meaning})


def parameter(domain: Domain, meaning: str) -> Any:
    """A setting that only some metrics take; they give its default."""
    return field(default=None, metadata={"domain": domain, "meaning": meaning, "parameter": True})


@dataclass(frozen=True)
class Settings:
    """Every setting of a model, with the defaults filled in. For `k`, None means all."""

    by: str = setting("item", one_of("item", "user"), "Whose neighbours are stored.")
    metric: str = setting("cosine", one_of(*MODEL_METRICS), "How similarity is measured.")
    k: int | None = setting(100, whole(1, or_all=True), "Neighbours stored for each id.")
    min_overlap: int = setting(1, whole(1), "Fewest shared raters, or items, of two neighbours.")
    shrink: float = setting(10.0, number(0), "Similarity times overlap / (overlap + shrink).")
    weight: str = setting(
        "raw", one_of("raw", "log", "binary"), "The values compared; log is for counts."
    )
    neutral: float | None = setting(None, number(), "The rating that is neither for nor against.")
    via: str = setting("candidate", one_of("candidate", "history"), "Whose lists a score reads.")
    rank_by: str = setting(
        "evidence", one_of("evidence", "rating"), "Order by the score or the predicted rating."
    )
    baseline: str = setting("bias", one_of("bias", "mean", "none"), "Where predictions start.")
    damping: float = setting(0.5, number(0), "Pulls a prediction towards its baseline.")
    predict_k: int | None = setting(
        None, whole(1, or_all=True), "Most neighbours in one prediction."
    )
    k1: float | None = parameter(number(0), "bm25: how slowly repeats saturate.")
    b: float | None = parameter(number(0, 1), "bm25: how much long vectors are discounted.")
    activity: float | None = parameter(number(0, 2), "walk and ease: discount on active users.")
    popularity: float | None = parameter(
        number(0, 1), "walk and ease: discount on popular candidates."
    )
    power: float | None = parameter(number(0.1, 4), "walk: the power of the similarity.")
    ridge: float | None = parameter(number(1e-6), "ease: the regularisation.")
    ridge_power: float | None = parameter(number(0, 1), "ease: more ridge for popular items.")
    pool: int | None = parameter(whole(1), "sparse_ease: nearest items to regress each on.")
    mix: float | None = parameter(number(0, 1), "blend: the factors' share of each weight.")
    factors: int | None = parameter(whole(1), "blend: the number of factors.")
    confidence: float | None = parameter(number(0.01, 1e4), "blend: the weight of a liked item.")
    factor_ridge: float | None = parameter(number(0.01, 1e4), "blend: the factors' regularisation.")

    @property
    def parameters(self) -> dict[str, Any]:
        """The arguments of the metric."""
        return {name: getattr(self, name) for name in MODEL_METRICS[self.metric].parameters}

    def predicts(self, feedback: str) -> bool:
        return feedback == "rating" and MODEL_METRICS[self.metric].predicts


DECLARED = {declared.name: declared.metadata for declared in fields(Settings)}
PARAMETERS = [name for name, declared in DECLARED.items() if "parameter" in declared]


def read_value(name: str, value: Any, domain: Domain | None = None) -> Any:
    """One value, checked against its setting's domain or the one given."""
    if domain is None and name not in DECLARED:
        raise Error(f"There is no setting {name!r}. The settings are: {', '.join(DECLARED)}.")
    domain = domain or DECLARED[name]["domain"]
    try:
        return domain.read(value)
    except (ValueError, TypeError, OverflowError):
        raise Error(f"{name} cannot be {value!r}. It takes {domain.description}.") from None


def remember(named: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that a user has named, after some more. The value `default` forgets one."""
    merged = dict(named)
    for name, value in changes.items():
        if name in DECLARED and isinstance(value, str) and value == "default":
            merged.pop(name, None)
        else:
            merged[name] = read_value(name, value)
    metric = merged.get("metric", Settings.metric)
    for name in PARAMETERS:
        if name in changes and name in merged and name not in MODEL_METRICS[metric].parameters:
            takers = [taker for taker, spec in MODEL_METRICS.items() if name in spec.parameters]
            raise Error(f"{name} is a setting of {', '.join(takers)}, not of {metric}.")
    return merged


def resolve(named: Mapping[str, Any], feedback: str) -> Settings:
    """Fill in the defaults around checked settings, and refuse those that cannot go together."""
    metric = MODEL_METRICS[named.get("metric", Settings.metric)]
    chosen: dict[str, Any] = {"weight": "log"} if feedback == "count" else {}
    chosen |= metric.defaults
    if named.get("baseline") == "none":
        chosen["damping"] = 0.0
    for name, value in named.items():
        if name in metric.parameters or name not in PARAMETERS:
            chosen[name] = None if value == "all" else value
    if chosen.get("by") == "user":
        chosen["via"] = Settings.via
    settings = Settings(**chosen)

    if settings.weight == "log" and feedback == "rating":
        raise Error("weight log is for counts, and this database holds ratings. Use raw or binary.")
    if settings.neutral is not None and feedback == "count":
        raise Error("neutral is for ratings, and this database holds counts.")
    if settings.rank_by == "rating" and not settings.predicts(feedback):
        what = "Counts predict" if feedback == "count" else f"{settings.metric} predicts"
        raise Error(f"{what} no ratings, so rank_by must be evidence.")
    if settings.by == "user" and settings.metric in FITTED_METRICS:
        raise Error(f"{settings.metric} weighs items, so by must be item.")
    return settings
