"""The commands that erase users and send results out."""

from collections.abc import Sequence

import click

from cfdb import progress
from cfdb.cli.options import database, file_options


@click.command()
@click.argument("users", nargs=-1, required=True, metavar="USER...")
@file_options
def forget(users: Sequence[str]) -> None:
    """Erase users from every table, and from the file's bytes."""
    erased = database().forget(*users)
    progress.note(f"Erased {erased:,} ratings. Publish again to erase them from published copies.")


@click.command()
@click.argument("target", metavar="PATH|URL")
@file_options
def publish(target: str) -> None:
    """Write a copy for tools that keep a file open, or tables to a SQL database."""
    database().publish(target)
