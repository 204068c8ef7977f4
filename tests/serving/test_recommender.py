"""The snapshot in memory: that it agrees with SQL, and that it is safe to share."""

import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pytest

import cfdb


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
