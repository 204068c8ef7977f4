"""Calls of the stored macros, as SQL text, for Python and the command line alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import duckdb

from cfdb.errors import Error
from cfdb.ids import as_id, as_ids
from cfdb.store.quoting import literal

DEFAULT_MODEL = "default"
_LONGEST_LIST = 2**31


def list_size(n: Any) -> int:
    if not hasattr(n, "__index__") or n < 1:
        raise Error(f"n must be a whole number of at least 1, not {n!r}.")
    return int(n) if n < _LONGEST_LIST else _LONGEST_LIST


def matching_items(where: str) -> str:
    """The query for the ids of the catalogue's items that meet a SQL condition."""
    try:
        duckdb.SQLExpression(where)  # One expression, so it cannot reach past its brackets.
    except (duckdb.Error, TypeError) as error:
        cause = str(error).splitlines()[0]
        raise Error(
            f"where must be one SQL condition on items, such as price < 10. {cause}"
        ) from None
    return f"SELECT item_id::VARCHAR AS item_id FROM items WHERE ({where}\n)"


@dataclass(frozen=True)
class Filters:
    """What a list may hold, and the model that it comes from."""

    n: int = 10
    model: str = DEFAULT_MODEL
    among: Any = None
    exclude: Any = None
    where: str | None = None
    include_seen: bool = False
    fill: bool = True

    def arguments(self) -> str:
        """The named arguments that every list takes."""
        among = literal(None if self.among is None else as_ids(self.among))
        if self.where is not None:
            also = "" if self.among is None else f"WHERE item_id IN (SELECT unnest({among}))"
            among = f"array(FROM ({matching_items(self.where)}) {also})"
        exclude = literal(as_ids([] if self.exclude is None else self.exclude))
        limits = f'n := {list_size(self.n)}, among := {among}, "exclude" := {exclude}'
        return f"{_model(self.model)}, {limits}"

    def recommending(self) -> str:
        flags = f"include_seen := {bool(self.include_seen)}, fill := {bool(self.fill)}"
        return f"{self.arguments()}, {flags}"


def recommend(user: Any, filters: Filters) -> str:
    return f"FROM recommend({literal(as_id(user))}, {filters.recommending()})"


def recommend_each(users: Sequence[str], filters: Filters) -> str:
    """The lists of a few users, in their order, with user_id."""
    lists = " UNION ALL ".join(
        f"SELECT {place} AS place, {literal(user)} AS user_id, * {recommend(user, filters)}"
        for place, user in enumerate(users)
    )
    return f"SELECT * EXCLUDE (place) FROM ({lists}) ORDER BY place, rank"


def recommend_for_items(ids: Any, filters: Filters) -> str:
    return f"FROM recommend_for_items({literal(as_ids(ids))}, {filters.recommending()})"


def similar(kind: str, given: Any, filters: Filters) -> str:
    """The neighbours of an `item` or a `user`."""
    if kind == "user" and filters.where is not None:
        raise Error("where filters items, and these neighbours are users.")
    return f"FROM similar_{kind}s({literal(as_id(given))}, {filters.arguments()})"


def about_pair(macro: str, user: Any, item: Any, model: str) -> str:
    """A call of `predict`, `explain` or `explain_prediction`."""
    return f'FROM "{macro}"({literal(as_id(user))}, {literal(as_id(item))}, {_model(model)})'


def predict_rows(table: str, model: str) -> str:
    """A prediction for each row of a table of ids, in its order."""
    return f"""
        SELECT asked.user_id, asked.item_id, prediction, support
        FROM (SELECT row_number() OVER () AS place, user_id, item_id FROM {table}) asked
        LEFT JOIN predict_pairs({literal(table)}, {_model(model)}) USING (user_id, item_id)
        ORDER BY place
    """


def stored(model: str) -> str:
    columns = "user_id, rank, item_id, score, source"
    return f"SELECT {columns} FROM recommendations WHERE model = {literal(model)} ORDER BY ALL"


def unrated(kind: str, ids: Any) -> str:
    """Those of some `user` or `item` ids that are in no rating."""
    listed = as_ids(ids)
    found = f"SELECT {kind}_id FROM ratings WHERE {kind}_id IN ({', '.join(map(literal, listed))})"
    first = " LIMIT 1" * (len(listed) == 1)  # Ratings are not sorted by item, so stop early.
    return f"SELECT unnest({literal(listed)}) EXCEPT ({found}{first}) ORDER BY 1"


def _model(name: str) -> str:
    return f"model := {literal(str(name))}"
