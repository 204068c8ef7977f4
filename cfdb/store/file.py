"""Taking turns at the database file, which DuckDB opens for one writer or for many readers."""

import os
import re
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import duckdb
import filelock

from cfdb import progress
from cfdb.errors import Busy, Error
from cfdb.store import locks, schema
from cfdb.store.engine import Connection, connect, user_errors
from cfdb.store.forks import no_fork
from cfdb.store.quoting import identifier, literal

DEFAULT_TIMEOUT = 30.0
_RETRY_SECONDS = 0.05
_QUIET_WAIT_SECONDS = 1
_HOLDER = re.compile(r"(?:is held|already open) in\s+(.*?\(PID \d+\))", re.DOTALL)


class DatabaseFile:
    """A path, and connections to it that last for one `with` block."""

    def __init__(self, path: str | os.PathLike[str], timeout: float = DEFAULT_TIMEOUT) -> None:
        if str(path) in ("", ":memory:"):
            raise Error("A cfdb database is a file. Give a path, such as cfdb.duckdb.")
        if not isinstance(timeout, int | float) or not timeout >= 0:
            raise Error(f"timeout must be a number of seconds, not {timeout!r}.")
        self.path = database_path(path)
        self.timeout = timeout

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with self._opened(write=False) as connection:
            if schema.is_current(connection, self.path):
                yield connection
                return
        with self.writing():
            pass  # This upgrades the file.
        with self.reading() as connection:
            yield connection

    @contextmanager
    def writing(self, create: bool = False, atomic: bool = True) -> Iterator[Connection]:
        """A connection in one transaction. A new file appears only if the block succeeds."""
        if self.path.exists() and (
            log_of(self.path).exists() or not locks.has_had_writer(self.path)
        ):
            # Look first: a writer would apply a stranger's log, and leave side files by it.
            with self._opened(write=False) as connection:
                schema.is_current(connection, self.path)
        while True:
            with self._opened(write=True, create=create) as connection:
                if schema.is_current(connection, self.path):
                    if atomic:
                        connection.begin()
                    connection.execute("UPDATE cfdb_info SET is_copy = false WHERE is_copy")
                    yield connection
                    if atomic:
                        connection.commit()
                    return
                progress.note(f"Upgrading {self.path} to the current format.")
                self.rewrite(connection, schema.migrate)

    def require(self) -> None:
        if not self.path.exists():
            raise Error(f"There is no database at {self.path}. `cfdb load` creates one.")

    def version(self) -> object:
        """A value that differs after any write, read without opening the file."""
        stamps = []
        for path in (self.path, log_of(self.path)):
            with suppress(FileNotFoundError):
                status = path.stat()
                stamps.append((status.st_ino, status.st_size, status.st_mtime_ns))
        return stamps

    def rewrite(self, connection: Connection, change: Callable[[Path], None] | None = None) -> None:
        """Put a fresh copy of the live rows in the file's place. The connection is then spent."""
        connection.execute("CHECKPOINT")
        name = connection.execute("SELECT current_database()").fetchall()[0][0]
        with replacing(self.path) as draft:
            connection.execute(f"ATTACH {literal(draft)} AS cfdb_draft")
            connection.execute(f"COPY FROM DATABASE {identifier(name)} TO cfdb_draft")
            connection.execute("CHECKPOINT cfdb_draft; DETACH cfdb_draft")
            if change:
                change(draft)

    @contextmanager
    def _opened(self, write: bool, create: bool = False) -> Iterator[Connection]:
        with user_errors(), no_fork():
            if self.path.is_dir() or not self.path.parent.is_dir():
                raise Error(f"{self.path} is not a file in a folder that exists.")
            if not create:
                self.require()
            started, said = time.monotonic(), False
            while True:
                with ExitStack() as held:
                    try:
                        connection = self._attempt(held, write, create, started + self.timeout)
                    except Busy as busy:
                        holder = str(busy)
                    else:
                        yield connection
                        return
                # The turn is given up meanwhile, so that readers can go on.
                waited = time.monotonic() - started
                if waited >= self.timeout:
                    raise Busy(
                        f"{self.path} is held by {holder}; waited {self.timeout:g} s. Close it "
                        "there or raise --timeout, and give tools that keep a file open a copy "
                        "from `cfdb publish`."
                    )
                if waited > _QUIET_WAIT_SECONDS and not said:
                    progress.warn(f"Waiting for {holder} to let go of {self.path.name}.")
                    said = True
                time.sleep(_RETRY_SECONDS)

    def _attempt(self, held: ExitStack, write: bool, create: bool, deadline: float) -> Connection:
        """Take a turn and open the file, or raise Busy with the holder's name."""
        try:
            held.enter_context(locks.turn(self.path, write, deadline))
        except filelock.Timeout:
            raise Busy(locks.holder(self.path)) from None
        path = self.path
        if create and not path.exists():
            path = held.enter_context(replacing(self.path))
            schema.create(path)
        try:
            return held.enter_context(connect(path, read_only=not write))
        except (duckdb.ConnectionException, duckdb.BinderException):
            raise Busy(f"another connection in this process (PID {os.getpid()})") from None
        except duckdb.Error as error:
            if holder := _HOLDER.search(str(error)):
                raise Busy(holder[1]) from None
            if "Could not set lock" in str(error):
                raise Busy("another process") from None
            if "version number" in str(error) or "newer version" in str(error):
                raise Error(f"{path} was written by a newer DuckDB. Upgrade cfdb.") from None
            if re.search("not a valid DuckDB|extension|in-memory|read enough", str(error), re.I):
                raise schema.not_ours(path) from None
            raise


def database_path(given: str | os.PathLike[str]) -> Path:
    path = Path(given).expanduser().resolve()
    if "?" in str(path):
        raise Error(f"DuckDB misplaces the log of a path that has a ? in it. Rename {path}.")
    return path


def log_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.wal")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path at which to make a database that takes this one's place, whole or not at all."""
    # A fixed name lets the next attempt clear what a killed one left, erased users included.
    folder = path.with_name(f"{path.name}.cfdb-draft")
    draft = folder / path.name
    try:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(0o700)  # The draft is not yet as private as the file may be.
        yield draft
        if log_of(draft).exists():  # DuckDB closes silently where it cannot write the file.
            raise Error(f"{path} could not be written. Free some space on its disk.")
        if path.exists():
            shutil.copymode(path, draft)
            with suppress(PermissionError):
                shutil.chown(draft, path.stat().st_uid, path.stat().st_gid)
        _flush(draft)
        log_of(path).unlink(missing_ok=True)  # It would be replayed into the new file.
        draft.replace(path)
        _flush(path.parent)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
