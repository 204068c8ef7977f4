"""Lists in memory that need no user: an id's neighbours, and what is popular now."""

import numpy as np
from scipy.sparse import csr_array

from cfdb.serving.memory import ModelInMemory
from cfdb.serving.ranker import NOTHING_OWNED
from cfdb.serving.request import Request
from cfdb.serving.results import SimilarItem, SimilarUser, TrendingItem


def similar_items(memory: ModelInMemory, item: str, request: Request) -> list[SimilarItem]:
    memory.require("item")
    limits = memory.limits(request)._replace(fill=False)
    ids, similarities, overlaps = _neighbors(memory, memory.model.items.code_of.get(item))
    places = memory.ranker.in_given_order(ids, NOTHING_OWNED, request.n, limits).scores.astype(int)
    names = memory.model.items.take(ids[places]).to_pylist()
    return list(map(SimilarItem, names, similarities[places].tolist(), overlaps[places].tolist()))


def similar_users(memory: ModelInMemory, user: str, request: Request) -> list[SimilarUser]:
    memory.require("user")
    users = memory.model.users
    owner = None if user in memory.forgotten else users.code_of.get(user)
    ids, similarities, overlaps = _neighbors(memory, owner)
    found = map(SimilarUser, users.take(ids).to_pylist(), similarities.tolist(), overlaps.tolist())
    among = None if request.among is None else set(request.among)
    excluded = memory.forgotten.union(request.exclude or ())
    allowed = (row for row in found if row.user_id not in excluded)
    return [row for row in allowed if among is None or row.user_id in among][: request.n]


def trending(memory: ModelInMemory, request: Request) -> list[TrendingItem]:
    ranker, own = memory.ranker, NOTHING_OWNED
    items = ranker.rank(ranker.scoring, *own[:2], own, request.n, memory.limits(request)).items
    names, scores = memory.model.items.take(items).to_pylist(), memory.model.terms.hot[items]
    return list(map(TrendingItem, names, scores.tolist()))


def row_of(matrix: csr_array, row: int) -> slice:
    return slice(matrix.indptr[row], matrix.indptr[row + 1])


def _neighbors(memory: ModelInMemory, owner: int | None) -> tuple[np.ndarray, ...]:
    """An id's neighbours, best first, with its links by content added in: as `cfdb_merged` does."""
    if owner is None:
        return np.zeros(0, np.int32), np.zeros(0), np.zeros(0, np.int32)
    model = memory.model
    links = model.neighbors.arranged(turned=False)
    part = row_of(links.similarities, owner)
    ids, overlaps = links.similarities.indices[part], links.overlaps[part]
    similarities = links.similarities.data[part].astype(np.float64)
    if model.constants.has_content and (content := model.content[[owner]]).nnz:
        ids, places = np.unique(np.r_[ids, content.indices], return_inverse=True)
        overlaps = np.bincount(places[: len(overlaps)], overlaps, len(ids)).astype(np.int32)
        similarities = np.bincount(places, np.r_[similarities, content.data])
        ids, overlaps = ids[similarities > 0], overlaps[similarities > 0]
        similarities = similarities[similarities > 0]
    order = np.lexsort((ids, -similarities))[: model.settings.k]
    return ids[order], similarities[order], overlaps[order]
