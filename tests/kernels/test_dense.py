"""Dense rows go to BLAS, and get what the sparse search gives them."""

import numpy as np
import pytest
from pytest import approx

import cfdb
from cfdb.kernels import dense

RANDOM = np.random.default_rng(0)
EMBEDDINGS = RANDOM.normal(size=(700, 50))
EMBEDDINGS[600:650] = EMBEDDINGS[0]
EMBEDDINGS[1] = 0
STARS = RANDOM.integers(0, 3, (700, 50)).astype(float)


def both_ways(monkeypatch, function):
    monkeypatch.setattr(dense, "LEAST_WORK", np.inf)
    by_sparse_search = function()
    monkeypatch.setattr(dense, "LEAST_WORK", 0)
    monkeypatch.delattr("cfdb.arrays.Search")
    return function(), by_sparse_search


@pytest.mark.parametrize(
    ("X", "options"),
    [
        (EMBEDDINGS, {}),
        (EMBEDDINGS.astype(np.float32), {}),
        (EMBEDDINGS, {"Y": EMBEDDINGS[::-2], "shrink": 5}),
        (EMBEDDINGS, {"min_overlap": 51}),
        (EMBEDDINGS, {"metric": "euclidean"}),
        (EMBEDDINGS, {"metric": "correlation"}),
        (STARS, {}),
        (STARS, {"metric": "walk", "popularity": 0.2, "power": 0.5, "missing": 0}),
    ],
)
def test_blas_changes_no_result(X, options, monkeypatch):
    def results():
        return cfdb.similarity(X, **options), cfdb.nearest(X, 20, **options).toarray()

    (full, lists), (expected_full, expected_lists) = both_ways(monkeypatch, results)
    assert np.allclose(full, expected_full, rtol=0, atol=1e-6)
    assert np.array_equal(lists > 0, expected_lists > 0)
    assert np.allclose(lists, expected_lists, rtol=1e-6)


def test_neighbours_that_float32_cannot_tell_apart_are_found(monkeypatch):
    monkeypatch.setattr(dense, "LEAST_WORK", 0)
    # The large terms cancel, and in float32 they swallow the small one that decides.
    Y = np.column_stack([np.full(600, 1e4), np.arange(600) * 1e-7, np.full(600, -1e4)])
    found = cfdb.nearest([[1, 1, 1]], 1, Y=Y)
    assert found.indices.tolist() == [599]
    assert found.data == approx(599e-7 / np.sqrt(3 * 2e8), rel=1e-5)
