"""DuckDB connections, opened through SQLAlchemy with the settings that every use needs."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, cast

import duckdb
import sqlalchemy
from duckdb import DuckDBPyConnection as Connection

from cfdb.errors import Error
from cfdb.store import spill
from cfdb.store.forks import no_fork
from cfdb.store.quoting import literal

_INTERRUPTED = re.compile(r"^Query interrupted|Error: KeyboardInterrupt")


@lru_cache(maxsize=64)
def engine(database: str, read_only: bool, process: int) -> sqlalchemy.Engine:
    """An engine that holds its file only while a connection is open."""
    config = {
        "autoinstall_known_extensions": False,
        "temp_directory": str(spill.folder(database, process)),
    }
    return sqlalchemy.create_engine(
        sqlalchemy.URL.create("duckdb", database=database),
        connect_args={"read_only": read_only, "config": config},
        poolclass=sqlalchemy.NullPool,
        pool_reset_on_return=None,  # Closing rolls back, and a failed database cannot be reset.
    )


@contextmanager
def connect(database: str | Path, read_only: bool = False) -> Iterator[Connection]:
    """DuckDB's own connection, which Arrow transfers need. It takes no cfdb lock."""
    with (
        no_fork(),
        spill.kept_private(spill.folder(str(database), os.getpid())),
        closing(engine(str(database), read_only, os.getpid()).raw_connection()) as pooled,
        # Closed here, since SQLAlchemy would log a Ctrl-C that came while it closed the file.
        closing(cast(Any, pooled.driver_connection)) as driver,
        closing(driver.duplicate()) as connection,
    ):
        connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
        try:
            yield connection
        except (KeyboardInterrupt, RuntimeError):
            # After Ctrl-C a query runs on in DuckDB's threads, and closing under it can crash.
            connection.interrupt()
            with suppress(duckdb.Error):
                connection.execute("ROLLBACK")
            raise


@contextmanager
def user_errors() -> Iterator[None]:
    """Report what DuckDB or the disk refuses as a cfdb.Error, and Ctrl-C as itself."""
    try:
        yield
    except (duckdb.Error, RuntimeError, OSError) as error:
        if isinstance(error, duckdb.InterruptException) or _INTERRUPTED.search(str(error)):
            raise KeyboardInterrupt from None
        if isinstance(error, RuntimeError):
            raise
        summary = " ".join(str(error).split("\n\n")[0].splitlines()[:2])
        raise Error(summary.removeprefix("Invalid Input Error: ")) from error


@contextmanager
def scratch() -> Iterator[tuple[Connection, Path]]:
    """A private in-memory database and a folder, for work done while the file is closed."""
    with (
        user_errors(),
        tempfile.TemporaryDirectory(prefix="cfdb-") as folder,
        connect(":memory:") as connection,
    ):
        connection.execute("SET temp_directory = " + literal(Path(folder, "spill")))
        yield connection, Path(folder)
