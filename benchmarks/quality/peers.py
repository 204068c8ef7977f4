"""The peers. Each yields the judged users' scores for every setting of a small grid."""

from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd
import surprise
from implicit import als, nearest_neighbours
from numpy.polynomial import chebyshev
from scipy.sparse import csr_matrix, diags
from scipy.sparse.linalg import svds
from threadpoolctl import threadpool_limits

from benchmarks.quality.problem import Problem

Grid = Iterator[np.ndarray]

# Half-lives are shares of all rows.
_TRENDING_HALF_LIVES, _CONFIDENCE_HALF_LIVES = (0.005, 0.025, 0.1), (0.025, 0.1, np.inf)
_TIFU_GROUPS = 7
_FILTER_DEGREE = 8


def popular(problem: Problem) -> Grid:
    yield problem.matrix(problem.is_goal).sign().sum(axis=0).A


def trending(problem: Problem) -> Grid:
    """Faded counts of all rows, or of the liked ones."""
    ages, kinds = (
        problem.ages(),
        (problem.is_goal, problem.is_goal & problem.is_liked(problem.past)),
    )
    for half_life, counts in product(_TRENDING_HALF_LIVES, kinds):
        yield np.bincount(problem.item, counts * 0.5 ** (ages / half_life))[None]


def _confidences(problem: Problem, above_neutral: bool) -> Iterator[csr_matrix]:
    """The past as implicit takes it. With times, once for each speed of fading."""
    rows = problem.past.assign(user=problem.user, item=problem.item)
    is_timed, value = "time" in rows, "rating" if "rating" in rows else "quantity"
    rows["age"] = problem.ages() if is_timed else 0
    pairs = rows.groupby(["user", "item"], as_index=False).agg({value: "sum", "age": "min"})
    if value == "quantity":
        strengths = np.log2(1 + pairs[value])
    else:
        strengths = np.maximum(pairs[value] - above_neutral * problem.top_rating / 2, 0.01)
    shape = len(problem.users) + 1, len(problem.items)
    for half_life in _CONFIDENCE_HALF_LIVES if is_timed else [np.inf]:
        faded = strengths * 0.5 ** (pairs["age"] / half_life)
        yield csr_matrix((faded / faded.mean(), (pairs["user"], pairs["item"])), shape)


def implicit_knn(problem: Problem) -> Grid:
    kinds, sizes = ("CosineRecommender", "TFIDFRecommender", "BM25Recommender"), (20, 100, 500)
    if "time" in problem.past:
        # BM25 and cosine divide a trend out again, which the plain product keeps.
        kinds, sizes = ("ItemItemRecommender", "TFIDFRecommender", "CosineRecommender"), (200,)
    for matrix, kind, k in product(_confidences(problem, False), kinds, sizes):
        model = getattr(nearest_neighbours, kind)(K=k)
        model.fit(matrix, show_progress=False)
        yield (matrix[problem.judged] @ model.similarity).toarray()


def implicit_als(problem: Problem) -> Grid:
    # Each is a least confidence, a multiplier and a ridge. With no least, old rows fade away.
    strengths, sizes = ((1, 3, 30), (1, 10, 60), (0, 1.5, 100), (0, 1.5, 300)), (32, 64, 100)
    if "time" not in problem.past:
        strengths, sizes = ((1, 3, 10), (1, 3, 30), (1, 10, 60), (1, 30, 150)), (16, 64, 192)
    grid = product(_confidences(problem, True), sizes, strengths)
    for matrix, factors, (least, alpha, ridge) in grid:
        confidences = (alpha * matrix).astype(np.float32)
        confidences.data += least
        with threadpool_limits(1, "blas"):
            model = als.AlternatingLeastSquares(factors, ridge, random_state=0)
            model.fit(confidences, show_progress=False)
        yield model.user_factors[problem.judged] @ model.item_factors.T


def graph_filter(problem: Problem) -> Grid:
    """A polynomial of the item graph, plus its lowest frequencies (Kim et al., 2025)."""
    taken = problem.matrix(problem.is_goal).sign()
    of_users, of_items = (taken.sum(axis=axis).A1.clip(1) for axis in (1, 0))
    graph = diags(of_users**-0.5) @ taken @ diags(of_items**-0.5)
    waves = svds(graph, min(512, min(graph.shape) - 1), random_state=0)[2]  # The lowest is last.
    for popularity, flatness in product((0.2, 0.45, 0.7), (1, 2, 10)):
        histories = (taken[problem.judged] @ diags(of_items**-popularity)).T.toarray()
        filtered = np.zeros_like(histories)
        for coefficient in _plateau(flatness)[::-1]:
            filtered += coefficient * histories - 2 * (graph.T @ (graph @ filtered))
        for share, count in ((0, 1), (0.3, 32), (0.3, 128), (0.3, 512)):
            smooth = waves[-count:].T @ (waves[-count:] @ histories)
            yield (filtered + share * smooth).T * of_items**popularity


def _plateau(flatness: float) -> np.ndarray:
    """The polynomial of a gain that falls from 1 to 0 over the frequencies from −1 to 1."""
    gain = chebyshev.chebinterpolate(
        lambda x: (1 - x * abs(x) ** (flatness - 1)) / 2, _FILTER_DEGREE
    )
    return chebyshev.cheb2poly(gain).astype(np.float32)


def own_most_frequent(problem: Problem) -> Grid:
    yield problem.matrix(~problem.past.duplicated(["basket", "item"]))[problem.judged].toarray()


def tifu_knn(problem: Problem) -> Grid:
    """Each user's faded item frequencies, mixed with the nearest users' (Hu et al., 2020)."""
    past, judged = problem.past, problem.judged
    back = past.groupby("user")["time"].rank(method="dense", ascending=False).to_numpy() - 1
    orders = pd.Series(back).groupby(problem.user).transform("max").to_numpy() + 1
    group_size = np.ceil(orders / _TIFU_GROUPS)
    once = (
        ~past.duplicated(["basket", "item"]).to_numpy() / group_size / np.ceil(orders / group_size)
    )
    for within, between in ((0.9, 0.7), (1, 0.9), (0.9, 0.5)):
        vectors = problem.matrix(
            once * within ** (back % group_size) * between ** (back // group_size)
        )
        own = vectors[judged].toarray()
        distances = vectors.power(2).sum(axis=1).A1 - 2 * (vectors @ own.T).T
        distances[np.arange(len(judged)), judged] = np.inf
        ranks = distances.argsort(axis=1).argsort(axis=1)
        for neighbors in (100, 300):
            theirs = (
                csr_matrix(ranks < neighbors, dtype=np.float32) @ vectors
            ).toarray() / neighbors
            for share in (0.2, 0.5, 0.8):
                yield share * own + (1 - share) * theirs


def own_views(problem: Problem) -> Grid:
    """What the user viewed. With times, the latest first, and carts count as views too."""
    events = problem.past["event"].to_numpy()
    if "time" not in problem.past:
        yield problem.matrix(events == "view")[problem.judged].toarray()
        return
    for is_view in (events == "view", ~problem.is_goal):
        yield problem.matrix(is_view * (2 - problem.ages()))[problem.judged].toarray()


def surprise_errors(train: pd.DataFrame, test: pd.DataFrame) -> dict[str, float]:
    """The least RMSE of each of Surprise's two best algorithms, over a grid."""
    reader = surprise.Reader(rating_scale=(train["rating"].min(), train["rating"].max()))
    trainset = surprise.Dataset.load_from_df(train, reader).build_full_trainset()

    def rmse(model: surprise.AlgoBase) -> float:
        return surprise.accuracy.rmse(model.test(test.itertuples(index=False)), verbose=False)

    def of_neighbors() -> Iterator[float]:
        for shrinkage in (100, 500):
            options = {"name": "pearson_baseline", "user_based": False, "shrinkage": shrinkage}
            model = surprise.KNNBaseline(sim_options=options, verbose=False).fit(trainset)
            for model.k, model.min_k in ((20, 1), (40, 1), (40, 5)):
                yield rmse(model)

    def of_factors() -> Iterator[float]:
        for factors, epochs, ridge in ((100, 20, 0.02), (20, 30, 0.05), (100, 60, 0.1)):
            yield rmse(surprise.SVD(factors, epochs, reg_all=ridge, random_state=0).fit(trainset))

    return {"Surprise KNNBaseline": min(of_neighbors()), "Surprise SVD": min(of_factors())}
