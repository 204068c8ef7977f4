"""Where DuckDB puts rows that do not fit in memory."""

import hashlib
import os
import tempfile
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_SALT = os.urandom(16)
_users: Counter[Path] = Counter()
_lock = threading.Lock()


def folder(database: str, process: int) -> Path:
    """Processes that spill into one folder corrupt each other's files, so each has its own."""
    digest = hashlib.sha256(_SALT + os.fsencode(f"{process} {database}")).hexdigest()
    return Path(tempfile.gettempdir(), f"cfdb-spill-{digest[:16]}")


@contextmanager
def kept_private(path: Path) -> Iterator[None]:
    """Make a spill folder while any thread needs it. DuckDB would let every account read it."""
    with _lock, suppress(OSError):  # Most queries never spill, and need no folder.
        _users[path] += 1
        path.mkdir(0o700, exist_ok=True)
    try:
        yield
    finally:
        with _lock, suppress(OSError):
            _users[path] -= 1
            if not _users[path]:
                del _users[path]
                path.rmdir()
