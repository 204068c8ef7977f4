"""Every other feature through each interface that has it. None of them has a peer."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import duckdb

import cfdb
from benchmarks.datasets import SMALL, Datasets
from benchmarks.harness import CFDB, Work, best_of, relative, run
from benchmarks.queries import some_users, with_categories

_SECONDS_EACH = 0.3


class Query(NamedTuple):
    """A method and macro, with its arguments in Python, in SQL and on the command line."""

    name: str
    given: tuple[Any, ...]
    command: str
    options: dict[str, Any] | None = None


def features(data: Datasets) -> None:
    """Each feature on m25, beside its time on ml-latest-small"""
    small = {label: best_of(work, _SECONDS_EACH) for label, work in _features(data, SMALL)}
    for label, work in _features(data, "m25"):
        relative(label, best_of(work, _SECONDS_EACH), SMALL, small[label])


def _features(data: Datasets, name: str) -> Iterator[tuple[str, Work]]:
    db = with_categories(data.copy(name))
    [user] = some_users(db, 1)
    item, other = db.recommend(user, 2).item_id
    queries = [
        Query("recommend", (user,), f"recommend {user} --item {item}", {"recent": [item]}),
        Query("recommend", (user,), f"recommend {user} --new 2", {"new": 2}),
        Query("recommend_for_items", ([item, other],), f"recommend --item {item} --item {other}"),
        Query("similar_items", (item,), f"similar {item}"),
        Query("trending", (), "trending"),
        Query("audience", (item,), f"audience {item}"),
        Query("explain", (user, item), f"explain {user} {item}"),
        Query("predict", (user, item), f"predict {user} {item}"),
    ]
    live, command = db.recommender(), partial(run, *CFDB, "--db", db.path)
    for query in queries:
        options = query.options or {}
        label = " with ".join(f"`{word}`" for word in (query.name, *options))
        arguments = [*map(repr, query.given), *(f"{key} := {options[key]!r}" for key in options)]
        text = f'FROM "{query.name}"({", ".join(arguments)})'
        yield f"{label}, `Recommender`", partial(getattr(live, query.name), *query.given, **options)
        with duckdb.connect(db.path, read_only=True) as connection:
            yield f"{label}, SQL", partial(_fetch, connection, text)
        yield f"{label}, `Database`", partial(getattr(db, query.name), *query.given, **options)
        yield f"{label}, command", partial(command, *query.command.split())
    yield from _operations(db, data, user, item)


def _fetch(connection: duckdb.DuckDBPyConnection, query: str) -> None:
    connection.execute(query).fetchall()


def _operations(
    db: cfdb.Database, data: Datasets, user: str, item: str
) -> Iterator[tuple[str, Work]]:
    command = partial(run, *CFDB, "--db", db.path)
    yield "`cfdb status`", partial(command, "status")
    yield "`cfdb recommend --all --store`", partial(command, "recommend", "--all", "--store")
    yield "`db.rate`", partial(db.rate, user, item, 4)
    yield "`db.publish` to a path", partial(db.publish, data.fresh_path("published"))
    yield "`cfdb forget`", partial(command, "forget", user)
