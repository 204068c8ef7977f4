"""Putting a model together from its parts. `tune` refits single parts with `assemble`."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from cfdb.errors import Error
from cfdb.interactions import END_OF_TIME
from cfdb.interactions.history import History, with_values
from cfdb.interactions.vocabulary import Vocabulary
from cfdb.kernels.lists import as_table
from cfdb.kernels.rows import Rows
from cfdb.models.choosing import predicts
from cfdb.models.constants import UNFADED, Constants, Fade
from cfdb.models.kind import kinds
from cfdb.models.model import Biases, ItemTerms, Links, Model, SignalLinks
from cfdb.models.settings import Settings
from cfdb.models.tasks import TASKS
from cfdb.models.training import Training
from cfdb.signals.content import Content, content_links
from cfdb.signals.own import default_repeat, fit_repeats, own_links
from cfdb.signals.trend import fit_activity, fit_trend

# A link by content counts this much towards the thin item that owns it. In full, items that few
# have tried would crowd out of the lists those that many have liked.
_CONTENT_AS_CANDIDATE = 0.125


def fit(training: Training, settings: Settings, text: pa.Table | None = None) -> Model:
    """`text` has `item_id` and the catalogue's columns of content, if the model uses any."""
    settings = completed(training, settings)
    with ThreadPoolExecutor(1) as aside:
        # A search starts with steps that leave a core idle.
        side_parts = aside.submit(lambda: (_trend(training, settings), _biases(training, settings)))
        neighbors = fit_neighbors(training, settings)
        side_parts.result()
    return assemble(training, settings, neighbors, text)


def completed(training: Training, settings: Settings) -> Settings:
    """The settings, with those that were left to the data filled in."""
    interactions = training.interactions
    if settings.neutral is None and interactions.feedback == "rating":
        settings = replace(settings, neutral=training.history.scale.neutral)
    if settings.recency is None:
        settings = replace(
            settings, recency="on" if interactions.timeline.is_informative() else "off"
        )
    if settings.repeat is None:
        settings = replace(settings, repeat=default_repeat(training, settings))
    return settings


def fit_neighbors(training: Training, settings: Settings) -> Links:
    """The table of completed settings, each row best first."""
    kind = kinds()[settings.metric]
    if training.scheduler is not None and not kind.runs_on_cluster:
        raise Error(f"{kind.name} is solved on one machine. Refresh it without --scheduler.")
    compared = compared_rows(training, settings)
    ids = compared.history.users if settings.by == "user" else compared.history.items
    return Links(*as_table(kind.fit(compared, settings), len(ids)))


def assemble(
    training: Training, settings: Settings, neighbors: Links, text: pa.Table | None = None
) -> Model:
    """The model of completed settings around a table. Its other parts are fitted or reused."""
    users, items = training.interactions.users, training.interactions.items
    constants = _constants(training, settings)
    lift, hot = _trend(training, settings)
    repeats = fit_repeats(training, settings, neighbors)
    biases, is_new, by_content = _biases(training, settings), np.zeros(len(items), bool), []
    columns: tuple[str, ...] = ()
    if text is not None:
        items, content, is_new = _content(training, settings, neighbors, text)
        added = (0, len(items) - len(lift))
        lift = np.where(is_new, 1, np.pad(lift, added))
        hot, repeats = (np.pad(column, added) * ~is_new for column in (hot, repeats))
        biases = biases._replace(items=np.pad(biases.items, added))
        neighbors = _widened(neighbors, len(items))
        by_content = _content_tables(content.links, constants) if content.links.nnz else []
        columns = tuple(content.columns)
    evidence = constants.floor_evidence
    own = [own_links(repeats, evidence)] if repeats.any() else []
    return Model(
        settings=replace(settings, content=columns),
        constants=constants,
        users=users,
        items=items,
        neighbors=neighbors,
        signals=(SignalLinks("neighbors", None, evidence), *own, *by_content),
        terms=ItemTerms.neutral(len(items))._replace(
            lift=lift, hot=hot, floor=hot, is_new=is_new, is_known=np.ones(len(items), bool)
        ),
        biases=biases,
        activity=training.shared(
            "activity", settings.recency, lambda: fit_activity(training, settings)
        ),
    )


def _content_tables(mixes: csr_array, constants: Constants) -> list[SignalLinks]:
    """From each thin item to those that it is a mix of, and back. Only a sequence fades them."""
    evidence = constants.floor_evidence if constants.fading == "steps" else ((1.0, UNFADED),)
    backwards = mixes.T.tocsr() * np.float32(_CONTENT_AS_CANDIDATE)
    return [
        SignalLinks("content", mixes, evidence, reason="content", in_similar=True),
        SignalLinks("content", backwards, evidence, reason="content"),
    ]


def compared_rows(training: Training, settings: Settings) -> Training:
    return training.by_basket if TASKS[settings.task].compares_baskets else training


def _trend(training: Training, settings: Settings) -> tuple[np.ndarray, np.ndarray]:
    key = (settings.task, settings.recency, settings.trend, settings.half_life, settings.neutral)
    return training.shared(
        "trend", key, lambda: fit_trend(compared_rows(training, settings), settings)
    )


def _biases(training: Training, settings: Settings) -> Biases:
    baseline = settings.baseline if predicts(settings, training.history.feedback) else "none"
    key = (baseline, settings.by)
    return training.shared("biases", key, lambda: _fit_biases(training.history, *key))


def _fit_biases(history: History, baseline: str, by: str) -> Biases:
    """Under the baseline `mean`, one side's bias is its mean less the global mean."""
    users, items = np.zeros(len(history.users)), np.zeros(len(history.items))
    if baseline == "none" or not (ratings := history.valued).nnz:
        return Biases(users, items)
    if baseline == "bias":
        return Biases(*Rows.of(ratings).biases("user")[1:])
    axis = 1 if by == "user" else 0
    counts = with_values(ratings, np.ones(ratings.nnz)).sum(axis)
    excess = (ratings.sum(axis) - ratings.data.mean() * counts) / np.maximum(counts, 1)
    return Biases(excess, items) if by == "user" else Biases(users, excess)


def _content(
    training: Training, settings: Settings, neighbors: Links, text: pa.Table
) -> tuple[Vocabulary, Content, np.ndarray]:
    """The items with the catalogue's new ones, their links by content, and which are new."""

    def make() -> tuple[Vocabulary, Content, np.ndarray]:
        items = training.interactions.items.extended(text["item_id"].sort())
        in_baskets = compared_rows(training, settings).history.user_counts
        user_counts = np.maximum(training.history.user_counts, in_baskets)
        events = np.pad(user_counts, (0, len(items) - len(user_counts)))
        content = content_links(training, settings, neighbors, text, items, events)
        return items, content, (events == 0) & items.mask(text["item_id"])

    return training.shared("content", (neighbors, settings.learn, *text.column_names), make)


def _constants(training: Training, settings: Settings) -> Constants:
    interactions, task = training.interactions, TASKS[settings.task]
    fading = "none" if task.fading == "items" and settings.recency == "off" else task.fading
    if task.allows_repeats:
        seen = "none" if settings.repeat else "any"
    else:
        seen = "any" if interactions.interest_is_goal else "goals"
    constants = Constants(
        fading=fading,
        horizon=END_OF_TIME if fading == "none" else interactions.timeline.horizon,
        floor_weight=float(settings.prior),
        floor_evidence=(
            (1.0, UNFADED if fading == "none" else Fade(fading, float(settings.fade))),
        ),
        most_mass=1.0 if fading == "orders" else Constants.most_mass,
        seen=seen,
        interest_is_goal=interactions.interest_is_goal,
        predicts=predicts(settings, interactions.feedback),
    )
    ratings = training.history.valued.data
    if interactions.feedback == "count" or not len(ratings):
        return constants
    scale, mean = training.history.scale, float(ratings.mean())
    return replace(
        constants,
        global_mean=mean,
        offset=0.0 if settings.baseline == "none" else mean,
        lowest=scale.lowest,
        highest=scale.highest,
        stray_below=scale.stray_below,
        stray_above=scale.stray_above,
    )


def _widened(links: Links, size: int) -> Links:
    table = links.similarities
    starts = np.pad(table.indptr, (0, size - table.shape[0]), "edge")
    return replace(links, similarities=csr_array((table.data, table.indices, starts), (size, size)))
