"""Items that share baskets: the confidence of association rules, weighted and smoothed."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cfdb import progress
from cfdb.interactions.history import keep_entries
from cfdb.kernels.lists import Lists
from cfdb.kernels.metrics import Terms, scaled_dot
from cfdb.kernels.rows import Rows
from cfdb.kernels.search import Search
from cfdb.models import pair_counts
from cfdb.models.kind import ModelKind, Start
from cfdb.models.kinds.closed_form import activity_setting, popularity_setting, power_setting
from cfdb.models.settings import Settings
from cfdb.models.training import Training

# A basket of more items says next to nothing about any two, and its pairs grow as the square.
LARGEST_BASKET = 2_000


class Basket(ModelKind):
    """pairs(j, i) = Σ size^−activity · oldest^age, over the baskets that hold both."""

    name = "basket"
    defaults = pair_counts.DEFAULTS | {"shrink": 2.0}
    runs_on_cluster = True
    starts = (
        Start(
            {},
            "popularity activity oldest specificity shrink power smoothing k",
            0.1,
            tasks=("together",),
        ),
    )

    @dataclass(frozen=True)
    class Parameters:
        activity: float = activity_setting(0.65)
        popularity: float = popularity_setting(0.28)
        specificity: float = pair_counts.specificity_setting(0.9)
        smoothing: float = pair_counts.smoothing_setting(25.0)
        oldest: float = pair_counts.oldest_setting(0.7)
        power: float = power_setting(1.0)

    def fit(self, training: Training, settings: Settings) -> Iterator[Lists]:
        parameters = settings.parameters
        baskets = training.history.valued
        sizes = np.diff(baskets.indptr)
        is_usable = sizes <= LARGEST_BASKET
        if not is_usable.all():
            left_out = np.count_nonzero(~is_usable)
            progress.note(f"Baskets of over {LARGEST_BASKET:,} items are left out: {left_out:,}.")
            baskets = keep_entries(baskets, np.repeat(is_usable, sizes))

        last_rows = training.interactions.starts[1:-1] - 1
        weights = np.maximum(sizes, 1) ** -parameters.activity
        weights *= pair_counts.age_weights(training, settings, last_rows)
        # Both items of a pair bring the root of their basket's weight.
        rows = Rows.of(baskets.T.tocsr())
        values = rows.per_column(np.sqrt(weights, dtype=np.float32))
        own, other = pair_counts.item_scales(rows.lengths(), parameters)
        if settings.via == "candidate":
            own, other = other, own
        terms = Terms(scaled_dot, values, own=own, other=other, power=parameters.power)
        threads = training.workers.threads
        search = Search(
            rows,
            terms,
            settings.min_overlap,
            settings.shrink,
            threads,
            count_overlap=True,
            k=settings.k,
        )
        return training.nearest(search, settings.k)
