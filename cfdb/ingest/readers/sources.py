"""Whatever a user passes as a source, as tables."""

import os
import re
from collections.abc import Iterator
from typing import Any

from cfdb import progress
from cfdb.errors import Error
from cfdb.ingest.readers.files import STDIN, expand, read_file
from cfdb.ingest.readers.layouts import unpivoted
from cfdb.ingest.table import Table
from cfdb.ingest.workspace import Workspace

# Mistyped URLs too, or "no such file" would show their passwords.
_URL = re.compile(r"://|^[\w+]{2,}:/|:.*@|(password|pwd)=", re.IGNORECASE | re.DOTALL)


def tables(source: Any, work: Workspace) -> Iterator[Table]:
    """One table for each file, frame or query, read as it is asked for."""
    for table in _tables(source, work):
        yield unpivoted(table, work) if work.options.needs_unpivot else table


def _tables(source: Any, work: Workspace) -> Iterator[Table]:
    if isinstance(source, list | tuple):
        if not source or any(isinstance(part, list | tuple | dict) for part in source):
            raise Error("A list of sources holds paths or frames. For rows, pass a DataFrame.")
        for part in source:
            yield from _tables(part, work)
        return
    if hasattr(source, "render_as_string"):
        source = source.render_as_string(hide_password=False)
    if isinstance(source, str) and _URL.search(source) and not os.path.exists(source):  # noqa: PTH110
        from cfdb.ingest.readers.databases import read_database

        yield read_database(source, work)
    elif work.options.table is not None or work.options.query is not None:
        raise Error("--table and --query need a database URL, such as sqlite:///shop.db.")
    elif isinstance(source, str | os.PathLike):
        names = expand(os.fspath(source))
        for done, name in enumerate(names):
            progress.step(
                f"Reading {STDIN if name == '-' else name}",
                done,
                len(names) if len(names) > 1 else None,
            )
            yield read_file(name, work)
    else:
        from cfdb.ingest.readers.frames import read_frame

        yield read_frame(source, work)
