"""What a fit is given: the interactions, the threads or cluster, and the work it may reuse."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
from scipy.sparse import csr_array

from cfdb.interactions.history import History, with_values
from cfdb.interactions.log import Interactions
from cfdb.kernels.lists import Lists, block_lists
from cfdb.kernels.search import Search
from cfdb.kernels.workers import Workers
from cfdb.limits import require_memory
from cfdb.models import cluster

Part = TypeVar("Part")

# What serving a stored neighbour takes, at the peak of loading it.
_BYTES_PER_NEIGHBOR = 32
_VERSIONS_KEPT = 2


@dataclass(eq=False)
class Training:
    interactions: Interactions
    workers: Workers
    scheduler: str | None = None  # the address of a Dask cluster
    _parts: dict[str, dict[Hashable, Any]] = field(default_factory=dict)

    @property
    def history(self) -> History:
        return self.interactions.history

    @cached_property
    def by_basket(self) -> "Training":
        return Training(self.interactions.by_basket, self.workers, self.scheduler)

    def shared(self, part: str, key: Hashable, make: Callable[[], Part]) -> Part:
        """A part of a fit that other settings can reuse. The latest few of each part are kept."""
        versions = self._parts.setdefault(part, {})
        versions[key] = versions.pop(key) if key in versions else make()
        if len(versions) > _VERSIONS_KEPT:
            del versions[next(iter(versions))]
        return versions[key]

    def vectors(self, by: str, weight: str) -> csr_array:
        """The matrix whose rows get neighbours, with its indices sorted."""
        valued = self.history.valued
        if weight == "binary":
            values = np.ones(valued.nnz, np.float32)
        else:
            values = np.log2(1 + valued.data) if weight == "log" else valued.data
            narrow = values.astype(np.float32)  # Halves the memory, where it changes nothing.
            values = narrow if np.array_equal(narrow, values) else values
        matrix = with_values(valued, values)
        return matrix.sorted_indices() if by == "user" else matrix.T.tocsr()

    def nearest(self, search: Search, k: int | None, by: str = "item") -> Iterator[Lists]:
        """A search's k best for each row, found on this machine's threads or on the cluster."""
        k = k or search.candidates
        require_room(int(search.capacities(k).sum()), search.candidates, by)
        if self.scheduler is None:
            search.sum_head()
        return self.spread(partial(block_lists, k=k), search, search.blocks(k))

    def spread(self, work: cluster.Work, plan: Any, blocks: list[Any]) -> Iterator[Lists]:
        """`work(plan, block)` for each block, on the cluster if there is one."""
        if self.scheduler is not None:
            return cluster.each(self.scheduler, work, plan, blocks)
        return self.each(partial(work, plan), blocks)

    def each(self, lists_of: Callable[[Any], Lists], blocks: list[Any]) -> Iterator[Lists]:
        return self.workers.each("Finding neighbours", lists_of, blocks)


def require_room(neighbors: int, ids: int, by: str = "item") -> None:
    """Refuse a table that would be too large to use."""
    work = f"A model of up to {neighbors:,} neighbours for {ids:,} {by}s"
    require_memory(_BYTES_PER_NEIGHBOR * neighbors, work, "Choose a smaller k.")
