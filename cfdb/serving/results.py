"""The rows that answers from memory are made of. Their fields are the columns of SQL's."""

from typing import NamedTuple


class Recommendation(NamedTuple):
    item_id: str
    score: float | None
    source: str


class SimilarItem(NamedTuple):
    item_id: str
    similarity: float
    overlap: int


class SimilarUser(NamedTuple):
    user_id: str
    similarity: float
    overlap: int


class TrendingItem(NamedTuple):
    item_id: str
    score: float


class Prospect(NamedTuple):
    user_id: str
    score: float


class Reason(NamedTuple):
    neighbor_id: str | None
    similarity: float
    overlap: int | None
    rating: float | None
    weight: float
    contribution: float
    trend: float
    reason: str


class Prediction(NamedTuple):
    user_id: str
    item_id: str
    prediction: float
    support: int
