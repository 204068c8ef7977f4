"""A fitted model in memory: everything that a refresh stores.

score(u, i) = suit(u, i) · (lift(i) · links(u, i) + mass(u) · floor(i))
links(u, i) = Σ_table Σ_j evidence_table(u, j) · table(j, i)
suit(u, i)  = exp(Σ_trait trait(u) · tilt_trait(i))
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from cfdb.interactions.vocabulary import Vocabulary
from cfdb.kernels import transposing
from cfdb.kernels.threads import thread_count
from cfdb.models.constants import Constants, Fade, Mix, fades_of
from cfdb.models.settings import Settings


@dataclass(frozen=True, eq=False)
class Links:
    """The metric's table, with a row for each owner or, if `is_transposed`, for each neighbour."""

    similarities: csr_array
    overlaps: np.ndarray  # in step with the similarities' entries
    is_transposed: bool = False

    @classmethod
    def none(cls, size: int) -> "Links":
        return cls(csr_array((size, size), dtype=np.float32), np.zeros(0, np.int32))

    def arranged(self, transposed: bool) -> "Links":
        return self if transposed == self.is_transposed else self._other_way

    @cached_property
    def _other_way(self) -> "Links":
        starts, links = transposing.transposed(self.similarities, self.overlaps, thread_count())
        entries = links["similarity"].copy(), links["row"].copy(), starts.astype(np.int32)
        table = csr_array(entries, self.similarities.shape)
        return Links(table, links["overlap"].copy(), not self.is_transposed)


@dataclass(frozen=True, eq=False)
class SignalLinks:
    """One table of a score: how much each of a user's items, a row, speaks for each candidate."""

    signal: str
    links: csr_array | None  # float32. None stands for the metric's table, which is kept once.
    evidence: Mix
    reason: str = "neighbor"  # what `explain` calls its terms
    open_only: bool = False  # It reads only the items that a list may still hold.
    in_similar: bool = False  # `similar` adds its links to the metric's.

    @property
    def is_scored(self) -> bool:
        return any(weight for weight, _ in self.evidence)


class ItemTerms(NamedTuple):
    """What each item brings to a score, besides its links."""

    lift: np.ndarray  # multiplies the personal part
    hot: np.ndarray  # its popularity, as a share of the most popular item's
    floor: np.ndarray  # what it scores without any link
    size_tilt: np.ndarray  # how much better it suits a longer history
    recency_tilt: np.ndarray  # and a more recent one
    is_new: np.ndarray  # It is in the catalogue, and has no events.
    is_known: np.ndarray  # The refresh saw it. Items that came later have codes too.

    @classmethod
    def neutral(cls, size: int) -> "ItemTerms":
        return cls(np.ones(size), *np.zeros((4, size)), *np.zeros((2, size), bool))


class Biases(NamedTuple):
    """A prediction starts from the constant `offset` + users[u] + items[i]."""

    users: np.ndarray
    items: np.ndarray


@dataclass(frozen=True, eq=False)
class Model:
    """Its codes are those of the interactions that it serves. New items may follow theirs."""

    settings: Settings
    constants: Constants
    users: Vocabulary
    items: Vocabulary
    neighbors: Links
    signals: tuple[SignalLinks, ...]
    terms: ItemTerms
    biases: Biases
    activity: np.ndarray  # by user: how likely they are to act soon, for `audience`
    weights: Sequence[Mapping[str, Any]] = ()  # what was learnt, as rows for people to read

    @cached_property
    def fades(self) -> tuple[Fade, ...]:
        """Those that the score reads."""
        mixes = [table.evidence for table in self.signals]
        return fades_of([*mixes, *self.constants.mixes])

    @cached_property
    def tilts(self) -> np.ndarray:
        """Items × traits."""
        columns = [getattr(self.terms, f"{trait.name}_tilt") for trait in self.constants.traits]
        return np.column_stack([np.zeros((len(self.terms.lift), 0)), *columns])

    @cached_property
    def item_tables(self) -> list[SignalLinks]:
        """The scored tables from item to item. In a model by user the metric's is not one."""
        return [
            table
            for table in self.signals
            if table.is_scored and (table.links is not None or self.settings.by == "item")
        ]

    @property
    def peer_evidence(self) -> Mix:
        """How a model by user weighs the items of a user's neighbours."""
        return next((table.evidence for table in self.signals if table.links is None), ())

    @property
    def followed(self) -> Links:
        """The metric's table, with a row for each id that a score starts from."""
        return self.neighbors.arranged(self.settings.reads_backwards)

    def links_of(self, table: SignalLinks) -> csr_array:
        return self.followed.similarities if table.links is None else table.links
