"""A file's bytes as text."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TextIO

from cfdb.errors import Error
from cfdb.ingest.table import MAX_LINE_LENGTH
from cfdb.ingest.workspace import Workspace


def as_utf8(name: str, path: Path, head: bytes, work: Workspace) -> Path:
    """The file, or a copy of it, in UTF-8 with no byte-order mark."""
    encoding = work.options.encoding or json.detect_encoding(head)
    if encoding == "utf-8" and not work.options.encoding:
        return path
    copy = work.new_path()
    with _opened(name, path, encoding) as file, copy.open("w", encoding="utf-8", newline="") as out:
        out.write(file.read(1).removeprefix("\ufeff"))
        shutil.copyfileobj(file, out)
    return copy


def lines(name: str, path: Path, limit: int = MAX_LINE_LENGTH) -> Iterator[str]:
    """The lines of a UTF-8 file, with their ends."""
    with _opened(name, path, "utf-8") as file:
        for number, line in enumerate(iter(partial(file.readline, limit + 2), ""), 1):
            if len(line) > limit and len(line.rstrip("\r\n")) > limit:
                raise Error(
                    f"{name}, line {number} is longer than the limit of {limit:,} characters."
                )
            yield line


@contextmanager
def _opened(name: str, path: Path, encoding: str) -> Iterator[TextIO]:
    try:
        with path.open(encoding=encoding, newline="") as file:
            yield file
    except UnicodeError:
        raise Error(
            f"{name} is not {encoding.upper()} text. "
            "Save it as UTF-8, or name its encoding, as in --encoding cp1252."
        ) from None
