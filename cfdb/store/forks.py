"""Keeping DuckDB out of a fork: a child would inherit its locks and caches, but not its threads."""

import ctypes
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import duckdb

_changed = threading.Condition()
_gate = threading.RLock()
_users: list[int] = []  # the threads that have a connection open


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


def _in_parent() -> None:
    _changed.release()
    _gate.release()


def _in_child() -> None:
    global _changed, _gate
    _changed, _gate = threading.Condition(), threading.RLock()
    # Importing DuckDB opens a default connection. At exit the child would join that connection's
    # threads, which it does not have, and abort. One more reference keeps it from being closed.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(duckdb.default_connection()))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child)
