"""`cfdb demo`: the whole job, on a bundled sample."""

import shlex
from functools import partial
from pathlib import Path
from typing import Any

import click

import cfdb
from cfdb import progress
from cfdb.cli import messages, output
from cfdb.cli.options import file_options, given

_FILES = {"films": "cfdb-demo.duckdb", "shop": "cfdb-shop-demo.duckdb"}
_SOURCES = {"films": ("ratings.csv", "films.csv"), "shop": ("shop_events.csv", "shop_products.csv")}
_VIEWER, _CUSTOMER = "1", "C1"
_SHOWN = 5


@click.command()
@click.argument("sample", type=click.Choice(list(_FILES)), default="films")
@click.option("--shop", is_flag=True, help="The same as `cfdb demo shop`.")
@file_options
def demo(sample: str, shop: bool) -> None:
    """Load a synthetic sample of film ratings, or of a shop's events, and show its lists."""
    sample = "shop" if shop else sample
    # Never $CFDB_DB, nor any other file that exists: it may hold real ratings.
    path = given("db") if given("db") and not Path(given("db")).exists() else _FILES[sample]
    db = cfdb.connect(path)
    if not db.path.exists():
        progress.note(f"Loading a synthetic sample into {path}.")
        events, catalogue = _SOURCES[sample]
        db.load(cfdb.SAMPLE / events)
        db.load_items(cfdb.SAMPLE / catalogue)
    suggestions = _show_films(db) if sample == "films" else _show_shop(db)
    click.echo("\nTry next:")
    for suggestion in suggestions:
        click.echo(f"  cfdb --db {shlex.quote(path)} {suggestion}")
    click.echo(
        "\nOr on your own data:\n  cfdb load ratings.csv && cfdb refresh && cfdb recommend USER"
    )


def _show_films(db: cfdb.Database[Any]) -> list[str]:
    db.refresh()
    best = db.recommend(_VIEWER, 1)["item_id"][0]
    liked = f"""
        SELECT item_id, rating FROM history WHERE user_id = '{_VIEWER}' AND rating >= 4
        ORDER BY rated_at DESC, item_id
    """
    _under(db, f"Lately viewer {_VIEWER} has liked:").sql(liked)()
    _under(db, "So cfdb recommends:").recommend(_VIEWER)()
    _under(db, "The main reasons for the first:", "neighbor_id").explain(_VIEWER, best)()
    _under(db, "Trending now:").trending()()
    return ["recommend 2", f"similar {best}", "evaluate", 'sql "FROM recommend(3)"', "serve"]


def _show_shop(db: cfdb.Database[Any]) -> list[str]:
    db.refresh("default")
    for model, task in (("cart", "together"), ("next", "next"), ("again", "again")):
        db.refresh(model, task=task)
    item = db.trending(1)["item_id"][0]
    title = db.sql("SELECT title FROM items WHERE item_id = ?", [item])["title"][0]
    _under(db, f"For customer {_CUSTOMER}, cfdb recommends:").recommend(_CUSTOMER, _SHOWN, new=1)()
    _under(db, "Their next order is likely to hold:").recommend(_CUSTOMER, model="again")()
    _under(db, f"Bought together with {title}:").recommend_for_items([item], model="cart")()
    _under(db, f"Looked at after {title}:").recommend_for_items([item], model="next")()
    return [f"recommend {_CUSTOMER} --at-most category=2", f"audience {item}", "events", "evaluate"]


def _under(
    db: cfdb.Database[Any], heading: str, titled: str = "item_id"
) -> cfdb.Database[output.Printer]:
    """The database, giving each result as what prints its first rows under a heading."""

    def show(printer: output.Printer) -> None:
        messages.clear()
        click.echo(f"\n{messages.printable(heading)}")
        printer()

    def prepare(connection: Any, query: str) -> output.Printer:
        return partial(show, output.prepare(connection, f"FROM ({query}) LIMIT {_SHOWN}", titled))

    return db.fetching(prepare)
