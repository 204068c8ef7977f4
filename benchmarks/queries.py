"""Answering: from memory, in SQL and from the command line, and every other feature's time."""

import random
import shutil
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

import duckdb
import numpy as np
from implicit.nearest_neighbours import CosineRecommender
from scipy import sparse

import cfdb
from benchmarks.datasets import SMALL, Datasets
from benchmarks.harness import CFDB, THREADS, best_of, duration, faster, latencies, row, run, within

_SAMPLE = 5_000


def some_users(db: cfdb.Database, count: int) -> list[str]:
    users = db.sql("SELECT DISTINCT user_id FROM ratings ORDER BY 1").user_id
    return random.Random(0).choices(list(users), k=count)


def percentiles(work: str, times: tuple[float, float]) -> str:
    return f"{work} (p99 {duration(times[1])})"


def serving(data: Datasets) -> None:
    for name in (SMALL, "m1", "m25"):
        db = data.database(name)
        live, default = db.recommender("history"), db.recommender()
        # implicit serves the same table and evidence, so that the lists can be compared.
        snapshot = live._state.snapshot
        peer = CosineRecommender(K=100, num_threads=THREADS)
        evidence = sparse.csr_matrix(snapshot.history.matrix)
        evidence = sparse.csr_matrix((evidence.data - 2.5, evidence.indices, evidence.indptr))
        peer.fit(evidence[:2], show_progress=False)
        peer.similarity = sparse.csr_matrix(snapshot.similarities, dtype=np.float64)
        peer.scorer = type(peer.scorer)(peer.similarity)
        users = some_users(db, _SAMPLE)
        requests = [(code, evidence[code]) for code in map(live._state.user_codes.get, users)]
        for user, request in zip(users[:200], requests, strict=False):
            scores = peer.recommend(*request)[1]
            found = [item.score for item in live.recommend(user, fill=False)]
            assert np.allclose(found, scores[scores > 1e-6][: len(found)], rtol=1e-4), user

        ours, theirs = (
            min(latencies(*race) for _ in range(3))
            for race in (
                (live.recommend, users),
                (lambda ask, peer=peer: peer.recommend(*ask), requests),
            )
        )
        label = percentiles(f"`Recommender.recommend`, via history, {name}", ours)
        faster(label, ours[0], percentiles("implicit", theirs), theirs[0], 2)
        ours = latencies(default.recommend, users)
        row(percentiles(f"the same, default model, {name}", ours), duration(ours[0]))
        everyone = partial(peer.recommend, np.arange(evidence.shape[0]), evidence)
        live.recommend_many(users[:1])
        seconds = best_of(live.recommend_many).seconds
        faster(
            f"`recommend_many`, via history, {name}",
            seconds,
            "implicit",
            best_of(everyone).seconds,
            4,
        )
        row(f"the same, default model, {name}", duration(best_of(default.recommend_many).seconds))


def sql(data: Datasets) -> None:
    times = {}
    for name in (SMALL, "m25"):
        db = data.database(name)
        calls = [f"FROM recommend('{user}')" for user in some_users(db, 300)]
        with duckdb.connect(db.path, read_only=True) as connection:
            times[name] = latencies(lambda call, c=connection: c.execute(call).fetchall(), calls)
    label, baseline = (
        percentiles("`recommend()` in SQL, m25", times["m25"]),
        percentiles(SMALL, times[SMALL]),
    )
    within(label, times["m25"][0], baseline, times[SMALL][0], 3)

    imports = latencies(
        lambda _: run(sys.executable, "-c", "import click, duckdb, sqlalchemy"), range(20)
    )
    for name in (SMALL, "m25"):
        db = data.database(name)
        ours = latencies(partial(run, *CFDB, "--db", db.path, "recommend"), some_users(db, 20))
        label = percentiles(f"`cfdb recommend USER`, {name}", ours)
        within(label, ours[0], "importing Click, DuckDB and SQLAlchemy", imports[0], 2)


def features(data: Datasets) -> None:
    """Each other feature, as its time on the small input and on m25. None has a peer."""
    times: dict[str, list[str]] = {}
    for name in (SMALL, "m25"):
        db = cfdb.connect(shutil.copy(data.database(name).path, data.fresh_path("features")))
        for feature, work in _features(db, data):
            times.setdefault(feature, []).append(duration(best_of(work, seconds=1).seconds))
    for feature, (small, large) in times.items():
        row(feature, f"{small} small, {large} m25")


def _features(db: cfdb.Database, data: Datasets) -> Iterator[tuple[str, Any]]:
    [user] = some_users(db, 1)
    item, other = db.recommend(user, 2).item_id
    pairs = db.sql("SELECT user_id, item_id FROM ratings USING SAMPLE 100000 (reservoir, 0)")
    calls = {
        "recommend_for_items": ([item, other],),
        "similar_items": (item,),
        "explain": (user, item),
        "predict": (user, item),
        "explain_prediction": (user, item),
    }

    with duckdb.connect(db.path, read_only=True) as connection:
        for macro, given in calls.items():
            query = f'FROM "{macro}"({", ".join(map(repr, given))})'
            yield f"`{macro}()` in SQL", lambda query=query: connection.execute(query).fetchall()
    command = partial(run, *CFDB, "--db", db.path)
    yield from {
        "`db.recommend`": partial(db.recommend, user),
        **{f"`db.{name}`": partial(getattr(db, name), *given) for name, given in calls.items()},
        "`db.predict_many`, 100,000 pairs": partial(db.predict_many, pairs),
        "`db.recommender`": db.recommender,
        "`db.rate`": partial(db.rate, user, item, 4),
        "`db.publish` to a path": partial(db.publish, data.fresh_path("copy")),
        "`cfdb similar`": partial(command, "similar", item),
        "`cfdb explain`": partial(command, "explain", user, other),
        "`cfdb predict`": partial(command, "predict", user, other),
        "`cfdb status`": partial(command, "status"),
        "`cfdb recommend --all --output`": partial(
            command, "recommend", "--all", "-o", data.folder / "all.csv"
        ),
        "`cfdb evaluate`": partial(command, "evaluate", "default"),
        "`cfdb forget`": partial(command, "forget", user),
    }.items()
