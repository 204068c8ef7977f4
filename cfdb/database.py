"""The Python interface to a file. Heavy modules load in the methods that need them."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from cfdb import answers, queries
from cfdb.ids import as_id, as_ids
from cfdb.queries import DEFAULT_MODEL, Filters
from cfdb.store import editing
from cfdb.store.engine import Connection
from cfdb.store.file import DEFAULT_TIMEOUT, DatabaseFile

if TYPE_CHECKING:
    from pandas import DataFrame

    from cfdb.evaluation.tuning import Tuned
    from cfdb.ingest import ItemsSummary, LoadSummary
    from cfdb.recommender import Recommender
    from cfdb.refresh import Refreshed


def connect(
    path: str | os.PathLike[str] | None = None, timeout: float = DEFAULT_TIMEOUT
) -> "Database":
    """The database at a path, or at $CFDB_DB or cfdb.duckdb. The first load creates the file."""
    return Database(os.environ.get("CFDB_DB") or "cfdb.duckdb" if path is None else path, timeout)


def _frame(connection: Connection, query: str) -> "DataFrame":
    return connection.execute(query).df()


def _listed(names: Any) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


class Database:
    """A cfdb file. It is held only during a call, and any threads and processes can share it.

    Lists take these filters: `among` and `exclude` (ids), `where` (a SQL condition on `items`),
    and for recommendations `include_seen` and `fill`.
    """

    def __init__(self, path: str | os.PathLike[str], timeout: float = DEFAULT_TIMEOUT) -> None:
        self.file = DatabaseFile(path, timeout)

    @property
    def path(self) -> Path:
        return self.file.path

    def __repr__(self) -> str:
        return f"cfdb.connect({str(self.path)!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        """There is nothing to close."""

    def load(self, source: Any, **options: Any) -> "LoadSummary":
        """Add ratings or events from a file, a glob, a SQLAlchemy URL or a frame."""
        from cfdb.ingest import load_ratings

        return load_ratings(self.file, source, **options)

    def load_items(self, source: Any, **options: Any) -> "ItemsSummary":
        """Replace the catalogue."""
        from cfdb.ingest import load_items

        return load_items(self.file, source, **options)

    def rate(self, user: Any, item: Any, rating: float | None = None) -> None:
        """Set a user's rating of an item. On counts, add an event, of 1 unless given."""
        editing.rate(self.file, as_id(user), as_id(item), rating)

    def forget(self, *users: Any) -> int:
        """Erase users from every table and from the file's bytes. Gives the ratings erased."""
        return editing.forget(self.file, [user for given in users for user in as_ids(given)])

    def refresh(
        self,
        model: str | None = None,
        *,
        threads: int | None = None,
        scheduler: str | None = None,
        force: bool = False,
        **settings: Any,
    ) -> "list[Refreshed]":
        """Build a model with these settings changed; with no name and no settings, every model."""
        from cfdb.refresh import refresh

        changes = {name: value for name, value in settings.items() if value is not None}
        return refresh(self.file, model, changes, threads, scheduler, force)

    def drop(self, model: str) -> None:
        """Remove a model and its stored lists."""
        from cfdb.store import models

        with self.file.writing() as connection:
            models.drop(connection, model)

    def recommend(
        self, user: Any, n: int = 10, model: str = DEFAULT_MODEL, **filters: Any
    ) -> "DataFrame":
        """A user's best unseen items: rank, item_id, score, source."""
        return self._ask(queries.recommend(user, Filters(n, model, **filters)))

    def recommend_for_items(
        self, ids: Any, n: int = 10, model: str = DEFAULT_MODEL, **filters: Any
    ) -> "DataFrame":
        """The best items to go with a cart: rank, item_id, score, source."""
        return self._ask(queries.recommend_for_items(ids, Filters(n, model, **filters)))

    def recommend_many(
        self,
        users: Any = None,
        n: int = 10,
        model: str = DEFAULT_MODEL,
        *,
        threads: int | None = None,
        **filters: Any,
    ) -> "DataFrame":
        """The lists of some users, in their order, or of everyone, with user_id."""
        ids = None if users is None else as_ids(users)
        return answers.recommend_many(self.file, ids, Filters(n, model, **filters), _frame, threads)

    def store_recommendations(
        self, n: int = 10, model: str = DEFAULT_MODEL, *, threads: int | None = None, **filters: Any
    ) -> int:
        """Write everyone's list to `recommendations`. Gives the number of rows."""
        from cfdb import batch

        return batch.store(self.file, Filters(n, model, **filters), threads)

    def similar_items(
        self, item: Any, n: int = 10, model: str = DEFAULT_MODEL, **filters: Any
    ) -> "DataFrame":
        """An item's neighbours: rank, item_id, similarity, overlap."""
        return self._ask(queries.similar("item", item, Filters(n, model, **filters)))

    def similar_users(
        self, user: Any, n: int = 10, model: str = DEFAULT_MODEL, **filters: Any
    ) -> "DataFrame":
        """A user's neighbours in a model by user: rank, user_id, similarity, overlap."""
        return self._ask(queries.similar("user", user, Filters(n, model, **filters)))

    def explain(self, user: Any, item: Any, model: str = DEFAULT_MODEL) -> "DataFrame":
        """The neighbours behind an item's score, whose contributions add up to it."""
        return self._ask(queries.about_pair("explain", user, item, model))

    def predict(self, user: Any, item: Any, model: str = DEFAULT_MODEL) -> float:
        """The rating that a user would give an item."""
        return float(self._ask(queries.about_pair("predict", user, item, model))["prediction"][0])

    def predict_many(self, frame: Any, model: str = DEFAULT_MODEL, **columns: Any) -> "DataFrame":
        """A row for each of a frame's or a file's: user_id, item_id, prediction, support."""
        predictions = answers.predict_many(self.file, frame, model, _frame, **columns)
        if isinstance(frame, type(predictions)):
            predictions.index = frame.index  # So that assigning a column to the frame lines up.
        return predictions

    def explain_prediction(self, user: Any, item: Any, model: str = DEFAULT_MODEL) -> "DataFrame":
        """The neighbours behind a prediction; they add up to its distance from the baseline."""
        return self._ask(queries.about_pair("explain_prediction", user, item, model))

    def recommender(self, model: str = DEFAULT_MODEL) -> "Recommender":
        """A snapshot of a model and all histories in memory, for request handlers."""
        from cfdb.recommender import Recommender

        return Recommender(self.file, model)

    def evaluate(self, *models: Any, **options: Any) -> "DataFrame":
        """Compare models, and `popular`, on held-out ratings. The file is left as it was."""
        from cfdb.evaluation import evaluate

        given = [*models, *(options.pop(name) for name in ("model", "models") if name in options)]
        names = [name for some in given if some is not None for name in _listed(some)]
        return evaluate(self.file, names, **options)

    def tune(self, model: str = "tuned", **options: Any) -> "Tuned":
        """Search for the best settings within a time budget, and build them under a name."""
        from cfdb.evaluation import tune
        from cfdb.refresh import check_name, refresh

        check_name(model)
        result = tune(self.file, model, **options)
        refresh(self.file, model, result.settings, options.get("threads"), afresh=True)
        return result

    def publish(self, target: str | os.PathLike[str]) -> None:
        """Write a copy to a path, or the neighbours and stored lists to a SQLAlchemy URL."""
        if "://" in str(target):
            from cfdb.store import publish_url

            publish_url.publish(self.file, str(target))
        else:
            from cfdb.store import publish_copy

            publish_copy.publish(self.file, Path(target))

    def status(self) -> "DataFrame":
        """A row for each model, saying whether it is stale, with the sizes of the data."""
        return self._ask("FROM status")

    def sql(self, query: str, parameters: Any = None) -> "DataFrame":
        """Run SQL, with `?` or `$name` parameters. Several statements are one transaction."""
        return answers.run_sql(
            self.file, query, lambda connection, text: connection.execute(text, parameters).df()
        )

    def _ask(self, query: str) -> "DataFrame":
        return answers.ask(self.file, query, _frame)
