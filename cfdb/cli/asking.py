"""The commands that ask the database something."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import click

from cfdb import answers, progress, queries
from cfdb.cli import output
from cfdb.cli.options import (
    database,
    file_options,
    given,
    model_option,
    output_options,
    size_option,
    threads_option,
    together,
)
from cfdb.cli.sources import column_options, source_options
from cfdb.cli.table import table_lines
from cfdb.ids import as_ids
from cfdb.queries import Filters
from cfdb.store.engine import Connection
from cfdb.store.quoting import literal

_MOST_NAMED = 5

query_options = together(output_options, file_options)
list_options = together(
    size_option,
    model_option,
    click.option("--among", multiple=True, metavar="ID", help="Only these; give it once for each."),
    click.option(
        "--exclude", multiple=True, metavar="ID", help="Not these; give it once for each."
    ),
    click.option("--where", metavar="SQL", help="Only items whose catalogue row meets this."),
)


@click.command()
@click.argument("users", nargs=-1, metavar="[USER]...")
@click.option("--item", "items", multiple=True, metavar="ID", help="An item of a cart; repeat it.")
@click.option("--all", "everyone", is_flag=True, help="A list for every user.")
@click.option("--store", is_flag=True, help="With --all: write the table `recommendations`.")
@list_options
@click.option("--include-seen", is_flag=True, help="Keep items that the user has seen.")
@click.option("--fill/--no-fill", default=True, help="Fill short lists with popular items, or not.")
@threads_option
@query_options
def recommend(
    users: Sequence[str],
    items: Sequence[str],
    everyone: bool,
    store: bool,
    threads: int | None,
    **options: Any,
) -> None:
    """Recommend unseen items to users, or to go with a cart."""
    if sum(map(bool, (users, items, everyone))) != 1:
        raise click.UsageError("Give users, or --item for a cart, or --all: one of the three.")
    if store and not everyone:
        raise click.UsageError("--store keeps everyone's lists, so it needs --all.")
    file, filters = database()._file, _filters(options)
    if items:
        fetch = partial(_prepare, item=items)
        answers.ask(file, queries.recommend_for_items(items, filters), fetch)()
    elif store:
        from cfdb import batch

        progress.note(f"Stored {batch.store(file, filters, threads):,} rows in recommendations.")
        if given("output") or given("format"):
            answers.ask(file, queries.stored(filters.model), _prepare)()
    else:
        fetch = partial(_prepare, user=users)
        answers.recommend_many(file, as_ids(users) or None, filters, fetch, threads)()


@click.command()
@click.argument("given_id", metavar="ID")
@list_options
@query_options
def similar(given_id: str, **options: Any) -> None:
    """List an item's neighbours, or a user's in a model by user."""
    filters = _filters(options)
    with database()._file.reading() as connection:
        kind = _setting(connection, filters.model, "by")
        query = queries.similar(kind, given_id, filters)
        printer = _prepare(connection, query, "item_id", **{kind: [given_id]})
    printer()


@click.command()
@click.argument("pair", nargs=-1, metavar="[USER ITEM]")
@click.option("--pairs", metavar="FILE", help="Predict each row of a file of users and items.")
@model_option
@column_options("user", "item")
@source_options
@query_options
def predict(pair: Sequence[str], pairs: str | None, model: str, **reading: Any) -> None:
    """Predict the rating that a user would give an item.

    The options for columns and formats describe the --pairs file.
    """
    if len(pair) != (2 if pairs is None else 0):
        raise click.UsageError("Give a user and an item, or --pairs FILE.")
    if pairs is not None:
        answers.predict_many(database()._file, pairs, model, _prepare, **reading)()
    else:
        query = queries.about_pair("predict", pair[0], pair[1], model)
        answers.ask(database()._file, query, partial(_prepare, user=pair[:1], item=pair[1:]))()


@click.command()
@click.argument("user")
@click.argument("item")
@model_option
@click.option("--prediction", is_flag=True, help="Explain the predicted rating, not the score.")
@query_options
def explain(user: str, item: str, model: str, prediction: bool) -> None:
    """List the neighbours behind an item's score; their contributions add up to it."""
    query = queries.about_pair("explain_prediction" if prediction else "explain", user, item, model)
    with database()._file.reading() as connection:
        titled = "neighbor_id" if _setting(connection, model, "by") == "item" else None
        if not prediction and _setting(connection, model, "rank_by") == "rating":
            progress.note("This model ranks by predicted rating, which --prediction explains.")
        printer = _prepare(connection, query, titled, user=[user], item=[item])
    printer()


@click.command()
@query_options
def status() -> None:
    """Show the sizes of the data, the models, and which of them are stale."""
    file = database()._file
    if given("output") or given("format", "table") != "table":
        answers.ask(file, "FROM status", output.prepare)()
        return
    rows = answers.ask(file, "SELECT status FROM status", lambda c, q: c.execute(q).fetchall())
    sizes, models = rows[0][0], [row for (row,) in rows if row["model"] is not None]
    click.echo(
        f"{sizes['ratings']:,} {'events' if sizes['feedback'] == 'count' else 'ratings'} by "
        f"{sizes['users']:,} users of {sizes['items']:,} items. Feedback: {sizes['feedback']}.\n"
        f"{sizes['catalogue']:,} items in the catalogue. "
        f"File size: {file.path.stat().st_size / 1e6:,.1f} MB.\n"
    )
    columns = ("model", "by", "metric", "k", "neighbors", "built_at", "state")
    for row in models:
        row |= {"k": row["k"] or "all", "state": "stale" if row["stale"] else "current"}
    lines = table_lines(columns, [[row[name] for name in columns] for row in models])
    click.echo("".join(lines) if models else "No models yet: run `cfdb refresh`.\n", nl=False)


@click.command()
@click.argument("query")
@query_options
def sql(query: str) -> None:
    """Run SQL on the database. Several statements are one transaction."""
    answers.run_sql(database()._file, query, output.prepare)()


def _filters(options: dict[str, Any]) -> Filters:
    among = options.pop("among")
    return Filters(among=among or None, **options)


def _setting(connection: Connection, model: str, name: str) -> str:
    query = (
        f"SELECT cfdb_if_suited({literal(model)}, 'any', cfdb_model({literal(model)})['{name}'])"
    )
    return connection.execute(query).fetchall()[0][0]


def _prepare(
    connection: Connection, query: str, titled: str | None = "item_id", **named: Sequence[str]
) -> output.Printer:
    """A result with titles, after a note on the users or items named that have no ratings."""
    printer = output.prepare(connection, query, titled)
    for kind, ids in named.items():
        if ids and (unknown := connection.execute(queries.unrated(kind, ids)).fetchall()):
            some = ", ".join(repr(text) for (text,) in unknown[:_MOST_NAMED])
            more = f" and {len(unknown) - _MOST_NAMED:,} more" * (len(unknown) > _MOST_NAMED)
            progress.note(f"Unknown {kind}, with no ratings: {some}{more}.")
    return printer
