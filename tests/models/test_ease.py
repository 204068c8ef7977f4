"""The fitted metrics, against their definitions in dense NumPy."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.sparse import csr_array

import cfdb
from cfdb.interactions.log import Interactions
from cfdb.interactions.vocabulary import Vocabulary
from cfdb.kernels.factors import item_factors
from cfdb.kernels.inverse import invert
from cfdb.kernels.workers import Workers
from cfdb.models.choosing import remember, resolve
from cfdb.models.fitting import fit_neighbors
from cfdb.models.kind import kinds
from cfdb.models.training import Training

FITTED_METRICS = ["ease", "sparse_ease", "blend"]


def bought(users, items, density=0.3):
    return (np.random.default_rng(0).random((users, items)) < density).astype(float)


def training(X, workers=None):
    users, items = map(Vocabulary.numbered, X.shape)
    rows, columns = np.nonzero(X)
    entries = {"item": columns, "value": X[rows, columns]}
    return Training(Interactions.of(users, items, "count", rows, entries), workers or Workers(2))


def settings(**named):
    return resolve(remember({}, named), "count")


def weights(X, **named):
    """A row for each list's owner."""
    return fit_neighbors(training(X), settings(**{"k": "all"} | named)).similarities.toarray()


def steck(X, ridges, user_weights=1):
    """B[j, i]: what item j counts for item i."""
    P = np.linalg.inv(X.T * user_weights @ X + np.eye(X.shape[1]) * ridges)
    return np.eye(len(P)) - P / P.diagonal()


def largest(rows, k):
    return rows * (abs(rows) >= np.sort(abs(rows))[:, [-k]])


@pytest.mark.parametrize("shape", [(60, 25), (25, 60), (450, 400), (400, 450)])
@pytest.mark.parametrize("ridge", [0.01, 20])
def test_ease_is_stecks_closed_form_on_binary_weights(shape, ridge):
    X = bought(*shape)
    counts = X * np.random.default_rng(1).integers(1, 9, shape)
    np.testing.assert_allclose(
        weights(counts, metric="ease", ridge=ridge), steck(X, ridge).T, atol=2e-5
    )


@pytest.mark.parametrize("via", ["candidate", "history"])
@pytest.mark.parametrize("metric", FITTED_METRICS)
def test_lists_keep_the_k_largest_in_size_after_overlap_rules(metric, via):
    X = bought(60, 25)
    overlaps = X.T @ X
    whole = weights(X, metric=metric, ridge=5, via="candidate")
    ruled = (whole if via == "candidate" else whole.T) * (overlaps >= 4) * overlaps / (overlaps + 2)
    cut = weights(X, metric=metric, ridge=5, via=via, k=5, min_overlap=4, shrink=2)
    assert cut == approx(largest(ruled, 5), abs=1e-6)


@pytest.mark.parametrize("metric", FITTED_METRICS)
def test_lists_are_best_first_with_their_overlaps(metric):
    X = bought(60, 25)
    [lists] = kinds()[metric].fit(training(X), settings(metric=metric, ridge=5))
    owners = np.repeat(lists.owners, lists.counts)
    assert lists.overlaps.tolist() == (X.T @ X)[owners, lists.ids].tolist()
    assert (np.diff(lists.similarities)[np.diff(owners) == 0] <= 0).all()
    assert lists.similarities.min() < 0
    assert (owners != lists.ids).all()


@pytest.mark.parametrize("metric", ["ease", "sparse_ease"])
def test_normalisation_weighs_users_and_items(metric):
    X = bought(80, 12, density=0.5)
    raters, rated = X.sum(0), X.sum(1)
    typical_raters, typical_rated = (np.exp(n @ np.log(n) / n.sum()) for n in (raters, rated))
    B = steck(X, 200 * (raters / typical_raters) ** 0.5, (rated / typical_rated) ** -0.75)
    B *= (raters[:, None] / raters) ** 0.2
    named = {"ridge": 200, "ridge_power": 0.5, "activity": 0.75, "popularity": 0.2}
    assert weights(X, metric=metric, **named) == approx(B.T, abs=3e-4)


def test_sparse_ease_regresses_each_item_on_its_nearest_alone():
    X = bought(200, 30)
    found = weights(X, metric="sparse_ease", pool=4, ridge=50, ridge_power=0, activity=0)
    for item, pool in enumerate(cfdb.nearest(X.T, k=4, missing=0).toarray() > 0):
        A = X[:, pool]
        expected = np.linalg.solve(A.T @ A + 50 * np.eye(4), A.T @ X[:, item])
        assert found[item, pool] == approx(expected, rel=0.01)
        assert not found[item, ~pool].any()


def test_blend_mixes_sparse_ease_with_factors():
    X = bought(60, 25)
    factors = item_factors(csr_array(X, dtype=np.float32), 4, 4, 2, Workers(1))
    low_rank = factors.candidate @ factors.history.T * (1 - np.eye(25))
    blended = weights(X, metric="blend", via="candidate", mix=0.3, factors=4, factor_ridge=2)
    assert blended == approx(0.7 * weights(X, metric="sparse_ease") + 0.3 * low_rank, abs=1e-4)


def test_factors_score_as_exact_alternating_least_squares_does():
    random = np.random.default_rng(0)
    same_taste = np.arange(60)[:, None] % 3 == np.arange(300) % 3
    X = (random.random(same_taste.shape) < np.where(same_taste, 0.5, 0.02)).astype(np.float32)

    def solve(others, rows):
        systems = [others.T * (1 + 4 * row) @ others + 6 * np.eye(3) for row in rows]
        return np.linalg.solve(systems, (5 * rows @ others)[..., None])[..., 0]

    items = random.normal(size=(300, 3))
    for _ in range(30):
        items = solve(users := solve(items, X), X.T)
    factors = item_factors(csr_array(X), 3, 4, 3, Workers(2))
    assert abs(X @ factors.history @ factors.candidate.T - users @ items.T).mean() < 0.02


@pytest.mark.parametrize("metric", FITTED_METRICS)
def test_threads_do_not_change_the_table(metric):
    X = bought(500, 420, density=0.05)
    one, many = (
        fit_neighbors(training(X, Workers(n)), settings(metric=metric)).similarities for n in (1, 8)
    )
    assert (one != many).nnz == 0


@pytest.mark.parametrize("metric", FITTED_METRICS)
@pytest.mark.parametrize("value", ["rating", "quantity"])
@pytest.mark.parametrize("ratings", [{"p": {"X": 0}}, {"p": {"X": 1}, "q": {"Y": -1}}])
def test_data_with_nothing_to_learn_gives_finite_weights(rated, metric, value, ratings):
    db = rated(ratings, value, metric=metric, weight="raw")
    assert db.sql("FROM neighbors WHERE NOT abs(similarity) < 0.001").empty


def test_stored_weights_explain_a_score(shop):
    shop.refresh("ease", metric="ease", ridge=1)
    X = np.array([[1, 1, 0, 0], [1, 1, 1, 0], [1, 0, 1, 0], [1, 1, 0, 1], [1, 0, 0, 0]])
    expected = steck(X, 1)[:2, 2]
    assert shop.explain("u1", "C", model="ease")["contribution"].tolist() == approx(expected, 1e-5)


def test_ease_refuses_a_catalogue_too_large(tmp_path):
    db = cfdb.connect(tmp_path / "wide.duckdb")
    db.load(pd.DataFrame({"user": range(400_000), "item": range(400_000)}))
    with pytest.raises(cfdb.Error, match=r"needs about 640\.0 GB .* sparse_ease"):
        db.refresh(metric="ease", k=5)


def test_the_inverse_can_be_stopped_between_strips():
    def stop(label, done, total):
        raise KeyboardInterrupt

    matrix = 2 * np.eye(1_000)
    with pytest.raises(KeyboardInterrupt):
        invert(matrix, Workers(2, stop))
    assert matrix[500, 500] == 2
