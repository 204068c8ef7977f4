"""A local search from several starting points, which gives its time to those that do best.

Settings are scored on the first fold, and on further ones only for as long as they lead.
"""

from collections import Counter
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

from numba.core.event import install_timer

from cfdb import progress
from cfdb.errors import Error
from cfdb.evaluation.candidates import Family, Move, Named, Space, borrowed
from cfdb.evaluation.clock import Clock, OutOfTime
from cfdb.evaluation.folds import Fold
from cfdb.settings import Settings

# So many trials, or such a share of the budget, use up half of a family's potential.
_HALVING_TRIALS, _HALVING_SHARE = 8, 0.4
# Shares of the budget: for trying starting points, and for any one fit.
_STARTING, _LONGEST_FIT = 0.35, 0.3
# A fit on all the ratings takes longer than in proportion to them, and timings vary.
_FIT_MARGIN = 1.3
_NEIGHBORS_SAVED_PER_SECOND = 2e6


class Build(NamedTuple):
    """What the final build must do beyond a trial's fit."""

    growth: float  # its ratings, for each that a fold trains on
    overhead: float  # seconds, whatever the model


@dataclass(eq=False)
class Trial:
    family: Family
    named: Named
    move: Move | None = None
    fit_seconds: float = 0  # Starts as its parent's, since it may reuse that work.
    neighbors: int = 0
    seconds: float = 0
    scores: list[float] = field(default_factory=list)
    failed: bool = False  # It takes more time or memory than there is.

    def __str__(self) -> str:
        return " ".join(f"{name}={value}" for name, value in self.named.items())


class Search:
    """The leader is the best trial that was scored on every fold. Others are measured from it."""

    def __init__(self, goal: str, space: Space, folds: list[Fold], clock: Clock, build: Build):
        self._goal, self._space, self._folds, self._clock = goal, space, folds, clock
        self._build, self._sign = build, 1 if goal == "ndcg" else -1
        self._trials: dict[Settings, Trial] = {}
        self._unstarted = space.families(goal)
        self._leader = self._enter(self._start())

    def run(self) -> None:
        """Search until the time is up, or no step is left that could pass the leader."""
        trial: Trial | None = self._leader
        while trial and (not self._leader.scores or self._spare_seconds() > 0):
            self._score_next_fold(trial)
            if self._leader.failed:
                return
            best = self.ranked()[0]
            if len(best.scores) < len(self._folds):
                trial = best
                continue
            if best is not self._leader or len(self._trials) == 1:
                self._leader = best
                progress.note(f"Best so far, {self._goal} {self.estimate(best):.4f}: {best}")
            trial = self._next_trial()

    def ranked(self) -> list[Trial]:
        """The trials that have a score, best first."""
        scored = [
            trial
            for trial in self._trials.values()
            if trial.scores and (trial is self._leader or not trial.failed)
        ]
        return sorted(scored, key=lambda trial: -self._sign * self.estimate(trial))

    def estimate(self, trial: Trial) -> float:
        """The score over all folds, taking the lead on those not scored to be as on the others."""
        own, leader = trial.scores, self._leader.scores
        return self._mean(leader) + (self._mean(own) - self._mean(leader[: len(own)]))

    def _mean(self, scores: list[float]) -> float:
        return fmean(scores, [fold.size for fold in self._folds[: len(scores)]])

    def _score_next_fold(self, trial: Trial) -> None:
        clock, fold = self._clock, self._folds[len(trial.scores)]
        settings, started = self._space.settings(trial.named), clock.spent
        clock.status = f"Tuning, trial {len(self._trials)}: {trial.named['metric']}"
        if self._leader.scores:
            # The leader, or this trial if it wins, must still be built afterwards.
            own_build = (clock.left - self._build.overhead) / (1 + self._fit_growth())
            clock.allow(min(self._spare_seconds(), own_build, _LONGEST_FIT * clock.budget))
        compiling: list[float] = []  # The final build will not have to.
        try:
            with install_timer("numba:compile", compiling.append):
                neighbors = fold.neighbors(settings)
            trial.fit_seconds = max(trial.fit_seconds, clock.spent - started - sum(compiling))
            trial.neighbors = neighbors.nnz
            trial.scores.append(fold.score(settings, neighbors))
        except (OutOfTime, Error):
            if not self._leader.scores:
                raise
            trial.failed = True
        trial.failed |= self._build_seconds(trial) > clock.left
        trial.seconds += clock.spent - started

    def _fit_growth(self) -> float:
        return _FIT_MARGIN * self._build.growth

    def _build_seconds(self, trial: Trial) -> float:
        saving = trial.neighbors / _NEIGHBORS_SAVED_PER_SECOND
        return self._build.overhead + self._fit_growth() * trial.fit_seconds + saving

    def _spare_seconds(self) -> float:
        return self._clock.left - self._build_seconds(self._leader)

    def _next_trial(self) -> Trial | None:
        starting = self._clock.spent < _STARTING * self._clock.budget
        step = None if self._unstarted and starting else self._most_promising_step()
        if step is None and not self._unstarted:
            return None
        return self._enter(step or self._start())

    def _start(self) -> Trial:
        family = self._unstarted.pop(0)
        return Trial(family, family.start)

    def _enter(self, trial: Trial) -> Trial:
        self._trials[self._space.settings(trial.named)] = trial
        return trial

    def _most_promising_step(self) -> Trial | None:
        bests = {trial.family: trial for trial in reversed(self.ranked())}
        for best in sorted(bests.values(), key=self._promise, reverse=True):
            if self._promise(best) > 0 and (step := self._step_from(best)):
                return step
        return None

    def _promise(self, best: Trial) -> float:
        """The lead over the leader that a family might yet reach."""
        tried = self._relatives(best)
        share = sum(trial.seconds for trial in tried) / self._clock.budget
        left = best.family.potential / (1 + len(tried) / _HALVING_TRIALS + share / _HALVING_SHARE)
        to_beat = self.estimate(self._leader)
        return self._sign * (self.estimate(best) - to_beat) + left * to_beat

    def _relatives(self, trial: Trial) -> list[Trial]:
        return [other for other in self._trials.values() if other.family is trial.family]

    def _step_from(self, best: Trial) -> Trial | None:
        """Go on the way that helped; else try the setting that has had the fewest turns."""
        tried = Counter(trial.move.name for trial in self._relatives(best) if trial.move)
        steps = sorted(
            self._space.steps(best.named, best.family),
            key=lambda step: (step[0] != best.move, tried[step[0].name] // 2),
        )
        for move, named in [(None, borrowed(best.named, self._leader.named)), *steps]:
            if self._space.settings(named) not in self._trials:
                return Trial(best.family, named, move, best.fit_seconds)
        return None
