"""`evaluate`: the stored models and the best-seller list, side by side on held-out ratings."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from cfdb import progress
from cfdb.errors import Error
from cfdb.evaluation.exam import Exam, Rules
from cfdb.evaluation.measures import margin, mean
from cfdb.evaluation.plot import plotter
from cfdb.evaluation.splits import Split, Stored, read_stored
from cfdb.ingest import read_ratings
from cfdb.kernels.threads import thread_count
from cfdb.kernels.workers import Workers
from cfdb.model.fitting import Fitter
from cfdb.queries import DEFAULT_MODEL
from cfdb.settings import Settings, resolve
from cfdb.store.file import DatabaseFile
from cfdb.store.models import named_settings

POPULAR = "popular"
COLUMNS = "model users ndcg recall precision hit_rate coverage rmse mae ndcg_low ndcg_high".split()  # noqa: SIM905


def evaluate(
    file: DatabaseFile,
    models: Sequence[str] = (),
    *,
    test: Any = None,
    split: str | None = None,
    n: int = 10,
    relevant: float | None = None,
    seed: int = 0,
    plot: str | os.PathLike[str] | None = None,
    threads: int | None = None,
    **reading: Any,
) -> pd.DataFrame:
    """A row for each model, refitted on a training part, and a last one for `popular`.

    `reading` are a load's options, for the test file.
    """
    if test is None and any(reading.values()):
        raise Error(f"{next(filter(reading.get, reading))} is an option only beside --test.")
    if test is not None and split is not None:
        raise Error("Pass --test or --split, not both.")
    rules, workers = Rules.checked(n, relevant, seed), Workers(thread_count(threads))
    draw = None if plot is None else plotter(plot)
    with file.reading() as connection:
        chosen = _chosen(named_settings(connection), models)
        stored = read_stored(connection, split if test is None else "random")
    exam = Exam(_split(stored, test, reading, rules.seed), stored.unavailable, rules)
    fitter, feedback = Fitter(exam.train, workers), exam.train.feedback
    del stored  # Frees the whole history before the fits.

    # With no neighbours, every list is the popular fill.
    nothing = csr_array((len(exam.train.items),) * 2, dtype=np.float32)
    popular, popular_ndcg = _ranking_row(exam, Settings(), nothing, workers)
    rows = []
    for name, named in chosen.items():
        progress.step(f"Refitting {name}")
        settings = resolve(named, feedback)
        neighbors = fitter.neighbors(settings)
        row, ndcg = _ranking_row(exam, settings, neighbors, workers)
        errors = exam.predict(settings, neighbors) if settings.predicts(feedback) else {}
        rows.append({"model": name} | row | errors)
        _compare_with_popular(name, ndcg, popular_ndcg)
    if not len(exam.users):
        progress.note(f"No held-out value reaches {exam.least:g}. Lower --relevant to judge lists.")
    table = pd.DataFrame([*rows, {"model": POPULAR} | popular], columns=COLUMNS)
    if draw:
        draw(table, rules.n)
    return table


def _chosen(stored: Mapping[str, Any], models: Sequence[str]) -> dict[str, Any]:
    known = {DEFAULT_MODEL: {}, **stored}
    names = [name for name in models or stored or known if name != POPULAR]
    for name in names:
        if name not in known:
            raise Error(f"There is no model {name!r}; the models are: {', '.join(known)}.")
    return {name: known[name] for name in names}


def _split(stored: Stored, test: Any, reading: Mapping[str, Any], seed: int) -> Split:
    if test is not None:
        rows = read_ratings(test, stored.history.feedback, **reading)
        how, split = "the test file", stored.against(rows)
    elif stored.late is not None:
        how, split = "the latest fifth", stored.by_time()
    else:
        how, split = "a random fifth", stored.at_random(seed)
    users = np.unique(split.held.users)
    new = np.count_nonzero(users >= len(split.train.users))
    progress.note(
        f"Holding out {how}: {len(split.held.users):,} unseen pairs of {len(users):,} users"
        + (f", of whom {new:,} are new and get the popular items." if new else ".")
    )
    return split


def _ranking_row(
    exam: Exam, settings: Settings, neighbors: csr_array, workers: Workers
) -> tuple[dict[str, Any], np.ndarray]:
    """The columns that judge a model's lists, and each user's nDCG."""
    if not len(exam.users):
        return {"users": 0}, np.zeros(0)
    measures, coverage = exam.rank(settings, neighbors, workers)
    row = {name: mean(values) for name, values in measures._asdict().items()}
    low, high = np.clip(row["ndcg"] + margin(measures.ndcg) * np.array([-1, 1]), 0, 1)
    row |= {"users": len(exam.users), "coverage": coverage, "ndcg_low": low, "ndcg_high": high}
    return row, measures.ndcg


def _compare_with_popular(name: str, ndcg: np.ndarray, popular: np.ndarray) -> None:
    lead, figures = ndcg - popular, f"nDCG {mean(ndcg):.3f} against {mean(popular):.3f}"
    if mean(lead) <= 0:
        progress.note(f"Model {name} does not beat popular ({figures}). Try `cfdb tune`.")
    elif mean(lead) <= margin(lead):
        progress.note(f"Model {name} leads popular by no more than chance could ({figures}).")
