"""Each query's answer, as the rows that the command line gives with `--format json`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import cfdb
from cfdb.web import parameters, replies
from cfdb.web.filters import as_where
from cfdb.web.replies import Rows, ranked, titled


def recommend(live: cfdb.Recommender, asked: parameters.Recommend) -> Rows:
    """A user's list, a cart's, or a user's with the cart as their latest items."""
    options = _options(live, asked, "recommend")
    if asked.user is not None:
        found = live.recommend(asked.user, recent=asked.item, **options)
        return titled(ranked(found, user_id=cfdb.as_id(asked.user)), live.titles)
    if asked.item is None:
        raise cfdb.Error("Give a user, the items of a cart, or both.")
    return titled(ranked(live.recommend_for_items(asked.item, **options)), live.titles)


def similar(live: cfdb.Recommender, asked: parameters.Similar) -> Rows:
    """An item's neighbours, or a user's in a model by user."""
    if (asked.item is None) == (asked.user is None):
        raise cfdb.Error("Give an item, or for a model by user, a user.")
    if asked.user is None:
        found = live.similar_items(asked.item, **_options(live, asked, "similar"))
        return titled(ranked(found), live.titles)
    if asked.filter or asked.at_most:
        raise cfdb.Error("filter and at_most choose among items, and these neighbours are users.")
    return ranked(live.similar_users(asked.user, asked.n, among=asked.among, exclude=asked.exclude))


def trending(live: cfdb.Recommender, asked: parameters.Trending) -> Rows:
    """The items that are popular now."""
    found = live.trending(**_options(live, asked, "trending"))
    return titled(ranked(found), live.titles)


def audience(live: cfdb.Recommender, asked: parameters.Audience) -> Rows:
    """The users likeliest to take an item."""
    return ranked(live.audience(asked.item, asked.n))


def explain(live: cfdb.Recommender, asked: parameters.Explain) -> Rows:
    """The reasons for an item's score, whose contributions add up to it."""
    if asked.user is not None:
        reasons = live.explain(asked.user, asked.item, recent=asked.cart)
    elif asked.cart is not None:
        reasons = live.explain_for_items(asked.cart, asked.item)
    else:
        raise cfdb.Error("Give a user, the items of a cart, or both.")
    rows = [reason._asdict() for reason in reasons]
    return titled(rows, live.titles, "neighbor_id") if live.settings["by"] == "item" else rows


def predict(live: cfdb.Recommender, asked: parameters.Predict) -> Rows:
    """The rating that a user would give an item."""
    return titled([live.prediction(asked.user, asked.item)._asdict()], live.titles)


def _options(live: cfdb.Recommender, asked: Any, kind_of_list: str) -> dict[str, Any]:
    options = {name: getattr(asked, name) for name in parameters.option_names(kind_of_list)}
    if asked.filter:
        options["where"] = as_where(asked.filter, live.columns)
    return options


class Query(NamedTuple):
    answer: Callable[[cfdb.Recommender, Any], Rows]
    takes: type[parameters.Parameters]
    row: type


QUERIES = {
    "/recommend": Query(recommend, parameters.Recommend, replies.Recommended),
    "/similar": Query(similar, parameters.Similar, replies.Neighbor),
    "/trending": Query(trending, parameters.Trending, replies.Trend),
    "/audience": Query(audience, parameters.Audience, replies.Prospect),
    "/explain": Query(explain, parameters.Explain, replies.Reason),
    "/predict": Query(predict, parameters.Predict, replies.Prediction),
}
