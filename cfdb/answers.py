"""Answers that take more than one macro call, as open results for Python or the command line."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import duckdb

from cfdb import queries
from cfdb.queries import Filters
from cfdb.store.engine import Connection
from cfdb.store.file import DatabaseFile

Result = TypeVar("Result")
# Turns a query into a result, while its connection is open.
Fetch = Callable[[Connection, str], Result]

# Up to this many users, a query for each is faster than reading every history into memory.
_FEW_USERS = 20
_Kind = duckdb.StatementType
_WRITES = {_Kind.INSERT, _Kind.UPDATE, _Kind.DELETE, _Kind.CALL}  # CHECKPOINT is a call.


def ask(file: DatabaseFile, query: str, fetch: Fetch[Result], **tables: Any) -> Result:
    """Run a query that reads the file, and Arrow tables under the names given."""
    with file.reading() as connection:
        for name, table in tables.items():
            connection.register(name, table)
        return fetch(connection, query)


def recommend_many(
    file: DatabaseFile,
    users: Sequence[str] | None,
    filters: Filters,
    fetch: Fetch[Result],
    threads: int | None = None,
) -> Result:
    if users and len(users) <= _FEW_USERS:
        return ask(file, queries.recommend_each(users, filters), fetch)
    from cfdb import batch

    with batch.lists(file, users, filters, threads) as (rows, _):
        return ask(file, "FROM cfdb_rows", fetch, cfdb_rows=rows.read())


def predict_many(
    file: DatabaseFile, source: Any, model: str, fetch: Fetch[Result], **columns: Any
) -> Result:
    from cfdb.ingest import read_pairs

    pairs = read_pairs(source, **columns)
    return ask(file, queries.predict_rows("cfdb_asked", model), fetch, cfdb_asked=pairs)


def run_sql(file: DatabaseFile, statements: str, fetch: Fetch[Result]) -> Result:
    """Run a user's statements: as a reader where they allow it, or else in one transaction."""
    with file.reading() as connection:
        kinds = {statement.type for statement in connection.extract_statements(statements)}
        if not kinds & _WRITES:
            try:
                return fetch(connection, statements)
            except duckdb.Error as error:
                if "read-only" not in str(error):
                    raise
    with file.writing(atomic=not kinds & {_Kind.TRANSACTION, _Kind.CALL}) as connection:
        return fetch(connection, statements)
