"""Options that several commands share. Those for the file and the output go before or after."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from cfdb.database import Database

Decorator = Callable[[Any], Any]
FORMATS = ("table", "csv", "json")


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


def database() -> "Database":
    from cfdb.database import connect
    from cfdb.store.file import DEFAULT_TIMEOUT

    return connect(given("db"), given("timeout", DEFAULT_TIMEOUT))


file_options = together(
    _kept("--db", metavar="PATH", help="The database. Default: $CFDB_DB, then cfdb.duckdb."),
    _kept(
        "--timeout", type=float, metavar="SECONDS", help="How long to wait for a busy file (30)."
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
