"""Matrix in, matrix out: `nearest` and `similarity` beside their peers, with results checked."""

from collections.abc import Callable
from functools import cache, partial
from statistics import geometric_mean
from typing import Any

import numpy as np
import pandas as pd
import similaripy
import surprise
from implicit.nearest_neighbours import all_pairs_knn, bm25_weight
from scipy import sparse
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import normalize
from sparse_dot_topn import sp_matmul_topn

import cfdb
from benchmarks.datasets import SHAPES, SMALL, Datasets
from benchmarks.harness import THREADS, best_of, faster, row

Peers = dict[str, Callable[[], Any]]
SIMILARIPY = {"verbose": False, "num_threads": THREADS, "format_output": "csr"}
# Peers take minutes over all of m25's users, so both sides find neighbours for this many.
SAMPLED_USERS = 8_000


def dot_peers(prepare: Callable[[], Any], k: int) -> Peers:
    """Peers list a row as its own neighbour, so they are asked for one more."""

    def with_implicit() -> Any:
        by_user = prepare().T.tocsr().astype(np.float64)
        return all_pairs_knn(by_user, k + 1, num_threads=THREADS, show_progress=False).tocsr()

    def with_topn() -> Any:
        rows = prepare()
        return sp_matmul_topn(rows, rows.T.tocsr(), k + 1, n_threads=THREADS)

    return {
        "similaripy": lambda: similaripy.dot_product(prepare(), k=k + 1, **SIMILARIPY),
        "implicit": with_implicit,
        "sparse-dot-topn": with_topn,
    }


def cosine_peers(X: Any, k: int) -> Peers:
    own = {"similaripy": lambda: similaripy.cosine(X, k=k + 1, **SIMILARIPY)}
    return dot_peers(lambda: normalize(X), k) | own


def list_totals(found: Any, k: int) -> np.ndarray:
    """Each row's total over its k best others, which no choice among ties changes."""
    found = sparse.coo_array(found)
    kept = (found.row != found.col) & (found.data > 0)
    rows, values = found.row[kept], found.data[kept].astype(np.float64)
    least = np.full(found.shape[0], np.inf)
    np.minimum.at(least, rows, values)
    is_over = np.bincount(rows, minlength=len(least)) > k
    return np.bincount(rows, values, len(least)) - np.where(is_over, least, 0)


def race(
    work: str, ours: Callable[[], Any], peers: Peers, k: int, target: float
) -> tuple[float, float]:
    """Report cfdb against the fastest peer, and give the seconds of both."""
    seconds, found = best_of(ours, seconds=6)
    times = {}
    for name, peer in peers.items():
        times[name], theirs = best_of(peer)
        agree = np.isclose(list_totals(found, k), list_totals(theirs, k), rtol=1e-3, atol=1e-4)
        assert agree.all(), f"{work}: {name} differs in {(~agree).sum()} rows"
    fastest = min(times, key=times.__getitem__)
    faster(work, seconds, fastest, times[fastest], target)
    return seconds, times[fastest]


@cache
def item_cosine(data: Datasets, name: str) -> tuple[float, float]:
    X = data.matrix(name)
    cfdb.nearest(X[:50])
    return race(
        f"`nearest`, item cosine, {name}", partial(cfdb.nearest, X), cosine_peers(X, 100), 100, 3
    )


def kernel(data: Datasets) -> None:
    times = {name: item_cosine(data, name) for name in SHAPES}
    mean = geometric_mean(theirs / ours for ours, theirs in times.values())
    row("`nearest`, geometric mean", "", "", f"{mean:.1f}× as fast", "4× as fast", mean >= 4)
    dense = np.ones((3_000, 3_000), np.float32)
    peak = len(dense) ** 3 / best_of(lambda: dense @ dense.T.copy()).seconds / 1e9
    for name, (seconds, _) in times.items():
        rate = np.square(data.matrix(name).getnnz(0), dtype=float).sum() / seconds / 1e9
        against = f"dense BLAS {peak:.0f} G/s"
        row(f"multiply-adds, {name}", f"{rate:.2f} G/s", against, f"{rate / peak:.1%} of it")


def shapes(data: Datasets) -> None:
    def cosine(label: str, X: Any, k: int = 100) -> None:
        race(f"`nearest`, {label}", partial(cfdb.nearest, X, k), cosine_peers(X, k), k, 2)

    for name in SHAPES[:-1]:
        cosine(f"by user, {name}", data.matrix(name).T.tocsr())
    users = data.matrix("m25").T.tocsr()
    some = users[:SAMPLED_USERS]
    peers = {"similaripy": lambda: similaripy.cosine(some, users.T, k=101, **SIMILARIPY)}
    label = f"`nearest`, by user, {SAMPLED_USERS:,} of m25's"
    race(label, partial(cfdb.nearest, some, 101, Y=users), peers, 100, 2)
    for name in ("m1", "tail"):
        X = data.matrix(name)
        cosine(f"binary, {name}", X.sign())
        cosine(f"k=10, {name}", X, 10)
        cosine(f"k=1000, {name}", X, 1000)
    bot = np.zeros((X.shape[0], 1), np.float32)
    bot[:50_000] = 3
    cosine("tail and a bot of 50,000 items", sparse.hstack([X, bot], format="csr"))


def metrics(data: Datasets) -> None:
    for name in SHAPES:
        X = data.matrix(name)
        for metric, (matrix, parameters, peers) in _sparse_peers(X).items():
            ours = partial(cfdb.nearest, metric=metric, **parameters)
            ours(matrix[:50])
            # Only the peer that is fastest at cosine runs on the largest shape.
            chosen = {"similaripy": peers["similaripy"]} if name == "m25" else peers
            race(f"`nearest`, {metric}, {name}", partial(ours, matrix), chosen, 100, 2)
    # The other metrics' peers need items × items in memory, or hours, for the larger shapes.
    for name in (SMALL, "m1"):
        X = data.matrix(name)
        _against_surprise(name, X)
        peers = {"scikit-learn": partial(_euclidean_by_scikit_learn, X)}
        cfdb.nearest(X[:50], metric="euclidean")
        race(
            f"`nearest`, euclidean, {name}",
            partial(cfdb.nearest, X, metric="euclidean"),
            peers,
            100,
            2,
        )


def _sparse_peers(X: Any) -> dict[str, tuple[Any, dict[str, float], Peers]]:
    seen = X.sign()

    def centred() -> Any:
        values = X.astype(np.float64)
        values.data -= (np.asarray(values.sum(0))[0] / X.getnnz(0))[X.indices]
        return normalize(values).astype(np.float32)

    def walked() -> Any:
        scales = (sparse.diags(X.getnnz(axis).astype(np.float32) ** -0.5) for axis in (1, 0))
        return (next(scales) @ seen @ next(scales)).tocsr()

    def weighted() -> Any:
        return bm25_weight(X, K1=1.2, B=0.75).tocsr().astype(np.float32)

    return {
        "adjusted_cosine": (X, {}, dot_peers(centred, 100)),
        "jaccard": (X, {}, {"similaripy": lambda: similaripy.jaccard(seen, k=101, **SIMILARIPY)}),
        "bm25": (X, {"k1": 1.2, "b": 0.75}, dot_peers(weighted, 100)),
        "walk": (seen, {"activity": 1, "popularity": 0.5, "power": 1}, dot_peers(walked, 100)),
    }


def _euclidean_by_scikit_learn(X: Any) -> Any:
    graph = kneighbors_graph(X, 100, mode="distance", n_jobs=THREADS)
    graph.data = 1 / (1 + graph.data)
    return graph


def _against_surprise(name: str, X: Any) -> None:
    """Surprise gives the whole matrix; it is not charged for choosing the best k."""
    entries = X.tocoo()
    frame = pd.DataFrame({"user": entries.col, "item": entries.row, "rating": entries.data})
    train = surprise.Dataset.load_from_df(frame, surprise.Reader()).build_full_trainset()
    theirs = {}
    for metric, peer in [
        ("cosine_corated", "cosine"),
        ("correlation", "pearson"),
        ("pearson_baseline", "pearson_baseline"),
        ("msd", "msd"),
    ]:
        options = {"name": peer, "user_based": False, "shrinkage": 0}
        fit = partial(surprise.KNNBasic(sim_options=options, verbose=False).fit, train)
        theirs[metric], fitted = best_of(fit, most=1)
        np.fill_diagonal(fitted.sim, 0)
        expected = np.partition(fitted.sim, -100)[:, -100:].clip(0).sum(1)
        cfdb.nearest(X[:50], metric=metric)
        seconds, found = best_of(partial(cfdb.nearest, X, metric=metric))
        assert np.allclose(list_totals(found, 100), expected, atol=1e-3), metric
        faster(f"`nearest`, {metric}, {name}", seconds, "Surprise", theirs[metric], 2)
    seconds = best_of(partial(cfdb.nearest, X, metric="pearson")).seconds
    faster(f"`nearest`, pearson, {name}", seconds, "Surprise's cosine", theirs["cosine_corated"], 2)


def similarity(data: Datasets) -> None:
    matrix = data.matrix(SMALL).T.tocsr().astype(np.float64)
    table = matrix.toarray()

    def with_numpy() -> np.ndarray:
        unit = table / np.linalg.norm(table, axis=1, keepdims=True)
        return unit @ unit.T

    peers = {
        "scikit-learn": best_of(lambda: cosine_similarity(table)),
        "NumPy": best_of(with_numpy),
    }
    peer = min(peers, key=lambda name: peers[name].seconds)
    for label, X, target in (("dense table", table, 2), ("sparse matrix", matrix, 10)):
        cfdb.similarity(X, missing=0)
        seconds, found = best_of(partial(cfdb.similarity, X, missing=0), most=50)
        assert np.allclose(found, peers[peer].result, atol=1e-6)
        faster(f"`similarity`, MovieLens as a {label}", seconds, peer, peers[peer].seconds, target)
