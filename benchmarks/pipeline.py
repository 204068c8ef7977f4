"""The whole job, from a CSV file to everyone's top 10, each side as one process."""

import shutil
from functools import cache

from benchmarks.datasets import SMALL, Datasets
from benchmarks.harness import Run, alone, faster, run_script

_OURS = """
import sys, cfdb
database, source, target = sys.argv[1:]
db = cfdb.connect(database)
db.load(source)
db.refresh()
db.recommend_many().to_parquet(target)
"""


def pipeline(data: Datasets) -> None:
    """From a CSV file to everyone's top 10"""
    for name in ("tail", "m25"):
        ours, theirs = _ours(data, name), _peers(data, name)
        faster(f"first run, {name}", ours, "script of peers", theirs)
        shutil.copy(data.folder / "pipeline.duckdb", data.built_path(name))
        # The script has no memory of the day before, so it does all of its work again.
        nightly = _ours(data, f"{name}-night", is_first=False)
        faster(f"each night, with 1% new rows, {name}", nightly, "the same", theirs)


def long_ids(data: Datasets) -> None:
    """The same job where every id is a UUID"""
    name = "tail-uuids"
    faster("first run, tail", _ours(data, name), "script of peers", _peers(data, name))


def scale(data: Datasets) -> None:
    """The same job for four times m25's users"""
    alone("first run, 100 million ratings", _ours(data, "m25-x4"))
    data.fresh_path("pipeline")


def _ours(data: Datasets, source: str, is_first: bool = True) -> Run:
    _compile(data)
    database = data.fresh_path("pipeline") if is_first else data.folder / "pipeline.duckdb"
    return run_script(_OURS, database, data.csv(source), data.folder / "lists.parquet")


def _peers(data: Datasets, name: str) -> Run:
    script = (data.shared / "bench" / "peer_pipeline.py").read_text()
    return run_script(script, data.csv(name), data.folder / "lists.parquet")


@cache
def _compile(data: Datasets) -> None:
    """Kernels are compiled once for each machine, which is no part of a job."""
    run_script(_OURS, data.fresh_path("small"), data.csv(SMALL), data.folder / "lists.parquet")
