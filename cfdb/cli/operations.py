"""The commands that erase users and send results out."""

from collections.abc import Sequence
from typing import Literal

import click

from cfdb import progress
from cfdb.cli.options import database, file_options
from cfdb.progress import counted


@click.command()
@click.argument("users", nargs=-1, required=True, metavar="USER...")
@click.option(
    "--own-tables",
    type=click.Choice(["erase", "keep"]),
    help="What to do where tables of your own hold such a user_id.",
)
@file_options
def forget(users: Sequence[str], own_tables: Literal["erase", "keep"] | None) -> None:
    """Erase users from cfdb's tables, and from the file's bytes.

    Later loads skip their rows that are undated or older than this.
    """
    erased = counted(database().forget(*users, own_tables=own_tables), "rating")
    progress.note(f"Erased {erased}. Publish again to erase them from published copies.")


@click.command()
@click.argument("target", metavar="PATH|URL")
@click.option("--force", is_flag=True, help="Replace a copy of another database.")
@file_options
def publish(target: str, force: bool) -> None:
    """Write a copy for tools that keep a file open, or tables to a SQL database.

    \b
    cfdb publish reports.duckdb
    cfdb publish postgresql://shop@localhost/shop
    """
    database().publish(target, force=force)
