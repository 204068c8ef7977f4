"""A model whose weights are those that would best have foreseen the log's own latest stretches."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits

from cfdb.kernels.workers import Workers
from cfdb.learning import describing
from cfdb.learning.applying import Trust, kept_shares, learnt_model, with_tilts
from cfdb.learning.choices import Choices, Weights, choices_of, joined
from cfdb.learning.holding_back import with_doubt, with_variety
from cfdb.learning.lessons import Hashed, Lesson, lessons_of
from cfdb.learning.parts import (
    NEIGHBORS,
    OWN,
    Parts,
    Reading,
    feature_names,
    now_of,
    readings_of,
    table_names,
    ties_of,
)
from cfdb.learning.softmax import best_weights, shares_in_lists
from cfdb.models import fitting
from cfdb.models.constants import TRAIT_CUSHION, Trait
from cfdb.models.model import Model
from cfdb.models.settings import Settings
from cfdb.models.tasks import TASKS
from cfdb.models.training import Training
from cfdb.scoring.evidence import evidence_of
from cfdb.scoring.sum import trait_of
from cfdb.signals.signal import Past, hashes_of, signals

# Between these numbers of pairs, the hand-set weights give way to learnt ones.
TOO_FEW_PAIRS, ENOUGH_PAIRS = 2_000, 6_000
# A log has three lessons, or two from this many rows on, unless they have too few cases.
_ROWS_FOR_TWO_LESSONS = 2**19
# Other settings can reuse a lesson's tables, but those of more rows take too much room to keep.
_MOST_ROWS_KEPT = 2_500_000
# All tables start alike, but a task's own metric was made for it.
_START_OF_TASKS_METRIC = 8
_START_FLOOR, _START_FLOOR_POWER = 0.02, 0.5
# Every weight starts above 0, as its logarithm is what is fitted.
_LEAST_WEIGHT = 1e-6
# The shares of tables and fades lean to being equal, as if by this many cases.
_EQUAL_CASES = 10
# Users who hardly differ in a trait are not to be told apart by it.
_LEAST_SPREAD = 0.1


class _Study(NamedTuple):
    """A log's lessons, each with the training that keeps its tables."""

    log: Hashed
    final: Training
    lessons: list[tuple[Lesson, Training]]


def fit(training: Training, settings: Settings, text: pa.Table | None = None) -> Model:
    """`text` has `item_id` and the catalogue's columns of content, if the model uses any."""
    return learn(training, fitting.fit(training, settings, text))


def trust_in(training: Training, settings: Settings) -> float:
    """How far learnt weights take the place of hand-set ones, from 0 to 1."""
    if settings.learn == "off":
        return 0.0
    pairs = fitting.compared_rows(training, settings).history.valued.nnz
    return float(np.interp(pairs, (TOO_FEW_PAIRS, ENOUGH_PAIRS), (0, 1)))


def variety_of(training: Training, settings: Settings) -> float:
    if settings.variety is not None:
        return settings.variety
    # Whoever names `trend` has said what an item's factor is.
    usual = 0 if "trend" in settings.fixed else TASKS[settings.task].variety
    return round(usual * trust_in(training, settings), 4)


def learn(training: Training, hand_set: Model) -> Model:
    """The model with learnt weights, as far as its settings and the size of its log allow."""
    settings, trust = hand_set.settings, trust_in(training, hand_set.settings)
    model = replace(hand_set, settings=replace(settings, variety=variety_of(training, settings)))
    if trust:
        # BLAS rounds by how it shares out the work, and would compete with our own threads.
        with threadpool_limits(1, "blas"):
            model = _learnt(fitting.compared_rows(training, settings), model, trust)
    else:
        model = replace(model, weights=describing.hand_set(model, TOO_FEW_PAIRS))
    return with_variety(model)


def _learnt(training: Training, hand_set: Model, trust: float) -> Model:
    settings = hand_set.settings
    key = (settings.task, settings.recency, settings.neutral)
    study = training.shared("study", key, lambda: _study(training, settings))
    parts = Parts(Past(study.final, hand_set, study.log.users, study.log.items))
    readings = readings_of(hand_set, training.interactions)
    start = _start(parts, readings)

    lessons = [_choices(study.log, *lesson, hand_set, start) for lesson in study.lessons]
    choices = joined(lessons) if lessons else None
    lessons.clear()
    cases = len(choices.masses) if choices else 0
    weights, floor_share = start, 0.0
    shares, traits = _EQUAL_CASES * start.links / start.links.sum(), tuple[Trait, ...]()
    if choices and cases:
        traits, of_cases = _traits(readings, choices.totals)
        weights = best_weights(choices, of_cases, start, ties_of(readings), training.workers)
        measured, floor_share = shares_in_lists(choices, of_cases, weights)
        shares += measured

    free = (name not in settings.fixed for name in ("trend", "prior", "repeat"))
    trusts = Trust(trust, *(trust * is_free for is_free in free))
    tilts = dict(zip(traits, trusts.factor * weights.tilts, strict=False)) if trusts.factor else {}
    model = with_tilts(learnt_model(parts, readings, weights, shares, trusts), parts, tilts)
    model = with_doubt(model, training.history.user_counts, trusts.factor)
    model = replace(model, constants=replace(model.constants, now=now_of(training.interactions)))
    rows = [
        describing.origin(trust, cases),
        *describing.of_links(model, readings, shares * kept_shares(shares), floor_share),
        *describing.of_features(parts, trusts.factor * weights.factors),
        *describing.of_tilts(parts, tilts),
    ]
    return replace(model, weights=rows)


def _study(training: Training, settings: Settings) -> _Study:
    rows = training.interactions
    items = hashes_of(rows.items)
    log = Hashed(rows, _user_hashes(training, settings, items), items).sample()
    final = training
    if log.rows is not rows:
        final = Training(log.rows, training.workers, training.scheduler)
    count = 3 if len(rows) < _ROWS_FOR_TWO_LESSONS else 2

    def step(label: str, done: float, total: float) -> None:
        training.workers.step(f"Learning: {label.lower()}", done, total)

    workers = Workers(training.workers.threads, step)
    lessons = [(each, Training(each.past, workers)) for each in lessons_of(log, settings, count)]
    return _Study(log, final, lessons)


def _user_hashes(training: Training, settings: Settings, items: np.ndarray) -> np.ndarray:
    """A basket has no id that lasts, so it is known by its items and times."""
    rows = training.interactions
    if not TASKS[settings.task].compares_baskets:
        return hashes_of(rows.users)
    return np.add.reduceat(items[rows.item] + rows.time.view(np.uint64), rows.starts[:-2])


def _traits(readings: list[Reading], totals: np.ndarray) -> tuple[tuple[Trait, ...], np.ndarray]:
    """The traits, by which a usual case has 0, and a column of the cases' values for each."""
    traits, columns = [], []
    for reading, total in zip(readings, totals.T, strict=True):
        if reading.trait:
            logs = np.log(TRAIT_CUSHION + total)
            centre, spread = float(logs.mean()), float(np.hypot(logs.std(), _LEAST_SPREAD))
            traits.append(Trait(reading.trait, reading.fade, centre, spread))
            columns.append(trait_of(total, centre, spread))
    return tuple(traits), np.column_stack(columns)


def _start(parts: Parts, readings: list[Reading]) -> Weights:
    """Repeats and popularity count as much against the links as they do when set by hand."""
    model, names = parts.past.model, table_names()
    fades, unit = [reading.start for reading in readings], parts.scale(parts.links(NEIGHBORS))
    own = parts.links(OWN)
    tables = (np.array(names) != OWN).astype(float)
    if model.settings.task != "discover":
        tables[names.index(NEIGHBORS)] = _START_OF_TASKS_METRIC
    tables /= tables.sum()
    tables[names.index(OWN)] = parts.scale(own) / unit if own.nnz else _LEAST_WEIGHT
    factors = np.array([signals()[name].start for name in feature_names()])
    usual_hot = np.average(model.terms.hot[: parts.items], weights=parts.past.user_counts)
    floor = _START_FLOOR + fades[0] * model.constants.floor_weight * usual_hot / unit
    tilts = np.zeros((sum(bool(reading.trait) for reading in readings), len(factors)))
    return Weights(np.outer(tables, fades), factors, tilts, floor, _START_FLOOR_POWER)


def _choices(
    log: Hashed, lesson: Lesson, training: Training, whole: Model, start: Weights
) -> Choices:
    settings = whole.settings
    if len(lesson.past) > _MOST_ROWS_KEPT:
        training = Training(lesson.past, training.workers)
    # The log of `together` is one of baskets already, and no lesson needs predictions.
    task = "discover" if TASKS[settings.task].compares_baskets else settings.task
    model = fitting.fit(training, replace(settings, task=task, baseline="none"))
    model = replace(model, settings=settings)
    readings = readings_of(whole, lesson.past)
    constants = replace(whole.constants, now=now_of(lesson.past))
    evidence = evidence_of(lesson.queries, settings, constants, [each.fade for each in readings])
    parts = Parts(Past(training, model, log.users, log.items))
    choices = choices_of(parts, evidence, lesson.wanted, start)
    return choices._replace(wanted=choices.wanted * np.float32(lesson.worth))
