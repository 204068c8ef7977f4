"""What a cell looks like, for judging a source by its first rows."""

import re
from collections.abc import Iterable

FIGURES = re.compile(r"[-+.]?\d[-+\d.,:/ TZe]*")
NO_VALUE = re.compile(r"|na|n/a|#n/a|nan|null|none|\\n|-|\?", re.IGNORECASE)


def has_figures(cells: Iterable[str]) -> bool:
    return any(map(FIGURES.fullmatch, cells))


def has_digit(cell: str) -> bool:
    return re.search(r"\d", cell) is not None


def as_float(cell: str) -> float | None:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return None


def reach(cells: list[str]) -> int:
    """A row's width without its trailing empty cells."""
    return next((at for at in range(len(cells), 0, -1) if cells[at - 1].strip()), 0)
