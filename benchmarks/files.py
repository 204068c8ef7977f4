"""File to file: loading, refreshing and predicting, and the largest sizes."""

import sys
import zlib
from functools import partial

import pandas as pd
import surprise

import cfdb
from benchmarks.datasets import SMALL, Datasets
from benchmarks.harness import best_of, duration, faster, memory, row, run, run_cfdb, within
from benchmarks.kernels import item_cosine

_BARE_LOAD = """
import duckdb, sys
with duckdb.connect(sys.argv[1]) as connection:
    connection.execute(f"CREATE TABLE ratings AS FROM '{sys.argv[2]}'")
"""


def refresh(data: Datasets) -> None:
    source, path = data.csv("m25"), data.fresh_path("m25")
    bare = best_of(
        lambda: run(sys.executable, "-c", _BARE_LOAD, data.fresh_path("bare"), source), 10
    )
    data.fresh_path("bare")
    load = run_cfdb(path, "load", source)
    within("`cfdb load`, m25 as CSV", load.seconds, "bare CREATE TABLE AS", bare.seconds, 4)
    row("`cfdb load`, m25, peak memory", f"{load.gigabytes:.2f} GB")
    peer = item_cosine(data, "m25")[1]
    data.database(SMALL).refresh(force=True)  # Compiles the kernels.
    built = run_cfdb(path, "refresh")
    within("`cfdb refresh`, m25", built.seconds, "the fastest peer's kernel", peer, 1)
    memory("`cfdb refresh`, m25", built.gigabytes, 2.5)
    row("`cfdb refresh`, m25, nothing changed", duration(run_cfdb(path, "refresh").seconds))


def predict(data: Datasets) -> None:
    ratings = pd.read_csv(data.csv(SMALL), dtype={0: str, 1: str}).iloc[:, :3]
    held = (ratings.userId + "|" + ratings.movieId).map(
        lambda key: zlib.crc32(key.encode()) % 5 == 0
    )
    train, test = ratings[~held], ratings[held]
    db = cfdb.connect(data.fresh_path("predict"))
    db.load(train)

    def ours(model: str, **settings: object) -> pd.Series:
        db.refresh(model, force=True, **settings)
        return db.predict_many(test, model).prediction

    def with_surprise() -> list[float]:
        options = {"name": "pearson_baseline", "user_based": False}
        peer = surprise.KNNBaseline(sim_options=options, verbose=False)
        reader = surprise.Reader(rating_scale=(0.5, 5))
        peer.fit(surprise.Dataset.load_from_df(train, reader).build_full_trainset())
        return [peer.predict(*pair).est for pair in zip(test.userId, test.movieId, strict=True)]

    def rmse(predictions: object) -> str:
        return f"RMSE {((test.rating - predictions) ** 2).mean() ** 0.5:.3f}"

    theirs, expected = best_of(with_surprise)
    peer = f"Surprise KNNBaseline ({rmse(expected)})"
    seconds, found = best_of(partial(ours, "default"), seconds=8)
    faster(f"refresh and predict a fifth of {SMALL} ({rmse(found)})", seconds, peer, theirs, 10)
    same = {
        "metric": "pearson_baseline",
        "k": "all",
        "predict_k": 40,
        "damping": 0,
        "min_overlap": 1,
    }
    seconds, found = best_of(partial(ours, "same", **same), seconds=12)
    agreeing = (abs(found - expected) < 0.001).mean()
    faster(
        f"the same with Surprise's settings ({agreeing:.1%} equal)",
        seconds,
        "Surprise",
        theirs,
        None,
    )


def scale(data: Datasets) -> None:
    data.database(SMALL).refresh(force=True)  # These compile the kernels.
    data.database(SMALL).recommend_many()
    totals = {}
    for name in ("m25", "m100"):
        path = data.fresh_path(name)
        commands = (("load", data.csv(name)), ("refresh",), ("recommend", "--all", "--store"))
        runs = [run_cfdb(path, *command) for command in commands]
        totals[name] = sum(step.seconds for step in runs)
        row(
            f"load, refresh, store everyone's top 10, {name}",
            " + ".join(duration(step.seconds) for step in runs),
        )
    # m100 has four times m25's pairs; a quarter more is allowed for sorting and spilling.
    within("the three together, m100", totals["m100"], "4 × m25", 4 * totals["m25"], 1.25)
    memory("the three, m100", max(step.gigabytes for step in runs), 10)
    data.fresh_path("m100")
    load = run_cfdb(data.fresh_path("m250"), "load", data.csv("m250"))
    row("`cfdb load`, ten times m25, peak memory", f"{load.gigabytes:.2f} GB")
    data.fresh_path("m250")
