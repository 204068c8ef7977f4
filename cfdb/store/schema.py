"""A file's format: its version, its migrations and the kind of feedback that it holds."""

import os
from functools import cache
from pathlib import Path

import duckdb
import sqlalchemy

from cfdb import bundle
from cfdb.errors import Error
from cfdb.store import macros
from cfdb.store.engine import Connection, connect, engine
from cfdb.store.quoting import literal


@cache
def revisions() -> list[str]:
    """The formats that this cfdb knows, oldest first; read from names, as Alembic loads slowly."""
    return sorted(path.name.split("_")[0] for path in bundle.MIGRATIONS.glob("versions/[0-9]*.py"))


def is_current(connection: Connection, path: Path) -> bool:
    """False for an older file. One that is newer, or not cfdb's, is refused."""
    try:
        rows = connection.execute("SELECT version_num FROM alembic_version, cfdb_info").fetchall()
    except (duckdb.CatalogException, duckdb.BinderException):
        rows = []
    if not rows:
        raise not_ours(path)
    if rows[0][0] not in revisions():
        raise Error(f"{path} was written by a newer cfdb (format {rows[0][0]}). Upgrade cfdb.")
    return bool(rows[0][0] == revisions()[-1])


def not_ours(path: Path) -> Error:
    return Error(f"{path} is not a cfdb database, and was left as it is. Choose another path.")


def create(path: Path) -> None:
    """Make a file of the current format, from the SQL of every revision."""
    steps = [bundle.MIGRATIONS / "first_format.sql", *sorted(bundle.MIGRATIONS.glob("0*/*.sql"))]
    with connect(path) as connection:
        connection.begin()
        for step in steps:
            connection.execute(step.read_text(encoding="utf-8"))
        connection.execute(
            f"CREATE TABLE alembic_version AS SELECT '{revisions()[-1]}' version_num"
        )
        macros.install(connection)
        connection.commit()


def migrate(path: Path) -> None:
    """Bring a file that nobody else can see to the current format."""
    from alembic import command
    from alembic.config import Config

    config = Config()
    config.set_main_option("script_location", str(bundle.MIGRATIONS).replace("%", "%%"))
    try:
        with engine(str(path), False, os.getpid()).begin() as alchemy:
            config.attributes["connection"] = alchemy
            command.upgrade(config, "head")
    except sqlalchemy.exc.DBAPIError as error:
        raise Error(f"The database could not be upgraded; nothing changed. {error.orig}") from error
    with connect(path) as connection:
        macros.install(connection)
        connection.execute("CHECKPOINT")


def feedback(connection: Connection) -> str | None:
    """`rating` or `count`; None before the first load."""
    return connection.execute("SELECT feedback FROM cfdb_info").fetchall()[0][0]


def set_feedback(connection: Connection, kind: str) -> None:
    """Record the kind of a first load, and refuse a later load of the other kind."""
    stored = feedback(connection)
    if stored is None:
        connection.execute(f"UPDATE cfdb_info SET feedback = {literal(kind)}")
        macros.install(connection)
    elif stored != kind:
        raise Error(
            f"This database holds {stored} feedback, and the source holds {kind} feedback. "
            f"Load it into another database, or pass --feedback {stored}."
        )
