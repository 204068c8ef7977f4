"""Timing work, and printing each result as a row of a Markdown table."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from cfdb.kernels.threads import thread_count

THREADS = thread_count()
HEADER = "| work | cfdb | compared with | ratio |\n|---|---|---|---|"
CFDB = (sys.executable, "-m", "cfdb")
# A race is repeated until it has taken this long, or has had this many rounds.
_RACE_SECONDS = 5
_MOST_ROUNDS = 15
# The process reports its own peak, since the figure of wait4 starts at the parent's size.
_REPORT_PEAK = """
import atexit, re
atexit.register(lambda: print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]))
"""

Work = Callable[[], Any]


class Timed(NamedTuple):
    seconds: float
    result: Any


class Run(NamedTuple):
    seconds: float
    gigabytes: float

    def __str__(self) -> str:
        return f"{duration(self.seconds)}, {self.gigabytes:.1f} GB"


class Latency(NamedTuple):
    seconds: float  # the median
    p99: float

    def __str__(self) -> str:
        return f"{duration(self.seconds)} (p99 {duration(self.p99)})"


def once(work: Work) -> Timed:
    started = time.perf_counter()
    result = work()
    return Timed(time.perf_counter() - started, result)


def race(entrants: Mapping[str, Work], seconds: float = _RACE_SECONDS) -> dict[str, Timed]:
    """Each entrant's fastest run. They take turns, so all get the same number of runs."""
    best: dict[str, Timed] = {}
    deadline = time.perf_counter() + seconds
    for _ in range(_MOST_ROUNDS):
        for name, work in entrants.items():
            timed = once(work)
            if name not in best or timed.seconds < best[name].seconds:
                best[name] = timed
        if time.perf_counter() > deadline:
            break
    return best


def best_of(work: Work, seconds: float = 1) -> float:
    return race({"work": work}, seconds)["work"].seconds


def latency(work: Callable[[Any], Any], arguments: Iterable[Any]) -> Latency:
    times = []
    for argument in arguments:
        started = time.perf_counter()
        work(argument)
        times.append(time.perf_counter() - started)
    return Latency(*np.percentile(times, [50, 99]))


def run(*command: Any) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{command} failed:\n{done.stderr}")
    return done.stdout


def run_script(script: str, *arguments: Any) -> Run:
    """One whole Python process, and its peak memory."""
    seconds, printed = once(lambda: run(sys.executable, "-c", _REPORT_PEAK + script, *arguments))
    return Run(seconds, int(printed.split()[-1]) * 1024 / 1e9)


def run_cfdb(database: Any, *arguments: Any) -> Run:
    script = "import runpy; runpy.run_module('cfdb', run_name='__main__')"
    return run_script(script, "--db", database, *arguments)


def duration(seconds: float) -> str:
    if seconds < 1e-3:
        return f"{seconds * 1e6:.3g} µs"
    return f"{seconds * 1e3:.3g} ms" if seconds < 1 else f"{seconds:.3g} s"


Figure = float | Run | Latency


def row(work: str, ours: str, against: str = "", ratio: str = "") -> None:
    print(f"| {work} | {ours} | {against} | {ratio} |", flush=True)


def alone(work: str, ours: Figure) -> None:
    row(work, _shown(ours))


def faster(work: str, ours: Figure, peer: str, theirs: Figure) -> float:
    """Report how many times as fast as a peer cfdb is."""
    ratio = _seconds(theirs) / _seconds(ours)
    row(work, _shown(ours), f"{peer}, {_shown(theirs)}", f"{ratio:.2f}× as fast")
    return ratio


def relative(work: str, ours: Figure, yardstick: str, theirs: Figure) -> None:
    """Report how many times the time of other work cfdb takes."""
    ratio = _seconds(ours) / _seconds(theirs)
    row(work, _shown(ours), f"{yardstick}, {_shown(theirs)}", f"{ratio:.2f}× the time")


def _seconds(figure: Figure) -> float:
    return figure.seconds if isinstance(figure, tuple) else figure


def _shown(figure: Figure) -> str:
    return str(figure) if isinstance(figure, tuple) else duration(figure)
