"""Drawing an evaluation: nDCG with its intervals and over the cuts, and RMSE."""

import os
import textwrap
from collections.abc import Callable, Sequence
from itertools import cycle
from pathlib import Path
from typing import Any

import pandas as pd

from cfdb.errors import Error, missing_extra
from cfdb.store.engine import user_errors

_FORMATS = (".png", ".svg", ".pdf")
_MODEL_COLOUR, _BASELINE_COLOUR = "#3b75af", "#9a9a9a"
_BASELINE_LINES = (":", "--", "-.")
_LONGEST_LINE = 40
_CURVES_HEIGHT = 3.2  # inches

# It takes the table, the length of lists, which rows are models, and each row's nDCG by cut.
Draw = Callable[[pd.DataFrame, int, Sequence[bool], Sequence[pd.Series]], None]


def plotter(target: str | os.PathLike[str]) -> Draw:
    """A function that draws a table there. What could stop it is checked before the long work."""
    path = Path(target).expanduser()
    if path.suffix.lower() not in _FORMATS:
        raise Error(f"Cannot draw {path}. End the name in {', '.join(_FORMATS)}.")
    try:
        from matplotlib.figure import Figure
    except ImportError:
        raise missing_extra("--plot", "plot") from None

    def draw(
        table: pd.DataFrame, n: int, is_model: Sequence[bool], curves: Sequence[pd.Series]
    ) -> None:
        names = table["model"]
        if table["task"].nunique() > 1:
            names = names + " (" + table["task"] + ")"
        labels = [textwrap.fill(name, _LONGEST_LINE) for name in names]
        lines = max(label.count("\n") for label in labels)
        heights = [1.2 + (0.45 + 0.15 * lines) * len(table)]
        if any(len(curve) > 1 for curve in curves):
            heights.append(_CURVES_HEIGHT)
        panels = 1 + int(table["rmse"].notna().any())
        figure = Figure((4 + 3.5 * panels, sum(heights)), dpi=150, layout="constrained")
        top, *below = figure.subfigures(len(heights), height_ratios=heights, squeeze=False)[:, 0]

        ranking, *predicting = top.subplots(1, panels, sharey=True, squeeze=False)[0]
        intervals = [table["ndcg"] - table["ndcg_low"], table["ndcg_high"] - table["ndcg"]]
        title = f"nDCG@{n} and its 95% interval (higher is better)"
        _bars(ranking, table["ndcg"], is_model, title, intervals)
        for axes in predicting:
            _bars(axes, table["rmse"], is_model, "RMSE (lower is better)")
        ranking.set_yticks(range(len(table)), labels, parse_math=False)
        ranking.invert_yaxis()
        for part in below:
            _curves(part.subplots(), curves, labels, is_model, f"nDCG@{n} after each cut")
        with user_errors():
            figure.savefig(path)

    return draw


def _bars(
    axes: Any, values: pd.Series, is_model: Sequence[bool], label: str, intervals: Any = None
) -> None:
    colours = [_MODEL_COLOUR if ours else _BASELINE_COLOUR for ours in is_model]
    bars = axes.barh(range(len(values)), values, 0.6, xerr=intervals, color=colours, capsize=3)
    axes.bar_label(bars, fmt="%.3f", padding=4)
    axes.margins(x=0.15)
    axes.set_xlabel(label)
    axes.spines[["top", "right"]].set_visible(False)


def _curves(
    axes: Any,
    curves: Sequence[pd.Series],
    labels: Sequence[str],
    is_model: Sequence[bool],
    label: str,
) -> None:
    from matplotlib.dates import ConciseDateFormatter

    dashes, drawn = cycle(_BASELINE_LINES), []
    for curve, ours in zip(curves, is_model, strict=True):
        style = {} if ours else {"color": _BASELINE_COLOUR, "linestyle": next(dashes)}
        drawn += axes.plot(curve.index, curve.to_numpy(), marker=".", **style)
    legend = axes.legend(drawn, labels, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    for text in legend.get_texts():
        text.set_parse_math(False)
    axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))
    axes.set_ylim(bottom=0)
    axes.set_ylabel(label)
    axes.spines[["top", "right"]].set_visible(False)
