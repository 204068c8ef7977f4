"""The commands that build and remove models."""

from typing import Any

import click

from cfdb import progress
from cfdb.cli.options import (
    database,
    file_options,
    threads_option,
    together,
)
from cfdb.settings import DECLARED

setting_options = together(
    *(
        click.option(
            *([f"-{name}"] if len(name) == 1 else []),
            f"--{name.replace('_', '-')}",
            metavar="VALUE",
            help=f"{declared['meaning']} Takes {declared['domain'].description}.",
        )
        for name, declared in DECLARED.items()
    )
)


@click.command()
@click.argument("model", required=False)
@setting_options
@threads_option
@click.option("--scheduler", metavar="ADDRESS", help="Compute on this Dask cluster.")
@click.option("--force", is_flag=True, help="Rebuild even if nothing has changed.")
@file_options
def refresh(model: str | None, **options: Any) -> None:
    """Build a model; with no name and no settings, every model.

    Settings are remembered. The value `default` forgets one.
    """
    for outcome in database().refresh(model, **options):
        progress.note(str(outcome))


@click.command()
@click.argument("model")
@file_options
def drop(model: str) -> None:
    """Remove a model and its stored lists."""
    database().drop(model)
    progress.note(f"Dropped model {model}.")
