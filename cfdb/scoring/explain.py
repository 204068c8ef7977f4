"""The terms of one score, which add up to it. sql/scoring/explain.sql is the twin."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from cfdb.errors import Error
from cfdb.kernels.threads import offsets_of
from cfdb.models.constants import shares_of
from cfdb.models.model import Model, SignalLinks
from cfdb.scoring.evidence import OPEN, mixed
from cfdb.scoring.profiles import Additions, Profile
from cfdb.scoring.scorer import Scorer
from cfdb.scoring.sum import trait_of


class Reason(NamedTuple):
    neighbor_id: str | None
    similarity: float
    overlap: int | None
    rating: float | None
    weight: float
    contribution: float
    trend: float
    reason: str
    signal: str

    @classmethod
    def of_the_whole(
        cls, size: float, weight: float, reason: str, signal: str, trend: float = 1.0
    ) -> "Reason":
        """One that comes from no neighbour."""
        return cls(None, size, None, None, weight, size * weight * trend, trend, reason, signal)


class Prediction(NamedTuple):
    user_id: str
    item_id: str
    prediction: float
    support: int


# A neighbour's id, similarity, overlap, rating and weight, and the table that they are from.
_Term = tuple[str, np.float32, int | None, float, np.float32, SignalLinks]


def explain(scorer: Scorer, user: str | None, item: str, recent: Additions | None) -> list[Reason]:
    model, constants = scorer.model, scorer.model.constants
    candidate = model.items.code_of.get(item)
    if candidate is None:
        return []
    profile = scorer.profile(user, recent)
    terms = list(_terms_of_items(model, profile, candidate))
    if model.settings.by == "user":
        terms += _terms_of_peers(scorer, user, candidate)
        weights = model.followed.similarities.data[scorer.peers(user)]
    else:
        weights = mixed(profile.weights, shares_of(constants.floor_evidence, model.fades))

    suit = _suit(model, profile, candidate)
    lift, floor = suit * float(model.terms.lift[candidate]), float(model.terms.floor[candidate])
    reasons = [
        Reason(
            neighbor_id=neighbor,
            similarity=float(similarity),
            overlap=overlap,
            rating=None if np.isnan(rating) else float(rating),
            weight=float(weight),
            contribution=lift * float(similarity * weight),
            trend=lift,
            reason=table.reason,
            signal=table.signal,
        )
        for neighbor, similarity, overlap, rating, weight, table in terms
        # A rating that is neither for nor against is still shown.
        if weight != 0 or rating == model.settings.neutral
    ]
    mass = constants.floor_weight * min(_positive_total(weights), constants.most_mass)
    if mass * floor > 0:
        reasons.append(Reason.of_the_whole(floor, mass, "popular", "popular", suit))
    return sorted(reasons, key=_strongest_first)


def predict(scorer: Scorer, user: str, item: str) -> Prediction:
    model, predictor = scorer.model, scorer.predictor
    if not model.constants.predicts:
        raise Error("This model predicts no ratings: it holds counts, or its metric only ranks.")
    items = np.array([model.items.code_of.get(item, len(model.items))])
    ratings = scorer.profile(user).ratings(len(model.items))
    unclipped, support = predictor.unclipped(scorer.code(user), items, ratings)
    return Prediction(user, item, float(predictor.clip(unclipped)[0]), int(support[0]))


def _suit(model: Model, profile: Profile, candidate: int) -> float:
    power = 0.0
    for trait, tilt in zip(model.constants.traits, model.tilts[candidate], strict=True):
        total = _positive_total(profile.weights[:, model.fades.index(trait.fade)])
        power += tilt * trait_of(total, trait.centre, trait.spread)
    return float(np.exp(power))


def _positive_total(weights: np.ndarray) -> float:
    return float(weights[weights > 0].sum(dtype=np.float64))


def _strongest_first(row: Reason) -> tuple[float, str, str, float]:
    return -row.contribution, row.neighbor_id or "", row.signal, row.similarity


def _terms_of_items(model: Model, profile: Profile, candidate: int) -> Iterator[_Term]:
    for table in model.item_tables:
        links = model.links_of(table)
        weights = mixed(profile.weights, shares_of(table.evidence, model.fades))
        is_read = (profile.standing == OPEN) | (not table.open_only)
        pairs = np.flatnonzero(is_read & (profile.items < len(model.items)))
        for place, link in zip(*_links_to(links, profile.items[pairs], candidate), strict=True):
            pair = pairs[place]
            source = model.items.ids[profile.items[pair]]
            overlap = int(model.followed.overlaps[link]) if table.links is None else None
            yield source, links.data[link], overlap, profile.values[pair], weights[pair], table


def _links_to(links: csr_array, rows: np.ndarray, column: int) -> tuple[np.ndarray, np.ndarray]:
    """Which of some rows have an entry in a column, and where those entries are."""
    starts = links.indptr[rows]
    sizes = links.indptr[rows + 1] - starts
    offsets = offsets_of(sizes)
    entries = np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], sizes)
    found = np.flatnonzero(links.indices[entries] == column)
    return np.searchsorted(offsets, found, side="right") - 1, entries[found]


def _terms_of_peers(scorer: Scorer, user: str | None, candidate: int) -> Iterator[_Term]:
    links, part = scorer.model.followed, scorer.peers(user)
    [table] = (table for table in scorer.model.signals if table.links is None)
    peers = scorer.peer_ids(user), links.similarities.data[part], links.overlaps[part]
    for peer, similarity, overlap in zip(*peers, strict=True):
        profile = scorer.profile(peer)
        for pair in np.flatnonzero(profile.items == candidate):
            [weight] = scorer.peer_weights(profile.weights[[pair]])
            yield peer, similarity, int(overlap), profile.values[pair], weight, table
