"""The methods that ask for lists, neighbours, predictions and reasons."""

from typing import TYPE_CHECKING, Any

from cfdb import answers, queries
from cfdb.database.handle import Handle, Table
from cfdb.database.handle import as_frame as _frame
from cfdb.ids import as_ids
from cfdb.queries import DEFAULT_MODEL, Filters

if TYPE_CHECKING:
    from pandas import DataFrame

    from cfdb.recommender import Recommender


class Answers(Handle[Table]):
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
        return answers.recommend_many(
            self._file, ids, Filters(n, model, **filters), _frame, threads
        )

    def store_recommendations(
        self, n: int = 10, model: str = DEFAULT_MODEL, *, threads: int | None = None, **filters: Any
    ) -> int:
        """Write everyone's list to `recommendations`. Gives the number of rows."""
        from cfdb import batch

        return batch.store(self._file, Filters(n, model, **filters), threads)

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
        predictions = answers.predict_many(self._file, frame, model, _frame, **columns)
        if isinstance(frame, type(predictions)):
            predictions.index = frame.index  # So that assigning a column to the frame lines up.
        return predictions

    def explain_prediction(self, user: Any, item: Any, model: str = DEFAULT_MODEL) -> "DataFrame":
        """The neighbours behind a prediction; they add up to its distance from the baseline."""
        return self._ask(queries.about_pair("explain_prediction", user, item, model))

    def recommender(self, model: str = DEFAULT_MODEL) -> "Recommender":
        """A snapshot of a model and all histories in memory, for request handlers."""
        from cfdb.recommender import Recommender

        return Recommender(self._file, model)

    def status(self) -> "DataFrame":
        """A row for each model, saying whether it is stale, with the sizes of the data."""
        return self._ask("FROM status")

    def sql(self, query: str, parameters: Any = None) -> "DataFrame":
        """Run SQL, with `?` or `$name` parameters. Several statements are one transaction."""
        return answers.run_sql(
            self._file, query, lambda connection, text: connection.execute(text, parameters).df()
        )
