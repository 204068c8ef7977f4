"""Predicted ratings: by hand, and against Surprise."""

import zlib

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import cfdb

# With p, q has cosine 20 / (4 · √41) and r has 4 / (4 · √5).
RATINGS = {"p": {"X": 4}, "q": {"X": 4, "Y": 5}, "r": {"X": 1, "Y": 2}, "s": {"Z": 3}}
NEAR, FAR, GLOBAL_MEAN = 4 / 41**0.5, 1 / 5**0.5, 19 / 6


def test_the_textbook_weighted_mean(rated):
    # Cosines with p are 20 / 25 = .8 and 2 / 5 = .4.
    ratings = {"p": {"X": 1}, "q": {"X": 20 / 3, "Y": 5}, "r": {"X": 2, "Y": 2, "Z": 17**0.5}}
    db = rated(ratings, by="user", shrink=0, baseline="none")
    assert list(db.similar_users("p").similarity) == approx([0.8, 0.4])
    assert db.predict("p", "Y") == approx((0.8 * 5 + 0.4 * 2) / 1.2)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"baseline": "none", "predict_k": 1}, 5),
        ({"baseline": "none", "damping": 1}, (NEAR * 5 + FAR * 2) / (NEAR + FAR + 1)),
        ({"baseline": "mean"}, 4 + (NEAR * 0.5 + FAR * 0.5) / (NEAR + FAR + 0.5)),
        ({"baseline": "none", "damping": 50}, 1),  # Clipped to the lowest rating.
    ],
)
def test_a_prediction_follows_its_formula(rated, settings, expected):
    assert rated(RATINGS, by="user", shrink=0, **settings).predict("p", "Y") == approx(expected)


@pytest.mark.parametrize(
    ("baseline", "pair", "expected"),
    [
        ("none", ("p", "Z"), GLOBAL_MEAN),
        ("mean", ("p", "Z"), 3),
        ("mean", ("p", "unknown"), GLOBAL_MEAN),
        ("bias", ("nobody", "unknown"), GLOBAL_MEAN),
    ],
)
def test_with_no_support_the_prediction_is_the_baseline(rated, baseline, pair, expected):
    assert rated(RATINGS, baseline=baseline).predict(*pair) == approx(expected)


def test_an_explanation_adds_up_to_the_distance_from_the_baseline(rated):
    db = rated(RATINGS, by="user", shrink=0, baseline="mean")
    reasons = db.explain_prediction("p", "Y")
    assert reasons[["neighbor_id", "rating", "weight"]].values.tolist() == [
        ["q", 5, approx(0.5)],
        ["r", 2, approx(0.5)],
    ]
    assert 4 + reasons.contribution.sum() == approx(db.predict("p", "Y"))


def test_many_pairs_keep_their_order_repeats_and_index(rated, cli, tmp_path):
    db = rated(RATINGS, by="user", shrink=0, baseline="none", predict_k=1)
    pairs = pd.DataFrame({"Movie": ["Y", "Y", "X", "Y"], "userId": ["p", "nobody", "r", "p"]})
    found = db.predict_many(pairs.set_axis([9, 7, 5, 3]))
    assert found.prediction.to_dict() == approx({9: 5, 7: GLOBAL_MEAN, 5: 4, 3: 5})
    assert list(found.support) == [1, 0, 1, 1]
    pairs.rename(columns={"userId": "who"}).to_csv(tmp_path / "pairs.csv", index=False)
    options = ("--pairs", tmp_path / "pairs.csv", "--user", "who", "--format", "json")
    printed = cli(db, "predict", *options).rows()
    assert printed == found.to_dict("records")


def test_ranking_by_rating_orders_by_the_unclipped_value(rated):
    ratings = {"p": {"X": 5}, "q": {"X": 1, "A": 4, "B": 5, "C": 2}}
    found = rated(ratings, by="user", baseline="mean", damping=0, rank_by="rating").recommend("p")
    assert list(found.item_id) == ["B", "A", "C"]
    assert list(found.score) == approx([5, 5, 4])  # 5 + 2, 5 + 1 and 5 − 1


@pytest.mark.parametrize("metric", ["bm25", "walk", "ease"])
def test_a_ranking_metric_says_that_it_predicts_nothing(rated, metric):
    with pytest.raises(cfdb.Error, match="predicts no ratings"):
        rated(RATINGS, metric=metric).predict("p", "Y")


@pytest.fixture(scope="module")
def holdout(shared_data, tmp_path_factory):
    ratings = pd.read_csv(shared_data / "ml-latest-small" / "ratings.csv", dtype={0: str, 1: str})
    ratings = ratings.iloc[:, :3]
    pairs = ratings.userId + "|" + ratings.movieId
    held = pairs.map(lambda pair: zlib.crc32(pair.encode()) % 5 == 0)
    db = cfdb.connect(tmp_path_factory.mktemp("holdout") / "db")
    db.load(ratings[~held])
    return db, ratings[~held], ratings[held]


def test_the_default_model_beats_surprises_best_rmse_on_movielens(holdout):
    db, _, test = holdout
    db.refresh("default")
    assert np.sqrt(((db.predict_many(test).prediction - test.rating) ** 2).mean()) < 0.847


@pytest.mark.parametrize(
    ("algorithm", "name", "settings"),
    [
        ("KNNBasic", "msd", {"by": "user", "metric": "msd", "baseline": "none"}),
        ("KNNBasic", "cosine", {"by": "user", "metric": "cosine_corated", "baseline": "none"}),
        ("KNNWithMeans", "pearson", {"by": "user", "metric": "correlation", "baseline": "mean"}),
        ("KNNBaseline", "pearson_baseline", {"metric": "pearson_baseline", "shrink": 100}),
    ],
)
def test_predictions_equal_those_of_surprise(holdout, algorithm, name, settings):
    surprise = pytest.importorskip("surprise")
    db, train, test = holdout
    # Surprise breaks ties at its k by file order, so k is small only where ties are rare.
    k = 40 if name == "pearson_baseline" else 10_000
    options = {"name": name, "user_based": "by" in settings}
    peer = getattr(surprise, algorithm)(k=k, sim_options=options, verbose=False)
    data = surprise.Dataset.load_from_df(train, surprise.Reader(rating_scale=(0.5, 5)))
    peer.fit(data.build_full_trainset())
    test = test[test.movieId.isin(train.movieId)].iloc[::7]
    expected = [peer.predict(*pair).est for pair in zip(test.userId, test.movieId, strict=True)]
    db.refresh(
        name, **{"k": "all", "predict_k": k, "shrink": 0, "min_overlap": 1, "damping": 0} | settings
    )
    assert (abs(db.predict_many(test, name).prediction - expected) < 0.001).mean() >= 0.995
