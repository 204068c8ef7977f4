"""Lengthening short lists with the neighbours' own neighbours, which helps where pairs are few."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from cfdb.interactions.history import with_values
from cfdb.kernels.lists import Lists, as_table
from cfdb.models.products import first_entries, nearest_products
from cfdb.models.training import Training

# Only this many of an item's best neighbours pass their own on.
_STEPPING_STONES = 20


def with_second_hop(
    training: Training, blocks: Iterator[Lists], hop: float, k: int | None
) -> Iterator[Lists]:
    """Each list plus `hop` times the mean of its best members' lists, weighted by similarity.

    A pair that only the second hop joins has an overlap of 0.
    """
    if not hop:
        yield from blocks
        return
    size = len(training.interactions.items)
    direct, shared = as_table(blocks, size)
    overlaps = with_values(direct, shared).sorted_indices()
    stones = first_entries(direct, _STEPPING_STONES)
    totals = stones.sum(axis=1)
    shares = sparse.diags_array(hop / np.where(totals > 0, totals, 1)) @ stones
    mixes = sparse.eye_array(size, format="csr") + shares

    for lists in nearest_products(training, mixes, direct.T.tocsr(), k or size, np.arange(size)):
        if len(lists.ids):
            owners = np.repeat(lists.owners, lists.counts)
            yield lists._replace(overlaps=overlaps[owners, lists.ids])
