"""Loading, refreshing and the other long jobs, beside a peer or beside a refresh."""

import zlib
from functools import partial

import pandas as pd
import surprise

import cfdb
from benchmarks.datasets import SMALL, Datasets
from benchmarks.harness import alone, faster, once, race, relative, run_cfdb, run_script
from benchmarks.kernels import item_cosine

_REFRESH_SECONDS = 30
_BARE_LOAD = """
import duckdb, sys
with duckdb.connect(sys.argv[1]) as connection:
    connection.execute(f"CREATE TABLE ratings AS FROM '{sys.argv[2]}'")
"""
_SOME_PAIRS = """
    SELECT user_id, lag(item_id, 50, item_id) OVER () AS item_id
    FROM (FROM ratings USING SAMPLE 100000 (reservoir, 0))
"""


def commands(data: Datasets) -> None:
    """Loading and refreshing m25, as whole commands"""
    data.copy(SMALL).refresh(force=True)  # Compiles the kernels.
    source, path = data.csv("m25"), data.fresh_path("commands")
    bare = run_script(_BARE_LOAD, data.fresh_path("bare"), source)
    data.fresh_path("bare")
    relative("`cfdb load`", run_cfdb(path, "load", source), "DuckDB's `CREATE TABLE AS`", bare)
    peer, seconds = item_cosine(data, "m25").peer
    relative("`cfdb refresh`", run_cfdb(path, "refresh"), f"{peer}'s kernel alone", seconds)
    alone("`cfdb refresh` when nothing has changed", run_cfdb(path, "refresh"))
    data.fresh_path("commands")


def jobs(data: Datasets) -> None:
    """Other jobs on m25, beside a refresh"""
    for name in (SMALL, "m25"):  # The small round compiles the kernels.
        db = data.copy(name)
        pairs = db.sql(_SOME_PAIRS)
        work = {
            "`recommender()`": db.recommender,
            "`predict_many` of 100,000 pairs": partial(db.predict_many, pairs),
            "`evaluate`, one cut": partial(db.evaluate, "default", cutoff=_late_date(db)),
        }
        for task in ("next", "together", "again"):
            work[f"a refresh for the task `{task}`"] = partial(db.refresh, task, task=task)
        refreshes = {
            recency: partial(db.refresh, "default", recency=recency, force=True)
            for recency in ("off", "on")
        }
        timeless, refresh = (each.seconds for each in race(refreshes, _REFRESH_SECONDS).values())
        if name != SMALL:
            relative("a refresh", refresh, "one with `recency` off", timeless)
        for label, job in work.items():
            seconds = once(job).seconds
            if name != SMALL:
                relative(label, seconds, "a refresh", refresh)


def _late_date(db: cfdb.Database) -> str:
    return str(db.sql("SELECT approx_quantile(rated_at, 0.95) AS late FROM ratings").late[0].date())


def predict(data: Datasets) -> None:
    """Predicting a fifth of ml-latest-small from the rest"""
    ratings = pd.read_csv(data.csv(SMALL), dtype={0: str, 1: str}).iloc[:, :3]
    held = (ratings.userId + "|" + ratings.movieId).map(
        lambda key: zlib.crc32(key.encode()) % 5 == 0
    )
    train, test = ratings[~held], ratings[held]
    db = cfdb.connect(data.fresh_path("predict"))
    db.load(train)

    def ours() -> pd.Series:
        db.refresh(force=True)
        return db.predict_many(test).prediction

    def with_surprise() -> list[float]:
        options = {"name": "pearson_baseline", "user_based": False}
        peer = surprise.KNNBaseline(sim_options=options, verbose=False)
        reader = surprise.Reader(rating_scale=(0.5, 5))
        peer.fit(surprise.Dataset.load_from_df(train, reader).build_full_trainset())
        return [peer.predict(*pair).est for pair in zip(test.userId, test.movieId, strict=True)]

    def rmse(predictions: object) -> str:
        return f"RMSE {((test.rating - predictions) ** 2).mean() ** 0.5:.3f}"

    ours()  # Compiles the kernels.
    found, expected = race({"cfdb": ours, "Surprise": with_surprise}).values()
    peer = f"Surprise's KNNBaseline ({rmse(expected.result)})"
    faster(f"refresh and predict ({rmse(found.result)})", found.seconds, peer, expected.seconds)
