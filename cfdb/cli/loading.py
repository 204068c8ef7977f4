"""The commands that bring data in."""

from collections.abc import Sequence
from typing import Any

import click

from cfdb.cli import messages
from cfdb.cli.options import database, file_options
from cfdb.cli.sources import column_options, skip_bad_option, source_options


@click.command()
@click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")
@column_options("user", "item", "rating", "time")
@click.option("--feedback", type=click.Choice(["rating", "count"]), help="What the values are.")
@click.option("--add", is_flag=True, help="Add events even if the same ones are stored.")
@click.option("--replace", is_flag=True, help="Replace all ratings.")
@skip_bad_option
@source_options
@file_options
def load(sources: Sequence[str], **options: Any) -> None:
    """Load ratings or events from files, globs, - or a SQLAlchemy URL."""
    _summarise(database().load(_one_or_all(sources), **options))


@click.command("load-items")
@click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")
@column_options("item", "title")
@skip_bad_option
@source_options
@file_options
def load_items(sources: Sequence[str], **options: Any) -> None:
    """Replace the catalogue. Every other column is kept, for --where."""
    _summarise(database().load_items(_one_or_all(sources), **options))


@click.command(context_settings={"ignore_unknown_options": True})  # A rating can be negative.
@click.argument("user")
@click.argument("item")
@click.argument("rating", type=float, required=False)
@file_options
def rate(user: str, item: str, rating: float | None) -> None:
    """Set a user's rating of an item, or on counts add an event."""
    db = database()
    db._file.require()
    db.rate(user, item, rating)


def _one_or_all(sources: Sequence[str]) -> str | list[str]:
    return sources[0] if len(sources) == 1 else list(sources)


def _summarise(summary: object) -> None:
    messages.clear()
    click.echo(messages.printable(str(summary), keep="\n"))
