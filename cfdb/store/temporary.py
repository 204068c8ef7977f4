"""Private folders for work in progress, which the next run removes if their process was killed.

A process holds a lock beside each of its folders. So a folder whose lock is free is abandoned,
whichever container its process ran in.
"""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from filelock import FileLock

from cfdb.errors import Error

_PREFIX = "cfdb-work-"
_SWEEP_SECONDS = 60  # Only a sweep can hold the lock of a folder that is about to be made.
_NO_ROOM = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]


def root() -> Path:
    return Path(tempfile.gettempdir())


@contextmanager
def folder(parent: Path | None = None) -> Iterator[Path]:
    """A new folder, in the temporary folder by default, that only this account can enter."""
    place = parent or root()
    sweep(place)
    path = place / (_PREFIX + os.urandom(8).hex())
    try:
        with _held(path):
            yield path
    except Exception as error:
        if not _is_out_of_room(error, path):
            raise
        cure = "Free some space there" + ("." if parent else ", or set TMPDIR to another folder.")
        raise Error(f"There is no room left in {place}. {cure}") from error


@contextmanager
def spill_folder(name: str) -> Iterator[Path]:
    """A folder for DuckDB's overflow. Most queries need none, and go on if it cannot be made."""
    _sweep_once(root())
    path = root() / (_PREFIX + name)
    with _held(path, optional=True):
        yield path


def sweep(place: Path) -> None:
    """Remove the folders that killed processes of this account left."""
    for lock_path in own_entries(place, f"{_PREFIX}*.lock"):
        with suppress(OSError), FileLock(lock_path, timeout=0, mode=0o600):
            _remove(lock_path.with_suffix(""))


_sweep_once = cache(sweep)


def own_entries(place: Path, pattern: str) -> Iterator[Path]:
    """Anyone can write to the temporary folder, so only this account's entries are trusted."""
    for path in place.glob(pattern):
        with suppress(OSError):
            if not hasattr(os, "geteuid") or path.lstat().st_uid == os.geteuid():
                yield path


@contextmanager
def _held(path: Path, optional: bool = False) -> Iterator[None]:
    # Another thread may release it. Without a timeout, filelock 4.0 then sees a false deadlock.
    lock = FileLock(path.with_suffix(".lock"), _SWEEP_SECONDS, mode=0o600, thread_local=False)
    try:
        with suppress(OSError if optional else ()):  # type: ignore[arg-type]
            lock.acquire()
            path.mkdir(0o700)
        yield
    finally:
        _remove(path)
        lock.release()


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.with_suffix(".lock").unlink()


def _is_out_of_room(error: Exception, path: Path) -> bool:
    """Whether a write to this folder failed. DuckDB names the file, and Python and Arrow do not."""
    text = str(error)
    names_no_file = isinstance(error, OSError) and error.filename is None
    return any(words in text for words in _NO_ROOM) and (names_no_file or path.name in text)
