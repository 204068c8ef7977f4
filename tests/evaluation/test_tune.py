import logging

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import cfdb
from cfdb.evaluation import candidates, clock, tune
from cfdb.evaluation.candidates import FAMILIES, Family, Space
from cfdb.evaluation.exam import Rules
from cfdb.evaluation.folds import Fold, make_folds
from cfdb.evaluation.splits import read_stored
from cfdb.kernels.workers import Workers
from cfdb.model.fitting import Fitter
from cfdb.settings import remember

# No search here comes near it, so none depends on the machine's speed.
AMPLE = 100_000


def planted(tmp_path, value):
    """Four groups of users, each of which mostly picks, and likes, its own items."""
    random = np.random.default_rng(0)
    own = np.arange(120)[:, None] % 4 == np.arange(60) % 4
    users, items = np.nonzero(random.random(own.shape) < np.where(own, 0.6, 0.1))
    values = np.where(own[users, items], 4, 1) + random.integers(0, 2, len(users))
    db = cfdb.connect(tmp_path / f"{value}.duckdb")
    db.load(pd.DataFrame({"user": users, "item": items, value: values}))
    return db


@pytest.fixture
def db(tmp_path):
    return planted(tmp_path, "rating")


def stored(db):
    with db._file.reading() as connection:
        return read_stored(connection, None)


def folds_of(db, share=1):
    return make_folds(stored(db), "ndcg", Rules(10, None, 0), False, share, Workers(1))


@pytest.fixture
def pretend(monkeypatch):
    """Makes scores a function of the settings, and each take a second of a pretended clock."""

    def use(score):
        now = [0.0]

        def timed(fold, settings, neighbors):
            now[0] += 1
            return score(settings)

        monkeypatch.setattr(clock, "monotonic", lambda: now[0])
        monkeypatch.setattr(Fold, "score", timed)
        return now

    return use


@pytest.mark.parametrize(("goal", "sign"), [("ndcg", 1), ("rmse", -1)])
def test_the_winner_is_built_and_scores_what_the_leaderboard_says(db, monkeypatch, goal, sign):
    monkeypatch.setattr("cfdb.evaluation.folds._ENOUGH_PAIRS", 1)
    db.refresh()
    result = db.tune(goal=goal, budget=AMPLE)
    scores = db.evaluate().set_index("model")[goal]
    assert scores["tuned"] == approx(result.leaderboard[goal][0])
    assert sign * scores["tuned"] > sign * scores["default"]
    assert (sign * result.leaderboard[goal]).is_monotonic_decreasing
    assert db.sql("FROM models WHERE model = 'tuned'")["metric"][0] == result.settings["metric"]


@pytest.mark.parametrize("value", ["rating", "quantity"])
def test_every_step_from_every_start_is_a_valid_model(tmp_path, value):
    space = Space(stored(planted(tmp_path, value)).history)
    for family in (*FAMILIES["ndcg"], *FAMILIES["rmse"]):
        steps = [named for _, named in space.steps(family.start, family)]
        assert len({space.settings(remember({}, named)) for named in steps}) == len(steps) > 0


def test_the_search_climbs_to_a_distant_best(db, pretend):
    pretend(lambda s: 1 - abs(s.shrink - 300) / 1e4 - s.k / 1e5 - (s.metric != "bm25") / 20)
    found = tune(db._file, budget=AMPLE).settings
    assert found == {"metric": "bm25", "shrink": 300, "k": 10}


def test_the_search_ends_with_its_budget(db, pretend):
    now = pretend(lambda settings: settings.k)
    tune(db._file, budget=30)
    assert now == [29]  # The rest is kept for the final build.


def test_ctrl_c_builds_the_best_so_far(db, pretend, caplog):
    def score(settings):
        if settings.metric == "blend":
            raise KeyboardInterrupt
        return 1 + (settings.metric == "sparse_ease")

    caplog.set_level(logging.INFO, "cfdb")
    pretend(score)
    assert db.tune("mine", budget=AMPLE).settings == {"metric": "sparse_ease"}
    assert "best so far" in caplog.text
    assert len(db.recommend(0, model="mine")) == 10


def test_what_does_not_fit_in_memory_is_skipped(db, pretend, monkeypatch):
    families = [Family({"metric": "cosine"}, ""), Family({"metric": "blend", "factors": 10**7}, "")]
    monkeypatch.setitem(candidates.FAMILIES, "ndcg", families)
    pretend(lambda settings: settings.k)
    assert tune(db._file, budget=AMPLE).settings == {"metric": "cosine"}


def test_a_fit_is_stopped_once_its_pace_shows_that_it_cannot_finish(pretend):
    now = pretend(None)
    timer = clock.Clock(100)
    timer.allow(30)
    timer.step("Solving", 1, 50)
    now[0] = 1
    timer.step("Solving", 3, 50)  # 47 steps of half a second are left.
    now[0] = 2
    with pytest.raises(clock.OutOfTime):
        timer.step("Solving", 4, 50)  # 46 steps of two thirds.


@pytest.mark.parametrize("metric", ["cosine", "ease", "blend"])
def test_a_smaller_k_is_cut_from_the_table_of_a_larger(db, monkeypatch, metric):
    fold = folds_of(db)[0]
    space = Space(fold.exam.train)
    small, large = (space.settings({"metric": metric, "k": k}) for k in (5, 20))
    expected = Fitter(fold.exam.train, Workers(1)).neighbors(small)
    fold.neighbors(large)
    monkeypatch.delattr(Fitter, "neighbors")
    assert (fold.neighbors(small) != expected).nnz == 0


def test_small_data_is_scored_on_five_folds_that_hold_out_each_pair_once(db):
    held = [len(fold.exam.rated.users) for fold in folds_of(db)]
    assert (len(held), sum(held)) == (5, stored(db).history.matrix.nnz)


def test_a_sample_judges_only_the_users_that_it_trains_on(db):
    exam = folds_of(db, share=0.5)[0].exam
    trained = np.flatnonzero(np.diff(exam.train.matrix.indptr))
    assert 40 < len(trained) < 80
    assert set(exam.users) <= set(trained)


def test_the_command_shows_the_leaders(shop, cli):
    result = cli(shop, "tune", "mine", "--budget", 1, "--format", "json")
    assert list(result.rows()[0]) == ["rank", "ndcg", "splits", "settings"]
    assert "mine" in shop.status()["model"].tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"goal": "rmse"}, "Counts predict no ratings"),
        ({"goal": "speed"}, "ndcg | rmse"),
        ({"budget": -1}, "budget cannot be"),
        ({"relevant": 9}, "lower --relevant"),
    ],
)
def test_mistakes_name_their_cure(shop, options, message):
    with pytest.raises(cfdb.Error, match=message):
        shop.tune(**options)
