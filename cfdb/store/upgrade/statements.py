"""Rewriting the user's definitions, and trying them out."""

from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import TypeVar

import duckdb

from cfdb.store.engine import Connection

Task = TypeVar("Task")


def tokens(statement: str) -> list[str]:
    """The words and signs of a statement, each with the space after it."""
    text = statement.encode()  # DuckDB counts in bytes.
    starts = [start for start, _ in duckdb.tokenize(statement)]
    return [text[start:end].decode() for start, end in pairwise([*starts, len(text)])]


def renamed(statement: str, names: Mapping[str, str], macros: Mapping[str, str]) -> str:
    """The statement with new names. Those of macros apply only before a bracket."""
    parts = tokens(statement)
    for place, (part, following) in enumerate(pairwise([*parts, ""])):
        word = part.strip().strip('"').lower()
        is_call = following.startswith("(") and word in macros
        if new_name := (macros if is_call else names).get(word):
            parts[place] = part.replace(part.strip(), new_name)
    return "".join(parts)


def tried(
    connection: Connection, statement: str, is_right: Callable[[], bool] = lambda: True
) -> bool:
    """Run a statement, and undo it if it fails or its result is not right."""
    connection.begin()
    try:
        connection.execute(statement)
        succeeded = is_right()
    except duckdb.ProgrammingError:
        succeeded = False
    connection.execute("COMMIT" if succeeded else "ROLLBACK")
    return succeeded


def left_after_retries(attempt: Callable[[Task], bool], tasks: list[Task]) -> list[Task]:
    """Attempt each task until no more succeed, since DuckDB does not say which view needs which."""
    while (left := [task for task in tasks if not attempt(task)]) != tasks:
        tasks = left
    return left
