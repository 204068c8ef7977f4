"""`tune`: the best settings that a time budget can find, judged on splits of the stored ratings."""

from typing import Any, NamedTuple

import pandas as pd

from cfdb import progress
from cfdb.errors import Error
from cfdb.evaluation.candidates import FAMILIES, Space
from cfdb.evaluation.clock import Clock
from cfdb.evaluation.exam import Rules
from cfdb.evaluation.folds import make_folds
from cfdb.evaluation.search import Build, Search
from cfdb.evaluation.splits import read_stored
from cfdb.kernels.threads import thread_count
from cfdb.kernels.workers import Workers
from cfdb.settings import number, one_of, read_value
from cfdb.store.file import DatabaseFile

# With more ratings than this for each second and thread, trials fit a sample of the users.
_RATINGS_PER_SECOND = 75_000
_LEAST_SAMPLE = 1_000_000
# The share of the budget that is kept for opening and committing the file.
_RESERVE = 0.04
_LEADERS_SHOWN = 10


class Tuned(NamedTuple):
    """The winner's named settings, and the best trials with the winner first."""

    settings: dict[str, Any]
    leaderboard: pd.DataFrame


def tune(
    file: DatabaseFile,
    model: str = "tuned",
    *,
    goal: str = "ndcg",
    n: int = 10,
    budget: float = 60,
    split: str | None = None,
    relevant: float | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> Tuned:
    """Search, leaving time in the budget to build the winner. Ctrl-C gives the best so far."""
    goal = read_value("goal", goal, one_of(*FAMILIES))
    clock = Clock(read_value("budget", budget, number(0.1)))
    rules, workers = Rules.checked(n, relevant, seed), Workers(thread_count(threads), clock.step)
    with file.reading() as connection:
        stored = read_stored(connection, split)
    history = stored.history
    if goal == "rmse" and history.feedback == "count":
        raise Error("Counts predict no ratings, so the goal must be ndcg.")

    affordable = max(_RATINGS_PER_SECOND * clock.budget * workers.threads, _LEAST_SAMPLE)
    share = min(affordable / history.matrix.nnz, 1)
    folds = make_folds(stored, goal, rules, split == "time", share, workers)
    sample = f", with {share:.0%} of the users" if share < 1 else ""
    progress.note(f"Tuning {model} on {len(folds)} split{'s' * (len(folds) > 1)}{sample}.")
    growth = history.matrix.nnz / max(folds[0].exam.train.matrix.nnz, 1)
    build = Build(growth, stored.reading_seconds + _RESERVE * clock.budget)
    search = Search(goal, Space(history), folds, clock, build)
    try:
        search.run()
    except KeyboardInterrupt:
        if not search.ranked():
            raise
        progress.note("Stopped, keeping the best so far.")
    trials = search.ranked()
    if len(trials) > 1:
        progress.note(f"Compared {len(trials):,} models in {clock.spent:.0f} s.")
    else:
        progress.note("Only the default settings were scored. Give it more time with --budget.")
    rows = [
        (rank, search.estimate(trial), len(trial.scores), str(trial))
        for rank, trial in enumerate(trials[:_LEADERS_SHOWN], 1)
    ]
    return Tuned(trials[0].named, pd.DataFrame(rows, columns=["rank", goal, "splits", "settings"]))
