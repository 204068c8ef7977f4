"""Publishing neighbours and stored lists to another SQL database."""

from pathlib import Path

import sqlalchemy as sa

from cfdb import progress
from cfdb.store import engine
from cfdb.store.file import DatabaseFile
from cfdb.store.quoting import literal
from cfdb.store.remote import BATCH_ROWS, connected

# Some databases index only text of a stated length.
_TEXT = sa.Text().with_variant(sa.Unicode(255), "mysql", "mariadb", "mssql", "oracle")
_VIEWS: dict[str, dict[str, sa.types.TypeEngine]] = {
    "neighbors": {
        "model": _TEXT,
        "id": _TEXT,
        "neighbor_id": _TEXT,
        "rank": sa.Integer(),
        "similarity": sa.Double(),
        "overlap": sa.Integer(),
    },
    "recommendations": {
        "model": _TEXT,
        "user_id": _TEXT,
        "rank": sa.Integer(),
        "item_id": _TEXT,
        "score": sa.Double(),
        "source": _TEXT,
        "stored_at": sa.DateTime(),
    },
}


def publish(file: DatabaseFile, url: str) -> None:
    """Replace cfdb_neighbors and cfdb_recommendations in that database, in one transaction."""
    with engine.scratch() as (local, folder):
        progress.step("Reading the results")
        with file.reading() as connection:
            for view, columns in _VIEWS.items():
                connection.execute(
                    f"COPY (SELECT {', '.join(columns)} FROM {view}) "
                    f"TO {literal(folder / view)} (FORMAT parquet)"
                )
        with connected(url, writing=True) as remote:
            counts = [_replace(remote, local, view, folder / view) for view in _VIEWS]
            remote.commit()
    progress.note("Published {:,} neighbours and {:,} recommendations.".format(*counts))


def _replace(remote: sa.Connection, local: engine.Connection, view: str, spool: Path) -> int:
    """Rows are replaced rather than tables, so that readers, grants and views carry on."""
    columns = [sa.Column(name, kind) for name, kind in _VIEWS[view].items()]
    table = sa.Table(f"cfdb_{view}", sa.MetaData(), *columns)
    inspector = sa.inspect(remote)
    found = inspector.get_columns(table.name) if inspector.has_table(table.name) else []
    if [column["name"] for column in found] == list(_VIEWS[view]):
        if remote.dialect.name == "postgresql":
            # This admits readers, but no second publisher, whose rows would join these.
            remote.exec_driver_sql(f"LOCK TABLE {table.name} IN EXCLUSIVE MODE")
        remote.execute(table.delete())
    else:
        table.drop(remote, checkfirst=True)
        table.create(remote)
    key = (columns[1].name, "model", "rank")
    rows = f"read_parquet({literal(spool)})"
    [(total,)] = local.execute(f"SELECT count(*) FROM {rows}").fetchall()
    query = f"FROM {rows} ORDER BY {', '.join(key)}"
    if remote.dialect.driver == "psycopg":
        _copy(remote, table, local, query, spool.with_suffix(".csv"))
    else:
        _insert(remote, table, local, query, total)
    index = sa.Index(f"{table.name}_lookup", *(table.c[name] for name in key))
    index.create(remote, checkfirst=True)
    return int(total)


def _copy(
    remote: sa.Connection, table: sa.Table, local: engine.Connection, query: str, path: Path
) -> None:
    local.execute(f"COPY ({query}) TO {literal(path)} (FORMAT csv, HEADER false)")
    statement = f"COPY {table.name} FROM STDIN (FORMAT csv, ENCODING 'UTF8')"
    with path.open("rb") as file, remote.connection.cursor().copy(statement) as copy:
        while block := file.read(2**20):
            copy.write(block)
            progress.step(f"Writing {table.name}", file.tell(), path.stat().st_size)


def _insert(
    remote: sa.Connection, table: sa.Table, local: engine.Connection, query: str, total: int
) -> None:
    # SQLite takes tuples, with times as text, several times as fast as SQLAlchemy's dictionaries.
    direct = remote.dialect.name == "sqlite"
    if direct and "stored_at" in table.c:
        query = f"SELECT * REPLACE (stored_at::VARCHAR AS stored_at) {query}"
    result = local.execute(query)
    names = table.c.keys()
    for done in range(0, total, BATCH_ROWS):
        progress.step(f"Writing {table.name}", done, total)
        rows = result.fetchmany(BATCH_ROWS)
        if direct:
            remote.exec_driver_sql(str(table.insert().compile(remote)), rows)
        else:
            remote.execute(table.insert(), [dict(zip(names, row, strict=True)) for row in rows])
