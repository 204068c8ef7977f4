"""The settings that `tune` starts from, and the steps that it takes from each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from cfdb.model.fitting import with_neutral
from cfdb.model.history import History
from cfdb.settings import FITTED_METRICS, Settings, resolve

Named = dict[str, Any]

# The values that a setting steps through, each to the next above or below.
LADDERS: dict[str, Sequence[Any]] = {
    "k": (10, 20, 50, 100, 200, 500, 1000, 2000),
    "via": ("candidate", "history"),
    "shrink": (0, 3, 10, 30, 100, 300, 1000),
    "min_overlap": (1, 3, 8),
    "k1": (0.3, 1.2, 5, 25, 100),
    "b": (0.25, 0.5, 0.75, 0.9, 1),
    "activity": (0, 0.25, 0.5, 0.75, 1, 1.25),
    "popularity": (0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7),
    "power": (0.35, 0.5, 0.7, 1, 1.4, 2),
    "ridge": (1, 3, 8, 16, 32, 64, 125, 250, 500, 1000, 2000, 4000, 8000, 16000, 64000),
    "ridge_power": (0, 0.25, 0.5, 0.75, 1),
    "pool": (50, 100, 200, 500, 1000),
    "mix": (0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 1),
    "factors": (4, 8, 16, 32, 64, 128, 256),
    "confidence": (1, 2, 4, 8, 16, 32, 64),
    "factor_ridge": (3, 6, 11, 16, 22, 30, 45, 70, 120),
    "damping": (0, 0.01, 0.03, 0.1, 0.25, 0.5, 1, 2, 4, 8),
    "predict_k": (10, 20, 40, 80, None),
    "baseline": ("bias", "mean"),
}
# Where `neutral` is tried, as shares of the way from its default to the top rating.
_NEUTRAL_SHARES = (-1, -0.5, 0, 0.25)
# Beyond this many users and items, sparse_ease does as well as ease in far less time.
_LARGEST_INVERSE = 10_000


class Move(NamedTuple):
    name: str
    direction: int


@dataclass(frozen=True, eq=False)
class Family:
    """Where a search starts, and the settings that it varies, those that matter most first."""

    start: Named
    varies: str
    potential: float = 0.02  # the share by which a search may better the starting score


_PLAIN = "k shrink via neutral weight"
_WALK = "popularity k activity power shrink neutral weight"
_EASE = "ridge ridge_power popularity activity neutral weight"
_BLEND = f"mix factor_ridge factors confidence {_EASE} k pool"
_PREDICTING = "damping k shrink predict_k min_overlap baseline"
_LONG_TAIL_WALK = {"metric": "walk", "via": "history", "k": 1000, "shrink": 0}
_LONG_TAIL_WALK |= {"activity": 1, "popularity": 0.3, "power": 0.7}
# Thin data wants more of all three at once, which steps in one at a time do not reach.
_CONFIDENT_BLEND = {"metric": "blend", "confidence": 16, "factors": 128, "factor_ridge": 22}
# For each goal: a quick start that gives an answer at once, then the most promising first.
FAMILIES = {
    "ndcg": (
        Family({"metric": "cosine"}, _PLAIN, 0.08),
        Family({"metric": "sparse_ease"}, f"{_EASE} pool", 0.2),
        Family(_LONG_TAIL_WALK, _WALK, 0.15),
        Family({"metric": "blend"}, _BLEND, 0.25),
        Family({"metric": "walk"}, _WALK, 0.1),
        Family({"metric": "walk", "by": "user"}, _WALK, 0.12),
        Family(_CONFIDENT_BLEND, _BLEND, 0.1),
        Family({"metric": "ease", "via": "history", "k": 500}, f"{_EASE} k via", 0.1),
        Family({"metric": "bm25"}, f"b k1 {_PLAIN}", 0.1),
        Family({"metric": "cosine", "by": "user"}, _PLAIN, 0.08),
        Family({"metric": "jaccard"}, _PLAIN, 0.08),
    ),
    "rmse": (
        Family({"metric": "cosine"}, _PREDICTING),
        Family({"metric": "pearson_baseline"}, _PREDICTING, 0.03),
        Family({"metric": "adjusted_cosine", "shrink": 10}, _PREDICTING, 0.03),
        Family({"metric": "euclidean", "shrink": 10, "damping": 0.1}, _PREDICTING),
        Family({"metric": "pearson_baseline", "by": "user"}, _PREDICTING),
        Family({"metric": "jaccard"}, _PREDICTING),
        Family({"metric": "pearson"}, _PREDICTING),
        Family({"metric": "cosine", "by": "user"}, _PREDICTING),
        Family({"metric": "msd"}, _PREDICTING),
    ),
}


class Space:
    """The settings that suit one history."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._ladders = LADDERS | {"weight": ("binary", "log", "raw")}
        if history.feedback == "rating":
            neutral, top = history.scale.neutral, history.scale.highest
            shifts = [share * (top - neutral) for share in _NEUTRAL_SHARES]
            neutrals = [round(neutral + shift, 3) if shift else neutral for shift in shifts]
            self._ladders |= {"weight": ("binary", "raw"), "neutral": neutrals}
        elif history.evidence.data.max(initial=1) == history.evidence.data.min(initial=1):
            del self._ladders["weight"]  # Every total is 1, however it is weighted.

    def families(self, goal: str) -> list[Family]:
        is_small = min(self._history.matrix.shape) <= _LARGEST_INVERSE
        return [f for f in FAMILIES[goal] if is_small or f.start["metric"] != "ease"]

    def settings(self, named: Named) -> Settings:
        """With every default filled in, so that two spellings of one model are equal."""
        return with_neutral(resolve(named, self._history.feedback), self._history)

    def steps(self, named: Named, family: Family) -> Iterator[tuple[Move, Named]]:
        """The settings with one of them a rung higher or lower."""
        for name in filter(self._ladders.__contains__, family.varies.split()):
            ladder = self._ladders[name]
            at = ladder.index(getattr(self.settings(named), name))
            for direction in (1, -1):
                if 0 <= at + direction < len(ladder):
                    value = ladder[at + direction]
                    yield Move(name, direction), named | {name: "all" if value is None else value}


def borrowed(named: Named, other: Named) -> Named:
    """The settings, with what has been found for the regression of another fitted metric."""
    if len({named["metric"], other["metric"]} & FITTED_METRICS.keys()) < 2:
        return named
    shared = ("neutral", "weight", *FITTED_METRICS[named["metric"]].parameters)
    return named | {name: other[name] for name in shared if name in other}
