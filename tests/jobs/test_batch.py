"""Work that is done in memory gives what SQL gives."""

import json

import numpy as np
import pandas as pd
import pytest

import cfdb
from cfdb.database import answers
from cfdb.kernels.lookup import lookup_table
from cfdb.store.events import reading


@pytest.fixture
def rated(tmp_path):
    rng = np.random.default_rng(0)
    columns = {"user": rng.integers(40, size=900), "item": rng.integers(50, size=900)}
    db = cfdb.connect(tmp_path / "rated.duckdb")
    db.load(pd.DataFrame(columns | {"rating": rng.integers(1, 6, 900)}))
    return db


@pytest.mark.parametrize("settings", [{}, {"by": "user", "predict_k": 3, "baseline": "none"}])
def test_many_pairs_are_predicted_as_a_few_are(rated, settings, monkeypatch):
    rated.refresh(**settings)
    rated.rate("late", 3, 5)
    users = ["late", "nobody", 1, 2, 1] * 20
    pairs = pd.DataFrame({"user": map(str, users), "item": np.arange(100) * 7 % 55})
    in_sql = rated.predict_many(pairs)
    monkeypatch.setattr(answers, "_FEW_PAIRS", 0)
    pd.testing.assert_frame_equal(rated.predict_many(pairs), in_sql, rtol=1e-12)


def test_many_pairs_are_refused_by_a_model_that_only_ranks(rated, monkeypatch):
    rated.refresh(metric="bm25")
    monkeypatch.setattr(answers, "_FEW_PAIRS", 0)
    with pytest.raises(cfdb.Error, match="predicts no ratings"):
        rated.predict_many(pd.DataFrame({"user": [1], "item": [2]}))


@pytest.mark.parametrize("settings", [{}, {"by": "user"}, {"task": "again"}])
def test_the_audience_in_a_large_file_is_found_as_in_a_small_one(rated, settings, monkeypatch):
    rated.refresh(**settings)
    rated.rate("late", 3, 5)
    rated.rate("late", "just added", 5)
    in_sql = {item: rated.audience(item, 50) for item in (7, "just added", "unknown")}
    assert len(in_sql[7])
    monkeypatch.setattr(answers, "_FEW_RATINGS", 0)
    for item, expected in in_sql.items():
        pd.testing.assert_frame_equal(rated.audience(item, 50), expected, check_dtype=item == 7)


def test_ids_whose_hashes_are_equal_are_hashed_another_way(rated, monkeypatch):
    rated.refresh()
    usual, attempts = rated.recommend_many(), []

    def colliding_at_first(hashes):
        attempts.append(hashes)
        return lookup_table(np.append(hashes, hashes[0]) if len(attempts) % 2 else hashes)

    monkeypatch.setattr(reading, "lookup_table", colliding_at_first)
    pd.testing.assert_frame_equal(rated.recommend_many(), usual)
    assert attempts[0][0] != attempts[1][0]


def test_stored_lists_meet_ratings_and_blocks_by_hash_and_not_pair_by_pair(rated):
    rated.refresh()
    rated.store_recommendations()
    [plan] = rated.sql("EXPLAIN (FORMAT json) FROM recommendations").explain_value

    def joins_over_ratings(operator):
        if "JOIN" in operator["name"] and ".ratings" in json.dumps(operator):
            yield operator["name"].strip()
        for child in operator["children"]:
            yield from joins_over_ratings(child)

    assert set(joins_over_ratings(json.loads(plan)[0])) == {"HASH_JOIN"}
