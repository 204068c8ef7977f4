"""The ways to hold rows out: by time, at random, by item, or as a test file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from cfdb.errors import Error
from cfdb.evaluation import splits
from cfdb.evaluation.cases import Rules
from cfdb.evaluation.cuts import Cut
from cfdb.evaluation.holdout import Holdout
from cfdb.evaluation.protocols import PROTOCOLS
from cfdb.interactions.log import Interactions
from cfdb.kernels.workers import Workers

NO_TIMES = "The ratings have no times that tell them apart. Use --split random."


class Plan(NamedTuple):
    """Holdouts that are made one at a time, since each is nearly as large as the data."""

    holdouts: Iterator[Holdout]
    in_words: str
    cuts: Sequence[Cut] = ()
    has_trends: bool = False


@dataclass(frozen=True)
class Planner:
    whole: Interactions
    task: str
    rules: Rules
    workers: Workers
    unavailable: pa.Array

    def by_time(self, cuts: Sequence[Cut]) -> Plan:
        """What is sold out today was not then, so nothing is hidden."""
        if not cuts:
            raise Error(NO_TIMES)
        divided = (splits.by_time(self.whole, cut) for cut in cuts)
        holdouts = (Holdout(split, self.task, self.rules, self.workers) for split in divided)
        dates = ", ".join(f"{cut.moment:%Y-%m-%d}" for cut in cuts)
        words = f"what followed {'each of ' * (len(cuts) > 1)}{dates}"
        return Plan(holdouts, words, cuts, has_trends=True)

    def at_random(self, parts: int = 1) -> Plan:
        protocol, seed = PROTOCOLS[self.task], self.rules.seed
        held = (protocol.held_at_random(self.whole, seed, part) for part in range(parts))
        holdouts = (self._as_of_today(splits.without(self.whole, rows)) for rows in held)
        return Plan(holdouts, protocol.held_in_words)

    def by_item(self) -> Plan:
        split = splits.without(self.whole, splits.random_items(self.whole, self.rules.seed, 0))
        holdout = Holdout(split, "discover", self.rules, self.workers, only_new_items=True)
        return Plan(iter([holdout]), "every event of a fifth of the items")

    def against(self, rows: pa.Table) -> Plan:
        holdout = self._as_of_today(splits.against(self.whole, rows))
        has_trends = self.whole.timeline.is_informative()
        return Plan(iter([holdout]), "the test file", has_trends=has_trends)

    def _as_of_today(self, split: splits.Split) -> Holdout:
        common = split, self.task, self.rules, self.workers
        return Holdout(*common, counts_new_users=True, hidden=self.unavailable)
