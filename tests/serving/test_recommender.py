"""The snapshot in memory: that it agrees with SQL, and that it is safe to share."""

import multiprocessing
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pandas as pd
import pytest
from pytest import approx

import cfdb

MODELS = [
    ("rating", {}),
    ("rating", {"via": "history", "metric": "pearson", "min_overlap": 1}),
    ("rating", {"by": "user"}),
    ("rating", {"metric": "ease", "ridge": 2}),
    ("rating", {"metric": "walk", "via": "history", "neutral": 1.1}),
    ("rating", {"rank_by": "rating"}),
    ("rating", {"rank_by": "rating", "via": "history", "baseline": "none", "predict_k": 2}),
    ("rating", {"rank_by": "rating", "by": "user", "baseline": "mean", "predict_k": 2}),
    ("count", {}),
    ("count", {"weight": "raw", "metric": "bm25", "via": "history"}),
    ("count", {"by": "user", "weight": "binary", "metric": "jaccard"}),
]


def as_rows(frame):
    return [
        (row.item_id, None if pd.isna(row.score) else approx(row.score, rel=1e-12), row.source)
        for row in frame.itertuples()
    ]


@pytest.mark.parametrize(("feedback", "settings"), MODELS)
def test_its_answers_are_those_of_sql(tmp_path, feedback, settings):
    rng = random.Random(str(settings))
    users, items = [f"u{n}" for n in range(25)], [str(n) for n in range(90)]
    values = [-1, 0, 1, 1, 2, 7] if feedback == "count" else [0, 1, 2.5, 3.3, 4, 5, 5]

    def draw(count):
        return [(rng.choice(users), rng.choice(items), rng.choice(values)) for _ in range(count)]

    db = cfdb.connect(tmp_path / "db")
    db.load(pd.DataFrame(draw(300), columns=["user", "item", "rating"]), feedback=feedback)
    db.refresh(k=5, **settings)
    # The file moves on from its model: new ids, repeats, blanks, deletions and a catalogue.
    users.append("newcomer")
    items.append("novelty")
    later = [*draw(60), ("u1", "3", None), ("u2", "novelty", 5)]
    with duckdb.connect(db.path) as connection:
        connection.executemany("INSERT INTO ratings VALUES (?, ?, ?, NULL)", later)
        connection.execute("DELETE FROM ratings WHERE user_id = 'u3' OR item_id = '4'")
    db.load_items(pd.DataFrame({"item": items[:9], "available": [False, True, True] * 3}))

    live = db.recommender()
    for user in [*rng.sample(users, 6), "u1", "u3", "nobody"]:
        filters = {
            "n": rng.choice([1, 4, 200]),
            "among": rng.choice([None, None, rng.sample(items, 40)]),
            "exclude": rng.sample(items, rng.choice([0, 9])),
        }
        flags = {"include_seen": rng.random() < 0.3, "fill": rng.random() < 0.6}
        expected = as_rows(db.recommend(user, **filters, **flags))
        assert live.recommend(user, **filters, **flags) == expected
        assert as_rows(live.recommend_many([user], **filters, **flags)) == expected
        if settings.get("by") != "user":
            cart = rng.sample(items, 2)
            expected = as_rows(db.recommend_for_items(cart, **filters, **flags))
            assert live.recommend_for_items(cart, **filters, **flags) == expected
            similar = db.similar_items(cart[0], **filters).drop(columns="rank")
            assert live.similar_items(cart[0], **filters) == list(similar.itertuples(index=False))

    recent = {item: rng.choice(values) for item in [*rng.sample(items[5:80], 3), "3"]}
    for item, value in recent.items():
        db.rate("u1", item, value)
    assert live.recommend("u1", 30, recent=recent) == as_rows(db.recommend("u1", 30))


def test_recent_ids_count_as_in_a_cart(shop):
    live = shop.recommender()
    assert live.recommend("u5", recent=["B", "unknown"]) == live.recommend("u1")
    assert live.recommend("nobody", recent=["B"]) == live.recommend_for_items(["B"])


def test_it_holds_no_lock_and_changes_only_on_reload(shop):
    live = shop.recommender()
    assert not live.reload()
    with duckdb.connect(shop.path) as connection:
        connection.execute("INSERT INTO ratings (user_id, item_id) VALUES ('u5', 'B')")
        assert live.recommend("u5")[0].item_id == "B"
    assert live.reload()
    assert live.recommend("u5")[0].item_id == "C"


def test_a_failed_reload_leaves_it_serving(shop):
    live = shop.recommender()
    shop.drop("default")
    with pytest.raises(cfdb.Error, match="no model"):
        live.reload()
    assert live.recommend("u5")[0].item_id == "B"


BEST = {"u1": "C", "u2": "D", "u3": "B", "u4": "C", "u5": "B", "u6": "A"}


def test_threads_get_their_own_answers_during_writes_and_reloads(shop):
    live = shop.recommender()

    def work(user):
        shop.rate(f"visitor of {user}", "E")
        live.reload()
        return {live.recommend(user)[0].item_id for _ in range(300)} | {
            shop.recommend(user).item_id[0]
        }

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, list(BEST) * 2)) == [{item} for item in BEST.values()] * 2
    assert len(shop.sql("FROM ratings WHERE user_id LIKE 'visitor%'")) == 12


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_works_even_while_another_thread_queries(shop):
    live = shop.recommender()
    live.recommend_many()

    def child():
        shop.rate("child", "A")
        assert live.reload()
        assert live.recommend("child")[0].item_id == shop.recommend("child").item_id[0] == "B"
        assert len(live.recommend_many(["u1"])) == 3

    with ThreadPoolExecutor(1) as pool:
        queries = pool.map(shop.recommend, ["u1"] * 10)
        process = multiprocessing.get_context("fork").Process(target=child)
        process.start()
        process.join(60)
        assert process.exitcode == 0
        assert {found.item_id[0] for found in queries} == {"C"}


def test_a_forked_child_exits_cleanly_and_the_application_keeps_its_own_tables(shop):
    script = f"""
import cfdb, duckdb, os, sys
duckdb.sql("CREATE TABLE mine AS SELECT 7")
db = cfdb.connect({str(shop.path)!r})
db.status()
if not os.fork():
    sys.exit(len(db.recommend("u1")))
print(os.waitstatus_to_exitcode(os.wait()[1]), duckdb.sql("FROM mine").fetchall())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "3 [(7,)]\n"
