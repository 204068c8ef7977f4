"""One split with its right answers. It judges every list, with none of `evaluate`'s code."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

import cfdb

N = 10
_GAINS = 1 / np.log2(np.arange(N) + 2)
_LIKED_SHARE = 0.8
_MOST_USERS, _MOST_UNTIMED_USERS = 1_500, 8_000


class Outcome(NamedTuple):
    ndcg: float
    distinct_hits: int  # the items that were both listed and taken


class Problem:
    def __init__(self, past: pd.DataFrame, future: pd.DataFrame, repeats: bool = False) -> None:
        self.past, self.repeats = past, repeats
        self.user, self.users = pd.factorize(past["user"])
        self.item, self.items = pd.factorize(past["item"], sort=True)
        self.is_goal = self._is_goal(past)
        self.top_rating = past["rating"].max() if "rating" in past else None
        future = future[self._is_goal(future) & self.is_liked(future)]
        if not repeats:
            seen = pd.MultiIndex.from_frame(past.loc[self.is_goal, ["user", "item"]])
            future = future[~pd.MultiIndex.from_frame(future[["user", "item"]]).isin(seen)]
        self.relevant = future.groupby("user")["item"].agg(set)
        most = _MOST_USERS if "time" in past else _MOST_UNTIMED_USERS
        if len(self.relevant) > most:
            self.relevant = self.relevant.sample(most, random_state=0)
        # A user with no past has the code −1, which is the last and empty row of a matrix.
        self.judged = self.users.get_indexer(self.relevant.index)
        self._seen = self.matrix(self.is_goal * (not repeats))[self.judged].toarray() > 0

    @staticmethod
    def _is_goal(rows: pd.DataFrame) -> np.ndarray:
        return (
            (rows["event"] == "transaction").to_numpy()
            if "event" in rows
            else np.ones(len(rows), bool)
        )

    def is_liked(self, rows: pd.DataFrame) -> np.ndarray:
        if self.top_rating is None:
            return np.ones(len(rows), bool)
        return (rows["rating"] >= _LIKED_SHARE * self.top_rating).to_numpy()

    def matrix(self, values: Any) -> csr_matrix:
        """Users × items, with the sum of some values of the past's rows."""
        shape = len(self.users) + 1, len(self.items)
        return csr_matrix((np.asarray(values, np.float32), (self.user, self.item)), shape)

    def ages(self) -> np.ndarray:
        """For each row, the share of rows that are newer."""
        return 1 - self.past["time"].rank(pct=True).to_numpy()

    def judge_scores(self, scores: np.ndarray) -> Outcome:
        """`scores` has a row for each judged user, or one for all. Popularity settles ties."""
        scores = scores + np.bincount(self.item, self.is_goal) * 1e-13
        scores = np.where(self._seen, -np.inf, scores)
        best = np.argpartition(-scores, N, axis=1)[:, :N]
        order = np.argsort(-np.take_along_axis(scores, best, axis=1), axis=1)
        return self._judge(self.items.to_numpy()[np.take_along_axis(best, order, axis=1)])

    def judge_model(self, db: cfdb.Database, model: str) -> Outcome:
        rows = db.recommend_many(list(self.relevant.index), N, model=model)
        lists = rows.sort_values("rank").groupby("user_id")["item_id"].agg(list)
        return self._judge([lists.get(user, []) for user in self.relevant.index])

    def _judge(self, lists: Iterable[Sequence[str]]) -> Outcome:
        gains, found = [], set()
        for items, relevant in zip(lists, self.relevant, strict=True):
            hits = [item in relevant for item in items]
            gains.append(_GAINS[: len(hits)] @ hits / _GAINS[: len(relevant)].sum())
            found |= relevant.intersection(items)
        return Outcome(float(np.mean(gains)), len(found))
