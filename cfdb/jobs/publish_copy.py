"""Publishing a copy of the file, for tools that keep a file open."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
import filelock

from cfdb import progress
from cfdb.errors import Busy, Error
from cfdb.store.engine import connect, user_errors
from cfdb.store.file import DatabaseFile, database_path, log_of, replacing


def publish(file: DatabaseFile, target: Path) -> None:
    target = database_path(target)
    if target == file.path or target.is_dir() or not target.parent.is_dir():
        raise Error(f"Cannot publish to {target}. Name a new file, in a folder that exists.")
    with user_errors(), _only_publisher(target, file.timeout), replacing(target) as draft:
        if target.exists() and not _is_copy(target, draft):
            raise Error(
                f"{target} exists, and is not a copy that cfdb published, so it was left as it is. "
                "Remove it, or choose another path."
            )
        with file.reading():
            _copy_with_log(file.path, draft)
        shutil.copymode(file.path, draft)
        with connect(draft) as connection:
            connection.execute("UPDATE cfdb_info SET is_copy = true; CHECKPOINT")
    progress.note(f"Published a copy at {target}.")


@contextmanager
def _only_publisher(target: Path, timeout: float) -> Iterator[None]:
    side = target.with_name(f"{target.name}.publishing")
    try:
        with filelock.FileLock(side, timeout=timeout):
            try:
                yield
            finally:
                side.unlink()
    except filelock.Timeout:
        raise Busy(f"Another process is still publishing {target}. Try again.") from None


def _is_copy(target: Path, scratch: Path) -> bool:
    """Look at a duplicate, since a tool may hold the target itself."""
    _copy_with_log(target, scratch)
    try:
        with connect(scratch, read_only=True) as connection:
            return connection.execute("SELECT is_copy FROM cfdb_info").fetchall() == [(True,)]
    except duckdb.Error:
        return False


def _copy_with_log(source: Path, target: Path) -> None:
    log_of(target).unlink(missing_ok=True)
    if log_of(source).exists():
        shutil.copyfile(log_of(source), log_of(target))
    shutil.copyfile(source, target)
