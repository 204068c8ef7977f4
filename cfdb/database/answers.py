"""The methods that ask for lists, neighbours, predictions and reasons."""

import logging
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

from cfdb import progress
from cfdb.database.handle import Handle, Table, as_frame
from cfdb.ids import as_id, as_ids
from cfdb.models.settings import DEFAULT_MODEL
from cfdb.serving import queries
from cfdb.serving.queries import call
from cfdb.serving.request import DEFAULT_SIZE, Recent, Request
from cfdb.store.engine import Connection
from cfdb.store.quoting import literal

if TYPE_CHECKING:
    import pyarrow as pa

# Up to these sizes, SQL is faster than reading every history into memory.
_FEW_USERS = 20
_FEW_PAIRS = 20_000
_FEW_RATINGS = 1_500_000  # for an audience, which weighs them all
_MOST_NAMED = 5


class Answers(Handle[Table]):
    def recommend(
        self,
        user: Any,
        n: int = DEFAULT_SIZE,
        model: str = DEFAULT_MODEL,
        *,
        recent: Any = None,
        among: Any = None,
        exclude: Any = None,
        where: str | None = None,
        at_most: Mapping[str, int] | None = None,
        new: int = 0,
        include_seen: bool = False,
        fill: bool = True,
    ) -> Table:
        """A user's best items: rank, item_id, score, source. `recent` are their latest items."""
        request = Request(n, among, exclude, where, at_most, new, include_seen, fill)
        user, latest = as_id(user), _recent_arguments(recent)
        return self._list(
            request, lambda more: call("recommend", user, model=model, more=more + latest), [user]
        )

    def recommend_for_items(
        self,
        ids: Any,
        n: int = DEFAULT_SIZE,
        model: str = DEFAULT_MODEL,
        *,
        among: Any = None,
        exclude: Any = None,
        where: str | None = None,
        at_most: Mapping[str, int] | None = None,
        new: int = 0,
        include_seen: bool = False,
        fill: bool = True,
    ) -> Table:
        """The best items to go with a cart, or to follow a sequence that is given oldest first."""
        request = Request(n, among, exclude, where, at_most, new, include_seen, fill)
        ids = as_ids(ids)
        return self._list(
            request,
            lambda more: call("recommend_for_items", ids, model=model, more=more),
            items=ids,
        )

    def recommend_many(
        self,
        users: Any = None,
        n: int = DEFAULT_SIZE,
        model: str = DEFAULT_MODEL,
        *,
        among: Any = None,
        exclude: Any = None,
        where: str | None = None,
        at_most: Mapping[str, int] | None = None,
        new: int = 0,
        include_seen: bool = False,
        fill: bool = True,
        threads: int | None = None,
    ) -> Table:
        """The lists of some users, in their order, or of everyone, with user_id."""
        request = Request(n, among, exclude, where, at_most, new, include_seen, fill)
        ids = None if users is None else as_ids(users)
        if ids and len(ids) <= _FEW_USERS:
            return self._list(request, lambda more: queries.recommend_each(ids, model, more), ids)
        from cfdb.jobs import batch

        return self._as_table(batch.lists(self._file, model, ids, request, threads).rows, ids or ())

    def store_recommendations(
        self,
        n: int = DEFAULT_SIZE,
        model: str = DEFAULT_MODEL,
        *,
        store_as: str | None = None,
        among: Any = None,
        exclude: Any = None,
        where: str | None = None,
        at_most: Mapping[str, int] | None = None,
        new: int = 0,
        include_seen: bool = False,
        fill: bool = True,
        threads: int | None = None,
    ) -> int:
        """Write everyone's list to `recommendations`. Gives the number of rows."""
        from cfdb.jobs import batch

        request = Request(n, among, exclude, where, at_most, new, include_seen, fill)
        name = model if store_as is None else store_as
        return batch.store(self._file, model, name, request, threads)

    def trending(
        self,
        n: int = DEFAULT_SIZE,
        model: str = DEFAULT_MODEL,
        *,
        among: Any = None,
        exclude: Any = None,
        where: str | None = None,
        at_most: Mapping[str, int] | None = None,
    ) -> Table:
        """What is popular now: rank, item_id, score."""
        request = Request(n, among, exclude, where, at_most)
        return self._list(request, lambda more: call("trending", model=model, more=more))

    def similar_items(
        self,
        item: Any,
        n: int = DEFAULT_SIZE,
        model: str = DEFAULT_MODEL,
        *,
        among: Any = None,
        exclude: Any = None,
        where: str | None = None,
        at_most: Mapping[str, int] | None = None,
    ) -> Table:
        """An item's neighbours: rank, item_id, similarity, overlap."""
        request, item = Request(n, among, exclude, where, at_most), as_id(item)
        return self._list(
            request, lambda more: call("similar_items", item, model=model, more=more), items=[item]
        )

    def similar_users(
        self,
        user: Any,
        n: int = DEFAULT_SIZE,
        model: str = DEFAULT_MODEL,
        *,
        among: Any = None,
        exclude: Any = None,
    ) -> Table:
        """A user's neighbours in a model by user: rank, user_id, similarity, overlap."""
        user, more = as_id(user), Request(n, among, exclude).arguments()
        return self._answer(call("similar_users", user, model=model, more=more), [user])

    def audience(self, item: Any, n: int = DEFAULT_SIZE, model: str = DEFAULT_MODEL) -> Table:
        """The users likeliest to take an item: rank, user_id, score."""
        item, request = as_id(item), Request(n)
        with self._file.reading() as connection:
            [(ratings,)] = connection.execute("SELECT count(*) FROM ratings").fetchall()
        if ratings <= _FEW_RATINGS:
            query = call("audience", item, model=model, more=request.arguments())
            return self._answer(query, items=[item])
        from cfdb.jobs import batch

        rows = batch.prospects(self._file, model, item, request.n)
        return self._answer("FROM cfdb_rows", items=[item], cfdb_rows=rows)

    def explain(
        self, user: Any, item: Any, model: str = DEFAULT_MODEL, *, recent: Any = None
    ) -> Table:
        """The reasons behind an item's score, whose contributions add up to it."""
        user, item = as_id(user), as_id(item)
        query = call("explain", user, item, model=model, more=_recent_arguments(recent))
        return self._answer(query, [user], [item])

    def explain_for_items(self, ids: Any, item: Any, model: str = DEFAULT_MODEL) -> Table:
        """The same for a cart."""
        ids, item = as_ids(ids), as_id(item)
        return self._answer(call("explain_for_items", ids, item, model=model), items=[*ids, item])

    def predict(self, user: Any, item: Any, model: str = DEFAULT_MODEL) -> float:
        """The rating that a user would give an item."""
        query = call("predict", as_id(user), as_id(item), model=model)
        with self._file.reading() as connection:
            return float(connection.execute(f"SELECT prediction {query}").fetchall()[0][0])

    def prediction(self, user: Any, item: Any, model: str = DEFAULT_MODEL) -> Table:
        """The same as one row: user_id, item_id, prediction, support."""
        user, item = as_id(user), as_id(item)
        return self._answer(call("predict", user, item, model=model), [user], [item])

    def predict_many(
        self,
        frame: Any,
        model: str = DEFAULT_MODEL,
        *,
        user: str | int | None = None,
        item: str | int | None = None,
        table: str | None = None,
        query: str | None = None,
        sheet: str | None = None,
        encoding: str | None = None,
        separator: str | None = None,
        header: bool | None = None,
        decimal: str | None = None,
        date_order: str | None = None,
        quotes: bool | None = None,
    ) -> Table:
        """A row for each of a frame's or a file's: user_id, item_id, prediction, support."""
        from cfdb.ingest import read_pairs

        pairs = read_pairs(
            frame,
            user=user,
            item=item,
            table=table,
            query=query,
            sheet=sheet,
            encoding=encoding,
            separator=separator,
            header=header,
            decimal=decimal,
            date_order=date_order,
            quotes=quotes,
        )
        predictions: Any
        if len(pairs) <= _FEW_PAIRS:
            predictions = self._answer(queries.predict_rows("cfdb_asked", model), cfdb_asked=pairs)
        else:
            from cfdb.jobs import batch

            predictions = self._as_table(batch.predictions(self._file, model, pairs))
        if self._fetch is as_frame and isinstance(frame, type(predictions)):
            predictions.index = frame.index  # So that assigning a column to the frame lines up.
        return cast(Table, predictions)

    def explain_prediction(self, user: Any, item: Any, model: str = DEFAULT_MODEL) -> Table:
        """The neighbours behind a prediction; they add up to its distance from the baseline."""
        user, item = as_id(user), as_id(item)
        return self._answer(call("explain_prediction", user, item, model=model), [user], [item])

    def _list(
        self,
        request: Request,
        query: Callable[[str], str],
        users: Sequence[str] = (),
        items: Sequence[str] = (),
    ) -> Table:
        """Run the query that is made from a request's arguments."""
        with self._file.reading() as connection:
            result = self._fetch(connection, query(queries.list_arguments(connection, request)))
            _note_unknown(connection, users, items)
            return cast(Table, result)

    def _as_table(self, rows: "pa.Table", users: Sequence[str] = ()) -> Table:
        """Rows that were made in memory."""
        if self._fetch is not as_frame:
            return self._answer("FROM cfdb_rows", users, cfdb_rows=rows)
        if users:
            with self._file.reading() as connection:
                _note_unknown(connection, users, ())
        # By way of DuckDB, every id would first become a Python string.
        return cast(Table, rows.to_pandas())

    def _answer(
        self, query: str, users: Sequence[str] = (), items: Sequence[str] = (), **tables: Any
    ) -> Table:
        with self._file.reading() as connection:
            for name, table in tables.items():
                connection.register(name, table)
            result = self._fetch(connection, query)
            _note_unknown(connection, users, items)
            return cast(Table, result)


def _recent_arguments(recent: Any) -> str:
    return "" if recent is None else Recent.of(recent).arguments()


def _note_unknown(connection: Connection, users: Sequence[str], items: Sequence[str]) -> None:
    """Name the ids that have no ratings, if anyone is listening. They may be mistyped."""
    if not progress.logger.isEnabledFor(logging.INFO):
        return
    for kind, ids in (("user", users), ("item", items)):
        if not ids:
            continue
        found = f"SELECT {kind}_id FROM ratings WHERE {kind}_id IN ({', '.join(map(literal, ids))})"
        if len(ids) == 1:
            found += " LIMIT 1"  # Ratings are not sorted by item, so stop early.
        if kind == "item":
            found = f"({found}) UNION ALL SELECT id FROM cfdb_ids WHERE is_new"
        query = f"SELECT unnest({literal(ids)}) EXCEPT ({found}) ORDER BY 1"
        if unknown := [repr(text) for (text,) in connection.execute(query).fetchall()]:
            more = f" and {len(unknown) - _MOST_NAMED:,} more" if unknown[_MOST_NAMED:] else ""
            progress.note(
                f"Unknown {kind}, with no ratings: {', '.join(unknown[:_MOST_NAMED])}{more}."
            )
