"""A search's time budget, which stops a fit as soon as it is seen not to finish in time."""

from time import monotonic

from cfdb import progress

# The pace of a stage is trusted once it has run for this many seconds.
_SETTLING = 0.5


class OutOfTime(Exception):
    pass


class Clock:
    def __init__(self, budget: float) -> None:
        self.budget, self.status = budget, "Tuning"
        self._started = monotonic()
        self.allow(float("inf"))

    @property
    def spent(self) -> float:
        return monotonic() - self._started

    @property
    def left(self) -> float:
        return self.budget - self.spent

    def allow(self, seconds: float) -> None:
        """Set the time that the work which starts now may take."""
        self._limit = self.spent + seconds
        self._stage = ("", 0.0, 0.0)

    def step(self, label: str, done: float, total: float) -> None:
        """Take a fit's progress, and show the search's."""
        now = self.spent
        progress.step(self.status, min(now, self.budget), self.budget)
        stage, since, first = self._stage
        to_come = 0.0
        if stage != label or done <= first:
            self._stage = (label, now, done)
        elif now - since > _SETTLING:
            to_come = (total - done) * (now - since) / (done - first)
        if now + to_come > self._limit:
            raise OutOfTime
        if done == total:
            self._stage = ("", now, 0.0)
