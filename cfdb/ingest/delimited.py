"""CSV and its relatives.

DuckDB reads a regular file. Python's csv module reads the first lines of every file, and all of
one that DuckDB refuses, since it takes mixed line ends and knows each row's true line number.
"""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from cfdb import progress
from cfdb.errors import Error
from cfdb.ingest.grid import SAMPLE_ROWS, Grid, Layout, Record, find_layout
from cfdb.ingest.table import MAX_LINE_LENGTH, Table, Workspace, read_csv
from cfdb.ingest.text import lines
from cfdb.store.quoting import literal

# Where two fit, the earlier is the less likely to stand inside a value.
_SEPARATORS = ("\t", "::", ";", ",", "|", " ")
_BAD_QUOTE = "a quote is not closed, or text follows it"

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_LENGTH))


def read_delimited(name: str, path: Path, work: Workspace) -> Table:
    head = list(islice(lines(name, path), 10 * SAMPLE_ROWS))
    separator, layout = _find_separator(head, work)
    grid = Grid(name, "line", lambda: _whole_records(name, path, separator), layout)
    width = len(layout.names)
    # DuckDB would misread these: what is above the table, empty lines of a single column, and a
    # quote behind several spaces.
    if layout.first or not head[0].strip() or width == 1 or any('  "' in line for line in head):
        return replace(grid.table(grid.spool(work)), separator=separator)
    quote = literal('"' if len(separator) == 1 else "")
    reader = read_csv(
        path,
        [f"c{index}" for index in range(width)],
        f"""header = {layout.has_header}, delim = {literal(separator)}, quote = {quote},
            escape = {quote}, max_line_size = {MAX_LINE_LENGTH}, compression = 'none'""",
    )
    table = grid.table(f"SELECT *, NULL::VARCHAR AS fault FROM {reader}")
    return replace(table, separator=separator, reread=partial(grid.spool, work))


def _find_separator(head: list[str], work: Workspace) -> tuple[str, Layout]:
    if work.options.separator:
        candidates = [work.options.separator.replace("\\t", "\t")]
    else:
        text = "".join(head)
        candidates = [each for each in _SEPARATORS if each in text or each == ","]
    layouts = {
        separator: find_layout(list(islice(_records(head, separator), SAMPLE_ROWS)), work)
        for separator in candidates
    }

    def merit(separator: str) -> tuple[bool, bool, bool]:
        regular = layouts[separator].is_regular
        # Any sentence splits at spaces, so names alone do not speak for them.
        named = layouts[separator].is_named and (regular or separator != " ")
        return named, regular, not regular and separator == ","

    best = max(candidates, key=merit)
    return best, layouts[best]


def _whole_records(name: str, path: Path, separator: str) -> Iterator[Record]:
    """A file's records. Past a quote that swallows lines there is no telling them apart."""
    for record in _records(lines(name, path), separator):
        if record.fault and len(record.cells) > 1:
            raise Error(f"{name}, line {record.line}: {record.fault}. Close it, or remove it.")
        if record.line % 500_000 == 0:
            progress.step(f"Reading {name}", record.line)
        yield record


def _records(source: Iterable[str], separator: str) -> Iterator[Record]:
    """Records as DuckDB counts them, without empty lines. A faulty one's cells are its lines."""
    if len(separator) > 1:
        for number, line in enumerate(source, 1):
            if text := line.rstrip("\r\n"):
                yield Record(number, text.split(separator))
        return
    held: list[str] = []

    def holding() -> Iterator[str]:
        for line in source:
            held.append(line)
            yield line

    reader = _reader(holding(), separator)
    number = 1
    while True:
        try:
            if cells := next(reader):
                yield Record(number, cells)
        except StopIteration:
            return
        except csv.Error:
            mended = _mended(held[0], separator) if len(held) == 1 else None
            yield Record(number, mended) if mended else Record(number, held[:2], _BAD_QUOTE)
        number += len(held)
        held.clear()


def _reader(source: Iterable[str], separator: str) -> Iterator[list[str]]:
    return csv.reader(source, delimiter=separator, skipinitialspace=True, strict=True)


def _mended(line: str, separator: str) -> list[str] | None:
    """The cells of a line with spaces after a quote, or with quotes that are part of the text."""
    tidy = re.sub(f'" +(?={re.escape(separator)}|\r?$)', '"', line)
    for attempt in (tidy, tidy.replace('\\"', '""')):
        try:
            return next(_reader([attempt], separator))
        except csv.Error:
            continue
    # Most programs that write tabs quote nothing.
    return line.rstrip("\r\n").split("\t") if separator == "\t" else None
