"""A table or a query of any database that SQLAlchemy reaches."""

from collections.abc import Iterator

import sqlalchemy

from cfdb import progress
from cfdb.errors import Error
from cfdb.ingest.table import Column, Table, Workspace, cell_text, quoted
from cfdb.store.remote import BATCH_ROWS, connected


def read_database(url: str, work: Workspace) -> Table:
    """Stream the rows to disk. The transaction is never committed."""
    table, query = work.options.table, work.options.query
    name = "the query" if table is None else f"table {quoted(table)}"
    with connected(url) as remote:
        streaming = {"stream_results": True, "no_parameters": True}
        if query is None:
            result = remote.execute(_everything_in(remote, table), execution_options=streaming)
        else:
            result = remote.exec_driver_sql(query, execution_options=streaming)
        columns = [Column(index, key.strip()) for index, key in enumerate(result.keys())]

        def rows() -> Iterator[list[str | None]]:
            for number, batch in enumerate(result.partitions(BATCH_ROWS)):
                progress.step(f"Reading {name}", number * BATCH_ROWS)
                yield from ([*map(cell_text, row), None] for row in batch)

        return Table(name, columns, work.spool(rows(), len(columns)))


def _everything_in(remote: sqlalchemy.Connection, table: str | None) -> sqlalchemy.Executable:
    inspector = sqlalchemy.inspect(remote)
    if table:
        schema, _, name = table.rpartition(".")
        for place in ((table, None), (name, schema or None)):
            if inspector.has_table(*place):
                source = sqlalchemy.table(place[0], schema=place[1])
                return sqlalchemy.select(sqlalchemy.text("*")).select_from(source)
    names = sorted(inspector.get_table_names() + inspector.get_view_names())
    problem = f"The database has no table {quoted(table)}." if table else "Say what to read."
    raise Error(
        f"{problem} Pass --query, or --table with one of: {', '.join(names[:30]) or '(none)'}."
    )
