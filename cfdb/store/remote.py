"""Reaching another SQL database without showing its password."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn
from urllib.parse import unquote_plus

import sqlalchemy as sa

from cfdb.errors import Error

BATCH_ROWS = 20_000
_SECRET_SETTING = re.compile(r"(?:pass\w*|pwd|secret|token|key)=([^&;]+)", re.IGNORECASE)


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
