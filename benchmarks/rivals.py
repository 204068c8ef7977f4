"""Plain versions of the usual rivals for baskets, sequences and new items.

Each yields, for every point of its grid, the settings and a dense queries × items matrix of scores.
A basket, a sequence or a query is an array of item numbers, oldest first.
"""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
from scipy import linalg, sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize

Runs = Sequence[np.ndarray]
Grid = Iterator[tuple[str, np.ndarray]]

# Steps further back weigh next to nothing in any of the grids.
_LONGEST_MEMORY = 30


def indicator(runs: Runs, items: int) -> sparse.csr_array:
    """A row for each run, with 1 for each of its items."""
    rows = np.repeat(np.arange(len(runs)), [len(run) for run in runs])
    ones = np.ones(len(rows), np.float32)
    return sparse.csr_array((ones, (rows, np.concatenate(runs))), (len(runs), items)).sign()


def faded(runs: Runs, items: int, fade: float) -> np.ndarray:
    """A row for each run, with exp(−steps back / fade) for each of its latest items."""
    weights = np.zeros((len(runs), items), np.float32)
    for row, run in zip(weights, runs, strict=True):
        latest = run[-_LONGEST_MEMORY:]
        row[latest] = np.exp(-np.arange(len(latest))[::-1] / fade)
    return weights


def largest(matrix: np.ndarray, k: int) -> sparse.csr_array:
    """Each row's k largest values."""
    k = min(k, matrix.shape[1])
    columns = np.argpartition(-matrix, k - 1, axis=1)[:, :k]
    values = np.take_along_axis(matrix, columns, axis=1)
    starts = k * np.arange(len(matrix) + 1)
    return sparse.csr_array((values.ravel(), columns.ravel(), starts), matrix.shape)


def _pair_counts(baskets: Runs, items: int) -> tuple[np.ndarray, np.ndarray]:
    """The baskets that hold each pair, and each item."""
    matrix = indicator(baskets, items)
    pairs = (matrix.T @ matrix).toarray()
    counts = np.maximum(pairs.diagonal(), 1)
    np.fill_diagonal(pairs, 0)
    return pairs, counts


def association_rules(baskets: Runs, queries: Runs, items: int) -> Grid:
    """The summed confidence of the rules j → i that have enough support."""
    pairs, counts = _pair_counts(baskets, items)
    carts = indicator(queries, items)
    for support in (1, 3, 10):
        yield f"support {support}", carts @ (pairs * (pairs >= support) / counts[:, None])


def basket_cosine(baskets: Runs, queries: Runs, items: int) -> Grid:
    pairs, counts = _pair_counts(baskets, items)
    carts = indicator(queries, items)
    for shrink, k in product((0, 20), (50, 500)):
        cosines = pairs / (np.sqrt(np.outer(counts, counts)) + shrink)
        yield f"shrink {shrink}, k {k}", (carts @ largest(cosines, k)).toarray()


def vs_knn(sequences: Runs, queries: Runs, items: int) -> Grid:
    """VS-kNN (Ludewig and Jannach, 2018): the items of the sequences most like the query's end.

    A sequence's vote is its similarity, times the weight of the latest item that it shares.
    """
    matrix = indicator(sequences, items)
    holders, lengths = matrix.T.tocsr(), matrix.sum(axis=1)
    idf = np.log(len(sequences) / np.maximum(matrix.sum(axis=0), 1))
    latest_shared = np.zeros((len(queries), len(sequences)), np.float32)
    for row, query in zip(latest_shared, queries, strict=True):
        for back, item in reversed(list(enumerate(query[::-1][:_LONGEST_MEMORY], 1))):
            row[holders.indices[holders.indptr[item] : holders.indptr[item + 1]]] = 1 / back
    for fade in (1, 4, 16):
        similarities = (sparse.csr_array(faded(queries, items, fade)) @ holders).toarray()
        similarities /= np.sqrt(lengths)
        for k in (20, 100, 500):
            votes = largest(similarities, k).multiply(latest_shared).tocsr()
            scores = (votes @ matrix).toarray()
            yield f"fade {fade}, k {k}", scores
            yield f"fade {fade}, k {k}, idf", scores * idf


def slist(sequences: Runs, queries: Runs, items: int) -> Grid:
    """SLIST (Choi et al., 2021), with a free diagonal and no weights by age.

    B = (α XᵀX + (1 − α) SᵀS + λI)⁻¹ (α XᵀX + (1 − α) SᵀT). X holds whole sequences. S and T hold
    what comes before and after each cut of one, fading with the distance from the cut.
    """
    whole = normalize(indicator(sequences, items), "l1")
    similarity = (whole.T @ indicator(sequences, items)).toarray()
    for reach in (1, 4):
        past, future = _around_cuts(sequences, items, reach)
        gram, transitions = (past.T @ past).toarray(), (past.T @ future).toarray()
        for alpha, ridge in product((0.2, 0.8), (10, 100, 1000)):
            left = alpha * similarity + (1 - alpha) * gram
            left[np.diag_indices(items)] += ridge
            right = alpha * similarity + (1 - alpha) * transitions
            weights = linalg.solve(left, right, assume_a="pos")
            for fade in (1, 2, 4, 8):
                scores = sparse.csr_array(faded(queries, items, fade)) @ weights
                yield f"reach {reach}, α {alpha}, λ {ridge}, fade {fade}", scores


def _around_cuts(sequences: Runs, items: int, reach: float) -> tuple[sparse.csr_array, ...]:
    """For the cut after each step but a sequence's last, the faded items before it and after it."""
    steps = np.concatenate(sequences)
    owners = np.repeat(np.arange(len(sequences)), [len(run) for run in sequences])
    cuts = np.flatnonzero(owners[:-1] == owners[1:])
    distances = np.arange(int(4 * reach))

    def side(positions: np.ndarray) -> sparse.csr_array:
        is_inside = (positions >= 0) & (positions < len(steps))
        is_inside &= owners[positions * is_inside] == owners[cuts, None]
        rows, distance = np.nonzero(is_inside)
        values = np.exp(-distance / reach).astype(np.float32)
        return sparse.csr_array((values, (rows, steps[positions[is_inside]])), (len(cuts), items))

    return side(cuts[:, None] - distances), side(cuts[:, None] + 1 + distances)


def tfidf_neighbors(texts: Sequence[str], is_new: np.ndarray, queries: Runs) -> Grid:
    """The summed cosines between a new item and those of its k nearest that the user liked."""
    vectors = TfidfVectorizer(dtype=np.float32).fit_transform(texts)
    cosines = (vectors[is_new] @ vectors.T).toarray() * ~is_new
    liked = indicator(queries, len(texts))
    for k in (20, 100, 500):
        scores = np.zeros(liked.shape, np.float32)
        scores[:, is_new] = (liked @ largest(cosines, k).T).toarray()
        yield f"k {k}", scores
