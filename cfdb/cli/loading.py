"""The commands that bring data in."""

from collections.abc import Sequence
from typing import Any

import click

from cfdb import Error
from cfdb.cli import messages, output
from cfdb.cli.options import database, file_options, given, output_options
from cfdb.cli.sources import column_options, skip_bad_option, source_options


@click.command()
@click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")
@column_options("user", "item", "rating", "time", "event", "basket")
@click.option("--feedback", type=click.Choice(["rating", "count"]), help="What the values are.")
@click.option("--unrated", metavar="VALUE|none", help='The rating that means "seen, not rated".')
@click.option(
    "--layout",
    type=click.Choice(["rows", "wide", "baskets", "lists"]),
    help="A line is one event (rows), a user of a matrix, a basket, or a user and their items.",
)
@click.option("--add", is_flag=True, help="Add events even if the same ones are stored.")
@click.option("--replace", is_flag=True, help="Replace all ratings.")
@click.option("--force", is_flag=True, help="Replace even if most of the source is skipped.")
@click.option("--unforget", is_flag=True, help="Load forgotten users' old rows, now and later.")
@skip_bad_option
@source_options
@file_options
def load(sources: Sequence[str], **options: Any) -> None:
    """Load ratings or events from files, globs, - or a SQLAlchemy URL.

    \b
    cfdb load ratings.csv
    cfdb load 'exports/*.csv.gz' --user Email --event none
    cfdb load postgresql://shop@db/shop --table order_lines
    """
    _summarise(database().load(_one_or_all(sources), **options))


@click.command("load-items")
@click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")
@column_options("item", "title")
@click.option("--update", is_flag=True, help="Change only the items and columns in the source.")
@click.option("--replace", is_flag=True, help="Start afresh, however many items that removes.")
@skip_bad_option
@source_options
@file_options
def load_items(sources: Sequence[str], **options: Any) -> None:
    """Replace the catalogue. Every other column is kept, for --where.

    \b
    cfdb load-items products.xlsx
    cfdb load-items stock.csv --update
    """
    _summarise(database().load_items(_one_or_all(sources), **options))


@click.command(context_settings={"ignore_unknown_options": True})  # A rating can be negative.
@click.argument("user")
@click.argument("item")
@click.argument("rating", type=float, required=False)
@click.option("--event", metavar="TYPE", help="The event's type, such as view or purchase.")
@click.option("--basket", metavar="ID", help="The basket or order that it belongs to.")
@file_options
def rate(user: str, item: str, rating: float | None, event: str | None, basket: str | None) -> None:
    """Set a user's rating of an item, or on counts add an event."""
    db = database()
    if not db.path.exists():
        raise Error(f"There is no database at {db.path}. `cfdb load` creates one.")
    db.rate(user, item, rating, event, basket)


@click.command()
@click.argument("name", required=False)
@click.option("--role", metavar="ROLE", help="goal, interest, undo, dislike or ignore.")
@click.option("--weight", type=float, help="How much one such event counts, where a goal is 1.")
@output_options
@file_options
def events(name: str | None, role: str | None, weight: float | None) -> None:
    """List the event types, or say what the type NAME means.

    \b
    cfdb events
    cfdb events share --role interest --weight 0.5
    """
    db = database()
    if name is not None:
        db.set_event(name, role, weight)
    elif role is not None or weight is not None:
        raise click.UsageError("Name the event type that --role or --weight is for.")
    db.fetching(output.prepare).events()()


def _one_or_all(sources: Sequence[str]) -> str | list[str]:
    return sources[0] if len(sources) == 1 else list(sources)


def _summarise(summary: object) -> None:
    messages.clear()
    if not given("quiet"):
        click.echo(messages.printable(str(summary), keep="\n"))
