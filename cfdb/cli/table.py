"""Rows as aligned text."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from rich.cells import cell_len

from cfdb.cli.messages import printable


def table_lines(columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> Iterator[str]:
    """Aligned columns, with numbers to the right. Nothing is cut short, and nothing is markup."""
    aligned = [_column(name, [row[at] for row in rows]) for at, name in enumerate(columns)]
    for cells in zip(*aligned, strict=True):
        yield "  ".join(cells).rstrip() + "\n"


def _column(name: str, values: Sequence[Any]) -> list[str]:
    heading, *cells = (_cell(value) for value in (name, *values))
    width = max(map(cell_len, (heading, *cells)))
    pad = str.rjust if any(isinstance(value, int | float) for value in values) else str.ljust
    # A wide character takes two places on the screen.
    return [
        pad(cell, width + len(cell) - cell_len(cell)) for cell in (heading, "-" * width, *cells)
    ]


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.3g}" if 0 < abs(value) < 0.001 else f"{value:.4f}"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, datetime):
        return value.isoformat(" ", "seconds")
    return "" if value is None else printable(str(value))
