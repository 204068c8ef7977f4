"""The top-k search, on shapes that take each of its paths, against SciPy."""

import numpy as np
import pytest
from pytest import approx
from scipy import sparse

import cfdb
from cfdb.kernels import rows, strips
from cfdb.kernels.lists import nearest_matrix
from cfdb.kernels.metrics import METRICS
from cfdb.kernels.search import Search


def skewed(height, columns, size, decay, binary=False, seed=0):
    rng = np.random.default_rng(seed)
    chance = (np.arange(height) + 3.0) ** -decay
    picked = rng.permutation(height)[rng.choice(height, size, p=chance / chance.sum())]
    pairs = np.unique(picked * columns + rng.integers(0, columns, size))
    values = np.ones(len(pairs)) if binary else rng.integers(1, 11, len(pairs)) / 2
    return sparse.csr_array((values, np.divmod(pairs, columns)), (height, columns))


def top_k_cosines(X, k, shrink):
    norms = np.sqrt(X.multiply(X).sum(1)).clip(1e-9)
    overlap = (X.sign() @ X.sign().T).toarray()
    full = (X @ X.T).toarray() / np.outer(norms, norms) * overlap / (overlap + shrink).clip(1)
    full = full.astype(np.float32)
    np.fill_diagonal(full, 0)
    np.put_along_axis(full, np.argsort(-full, axis=1, kind="stable")[:, k:], 0, axis=1)
    return full


SHAPES = {
    "dense": skewed(700, 900, 120_000, 0.7),
    "long tail": skewed(2_000, 6_000, 15_000, 0.8),
    "ties": skewed(1_500, 12, 4_000, 0.2, binary=True),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("k", "shrink"), [(1, 0), (10, 5), (100, 0), (300, 5)])
def test_the_k_best_are_found_and_ties_go_to_the_first(shape, k, shrink):
    expected = top_k_cosines(SHAPES[shape], k, shrink)
    found = cfdb.nearest(SHAPES[shape], k, shrink=shrink).toarray()
    assert np.array_equal(found > 0, expected > 0)
    assert np.allclose(found, expected, rtol=1e-6)


@pytest.mark.parametrize("metric", ["cosine", "adjusted_cosine"])
def test_neither_threads_nor_the_way_of_summing_change_a_bit(metric, monkeypatch):
    X = SHAPES["dense"].copy()
    X.data = np.log1p(X.data)  # Sums of these round, so their order shows.
    usual = cfdb.nearest(X, 20, metric, shrink=1, threads=8)
    monkeypatch.setattr(strips, "TILE_BYTES", 4_096)
    monkeypatch.setattr(strips, "RUN_LENGTH", 1)
    for head_bytes, worth in (((200_000, 200_000), 1), ((0, 0), 1), ((0, 0), np.inf)):
        monkeypatch.setattr(strips, "HEAD_BYTES", head_bytes)
        monkeypatch.setattr(strips, "STRIP_WORTH", worth)
        assert (usual != cfdb.nearest(X, 20, metric, shrink=1, threads=1)).nnz == 0


def test_neighbours_can_come_from_a_second_matrix():
    found = cfdb.nearest([[1, 0], [3, 4]], 1, Y=[[0, 1], [1, 0], [-1, 0]])
    assert found.toarray() == approx(np.array([[0, 1, 0], [0.8, 0, 0]]))


def test_a_result_that_cannot_fit_is_refused_with_its_size():
    with pytest.raises(cfdb.Error, match=r"8,000.0 GB .* smaller k"):
        cfdb.nearest(sparse.csr_array(np.ones((1_000_000, 1))), "all")


@pytest.mark.parametrize(
    "options",
    [{}, {"shrink": 3}, {"min_overlap": 2}, {"metric": "msd"}, {"metric": "euclidean"}],
    ids=str,
)
def test_passing_over_a_crowd_of_twins_changes_no_list(options, monkeypatch):
    stars = np.random.default_rng(0).integers(1, 6, 1_000)
    X = sparse.vstack([SHAPES["dense"], sparse.csr_array((300, 900))])
    X = sparse.hstack([X, stars[:, None]], format="csr")[::-1]
    compared_in_full = cfdb.nearest(X, 5, **options)
    monkeypatch.setattr(rows, "CROWD", 10)
    assert (compared_in_full != cfdb.nearest(X, 5, **options)).nnz == 0


def test_one_user_of_many_items_takes_work_in_step_with_them():
    lone = rows.Rows.of(sparse.csr_array(np.random.default_rng(0).random((50_000, 1))))
    search = Search(lone, METRICS["cosine"].prepare(lone), 1, 10, threads=1, k=3)
    assert search.visits.max() == 3 + 1
    found = nearest_matrix(search, 3).sorted_indices()
    assert found[[1, -1]].indices.tolist() == [0, 2, 3, 0, 1, 2]
    assert found.data == approx(1 / 11)
