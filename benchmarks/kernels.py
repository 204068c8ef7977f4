"""Matrix in, matrix out: `nearest` and `similarity` beside their peers, with results checked."""

from collections.abc import Callable
from functools import cache, partial
from statistics import geometric_mean
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import similaripy
import surprise
from implicit.nearest_neighbours import all_pairs_knn, bm25_weight
from scipy import sparse
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.neighbors import NearestNeighbors, kneighbors_graph
from sklearn.preprocessing import normalize
from sparse_dot_topn import sp_matmul_topn

import cfdb
from benchmarks.datasets import SHAPES, SMALL, Datasets
from benchmarks.harness import THREADS, faster, race, row

Peers = dict[str, Callable[[], Any]]
SIMILARIPY = {"verbose": False, "num_threads": THREADS, "format_output": "csr"}
# Peers take minutes over all of m25's users, so both sides find neighbours for this many.
SAMPLED_USERS = 8_000


class Outcome(NamedTuple):
    seconds: float
    peer: tuple[str, float]  # the fastest one's name and seconds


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


def against_fastest(
    ours: Callable[[], Any], peers: Peers, digest: Callable[[Any], np.ndarray]
) -> Outcome:
    """Race the peers, and check that the digest of each one's result is that of cfdb's."""
    times = race({"cfdb": ours, **peers})
    seconds, found = times.pop("cfdb")
    for name, timed in times.items():
        agree = np.isclose(digest(found), digest(timed.result), rtol=1e-3, atol=1e-4)
        assert agree.all(), f"{name} differs in {(~agree).sum()} places"
    fastest = min(times, key=lambda name: times[name].seconds)
    return Outcome(seconds, (fastest, times[fastest].seconds))


def report(work: str, outcome: Outcome) -> float:
    return faster(work, outcome.seconds, *outcome.peer)


def race_lists(
    X: Any, peers: Peers, k: int = 100, metric: str = "cosine", **options: Any
) -> Outcome:
    cfdb.nearest(X[:50], k, metric, **options)  # Compiles the kernels.
    ours = partial(cfdb.nearest, X, k, metric, **options)
    return against_fastest(ours, peers, partial(list_totals, k=k))


@cache
def item_cosine(data: Datasets, name: str) -> Outcome:
    X = data.matrix(name)
    return race_lists(X, cosine_peers(X, 100))


def nearest(data: Datasets) -> None:
    """Each item's 100 nearest by cosine"""
    ratios = [report(f"`nearest`, {name}", item_cosine(data, name)) for name in SHAPES]
    row("geometric mean", "", "", f"{geometric_mean(ratios):.2f}× as fast")


def shapes(data: Datasets) -> None:
    """`nearest` on other shapes"""

    def cosine(label: str, X: Any, k: int = 100) -> None:
        report(label, race_lists(X, cosine_peers(X, k), k))

    for name in SHAPES[:-1]:
        cosine(f"by user, {name}", data.matrix(name).T.tocsr())
    users = data.matrix("m25").T.tocsr()
    some = users[:SAMPLED_USERS]
    peers = {"similaripy": lambda: similaripy.cosine(some, users.T, k=101, **SIMILARIPY)}
    ours = partial(cfdb.nearest, some, 101, Y=users)
    outcome = against_fastest(ours, peers, partial(list_totals, k=100))
    report(f"by user, {SAMPLED_USERS:,} of m25's", outcome)
    for name in ("m1", "tail"):
        X = data.matrix(name)
        cosine(f"binary, {name}", X.sign())
        cosine(f"k=10, {name}", X, 10)
        cosine(f"k=1000, {name}", X, 1000)
    bot = np.zeros((X.shape[0], 1), np.float32)
    bot[:50_000] = 3
    cosine("tail and a bot of 50,000 items", sparse.hstack([X, bot], format="csr"))


def metrics(data: Datasets) -> None:
    """`nearest` by other metrics"""
    for name in SHAPES:
        X = data.matrix(name)
        for metric, (matrix, parameters, peers) in _sparse_peers(X).items():
            # Only the peer that is fastest at cosine runs on the largest shape.
            chosen = {"similaripy": peers["similaripy"]} if name == "m25" else peers
            report(f"{metric}, {name}", race_lists(matrix, chosen, 100, metric, **parameters))
    # The other metrics' peers need items × items in memory, or hours, for the larger shapes.
    for name in (SMALL, "m1"):
        X = data.matrix(name)
        _against_surprise(name, X)
        peers = {"scikit-learn": partial(_euclidean_by_scikit_learn, X)}
        report(f"euclidean, {name}", race_lists(X, peers, metric="euclidean"))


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
    for metric, peer in [
        ("cosine_corated", "cosine"),
        ("correlation", "pearson"),
        ("pearson_baseline", "pearson_baseline"),
        ("msd", "msd"),
    ]:
        options = {"name": peer, "user_based": False, "shrinkage": 0}
        fit = partial(surprise.KNNBasic(sim_options=options, verbose=False).fit, train)
        cfdb.nearest(X[:50], metric=metric)
        ours, theirs = race({"cfdb": partial(cfdb.nearest, X, metric=metric), "peer": fit}).values()
        np.fill_diagonal(theirs.result.sim, 0)
        expected = np.partition(theirs.result.sim, -100)[:, -100:].clip(0).sum(1)
        assert np.allclose(list_totals(ours.result, 100), expected, atol=1e-3), metric
        faster(f"{metric}, {name}", ours.seconds, "Surprise", theirs.seconds)


def tables(data: Datasets) -> None:
    """Whole tables of cosines, and dense rows"""
    by_item = data.matrix(SMALL).astype(np.float64)
    embeddings = np.random.default_rng(data.seed).normal(size=(6_000, 384))
    inputs = {
        "MovieLens's users, filled with zeros": by_item.T.toarray(order="C"),
        "MovieLens's films, filled with zeros": by_item.toarray(),
        "MovieLens's users, as a sparse matrix": by_item.T.tocsr(),
        "6,000 × 384 dense rows": embeddings,
        "6,000 × 384 dense rows, float32": embeddings.astype(np.float32),
    }
    for label, X in inputs.items():
        peers: Peers = {"scikit-learn": partial(cosine_similarity, X)}
        if not sparse.issparse(X):
            peers["NumPy"] = partial(_cosines_by_numpy, X)
        cfdb.similarity(X)
        outcome = against_fastest(partial(cfdb.similarity, X), peers, lambda table: table[::50])
        report(f"`similarity`, {label}", outcome)
    for label, X in inputs.items():
        if "dense" in label:
            cfdb.nearest(X, 20)
            peers = {"scikit-learn": partial(_nearest_by_scikit_learn, X, 20)}
            report(f"`nearest`, k=20, {label}", race_lists(X, peers, 20))


def _cosines_by_numpy(table: np.ndarray) -> np.ndarray:
    unit = table / np.linalg.norm(table, axis=1, keepdims=True)
    return unit @ unit.T


def _nearest_by_scikit_learn(X: np.ndarray, k: int) -> Any:
    graph = (
        NearestNeighbors(n_neighbors=k, metric="cosine").fit(X).kneighbors_graph(mode="distance")
    )
    graph.data = 1 - graph.data
    return graph
