"""Every metric against its definition, written as a plain loop."""

from math import log, nan, sqrt

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pytest import approx
from scipy import sparse

import cfdb
from cfdb.kernels.metrics import METRICS


def mean(values):
    values = list(values)
    return sum(values) / len(values) if values else 0


def ratio(top, bottom):
    return top / bottom if abs(bottom) > 1e-9 else 0


def cosine_of(pairs):
    pairs = list(pairs)
    size = sqrt(sum(a * a for a, _ in pairs) * sum(b * b for _, b in pairs))
    return ratio(sum(a * b for a, b in pairs), size)


def residuals(rows):
    """Rows are items and places are users."""
    mu = mean(v for row in rows for v in row.values())
    users = dict.fromkeys({u for row in rows for u in row}, 0)
    for _ in range(10):
        items = [sum(v - mu - users[u] for u, v in row.items()) / (10 + len(row)) for row in rows]
        for u in users:
            own = [row[u] - mu - bias for row, bias in zip(rows, items, strict=True) if u in row]
            users[u] = sum(own) / (15 + len(own))
    return [{u: v - mu - items[i] - users[u] for u, v in row.items()} for i, row in enumerate(rows)]


def by_definition(rows, i, j, metric, p):
    x, y = rows[i], rows[j]
    shared, either = x.keys() & y.keys(), x.keys() | y.keys()
    column = {u: [row[u] for row in rows if u in row] for u in either}

    def less(row, amount):
        return {u: v - amount(u) for u, v in row.items()}

    def bm25(row, u):
        totals = mean(sum(max(v, 0) for v in other.values()) for other in rows)
        length = ratio(sum(max(v, 0) for v in row.values()), totals)
        v, idf = max(row[u], 0), log(len(rows) / (1 + len(column[u])))
        return idf * ratio(v * (p["k1"] + 1), v + p["k1"] * (1 - p["b"] + p["b"] * length))

    if metric == "adjusted_cosine":
        x, y = (less(row, lambda u: mean(column[u])) for row in (x, y))
    elif metric == "pearson":
        x, y = (less(row, lambda _, row=row: mean(row.values())) for row in (x, y))
    elif metric == "correlation":
        x, y = (less(row, lambda _, row=row: mean(row[u] for u in shared)) for row in (x, y))
    elif metric == "pearson_baseline":
        x, y = residuals(rows)[i], residuals(rows)[j]
    match metric:
        case "cosine" | "adjusted_cosine":
            return cosine_of((x.get(u, 0), y.get(u, 0)) for u in either)
        case "cosine_corated" | "pearson" | "correlation" | "pearson_baseline":
            return cosine_of((x[u], y[u]) for u in shared)
        case "msd":
            return 1 / (1 + mean((x[u] - y[u]) ** 2 for u in shared)) if shared else 0
        case "euclidean":
            return 1 / (1 + sqrt(sum((x.get(u, 0) - y.get(u, 0)) ** 2 for u in either)))
        case "jaccard":
            return ratio(len(shared), len(either))
        case "bm25":
            return sum(bm25(x, u) * bm25(y, u) for u in shared)
        case "walk":
            paths = sum(x[u] * y[u] / len(column[u]) ** p["activity"] for u in shared)
            base = ratio(paths, len(x) ** p["popularity"] * len(y) ** (1 - p["popularity"]))
            return np.sign(base) * abs(round(base, 12)) ** p["power"]


PARAMETERS = {
    "bm25": {"k1": 2, "b": 0.6},
    "walk": {"activity": 0.8, "popularity": 0.3, "power": 0.7},
}
VALUES = st.sampled_from([nan, nan, nan, 0, 0.1, 0.1, 1, 2.5, 5, -1, -3])
MATRICES = arrays(float, st.tuples(st.integers(1, 6), st.integers(1, 6)), elements=VALUES)


@pytest.mark.parametrize("metric", METRICS)
@settings(max_examples=40)
@given(X=MATRICES, shrink=st.sampled_from([0, 3]), min_overlap=st.sampled_from([0, 2]))
def test_a_metric_equals_its_definition(metric, X, shrink, min_overlap):
    parameters = PARAMETERS.get(metric, {})
    rows = [{u: v for u, v in enumerate(row) if not np.isnan(v)} for row in X]
    expected = np.zeros((len(X), len(X)))
    for i, j in np.ndindex(expected.shape):
        overlap = len(rows[i].keys() & rows[j].keys())
        if metric == "pearson_baseline":
            factor = ratio(overlap - 1, overlap - 1 + shrink)
        else:
            factor = overlap / (overlap + shrink) if shrink else 1
        if overlap >= min_overlap:
            expected[i, j] = factor * by_definition(rows, i, j, metric, parameters)
    options = {"metric": metric, "shrink": shrink, "min_overlap": min_overlap, **parameters}
    assert cfdb.similarity(X, **options) == approx(expected, abs=1e-5, rel=1e-5)

    np.fill_diagonal(expected, 0)
    found = cfdb.nearest(X, k="all", **options).toarray()
    assert found == approx(expected.clip(0), abs=1e-5, rel=1e-5)
    assert np.array_equal(found > 0, expected > 1e-9)


def test_the_textbook_cosine():
    assert cfdb.similarity([[1, 2, 3]], [[4, 5, 6]])[0, 0] == approx(0.97463185, abs=1e-8)


@pytest.mark.parametrize(
    ("metric", "value"),
    [
        ("cosine", 19 / sqrt(26 * 74)),
        ("pearson", -9 / sqrt(14 * 26 / 3)),
        ("msd", 1 / (1 + 62 / 3)),
        ("euclidean", 1 / (1 + sqrt(62))),
        ("jaccard", 1),
    ],
)
def test_a_zero_is_a_rating(metric, value):
    assert cfdb.similarity([[1, 0, 5], [4, 7, 3]], metric=metric)[0, 1] == approx(value)


def test_cosine_counts_unshared_ratings_in_the_norm():
    X = [[2, 4, 4], [1, 2, nan]]
    assert cfdb.similarity(X)[0, 1] == approx((2 + 8) / (6 * sqrt(5)))
    assert cfdb.similarity(X, metric="cosine_corated")[0, 1] == approx(1)


@pytest.mark.parametrize("container", [np.array, np.asfortranarray, pd.DataFrame])
def test_missing_can_be_zero(container):
    found = cfdb.similarity(container([[1, 0, 5], [4, 7, 3]]), metric="jaccard", missing=0)
    assert np.asarray(found)[0, 1] == approx(2 / 3)


@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
def test_a_sparse_matrix_keeps_its_stored_zeros_and_drops_its_nans(form):
    X = sparse.coo_array(([0.0, 1, nan, 2, 3], ([0, 0, 0, 1, 1], [0, 1, 2, 0, 2]))).asformat(form)
    assert cfdb.similarity(X, metric="jaccard")[0, 1] == approx(1 / 3)
    assert cfdb.similarity(X, metric="jaccard", missing=0)[0, 1] == 0
    assert X.nnz == 5


def test_frames_keep_their_labels_and_align_their_columns():
    X = pd.DataFrame({"a": [1, 0], "b": [0, None]}, index=["p", "q"], dtype="Float64")
    found = cfdb.similarity(X, pd.DataFrame({"b": [3], "a": [4]}, index=["r"]))
    assert found.to_dict() == {"r": {"p": approx(0.8), "q": 0}}


@pytest.mark.parametrize("size", [1e-30, 1e14])
def test_cosine_does_not_depend_on_the_unit(size):
    X = np.array([[3, 4], [4, 3]]) * size
    assert cfdb.nearest(X)[0, 1] == approx(24 / 25)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": [1, 2, 3]}, "1-D"),
        ({"X": np.zeros((0, 3))}, "2-D matrix"),
        ({"X": [[1, 2], [3]]}, "one length"),
        ({"X": [[1, np.inf]]}, "infinite"),
        ({"X": sparse.csr_array([[1, -np.inf]])}, "infinite"),
        ({"X": [["1", "2"]]}, "text"),
        ({"X": pd.DataFrame({"title": ["7"], "a": [1]})}, "text"),
        ({"X": [[1, 2]], "Y": [[1, 2, 3]]}, "columns"),
        ({"X": [[1]], "metric": "ease"}, "cosine"),
        ({"X": [[1]], "k1": 2}, "no argument"),
        ({"X": [[1]], "shrink": -1}, "shrink"),
        ({"X": sparse.eye_array(2_000_000)}, "GB"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(cfdb.Error, match=message):
        cfdb.similarity(**arguments)


@pytest.mark.parametrize("dtype", ["int64", "Int64", "float32", "object", "int64[pyarrow]"])
def test_a_frame_of_any_kind_of_number_is_read(dtype):
    X = pd.DataFrame([[3, 4], [4, 3]], dtype=dtype)
    assert cfdb.similarity(X).iloc[0, 1] == approx(24 / 25)


def test_a_zero_counts_as_shared_where_overlap_is_counted():
    assert cfdb.similarity([[1, 0], [1, 0]], shrink=2)[0, 1] == approx(2 / (2 + 2))
