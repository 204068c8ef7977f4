"""Drawing an evaluation: nDCG with its intervals, and RMSE where models predict."""

import os
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from cfdb.errors import Error
from cfdb.store.engine import user_errors

_FORMATS = (".png", ".svg", ".pdf")
_MODEL_COLOUR, _POPULAR_COLOUR = "#3b75af", "#9a9a9a"
_LONGEST_LINE = 40


def plotter(target: str | os.PathLike[str]) -> Callable[[pd.DataFrame, int], None]:
    """A function that draws a table there. What could stop it is checked before the long work."""
    path = Path(target).expanduser()
    if path.suffix.lower() not in _FORMATS:
        raise Error(f"Cannot draw {path}. End the name in {', '.join(_FORMATS)}.")
    if not path.parent.is_dir():
        raise Error(f"There is no folder {path.parent} to draw in. Make it, or choose another.")
    try:
        from matplotlib.figure import Figure
    except ImportError:
        raise Error("--plot needs Matplotlib. Install cfdb with its extra `plot`.") from None

    def draw(table: pd.DataFrame, n: int) -> None:
        names = [textwrap.fill(name, _LONGEST_LINE) for name in table["model"]]
        lines = max(name.count("\n") for name in names)
        panels = 1 + int(table["rmse"].notna().any())
        size = (4 + 3.5 * panels, 1.2 + (0.45 + 0.15 * lines) * len(table))
        figure = Figure(size, dpi=150, layout="constrained")
        ranking, *predicting = figure.subplots(1, panels, sharey=True, squeeze=False)[0]
        intervals = [table["ndcg"] - table["ndcg_low"], table["ndcg_high"] - table["ndcg"]]
        _bars(
            ranking, table["ndcg"], f"nDCG@{n} and its 95% interval (higher is better)", intervals
        )
        ranking.axvline(table["ndcg"].iloc[-1], color=_POPULAR_COLOUR, linestyle=":", zorder=0)
        for axes in predicting:
            _bars(axes, table["rmse"], "RMSE (lower is better)")
        ranking.set_yticks(range(len(table)), names, parse_math=False)
        ranking.invert_yaxis()
        with user_errors():
            figure.savefig(path)

    return draw


def _bars(axes: Any, values: pd.Series, label: str, intervals: Any = None) -> None:
    """A bar for each row of a table whose last row is `popular`."""
    colours = [_MODEL_COLOUR] * (len(values) - 1) + [_POPULAR_COLOUR]
    bars = axes.barh(range(len(values)), values, 0.6, xerr=intervals, color=colours, capsize=3)
    axes.bar_label(bars, fmt="%.3f", padding=4)
    axes.margins(x=0.15)
    axes.set_xlabel(label)
    axes.spines[["top", "right"]].set_visible(False)
