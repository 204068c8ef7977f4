"""Holding back the items that a learnt score overrates: the most popular, and the least known."""

from dataclasses import replace

import numpy as np

from cfdb.interactions.history import with_values
from cfdb.learning.parts import CLOSEST, OWN
from cfdb.models.model import Model
from cfdb.signals.trend import rounded

# `variety` holds an item back by its popularity, as a share of the top item's, plus this.
_LEAST_POPULARITY = 0.002
# It holds back the items that are most favoured, about so many, by this multiple of its power.
_FAVOURITES, _CROWDING_POWER = 20, 15
# With the first number of users an item's whole score is halved, and with the second its floor.
_DOUBTED_USERS = 0.7, 2


def with_variety(model: Model) -> Model:
    """Each score is divided by its item's popularity, against a usual one's, to that power.

    An item that would be in most lists, as one that has just taken off may, is held back more.
    """
    terms, variety = model.terms, model.settings.variety
    if not variety or not terms.hot.any():
        return model
    popularity = np.log(terms.hot + _LEAST_POPULARITY)
    excess = popularity - np.average(popularity, weights=terms.hot)
    held_back = np.exp(-variety * excess)
    crowding = _crowding(model) ** -min(_CROWDING_POWER * variety, 1)
    return _scaled(model, held_back * crowding, held_back)


def with_doubt(model: Model, user_counts: np.ndarray, share: float) -> Model:
    """What one or two people have just taken looks like a trend, and is held back.

    The fit meets too few such items among its candidates to learn that.
    """
    if model.settings.task != "discover":
        return model
    squares = np.pad(user_counts, (0, len(model.items) - len(user_counts))).clip(1) ** 2.0
    of_lift, of_floor = ((squares / (squares + users**2)) ** share for users in _DOUBTED_USERS)
    return _scaled(model, of_lift, of_lift * of_floor)


def _scaled(model: Model, of_lift: np.ndarray, of_floor: np.ndarray) -> Model:
    terms, tables = model.terms, list(model.signals)
    of_lift = np.where(terms.is_new, 1, of_lift)
    lift, floor = rounded(terms.lift * of_lift), rounded(terms.floor * of_floor)
    for at, table in enumerate(tables):
        # What a user has looked at is their own choice, however many others have made it.
        if table.signal == OWN and model.settings.task == "discover":
            own = model.links_of(table)
            strengths = (own.data / of_lift[own.indices]).astype(np.float32)
            tables[at] = replace(table, links=with_values(own, strengths))
    return replace(model, signals=tuple(tables), terms=terms._replace(lift=lift, floor=floor))


def _crowding(model: Model) -> np.ndarray:
    """About 1 for most items. For the few that all links favour, how far they lead the rest."""
    terms = model.terms
    tables = [table for table in model.item_tables if table.signal not in (OWN, CLOSEST, "content")]
    reach = sum((np.sqrt(terms.hot) @ model.links_of(table) for table in tables), 0 * terms.hot)
    favour = np.maximum(reach * terms.lift, 0)
    return np.hypot(1, favour / (np.sort(favour)[-_FAVOURITES:][0] or np.inf))
