"""The commands that judge models."""

from collections.abc import Sequence
from typing import Any

import click

from cfdb import progress
from cfdb.cli import output
from cfdb.cli.options import (
    database,
    file_options,
    output_options,
    size_option,
    threads_option,
    together,
)
from cfdb.cli.sources import column_options, skip_bad_option, source_options

holdout_options = together(
    size_option,
    click.option("--split", type=click.Choice(["time", "random"]), help="Default: time, if known."),
    click.option("--relevant", type=float, help="The least rating that is a hit (80% of the top)."),
    click.option("--seed", default=0, help="The seed of a random split."),
    threads_option,
    output_options,
    file_options,
)


@click.command()
@click.argument("models", nargs=-1, metavar="[MODEL]...")
@click.option("--test", metavar="FILE", help="Hold out this file; all stored ratings train.")
@click.option("--plot", metavar="FILE", help="Draw the comparison, as .png, .svg or .pdf.")
@holdout_options
@column_options("user", "item", "rating", "time")
@skip_bad_option
@source_options
def evaluate(models: Sequence[str], **options: Any) -> None:
    """Compare models, and the most popular items, on held-out ratings.

    The options for columns and formats describe the --test file.
    """
    output.show_frame(database().evaluate(*models, **options))


@click.command()
@click.argument("model", default="tuned")
@click.option("--goal", type=click.Choice(["ndcg", "rmse"]), default="ndcg", show_default=True)
@click.option("--budget", default=60.0, show_default=True, metavar="SECONDS")
@holdout_options
def tune(model: str, **options: Any) -> None:
    """Search for the best settings, and build them as MODEL (tuned)."""
    output.show_frame(database().tune(model, **options).leaderboard)
    progress.note(f"Built the best as model {model}. Use it with --model {model}.")
