"""From learnt weights to a model that can be served.

The score keeps the scale of the metric's similarities, so that a named `prior` or `repeat`, and
links by content, count as much as they do in a hand-set model.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from cfdb.interactions.history import with_values
from cfdb.interactions.timeline import HOUR
from cfdb.learning.choices import MOST_MASS, Weights
from cfdb.learning.one_table import merged
from cfdb.learning.parts import CLOSEST, NEIGHBORS, OWN, Parts, Reading, table_names
from cfdb.models.constants import Fade, Mix, Trait
from cfdb.models.model import ItemTerms, Model, SignalLinks
from cfdb.models.sparse_products import first_entries
from cfdb.signals.trend import ACTIVITY_POWER, rounded

# A table or a fade is dropped below the first share of the score, and whole from the second.
_NEEDLESS, _NEEDED = 0.02, 0.05
# Links to items with a high lift matter more. By the whole of it, lists would be less varied.
_LIFT_IN_PRUNING = 0.8
# In multiples of k: the links that one item keeps, and that all items keep.
_LEAST_ROOM, _MOST_ROOM, _ROOM_IN_ALL = 0.1, 1, 30_000
_CLOSEST_LINKS = 12
_CLOSEST_EVIDENCE = {
    # One or two new items weigh 2 in all, five two thirds of that, and thirty a twentieth.
    "discover": (2 * 64, Fade("time", 2.0 * HOUR, emphasis=0, norm=3, cushion=3)),
    # Two items of a cart weigh a sixteenth of one, since the learnt score knows such carts well.
    "together": (4, Fade("none", emphasis=0, norm=5)),
}
# An item whose lift is below this is going out of use, and is not brought back in full.
_LEAST_LIFT = 0.5


class Trust(NamedTuple):
    """How far each part of the score is learnt, from 0 for hand-set to 1."""

    links: float
    factor: float
    floor: float
    own: float


def kept_shares(shares: np.ndarray) -> np.ndarray:
    """For each table and fade, how much of its weight stays. It falls to 0 without a step."""
    is_own = np.array(table_names()) == OWN
    # Repeats may be most of a score, and the other tables still decide all that is new in a list.
    by_table = shares.sum(axis=1) / (shares[~is_own].sum() or 1) + is_own
    by_fade = shares.sum(axis=0) / shares.sum()
    return np.outer(
        *(np.interp(each, (_NEEDLESS, _NEEDED), (0, 1)) for each in (by_table, by_fade))
    )


def learnt_model(
    parts: Parts, readings: Sequence[Reading], weights: Weights, shares: np.ndarray, trust: Trust
) -> Model:
    """The hand-set model of `parts`, moved towards the weights as far as they are trusted."""
    model, fades = parts.past.model, [reading.fade for reading in readings]
    kept = dict(zip(table_names(), weights.links * kept_shares(shares), strict=True))
    found = {name: parts.links(name) for name in kept if kept[name].any() or name == NEIGHBORS}
    found = {name: links for name, links in found.items() if links.nnz and name != OWN}
    # A fade's start is about 1 over its usual size, so this is each one's size against the first.
    sizes = np.array([readings[0].start / reading.start for reading in readings])
    unit = parts.scale(parts.links(NEIGHBORS)) / (sum(kept[name] @ sizes for name in found) or 1)
    by_hand = np.eye(len(readings))[0]

    def blended(name: str, share: float) -> np.ndarray:
        learnt = unit * kept[name] / parts.scale(parts.links(name))
        return share * learnt + (1 - share) * (name in (NEIGHBORS, OWN)) * by_hand

    terms, tables = _item_terms(parts, weights._replace(floor=unit * weights.floor), trust), []
    for group in dict.fromkeys(reading.group for reading in readings):
        is_member = np.array([reading.group == group for reading in readings])
        mixes = {name: blended(name, trust.links) * is_member for name in found}
        strengths = {name: mix @ sizes for name, mix in mixes.items() if mix.any()}
        if strengths:
            evidence = _mix(np.sum([*mixes.values()], axis=0) / sum(strengths.values()), fades)
            for name, links in _merged(parts, strengths, terms.lift).items():
                tables.append(SignalLinks(name, links, evidence))
    if model.settings.task in _CLOSEST_EVIDENCE and parts.past.is_timed and trust.factor:
        tables.append(_closest(model, terms.lift, trust.factor))
    for table in model.signals:
        if table.signal == OWN:
            tables.append(replace(table, evidence=_mix(blended(OWN, trust.own), fades)))
        elif table.signal != NEIGHBORS:
            tables.append(_by_content(table, fades[0].norm, terms.lift / model.terms.lift, trust))
    constants = replace(
        model.constants,
        floor_weight=float(terms.floor.any()),
        floor_evidence=_mix(by_hand, fades),
        most_mass=MOST_MASS if trust.floor else model.constants.most_mass,
    )
    # Learnt evidence favours short histories already, so an audience counts activity in full.
    activity = rounded(model.activity ** (1 / ACTIVITY_POWER**trust.links))
    return replace(
        model, signals=tuple(tables), terms=terms, constants=constants, activity=activity
    )


def with_tilts(model: Model, parts: Parts, tilts: Mapping[Trait, np.ndarray]) -> Model:
    """`tilts` has each trait's weights of the features. An item without events suits all alike."""
    columns, added = {}, len(model.items) - parts.items
    for trait, weights in tilts.items():
        by_item = np.pad(parts.features @ weights, (0, added))
        columns[f"{trait.name}_tilt"] = rounded(by_item * ~model.terms.is_new)
    constants = replace(model.constants, traits=tuple(tilts))
    return replace(model, terms=model.terms._replace(**columns), constants=constants)


def _item_terms(parts: Parts, weights: Weights, trust: Trust) -> ItemTerms:
    model, known = parts.past.model, slice(parts.items)
    terms, factors = model.terms, np.exp(parts.features @ weights.factors)
    lift = terms.lift.copy()
    lift[known] = lift[known] ** (1 - trust.factor) * factors**trust.factor
    lift[terms.is_new] = 1
    floors = weights.floor * np.exp(weights.floor_power * parts.popularity) * lift[known]
    floor = (1 - trust.floor) * model.constants.floor_weight * terms.floor
    floor[known] += trust.floor * floors * (terms.hot[known] > 0)
    return terms._replace(lift=rounded(lift), floor=rounded(floor))


def _merged(parts: Parts, strengths: dict[str, float], lift: np.ndarray) -> dict[str, csr_array]:
    past = parts.past
    # Where there is not room for all links, it goes to the items that are in most histories.
    claims = np.sqrt(past.user_counts)
    shares = np.clip(_ROOM_IN_ALL * claims / claims.sum(), _LEAST_ROOM, _MOST_ROOM)
    room = np.minimum(np.ceil(shares * (past.model.settings.k or np.inf)), parts.items).astype(int)
    worth = lift[: parts.items] ** _LIFT_IN_PRUNING
    tables = {name: parts.links(name) for name in strengths}
    tables = merged(tables, strengths, worth, room, past.training.workers)
    for table in tables.values():
        table.resize(len(lift), len(lift))
    return tables


def _closest(model: Model, lift: np.ndarray, share: float) -> SignalLinks:
    """A table that undoes the items' lift, for someone who has just looked at a few.

    Weights are learnt on users who come back, whom trends sway. A visitor who has just viewed two
    alarm clocks wants a third, however fast bicycle clips are rising.
    """
    best = first_entries(model.neighbors.arranged(transposed=False).similarities, _CLOSEST_LINKS)
    strengths = (best.data / np.maximum(lift[best.indices], _LEAST_LIFT)).astype(np.float32)
    weight, fade = _CLOSEST_EVIDENCE[model.settings.task]
    return SignalLinks(CLOSEST, with_values(best, strengths), ((share * weight, fade),))


def _by_content(table: SignalLinks, norm: float, gains: np.ndarray, trust: Trust) -> SignalLinks:
    """Nothing has fitted these links, and a long history has enough to outvote all that was learnt.

    So a thin item speaks only by its share of a history. As a candidate it goes without what its
    lift has gained, which makes up for the weakness of its other links.
    """
    links = table.links
    if table.in_similar:
        norm += trust.links * (1 - norm)
    elif links is not None:
        links = with_values(links, (links.data / gains[links.indices].clip(1)).astype(np.float32))
    evidence = tuple((weight, fade._replace(norm=norm)) for weight, fade in table.evidence)
    return replace(table, links=links, evidence=evidence)


def _mix(weights: np.ndarray, fades: Sequence[Fade]) -> Mix:
    return tuple(
        (float(weight), fade) for weight, fade in zip(weights, fades, strict=True) if weight
    )
