"""cfdb's lists and predictions against its peers' on real data: python -m benchmarks.quality"""

import tempfile
import warnings
import zlib
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd
import surprise
from implicit import als, nearest_neighbours
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

import cfdb

NAMES = ("ml-latest-small", "online-retail", "movietweetings")
UNTUNED = ("walk", "ease", "sparse_ease", "blend")
N = 10


def read(data: Path, name: str) -> pd.DataFrame:
    """One row per pair: user, item, and a rating or a quantity."""
    if name == "online-retail":
        ids = {"CustomerID": str, "StockCode": str}
        lines = pd.read_csv(data / name / "online-retail.csv.gz", dtype=ids)
        totals = lines.groupby(list(ids), as_index=False)["Quantity"].sum()
        return totals.set_axis(["user", "item", "quantity"], axis=1).query("quantity > 0")
    layout: dict[str, Any] = {"names": ["user", "item", "rating", "time"], "dtype": str}
    if name == "movietweetings":
        rows = pd.read_csv(data / name / "ratings.dat", sep="::", engine="python", **layout)
    else:
        rows = pd.read_csv(data / name / "ratings.csv", header=0, **layout)
    return rows.drop(columns="time").astype({"rating": float})


def split(pairs: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Hold out the pairs whose CRC-32 is a multiple of 5, which no order or seed can change."""
    held = (pairs["user"] + "|" + pairs["item"]).map(lambda key: zlib.crc32(key.encode()) % 5 == 0)
    return pairs[~held], pairs[held]


class Lists:
    """Judges implicit's lists by the rules of `evaluate`, with none of its code."""

    def __init__(self, train: pd.DataFrame, test: pd.DataFrame) -> None:
        users, self.users = pd.factorize(train["user"])
        items, self.items = pd.factorize(train["item"], sort=True)
        values = train.iloc[:, 2].to_numpy(np.float32)
        if "rating" in train:
            test = test[test["rating"] >= 0.8 * values.max()]
            strengths = np.maximum(values - values.max() / 2, 0.01)
        else:
            values = strengths = np.log2(1 + values)
        self.values = csr_matrix((values, (users, items)))
        self.strengths = csr_matrix((strengths / strengths.mean(), (users, items)))
        self.relevant = test.groupby("user")["item"].agg(set)
        self.popular = np.argsort(-np.bincount(items), kind="stable")

    def ndcg(self, model: Any, matrix: csr_matrix) -> float:
        model.fit(matrix, show_progress=False)
        gains, ids, scores = 1 / np.log2(np.arange(N) + 2), self.items.to_numpy(), []
        ranked, strengths = model.recommend(np.arange(matrix.shape[0]), matrix, N)
        codes = self.users.get_indexer(self.relevant.index)
        for user, relevant in zip(codes, self.relevant, strict=True):
            seen = set(matrix[user].indices) if user >= 0 else set()
            own = ranked[user][strengths[user] > 0] if user >= 0 else []
            listed = dict.fromkeys([*own, *self.popular[: len(seen) + 2 * N]])
            hits = [ids[item] in relevant for item in listed if item not in seen][:N]
            scores.append(gains @ hits / gains[: len(relevant)].sum())
        return float(np.mean(scores))

    def nearest_neighbours(self) -> Iterator[float]:
        kinds = ("CosineRecommender", "TFIDFRecommender", "BM25Recommender")
        for kind, k in product(kinds, (20, 100, 500)):
            yield self.ndcg(getattr(nearest_neighbours, kind)(K=k), self.values.astype(float))

    def factorisation(self) -> Iterator[float]:
        for factors, (alpha, ridge) in product(
            (16, 64, 192), ((3, 10), (3, 30), (10, 60), (30, 150))
        ):
            confidences = alpha * self.strengths
            confidences.data += 1
            with threadpool_limits(1, "blas"):
                model = als.AlternatingLeastSquares(factors, ridge, random_state=0)
                yield self.ndcg(model, confidences)


def surprise_rmse(model: Any, train: pd.DataFrame, test: pd.DataFrame) -> float:
    reader = surprise.Reader(rating_scale=(train["rating"].min(), train["rating"].max()))
    model.fit(surprise.Dataset.load_from_df(train, reader).build_full_trainset())
    return surprise.accuracy.rmse(model.test(test.itertuples(index=False)), verbose=False)


def tuned(db: cfdb.Database, goal: str, budget: float) -> None:
    """Build the model named after the goal, from the training part alone."""
    winner = db.tune(goal, goal=goal, budget=budget).leaderboard["settings"][0]
    click.echo(f"{db.path.stem}, {goal}: {winner}", err=True)


def ranking_row(db: cfdb.Database, train: pd.DataFrame, test: pd.DataFrame) -> dict[str, Any]:
    for metric in UNTUNED:
        db.refresh(metric, metric=metric)
    ours = db.evaluate("default", *UNTUNED, "ndcg", test=test, n=N).set_index("model")["ndcg"]
    lists = Lists(train, test)
    peers = {
        "popular": ours["popular"],
        "implicit k-NN": max(lists.nearest_neighbours()),
        "implicit ALS": max(lists.factorisation()),
    }
    untuned = {f"`{name}`": ours[name] for name in ("default", *UNTUNED)}
    return peers | untuned | _verdict(ours["ndcg"], max(peers.values()))


def rating_row(db: cfdb.Database, train: pd.DataFrame, test: pd.DataFrame) -> dict[str, Any]:
    ours = db.evaluate("default", "rmse", test=test).set_index("model")["rmse"]
    similarity = {"name": "pearson_baseline", "user_based": False}
    models = {
        "Surprise KNNBaseline": surprise.KNNBaseline(sim_options=similarity, verbose=False),
        "Surprise SVD": surprise.SVD(random_state=0),
    }
    peers = {name: surprise_rmse(model, train, test) for name, model in models.items()}
    return peers | {"`default`": ours["default"]} | _verdict(ours["rmse"], min(peers.values()))


def _verdict(ours: float, best_peer: float) -> dict[str, str]:
    return {"`tune`": f"**{ours:.3f}**", "against the best peer": f"{ours / best_peer - 1:+.1%}"}


def print_table(title: str, rows: dict[str, dict[str, Any]]) -> None:
    columns = [title, *next(iter(rows.values()))]
    print(f"\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for name, row in rows.items():
        cells = (cell if isinstance(cell, str) else f"{cell:.3f}" for cell in row.values())
        print(f"| {name} | {' | '.join(cells)} |")


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(NAMES))
@click.option("--data", type=Path, default="../shared/data", help="Has a folder for each data set.")
@click.option("--budget", default=90.0, help="Seconds for each run of tune.")
def main(names: tuple[str, ...], data: Path, budget: float) -> None:
    """Compare on some data sets, or all of them, with nothing else running."""
    warnings.simplefilter("ignore")
    ranking, rating = {}, {}
    with tempfile.TemporaryDirectory() as folder:
        for name in names or NAMES:
            train, test = split(read(data, name))
            db = cfdb.connect(Path(folder, f"{name}.duckdb"))
            db.load(train)
            tuned(db, "ndcg", budget)
            ranking[name] = ranking_row(db, train, test)
            if "rating" in train:
                tuned(db, "rmse", budget)
                rating[name] = rating_row(db, train, test)
    print_table(f"nDCG@{N}", ranking)
    if rating:
        print_table("RMSE", rating)


if __name__ == "__main__":
    main()
