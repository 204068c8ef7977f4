"""What a learnt score may choose from. A signal lives in a file here, and needs no registration."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from typing import Any, ClassVar

import numpy as np
from pandas.util import hash_array
from scipy.sparse import csr_array

from cfdb.interactions.history import with_values
from cfdb.interactions.log import Interactions
from cfdb.interactions.ordering import NO_TIME
from cfdb.interactions.vocabulary import Vocabulary
from cfdb.kernels.compiling import kernel
from cfdb.kernels.lists import Lists, as_table
from cfdb.models.choosing import resolve
from cfdb.models.kind import kinds
from cfdb.models.model import Model
from cfdb.models.training import Training
from cfdb.scoring.evidence import unfaded_evidence

_LONGEST_LIST = 300
# Even a poor rating says what its user looks at. This is its strength, where a usual one has 1.
_LEAST_STRENGTH = 0.3

_REGISTERED: dict[str, "Signal"] = {}


def hashes_of(ids: Vocabulary) -> np.ndarray:
    """A number for each id, which stays the same whatever other ids there are."""
    return hash_array(ids.array.to_numpy(zero_copy_only=False), categorize=False)


def lots_of(hashes: np.ndarray, draw: int = 0) -> np.ndarray:
    """Hashes as lots from 0 to 1. Each draw is independent of the others."""
    return hash_array(hashes + np.uint64(draw)) / 2.0**64


@dataclass(eq=False)
class Past:
    """The rows that signals are found in, and the hand-set model of the same log."""

    training: Training
    model: Model
    user_hashes: np.ndarray
    item_hashes: np.ndarray

    @property
    def is_timed(self) -> bool:
        return self.model.settings.recency == "on"

    @property
    def k(self) -> int:
        """How many links a signal should find for each item."""
        return min(self.model.settings.k or _LONGEST_LIST, _LONGEST_LIST)

    @property
    def lift(self) -> np.ndarray:
        """Each item's factor in the hand-set score."""
        return self.model.terms.lift[: len(self.user_counts)]

    @cached_property
    def evidence(self) -> csr_array:
        """Users × items, unfaded."""
        return unfaded_evidence(self.training.interactions, self.model.settings)

    @cached_property
    def pairs(self) -> Training:
        """A row for each entry of `evidence`, with its strength and its latest time.

        Neither repeats nor the order of the source's rows can then change a signal.
        """
        rows, evidence = self.training.interactions, self.evidence
        liking = np.maximum(evidence.data, 0)
        if rows.feedback == "rating":
            usual = np.abs(evidence.data).sum(dtype=float) / max(evidence.nnz, 1) or 1
            strengths = liking / usual + _LEAST_STRENGTH
        else:
            strengths = np.sqrt(np.minimum(liking, 1))
        columns = {"item": evidence.indices, "value": strengths, "time": self._latest_times()}
        users = np.repeat(np.arange(len(rows.users)), np.diff(evidence.indptr))
        pairs = Interactions.of(rows.users, rows.items, "count", users, columns, rows.threads)
        return Training(pairs, self.training.workers, self.training.scheduler)

    @cached_property
    def strengths(self) -> np.ndarray:
        return self.pairs.interactions.value.astype(np.float32)

    @cached_property
    def ages(self) -> np.ndarray:
        """For each pair, the share of pairs that are newer; without times, 0."""
        if not self.is_timed:
            return np.zeros(self.evidence.nnz, np.float32)
        return self.pairs.interactions.timeline.ages()

    @cached_property
    def lengths(self) -> np.ndarray:
        """For each pair, how many its user has."""
        return self.per_user(np.diff(self.evidence.indptr).astype(np.float32))

    @cached_property
    def user_counts(self) -> np.ndarray:
        return self.totals(None).astype(float)

    def per_user(self, numbers: np.ndarray) -> np.ndarray:
        return np.repeat(numbers, np.diff(self.evidence.indptr))

    def totals(self, values: np.ndarray | None) -> np.ndarray:
        """Each item's sum of some numbers, of which each pair has one."""
        return np.bincount(self.evidence.indices, values, self.evidence.shape[1])

    def centred(self, values: np.ndarray) -> np.ndarray:
        """Each item's number, less that of a usual item of a history."""
        return values - np.average(values, weights=self.user_counts)

    def by_item(self, values: np.ndarray) -> csr_array:
        """Items × users, of those numbers that are not 0."""
        matrix = with_values(self.evidence, values.astype(np.float32)).T.tocsr()
        matrix.eliminate_zeros()
        return matrix

    def table(self, blocks: Iterable[Lists]) -> csr_array:
        return as_table(blocks, self.evidence.shape[1])[0]

    def metric_links(self, training: Training, **named: Any) -> csr_array:
        """The table that a metric finds in some rows, with a row for each item of a history."""
        settings = self.model.settings
        named = {"via": "history", "k": self.k, "recency": settings.recency, **named}
        chosen = replace(resolve(named, "count"), min_overlap=settings.min_overlap)
        return self.table(kinds()[chosen.metric].fit(training, chosen))

    def _latest_times(self) -> np.ndarray:
        rows, evidence = self.training.interactions, self.evidence
        times, latest = rows.timeline.believed(rows.time), np.empty(evidence.nnz, np.int64)
        by_item = np.empty(evidence.shape[1], np.int64)
        _find_latest(
            rows.starts, rows.item, times, evidence.indptr, evidence.indices, by_item, latest
        )
        return latest


@kernel
def _find_latest(
    starts: np.ndarray,
    items: np.ndarray,
    times: np.ndarray,
    pair_starts: np.ndarray,
    pair_items: np.ndarray,
    by_item: np.ndarray,
    latest: np.ndarray,
) -> None:
    for user in range(len(pair_starts) - 1):
        for pair in range(pair_starts[user], pair_starts[user + 1]):
            by_item[pair_items[pair]] = NO_TIME
        for row in range(starts[user], starts[user + 1]):
            by_item[items[row]] = max(by_item[items[row]], times[row])
        for pair in range(pair_starts[user], pair_starts[user + 1]):
            latest[pair] = by_item[pair_items[pair]]


class Signal:
    """Something that speaks for an item: links to it, or a feature of its own.

    A method gives None where the signal does not apply.
    """

    name: ClassVar[str]
    meaning: ClassVar[str]  # the items that it speaks for, in a shop's words
    opposite: ClassVar[str] = ""  # those that a feature speaks for if its weight is below 0
    start: ClassVar[float] = 0.0  # a feature's weight, until a log shows a better one

    def __init_subclass__(cls) -> None:
        _REGISTERED[cls.name] = cls()

    def links(self, past: Past) -> csr_array | None:
        """Items × items, of any scale: how much each item of a history speaks for each other."""
        return None

    def feature(self, past: Past) -> np.ndarray | None:
        """A number for each item. Its score is multiplied by exp(weight × that number)."""
        return None


@cache
def signals() -> Mapping[str, Signal]:
    """Every signal, by name."""
    for module in iter_modules([str(Path(__file__).parent)]):
        import_module(f"cfdb.signals.{module.name}")
    return _REGISTERED
