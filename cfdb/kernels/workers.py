"""The threads that share a fit, and who is told of its progress."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from cfdb import progress
from cfdb.kernels.threads import Result, Task, in_order


@dataclass(frozen=True)
class Workers:
    """`step` is called several times a second, and may raise to stop the work."""

    threads: int
    step: Callable[[str, float, float], None] = progress.step

    def each(
        self, label: str, work: Callable[[Task], Result], tasks: Sequence[Task]
    ) -> Iterator[Result]:
        for done, result in enumerate(in_order(work, tasks, self.threads), 1):
            self.step(label, done, len(tasks))
            yield result

    def run(
        self, label: str, work: Callable[[Task], Result], tasks: Sequence[Task]
    ) -> list[Result]:
        return list(self.each(label, work, tasks))

    def round(self, number: int, rounds: int) -> "Workers":
        """Workers whose progress counts towards one of several like rounds."""
        return Workers(
            self.threads, lambda label, done, total: self.step(label, number + done / total, rounds)
        )


def strips(size: int, width: int) -> list[slice]:
    return [slice(start, min(start + width, size)) for start in range(0, size, width)]
