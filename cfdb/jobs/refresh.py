"""Refreshing models: deciding which need it, fitting them with the file closed, and saving them."""

import json
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

from cfdb import progress
from cfdb.errors import Error
from cfdb.queries import DEFAULT_MODEL
from cfdb.settings import Settings, remember, resolve
from cfdb.store import macros, models, schema
from cfdb.store.file import DatabaseFile

if TYPE_CHECKING:
    from cfdb.model.history import History

MAX_NAME_LENGTH = 200


@dataclass(frozen=True)
class Refreshed:
    """What a refresh did for one model."""

    model: str
    neighbors: int
    rebuilt: bool

    def __str__(self) -> str:
        state = "built" if self.rebuilt else "up to date"
        return f"Model {self.model} is {state}, with {self.neighbors:,} neighbours."


def refresh(
    file: DatabaseFile,
    name: str | None,
    changes: Mapping[str, Any],
    threads: int | None = None,
    scheduler: str | None = None,
    force: bool = False,
    afresh: bool = False,
) -> list[Refreshed]:
    """Rebuild what is out of date, in one transaction. `afresh` forgets earlier settings."""
    while True:
        with ThreadPoolExecutor(1) as aside, file.reading() as connection:
            feedback = schema.feedback(connection) or "rating"
            stored = models.stored_models(connection)
            wanted = _wanted(stored, name, changes, afresh)
            settings = {model: resolve(named, feedback) for model, named in wanted.items()}
            if force or not stored:
                aside.submit(_load_libraries)
            fingerprint, erasures = models.fingerprint(connection), models.erasures(connection)
            if not stored and fingerprint.startswith("0:"):
                raise Error("There are no ratings to learn from. Load some with `cfdb load`.")
            stale = [
                model
                for model in wanted
                if force
                or not _is_current(stored.get(model), wanted[model], settings[model], fingerprint)
            ]
            sizes = {model: row["neighbors"] for model, row in stored.items()}
            if not stale:
                break
            aside.submit(_load_libraries)
            from cfdb.store.history import read_history

            history = read_history(connection, feedback)
        plans = {model: (wanted[model], settings[model]) for model in stale}
        if built := _build(file, history, plans, fingerprint, erasures, threads, scheduler):
            sizes |= built
            break
        progress.note("A user was forgotten meanwhile; starting again without them.")
    return [Refreshed(model, sizes[model], model in stale) for model in wanted]


def _load_libraries() -> None:
    """Seconds of importing, done while DuckDB reads, and only once a model is sure to be built."""
    import_module("cfdb.store.history")
    import_module("cfdb.kernels.compiling").warm_up()


def _wanted(
    stored: Mapping[str, Any], name: str | None, changes: Mapping[str, Any], afresh: bool
) -> dict[str, dict[str, Any]]:
    """The models to consider, each with its named settings."""
    named = {model: json.loads(row["named"]) for model, row in stored.items()}
    if name is None and not changes:
        return named or {DEFAULT_MODEL: {}}
    name = DEFAULT_MODEL if name is None else name
    check_name(name)
    if name not in named and name != DEFAULT_MODEL and not changes:
        raise Error(
            f"There is no model {name!r}; the models are: {', '.join(named) or 'none'}. "
            "To make a new one, name at least one setting, such as --metric cosine."
        )
    return {name: remember({} if afresh else named.get(name, {}), changes)}


def check_name(name: str) -> None:
    if not isinstance(name, str) or not name.strip() or len(name) > MAX_NAME_LENGTH:
        raise Error(f"A model's name is text of 1 to {MAX_NAME_LENGTH} characters.")
    if name == "popular":
        raise Error("The name popular is kept for the best-seller list in evaluations.")


def _is_current(
    row: Mapping[str, Any] | None, named: Mapping[str, Any], settings: Settings, fingerprint: str
) -> bool:
    if row is None or row["fingerprint"] != fingerprint or json.loads(row["named"]) != named:
        return False
    # A later cfdb may have other defaults. An unnamed neutral follows from the ratings.
    return vars(models.built_with(row)) | {"neutral": settings.neutral} == vars(settings)


def _build(
    file: DatabaseFile,
    history: "History",
    plans: Mapping[str, tuple[dict[str, Any], Settings]],
    fingerprint: str,
    erasures: int,
    threads: int | None,
    scheduler: str | None,
) -> dict[str, int]:
    """Fit and save models, and give their sizes; nothing, if a user was forgotten meanwhile."""
    from cfdb.kernels.threads import thread_count
    from cfdb.model import cluster, fitting, remarks
    from cfdb.store.saving import LINKS, Fitted, link_batches, save_model
    from cfdb.store.spool import spooled

    threads = thread_count(threads)
    with ExitStack() as spools, ThreadPoolExecutor(1) as aside:
        fitted = []
        for name, (named, settings) in plans.items():
            progress.step(f"Preparing {name}")
            remarks.on_ratings(history, settings)
            settings = fitting.with_neutral(settings, history)
            # The search starts with steps that use one core.
            baseline = aside.submit(fitting.fit_baseline, history, settings)
            if scheduler is None:
                blocks = fitting.neighbor_lists(history, settings, threads)
            else:
                blocks = cluster.neighbor_lists(history, settings, threads, scheduler)
            links = spools.enter_context(spooled(LINKS, link_batches(blocks)))
            if not links.rows:
                remarks.on_no_neighbors(name, settings)
            fitted.append(Fitted(name, named, settings, baseline.result(), links))
        progress.step("Finished computing; waiting to write")
        with file.writing() as connection:
            if models.erasures(connection) != erasures:
                return {}
            progress.step("Writing neighbours")
            for model in fitted:
                save_model(connection, model, history, fingerprint)
            macros.install(connection)
    return {model.name: model.links.rows for model in fitted}
