"""Other SQL databases: reaching one without showing its password, and publishing to it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn
from urllib.parse import unquote_plus

import sqlalchemy as sa

from cfdb import progress
from cfdb.errors import Error
from cfdb.store import engine
from cfdb.store.file import DatabaseFile
from cfdb.store.quoting import literal

BATCH_ROWS = 20_000

_SECRET_SETTING = re.compile(r"(?:pass\w*|pwd|secret|token|key)=([^&;]+)", re.IGNORECASE)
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


@contextmanager
def connected(text: str, writing: bool = False) -> Iterator[sa.Connection]:
    """A transaction for the caller to commit. Failures are cfdb.Errors that hold no password."""
    url = _parse(text)
    path = url.database if url.get_backend_name() in ("sqlite", "duckdb") else None
    if not writing and path and "uri" not in url.query and not Path(path).exists():
        raise Error(f"There is no database file {path}.")
    try:
        remote = sa.create_engine(url, poolclass=sa.NullPool, hide_parameters=True).connect()
    except sa.exc.NoSuchModuleError:
        _fail(f"SQLAlchemy knows no {url.drivername} databases. For a download, save it first.")
    except ImportError as error:
        extra = "cfdb-recommender[postgres]" if error.name == "psycopg" else "it"
        _fail(f"This database needs the driver {error.name}. Install {extra}.")
    except Exception as error:  # Drivers raise what they please about a bad setting.
        _fail(f"Cannot connect to the database: {_cause(error, text, url)}")
    try:
        with remote:
            if remote.dialect.name == "sqlite":
                # Python's driver would commit CREATE and DROP on their own.
                remote.exec_driver_sql("BEGIN IMMEDIATE" if writing else "BEGIN")
            yield remote
    except (sa.exc.SQLAlchemyError, remote.dialect.loaded_dbapi.Error) as error:
        _fail(f"The database refused: {_cause(error, text, url)}")


def _parse(text: str) -> sa.URL:
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        url = None
    # After a bare @ in a password, the rest of it would pass for the host.
    if url is None or (url.password is not None and "@" in text.split(":", 2)[2].partition("@")[2]):
        _fail(
            "That is neither a file nor a database URL, such as sqlite:///shop.db or "
            "postgresql://user:password@host/shop. Write an @ in a password as %40."
        )
    if url.drivername in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    return url


def _cause(error: Exception, text: str, url: sa.URL) -> str:
    """The first line of the driver's own message, less the URL's secrets."""
    message = str(getattr(error, "orig", None) or error)
    found = [url.password, *_SECRET_SETTING.findall(f"{text}&{unquote_plus(text)}")]
    message = re.sub(r"(://[^:/\s]*:)\S*@", r"\1***@", message)
    for secret in sorted(filter(None, found), key=len, reverse=True):
        message = re.sub(rf"(?<![a-zA-Z]){re.escape(secret)}(?![a-zA-Z])", "***", message)
    return message.strip().partition("\n")[0]


def _fail(message: str) -> NoReturn:
    """Raise with no link to the exception in hand; `from None` would only hide it."""
    error = Error(message)
    try:
        raise error
    finally:
        error.__context__ = None
