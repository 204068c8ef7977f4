"""The options of lists on the command line, made from their one declaration."""

from collections.abc import Sequence
from typing import Any

import click

import cfdb
from cfdb.cli.options import Decorator, model_option, together


def list_options(kind: str) -> Decorator:
    """Those of `recommend`, `similar` or `trending`."""
    offered = [_option(*declared[:4]) for declared in cfdb.list_options() if kind in declared.lists]
    return together(model_option, *offered)


def _option(name: str, default: Any, form: str, meaning: str) -> Decorator:
    flag = f"-{name}" if len(name) == 1 else f"--{name.replace('_', '-')}"
    if form == "flag":
        flag = f"{flag}/--no-{flag[2:]}" if default else flag
        return click.option(flag, is_flag=True, default=default, help=meaning)
    if form == "count":
        return click.option(flag, default=default, show_default=True, help=meaning)
    if form == "condition":
        return click.option(flag, metavar="SQL", help=meaning)
    metavar, read = ("ID", _ids) if form == "ids" else ("COLUMN=N", _limits)
    meaning += " Give it once for each."
    return click.option(flag, multiple=True, metavar=metavar, callback=read, help=meaning)


def _ids(context: click.Context, option: click.Parameter, given: Sequence[str]) -> Any:
    return given or None


def _limits(context: click.Context, option: click.Parameter, given: Sequence[str]) -> Any:
    parts = [text.rpartition("=") for text in given]
    if not all(column and most.strip().isdecimal() for column, _, most in parts):
        raise click.BadParameter("write a column and a number, as in category=2.")
    return {column.strip(): int(most) for column, _, most in parts} or None
