"""Taking turns at the database file, which DuckDB opens for one writer or for many readers."""

import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import duckdb
from filelock import ReadWriteLock, Timeout

from cfdb import progress
from cfdb.errors import Busy, Error
from cfdb.store import schema
from cfdb.store.engine import Connection, connect, user_errors


class DatabaseFile:
    """A path, and connections to it that last for one `with` block."""

    def __init__(self, path: str | os.PathLike[str], timeout: float = 30) -> None:
        self.path = Path(path).expanduser().resolve()
        self.timeout = timeout

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with user_errors(), connect(self.path, read_only=True) as connection:
            yield connection

    @contextmanager
    def writing(self, create: bool = False) -> Iterator[Connection]:
        if create and not self.path.exists():
            schema.migrate(self.path)
        with user_errors(), connect(self.path) as connection:
            connection.begin()
            yield connection
            connection.commit()
