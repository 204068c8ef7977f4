"""`cfdb demo`: the whole job, on the bundled sample."""

import shlex
from pathlib import Path

import click

from cfdb import answers, bundle, progress, queries
from cfdb.cli import messages, output
from cfdb.cli.options import file_options, given
from cfdb.database import connect
from cfdb.queries import Filters

DEMO_FILE = "cfdb-demo.duckdb"
_VIEWER = "1"
_SHOWN = 5


@click.command()
@file_options
def demo() -> None:
    """Load a synthetic sample into cfdb-demo.duckdb, recommend, and explain."""
    # Never $CFDB_DB, nor any other file that exists: it may hold real ratings.
    path = given("db") if given("db") and not Path(given("db")).exists() else DEMO_FILE
    db = connect(path)
    if not db.path.exists():
        progress.note(f"Loading a synthetic sample of film ratings into {path}.")
        db.load(bundle.SAMPLE / "ratings.csv")
        db.load_items(bundle.SAMPLE / "films.csv")
    db.refresh()

    def show(heading: str, query: str, titled: str = "item_id") -> None:
        printer = answers.ask(db._file, query, lambda c, q: output.prepare(c, q, titled))
        messages.clear()
        click.echo(f"\n{heading}")
        printer()

    favourites = f"""
        SELECT item_id, rating FROM history WHERE user_id = '{_VIEWER}'
        ORDER BY rating DESC, item_id LIMIT {_SHOWN}
    """
    best = db.recommend(_VIEWER, 1)["item_id"][0]
    reasons = queries.about_pair("explain", _VIEWER, best, queries.DEFAULT_MODEL)
    show(f"Viewer {_VIEWER} likes:", favourites)
    show("So cfdb recommends:", queries.recommend(_VIEWER, Filters(_SHOWN)))
    show("The main reasons for the first:", f"{reasons} LIMIT {_SHOWN}", "neighbor_id")
    cfdb = f"cfdb --db {shlex.quote(path)}"
    click.echo(
        f"\nTry next:\n  {cfdb} recommend 2\n  {cfdb} similar {best}\n  {cfdb} evaluate\n"
        f'  {cfdb} sql "FROM recommend(3)"\n'
        "\nOr on your own data:\n  cfdb load ratings.csv && cfdb refresh && cfdb recommend USER"
    )
