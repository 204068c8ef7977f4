"""Timing work, and printing each result as a row of a Markdown table."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

THREADS = len(os.sched_getaffinity(0))
HEADER = "| work | cfdb | against | ratio | target | met |\n|---|---|---|---|---|---|"
CFDB = (sys.executable, "-m", "cfdb")
# Reads the peak from the process itself: wait4's figure starts at the parent's size.
_WITH_PEAK = """
import atexit, re, runpy, sys
atexit.register(lambda: print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]))
runpy.run_module("cfdb", run_name="__main__")
"""


class Timed(NamedTuple):
    seconds: float
    result: Any


class Run(NamedTuple):
    seconds: float
    gigabytes: float


def best_of(work: Callable[[], Any], seconds: float = 2, most: int = 15) -> Timed:
    """The fastest of as many runs as start within some seconds."""
    times: list[float] = []
    while not times or (sum(times) < seconds and len(times) < most):
        started = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - started)
    return Timed(min(times), result)


def latencies(work: Callable[[Any], Any], arguments: Iterable[Any]) -> tuple[float, float]:
    """The median and the 99th percentile of one call."""
    times = []
    for argument in arguments:
        started = time.perf_counter()
        work(argument)
        times.append(time.perf_counter() - started)
    median, tail = np.percentile(times, [50, 99])
    return median, tail


def run(*command: Any) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{command} failed:\n{done.stderr}")
    return done.stdout


def run_cfdb(database: Any, *arguments: Any) -> Run:
    """One whole process of the command line, and its peak memory."""
    command = (sys.executable, "-c", _WITH_PEAK, "--db", database, *arguments)
    seconds, printed = best_of(lambda: run(*command), most=1)
    return Run(seconds, int(printed.split()[-1]) * 1024 / 1e9)


def duration(seconds: float) -> str:
    for limit, unit, scale in ((1e-3, "µs", 1e6), (1, "ms", 1e3), (np.inf, "s", 1)):
        if seconds < limit:
            return f"{seconds * scale:.3g} {unit}"
    raise ValueError(seconds)


def row(
    work: str,
    ours: str,
    against: str = "",
    ratio: str = "",
    target: str = "",
    met: bool | None = None,
) -> None:
    verdict = {None: "", True: "yes", False: "**no**"}[None if met is None else bool(met)]
    print(f"| {work} | {ours} | {against} | {ratio} | {target} | {verdict} |", flush=True)


def faster(work: str, ours: float, peer: str, theirs: float, target: float | None) -> float:
    """Report how many times as fast as a peer cfdb is."""
    ratio = theirs / ours
    goal = (f"{target:g}× as fast", ratio >= target) if target else ()
    row(work, duration(ours), f"{peer} {duration(theirs)}", f"{ratio:.1f}× as fast", *goal)
    return ratio


def within(work: str, ours: float, baseline: str, theirs: float, limit: float) -> None:
    """Report how many times a baseline's time cfdb takes."""
    ratio, against = ours / theirs, f"{baseline} {duration(theirs)}"
    row(
        work,
        duration(ours),
        against,
        f"{ratio:.2f}× the time",
        f"at most {limit:g}×",
        ratio <= limit,
    )


def memory(work: str, gigabytes: float, limit: float) -> None:
    row(f"{work}, peak memory", f"{gigabytes:.2f} GB", "", "", f"{limit:g} GB", gigabytes <= limit)
