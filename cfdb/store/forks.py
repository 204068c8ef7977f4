"""Keeping DuckDB out of a fork: a child would inherit its locks and caches, but not its threads."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import duckdb

_changed = threading.Condition()
_gate = threading.RLock()
_users: list[int] = []  # the threads that have a connection open
_parked_threads: list[int] = []


@contextmanager
def no_fork() -> Iterator[None]:
    """Make a fork in another thread wait until this block ends."""
    thread = threading.get_ident()
    if thread in _users:
        yield
        return
    with _gate, _changed:
        _users.append(thread)
    try:
        yield
    finally:
        with _changed:
            _users.remove(thread)
            _changed.notify_all()


def _before_fork() -> None:
    _gate.acquire()
    _changed.acquire()
    _changed.wait_for(lambda: set(_users) <= {threading.get_ident()})
    # A child aborts at exit if the module's own connection had threads. Closing that connection
    # would cure it too, but would lose the application's tables there.
    _parked_threads.append(_set_default_threads(1))


def _in_parent() -> None:
    try:
        _set_default_threads(_parked_threads.pop())
    finally:
        _changed.release()
        _gate.release()


def _set_default_threads(count: int) -> int:
    """Gives the number that it replaces."""
    with duckdb.default_connection().cursor() as cursor:
        [(before,)] = cursor.execute("SELECT current_setting('threads')").fetchall()
        cursor.execute(f"SET threads = {count}")
    return int(before)


def _in_child() -> None:
    global _changed, _gate
    _changed, _gate = threading.Condition(), threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child)
