"""Options that several commands share. Those for the file and the output go before or after."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click

import cfdb
from cfdb.cli import messages

Decorator = Callable[[Any], Any]
FORMATS = ("table", "csv", "json")
# SQL names a file in quotes, or bare, as in FROM ratings.csv.
_FILE_IN_SQL = re.compile(r"""'([^']+\.[^']+)'|"([^"]+\.[^"]+)"|([\w.]+\.\w+)""")


def together(*decorators: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _kept(*names: str, **attributes: Any) -> Decorator:
    def keep(context: click.Context, option: click.Parameter, value: Any) -> None:
        if value is not None:
            context.meta[f"cfdb.{option.name}"] = value

    return click.option(*names, callback=keep, expose_value=False, **attributes)


def _destination(text: str) -> Path:
    path = Path(text).expanduser()
    if path.suffix.lower() not in (".csv", ".json", ".parquet"):
        raise click.BadParameter("it takes a .csv, .json or .parquet file.")
    if path.is_dir() or not path.parent.is_dir():
        raise click.BadParameter("name a file in a folder that exists.")
    return path


def given(name: str, default: Any = None) -> Any:
    """The value of a file or output option."""
    return click.get_current_context().meta.get(f"cfdb.{name}", default)


def database() -> "cfdb.Database[Any]":
    """The database that the options name. An unsafe --output is refused here, before any work."""
    path, timeout = given("db"), given("timeout")
    db = cfdb.connect(path) if timeout is None else cfdb.connect(path, timeout)
    if (output := given("output")) is not None:
        db.exporter(output, inputs=_files_named())
    return db


def _files_named() -> Iterator[str]:
    """Whatever in the command's arguments could be a file that it reads."""
    for name, value in click.get_current_context().params.items():
        for text in value if isinstance(value, tuple) else [value]:
            if text == "-":
                yield "/dev/stdin"
            elif isinstance(text, str) and name in ("query", "where"):
                yield from map("".join, _FILE_IN_SQL.findall(text))
            elif isinstance(text, str):
                yield text


def _silence(context: click.Context, option: click.Parameter, quiet: bool) -> None:
    if quiet:
        context.meta["cfdb.quiet"] = True
        context.with_resource(messages.silenced())


file_options = together(
    _kept("--db", metavar="PATH", help="The database. Default: $CFDB_DB, then cfdb.duckdb."),
    _kept(
        "--timeout", type=float, metavar="SECONDS", help="How long to wait for a busy file (30)."
    ),
    click.option(
        "--quiet",
        "-q",
        is_flag=True,
        callback=_silence,
        expose_value=False,
        help="Print only results and errors.",
    ),
)
output_options = together(
    _kept("--format", type=click.Choice(FORMATS, False), help="How to print the result (table)."),
    _kept(
        "--output",
        "-o",
        type=_destination,
        metavar="FILE",
        help="Write it to a .csv, .json or .parquet file.",
    ),
)
size_option = click.option("-n", default=10, show_default=True, help="The length of a list.")
model_option = click.option("--model", default="default", metavar="NAME", help="The model to use.")
threads_option = click.option("--threads", type=int, help="Default: one for each core.")
