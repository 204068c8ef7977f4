"""Finding the table in the rows of a text file or a sheet: under a title, with a header or not."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from cfdb import progress
from cfdb.errors import Error
from cfdb.ingest.columns import roles_named
from cfdb.ingest.table import Column, Table, Workspace, counted

SAMPLE_ROWS = 100
_FIGURES = re.compile(r"[-+.]?\d[-+\d.,:/ TZe]*")
_NO_VALUE = re.compile(r"|na|n/a|nan|null|none|\\n", re.IGNORECASE)


class Record(NamedTuple):
    line: int
    cells: list[str]
    fault: str | None = None


@dataclass(frozen=True)
class Layout:
    names: list[str]  # one for each column; empty without a header
    first: int  # the index of the table's first record, which may be its header
    has_header: bool
    is_named: bool  # the header holds names that cfdb looks for
    is_regular: bool  # most rows have the table's width, of two columns or more


def find_layout(sample: list[Record], work: Workspace) -> Layout:
    """The layout of a source's first records."""
    rows = [[cell.strip() for cell in record.cells] for record in sample]
    filled = [index for index, row in enumerate(rows) if any(row)]
    if not filled:
        return Layout([], 0, False, False, False)
    scores = [0 if _has_figures(row[:2]) else roles_named(row, work.choices) for row in rows[:30]]
    is_named = max(scores) >= 2 and work.options.header is not False
    if is_named:
        first = max(range(len(scores)), key=lambda at: (scores[at], _reach(rows[at]), -at))
    else:
        first = _below_title(rows, filled)
    body = [rows[index] for index in filled if index >= first]
    has_header = work.options.header
    if has_header is None:
        has_header = is_named or _is_header(body[0], body[1:], work)
    limit = len(body[0]) if has_header else Counter(map(len, body)).most_common(1)[0][0]
    width = min(limit, max(map(_reach, body)))
    regular = sum(_reach(row) <= width <= len(row) for row in body)
    names = body[0][:width] if has_header else [""] * width
    return Layout(names, first, has_header, is_named, width > 1 and 2 * regular > len(body))


class Grid:
    """Records that can be read any number of times, and their layout."""

    def __init__(
        self, name: str, unit: str, records: Callable[[], Iterable[Record]], layout: Layout
    ) -> None:
        if not layout.names:
            raise Error(f"{name} is empty.")
        self.name = name
        self.unit = unit
        self.records = records
        self.layout = layout
        above = list(islice(records(), layout.first + 1))
        if titles := sum(any(record.cells) for record in above[:-1]):
            progress.note(
                f"{name}: the table starts at {unit} {above[-1].line}; "
                f"left out {counted(titles, unit)} above it."
            )

    def table(self, rows: str) -> Table:
        columns = [Column(index, name) for index, name in enumerate(self.layout.names)]
        return Table(self.name, columns, rows, self._place, is_grid=True)

    def spool(self, work: Workspace) -> str:
        return work.spool(self._even_rows(), len(self.layout.names))

    def _body(self) -> Iterator[Record]:
        return islice(self.records(), self.layout.first + self.layout.has_header, None)

    def _place(self, index: int) -> str:
        return f"{self.unit} {next(islice(self._body(), index, None)).line}"

    def _even_rows(self) -> Iterator[list[str | None]]:
        width = len(self.layout.names)
        empty: list[str | None] = [None] * width
        for _, cells, fault in self._body():
            if len(cells) != width and not fault:
                if _reach(cells) == 0 or _reach(cells) <= width < len(cells):
                    cells = (cells + [""] * width)[:width]
                else:
                    fault = f"the row has {counted(len(cells), 'field')}, and the table {width}"
            yield [*empty, fault] if fault else [*cells, None]


def _reach(cells: list[str]) -> int:
    """A row's width without its trailing empty cells."""
    return max((index + 1 for index, cell in enumerate(cells) if cell.strip()), default=0)


def _has_figures(cells: Iterable[str]) -> bool:
    return any(map(_FIGURES.fullmatch, cells))


def _below_title(rows: list[list[str]], filled: list[int]) -> int:
    """The first row that is neither a comment nor a lone text, if there is one."""
    for index in filled:
        row = rows[index]
        if (_reach(row) > 1 or _has_figures(row)) and not row[0].startswith("# "):
            return index
    return filled[0]


def _is_header(row: list[str], below: list[list[str]], work: Workspace) -> bool:
    """Whether a row has a known name, or words above a column of figures."""
    if _has_figures(row):
        return roles_named(row[:1], work.choices) > 0
    if roles_named(row, work.choices):
        return True
    for name, *cells in zip(
        row, *(other for other in below if len(other) >= len(row)), strict=False
    ):
        values = [cell for cell in cells if not _NO_VALUE.fullmatch(cell)]
        figures = sum(_has_figures([value]) for value in values)
        if figures > 0.9 * len(values) and not (
            _NO_VALUE.fullmatch(name) or re.search(r"\d", name)
        ):
            return True
    return False
