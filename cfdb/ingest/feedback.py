"""Whether a source's values are ratings or counts, and whether one of them means "not rated"."""

import math
from typing import NamedTuple

from cfdb.errors import Error
from cfdb.ingest.parsing.names import feedback_named
from cfdb.ingest.staging import Check, Part, Stage
from cfdb.ingest.wording import layout_advice
from cfdb.progress import counted

_ASK = "Pass --feedback rating for opinions on a scale, or --feedback count for quantities."
_LARGEST_RATING = {"named": 100, "unnamed": 10}
_USUAL_MARKERS = (-9999, -999, -99, -9, -1, 0, 99, 255, 999, 9999)
# A rarer value is a stray, which a refresh sets aside by itself.
_LEAST_SHARE, _LEAST_ROWS = 0.001, 2
_LEAST_SHARE_OF_ZEROS = 0.05
# On a shorter scale, such as 0/1, ±1 or 0 to 2, every value is an opinion.
_SHORTEST_SCALE = 3


class _Value(NamedTuple):
    rating: float
    rows: int


def infer_feedback(stage: Stage, rows: str, rating: str) -> str:
    """`rating` or `count`, by the value column's name and by the size of the SQL `rating`."""
    kinds = {_named_kind(stage, part): part.table.name for part in stage.parts}
    if len(kinds) > 1:
        raise Error(f"{kinds['rating']} holds ratings, and {kinds['count']} counts.\n{_ASK}")
    if "count" in kinds:
        return "count"
    table = stage.parts[0].table
    lowest, highest = stage.work.first(f"SELECT min({rating}), max({rating}) FROM {rows}")
    if table.roles and lowest == highest == 1:
        return "count"  # A matrix of 0 and 1 says who took what.
    is_named = all(part.columns["rating"].name for part in stage.parts if "rating" in part.columns)
    limit = _LARGEST_RATING["named" if is_named else "unnamed"]
    if highest is None or max(-lowest, highest) <= limit:
        return "rating"
    if stage.work.precedent.feedback and _was_loaded_before(stage, stage.parts[0]):
        return stage.work.precedent.feedback
    if stage.work.precedent.unrated is None:
        ask_about_unrated(stage, rows)
    cure = _ASK
    if not is_named and len(table.columns) > len(("user", "item", "rating")):
        cure += f"\n{layout_advice('wide', 'lists')}"
    complaint = f"is beyond ±{limit}, which is unusual for a rating"
    beyond = Check(f"abs({rating}) > {limit}", "rating", "float_id(rating, 1e18)", complaint)
    stage.refuse_bad(rows, [beyond], cure)
    return "rating"


def _named_kind(stage: Stage, part: Part) -> str:
    column = part.columns.get("rating")
    stored = stage.work.precedent.feedback
    if column is None:
        # Views and clicks may lie beside ratings.
        return "rating" if stored == "rating" and "event" in part.columns else "count"
    if kind := feedback_named(column.name):
        return kind
    if stored and _was_loaded_before(stage, part):
        return stored
    if column.name:
        raise Error(
            f"{part.table.name}: column {column.label} may hold ratings or counts.\n"
            f"{_ASK} --rating none leaves it out."
        )
    return "rating"


def _was_loaded_before(stage: Stage, part: Part) -> bool:
    """Whether the same value column, by name or by choice, was in an earlier load."""
    column = part.columns.get("rating")
    return column is not None and any(
        earlier.choices.get("rating") == (column.name or column.index + 1)
        for earlier in stage.work.precedent.columns
    )


def ask_about_unrated(stage: Stage, rows: str) -> None:
    """Refuse ratings with a crowd at a value that usually means "seen, not rated"."""
    work = stage.work
    ends = work.first(f"SELECT min(rating), max(rating) FROM {rows}")
    if not set(ends) & set(_USUAL_MARKERS):
        return
    total, lowest, highest = work.first(f"""
        SELECT sum(copies), min_by((rating, copies), rating, 2), max_by((rating, copies), rating, 2)
        FROM (SELECT rating, count(*) AS copies FROM {rows} WHERE rating IS NOT NULL GROUP BY 1)""")
    if len(lowest) < 2:
        return
    (low, above), (high, below) = ([_Value(*each) for each in end] for end in (lowest, highest))
    if _is_low_marker(low, above, high, total):
        marker, scale = low, (above, high)
    elif high.rating >= 99 and high.rating > 3 * max(below.rating, -low.rating):
        marker, scale = high, (low, below)
    else:
        return
    if marker.rating in _USUAL_MARKERS and marker.rows >= max(_LEAST_ROWS, _LEAST_SHARE * total):
        raise Error(
            f"{stage.parts[0].table.name}: {counted(marker.rows, 'row')} of {total:,} have the "
            f"rating {marker.rating:g}, and the rest run from {scale[0].rating:g} to "
            f"{scale[1].rating:g}.\nPass --unrated {marker.rating:g} if that means "
            '"seen, not rated", or --unrated none if it is a rating. Later loads remember it.'
        )


def _is_low_marker(low: _Value, above: _Value, high: _Value, total: int) -> bool:
    if high.rating < _SHORTEST_SCALE or above == high:
        return False
    if low.rating < 0:
        # A scale that has negative ratings has more than one, or reaches as far down as up.
        is_alone = above.rating >= 0 and -low.rating != high.rating
        return is_alone or -low.rating > 3 * max(high.rating, -above.rating)
    # A 0 is a crowd if it outnumbers the next rating by a fifth, and by more than chance would.
    excess = low.rows - above.rows
    by_chance = 2 * math.sqrt(low.rows + above.rows)
    is_crowd = excess > max(above.rows / 5, by_chance) and low.rows > _LEAST_SHARE_OF_ZEROS * total
    return low.rating == 0 and is_crowd
