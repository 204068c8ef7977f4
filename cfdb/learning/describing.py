"""What was learnt, as the rows of the view `weights`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cfdb.learning.parts import CLOSEST, NEIGHBORS, OWN, Parts, Reading, feature_names, table_names
from cfdb.models.constants import Trait
from cfdb.models.model import Model
from cfdb.progress import counted
from cfdb.signals.signal import signals

Row = dict[str, Any]

_POPULAR = "popular"
_MEANINGS = {
    NEIGHBORS: "The nearest neighbours, by the model's metric",
    OWN: "The user's own items, seen or taken before",
    "content": "Items that are described alike, where events are few",
    CLOSEST: "The nearest neighbours of what a visitor has just chosen, whatever the trends",
    _POPULAR: "What is popular, whoever the user is",
}
_TRAITS = {"size": "A long history favours", "recency": "Being active lately favours"}
# A feature that changes a score by less than this share is not worth a row.
_SLIGHT = 0.01


def hand_set(model: Model, too_few_pairs: int) -> list[Row]:
    """Nothing has measured the shares of such a model's signals, unless it has only one."""
    why = "learn is off"
    if model.settings.learn == "on":
        why = f"learning starts at {too_few_pairs:,} pairs of a user and an item"
    names = _signals_of(model)
    share = 1.0 if len(names) == 1 else None
    rows = [_row("fit", "hand-set", f"The weights are set by hand: {why}")]
    rows += [_row("signal", name, _MEANINGS[name], share) for name in names]
    if np.ptp(model.terms.lift) if len(model.items) else False:
        meaning = f"Rewards {signals()['trend'].meaning}"
        rows.append(_row("item", "trend", meaning, 1.0, model.settings.trend))
    return rows


def origin(trust: float, cases: int) -> Row:
    meaning = f"Learnt from {counted(cases, 'list')} of this log's own past"
    if trust < 1:
        meaning += f", and {1 - trust:.0%} set by hand, as the log is small"
    return _row("fit", "learnt", meaning)


def of_links(
    model: Model, readings: Sequence[Reading], shares: np.ndarray, floor_share: float
) -> list[Row]:
    """`shares`, by table and fade, are of the scores of the items that are likely to be listed."""
    used = _signals_of(model)
    shares = shares * np.isin(table_names(), used)[:, None]
    measured = dict(zip(table_names(), shares.sum(axis=1), strict=True)) | {_POPULAR: floor_share}
    meanings = {name: signal.meaning for name, signal in signals().items()} | _MEANINGS
    by_fade = zip(readings, shares.sum(axis=0), strict=True)
    by_signal = [_row("signal", name, meanings[name], measured.get(name)) for name in used]
    return [
        *_ranked(by_signal),
        *(row for row in by_signal if row["share"] is None),
        *_ranked([_row("recency", each.name, each.meaning, share) for each, share in by_fade]),
    ]


def of_features(parts: Parts, factors: np.ndarray) -> list[Row]:
    return _by_effect("item", parts, {"Rewards": factors})


def of_tilts(parts: Parts, tilts: Mapping[Trait, np.ndarray]) -> list[Row]:
    return _by_effect("user", parts, {_TRAITS[trait.name]: each for trait, each in tilts.items()})


def _by_effect(part: str, parts: Parts, factors: Mapping[str, np.ndarray]) -> list[Row]:
    """A feature's effect is that of one standard deviation, among the items that people take."""
    spreads = np.sqrt(np.average(parts.features**2, axis=0, weights=parts.past.user_counts))
    found = []
    for opening, weights in factors.items():
        for name, spread, weight in zip(feature_names(), spreads, weights.tolist(), strict=True):
            if (effect := abs(spread * weight)) >= _SLIGHT:
                rewarded = signals()[name].meaning if weight > 0 else signals()[name].opposite
                meaning = f"{opening} {rewarded}, by about {np.expm1(effect):.0%}"
                found.append(_row(part, name, meaning, effect, round(weight, 4)))
    return _ranked(found)


def _signals_of(model: Model) -> list[str]:
    names = [table.signal for table in model.signals if table.is_scored]
    return [*dict.fromkeys(names), *[_POPULAR] * bool(model.constants.floor_weight)]


def _ranked(rows: Sequence[Row]) -> list[Row]:
    """The rows that have a share, largest first, with shares that add up to 1."""
    rows = sorted((row for row in rows if row["share"]), key=lambda row: -row["share"])
    total = sum(row["share"] for row in rows)
    return [row | {"share": float(row["share"] / total)} for row in rows]


def _row(
    part: str, name: str, meaning: str, share: float | None = None, weight: float | None = None
) -> Row:
    return {"part": part, "name": name, "share": share, "weight": weight, "meaning": meaning}
