"""python -m benchmarks.quality [backtest] [again] [events] [holdout] [rmse]

A peer's figure is the best of its grid, picked on the test rows. cfdb never sees those rows.
"""

import json
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd

import cfdb
from benchmarks.quality import logs, peers
from benchmarks.quality.problem import Outcome, Problem

RATED = ("ml-latest-small", "movietweetings")
NAMES = ("online-retail", *RATED, "amazon-sports")
_BOTH = {"learn off": {"learn": "off"}, "default": {}}
_IMPLICIT = {"implicit k-NN": peers.implicit_knn, "implicit ALS": peers.implicit_als}

Row = dict[str, float | str]
Peers = Mapping[str, Callable[[Problem], peers.Grid]]


@dataclass
class Run:
    data: Path
    only: Sequence[str]
    budget: float
    cache: Path | None
    folder: Path

    def logs(self, *names: str) -> Iterator[tuple[str, pd.DataFrame]]:
        for name in names:
            if name in self.only or not self.only:
                yield name, logs.read(self.data, name)

    def database(self, rows: pd.DataFrame) -> cfdb.Database:
        db = cfdb.connect(Path(tempfile.mkdtemp(dir=self.folder), "quality.duckdb"))
        db.load(rows)
        return db

    def cached(self, key: str, measure: Callable[[], dict[str, float]]) -> dict[str, float]:
        if self.cache is None:
            return measure()
        known = json.loads(self.cache.read_text()) if self.cache.exists() else {}
        if key not in known:
            known[key] = measure()
            self.cache.write_text(json.dumps(known, indent=1))
        return known[key]

    def tuned(self, db: cfdb.Database, **options: Any) -> dict[str, Any]:
        result = db.tune(budget=self.budget, **options)
        click.echo(result.leaderboard.head(1).to_string(header=False), err=True)
        return result.settings

    def compare(
        self,
        key: str,
        problems: Sequence[Problem],
        rivals: Peers,
        models: Mapping[str, dict[str, Any]],
    ) -> tuple[Row, dict[str, float]]:
        """A row of nDCG, as the mean over the problems, and each model's distinct hits.

        `tune` runs once, on the first problem, for the task of the model `default`.
        """
        theirs = self.cached(
            key, lambda: {name: _best(peer, problems) for name, peer in rivals.items()}
        )
        models, outcomes = dict(models), dict[str, list[Outcome]]()
        for problem in problems:
            db = self.database(problem.past)
            if self.budget and "tune" not in models:
                models["tune"] = self.tuned(db, task=models["default"].get("task"))
            for name, settings in models.items():
                db.refresh(name, **settings)
                outcomes.setdefault(name, []).append(problem.judge_model(db, name))
        ours = {name: Outcome(*np.mean(each, axis=0)) for name, each in outcomes.items()}
        best = max(theirs.values())
        row = {
            f"`{name}`": f"{each.ndcg:.3f} ({each.ndcg / best:.2f}×)" for name, each in ours.items()
        }
        return {**theirs, **row}, {name: each.distinct_hits for name, each in ours.items()}


def _best(peer: Callable[[Problem], peers.Grid], problems: Sequence[Problem]) -> float:
    """One setting serves all of the problems."""
    grid = [[problem.judge_scores(scores).ndcg for scores in peer(problem)] for problem in problems]
    return float(np.mean(grid, axis=0).max())


def backtest(run: Run) -> Iterator[tuple[str, Row]]:
    rivals = {"popular": peers.popular, "trending": peers.trending, **_IMPLICIT}
    for name, events in run.logs(*NAMES):
        problems = [Problem(past, future) for past, future in logs.cuts(events)]
        row, distinct = run.compare(f"backtest {name}", problems, rivals, _BOTH)
        plain = distinct.pop("learn off")
        shares = ", ".join(f"{items / plain:.2f}×" for items in distinct.values())
        yield name, row | {"distinct hits": shares}


def again(run: Run) -> Iterator[tuple[str, Row]]:
    rivals = {"own most frequent": peers.own_most_frequent, "TIFU-KNN": peers.tifu_knn}
    for name, events in run.logs("online-retail"):
        problems = [Problem(past, future, repeats=True) for past, future in logs.cuts(events)]
        models = {model: named | {"task": "again"} for model, named in _BOTH.items()}
        yield name, run.compare(f"again {name}", problems, rivals, models)[0]


def events(run: Run) -> Iterator[tuple[str, Row]]:
    rivals = {"popular": peers.popular, "own views": peers.own_views}
    for name, rows in run.logs("retailrocket"):
        untimed = rows.drop(columns="time")
        held = untimed[untimed["event"] == "transaction"].groupby("user").sample(1, random_state=0)
        variants = {
            f"{name}, backtest": [Problem(past, future) for past, future in logs.cuts(rows)],
            f"{name}, no times, one purchase left out": [Problem(untimed.drop(held.index), held)],
        }
        for variant, problems in variants.items():
            yield variant, run.compare(variant, problems, rivals, _BOTH)[0]


def holdout(run: Run) -> Iterator[tuple[str, Row]]:
    rivals = {"popular": peers.popular, **_IMPLICIT, "graph filter": peers.graph_filter}
    models = {metric: {"metric": metric} for metric in ("sparse_ease", "blend")} | _BOTH
    for name, rows in run.logs(*NAMES):
        problem = Problem(*logs.holdout(rows))
        yield name, run.compare(f"holdout {name}", [problem], rivals, models)[0]


def rmse(run: Run) -> Iterator[tuple[str, Row]]:
    for name, rows in run.logs(*RATED):
        yield name, _rating_errors(run, name, *logs.holdout(rows))


def _rating_errors(run: Run, name: str, train: pd.DataFrame, test: pd.DataFrame) -> Row:
    row: Row = {**run.cached(f"rmse {name}", lambda: peers.surprise_errors(train, test))}
    db = run.database(train)
    models = {"default": {}} | ({"tune": run.tuned(db, goal="rmse")} if run.budget else {})
    for model, settings in models.items():
        db.refresh(model, **settings)
        errors = db.predict_many(test, model=model)["prediction"].to_numpy() - test["rating"]
        row[f"`{model}`"] = float(np.sqrt((errors**2).mean()))
    return row


SECTIONS = {section.__name__: section for section in (backtest, again, events, holdout, rmse)}


def print_table(title: str, rows: Iterator[tuple[str, Row]]) -> None:
    for number, (name, row) in enumerate(rows):
        if not number:
            print(f"\n| {' | '.join([title, *row])} |\n{'|---' * (1 + len(row))}|")
        cells = (cell if isinstance(cell, str) else f"{cell:.3f}" for cell in row.values())
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


@click.command()
@click.argument("sections", nargs=-1, type=click.Choice(list(SECTIONS)))
@click.option("--data", type=Path, default="../shared/data", help="Has a folder for each data set.")
@click.option("--only", multiple=True, metavar="NAME", help="Only this data set. Repeats.")
@click.option("--budget", default=90.0, help="Seconds for each run of tune; 0 leaves it out.")
@click.option("--cache", type=Path, metavar="FILE", help="Keep the peers' figures here, as JSON.")
def main(
    sections: Sequence[str], data: Path, only: Sequence[str], budget: float, cache: Path | None
) -> None:
    """Print some tables, or all of them. `tune` has a time budget, so run nothing else."""
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        run = Run(data, only, budget, cache, Path(folder))
        for section in sections or SECTIONS:
            print_table(section, SECTIONS[section](run))


if __name__ == "__main__":
    main()
