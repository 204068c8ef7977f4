"""A source of ratings or events as clean rows, and the kind of feedback that they are."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from cfdb import progress
from cfdb.errors import Error
from cfdb.ingest import values
from cfdb.ingest.columns import (
    could_be_value,
    event_candidates,
    feedback_named,
    find_columns,
    missing_column,
)
from cfdb.ingest.event_types import meaning_of
from cfdb.ingest.sources import tables
from cfdb.ingest.staging import WELL_FORMED, Check, Stage, any_fails, short_id
from cfdb.ingest.table import Column, Table, Workspace
from cfdb.interactions.events import Meaning
from cfdb.store.quoting import literal

_HAS_IDS = "(user_id IS NOT NULL OR basket_id IS NOT NULL) AND item_id IS NOT NULL"
_ROW_CHECKS = [WELL_FORMED, short_id("user"), short_id("item")]
_CHECKS = [
    *_ROW_CHECKS,
    Check(f"rating_text IS NOT NULL AND {_HAS_IDS}", "rating", "rating_text", "is not a number"),
    Check(f"time_text IS NOT NULL AND {_HAS_IDS}", "time", "time_text", "is not a time"),
]
_ASK = "Pass --feedback rating for opinions on a scale, or --feedback count for quantities."


@dataclass(frozen=True)
class Cleaned:
    rows: str  # a query of user_id, item_id, rating, rated_at and position, for any connection
    feedback: str
    columns: dict[str, str | int]
    files: int
    read: int
    kept: int
    skipped: dict[str, int]  # by cause


def clean(
    source: Any, work: Workspace, feedback: str | None, skip_bad: bool, types: dict[str, Meaning]
) -> Cleaned:
    stage = Stage(work)
    for table in tables(source, work):
        _add(stage, table, feedback, types)
    progress.step("Checking values")
    rows = _read_spellings(stage, stage.rows())
    good = f"{any_fails(_CHECKS)} IS NOT TRUE"
    # The file's statistics let this skip every stretch of plain rows.
    bad, no_user, no_item, no_value = work.first(f"""
        SELECT count(*) FILTER (NOT good),
               count(*) FILTER (good AND user_id IS NULL AND basket_id IS NULL),
               count(*) FILTER (good AND coalesce(user_id, basket_id) IS NOT NULL
                                AND item_id IS NULL),
               count(*) FILTER (good AND {_HAS_IDS} AND rating IS NULL AND event IS NULL)
        FROM (SELECT *, {good} AS good FROM {rows} WHERE is_plain = false)""")
    read, largest = work.first(f"SELECT count(*), coalesce(max(abs(rating)), 0) FROM {rows}")
    if bad and not skip_bad:
        stage.refuse_bad(rows, _CHECKS)
    feedback = feedback or _infer_feedback(stage, rows, largest)
    causes = {"with no user": no_user, "with no item": no_item, "unreadable": bad}
    conditions = [_HAS_IDS, good] if bad else [_HAS_IDS]
    if feedback == "rating":
        causes["with no rating"] = no_value
        conditions.append("(rating IS NOT NULL OR event IS NOT NULL)")
    value = "rating" if feedback == "rating" else "coalesce(rating, 1)"
    return Cleaned(
        rows=f"""(SELECT user_id, item_id, {value} AS rating, rated_at, event, basket_id, position
                  FROM {rows} WHERE {" AND ".join(conditions)})""",
        feedback=feedback,
        columns=stage.roles(),
        files=len(stage.parts),
        read=read,
        kept=read - sum(causes.values()),
        skipped={cause: count for cause, count in causes.items() if count},
    )


def _add(stage: Stage, table: Table, feedback: str | None, types: dict[str, Meaning]) -> None:
    """Stage a table's plain values, and the text of those that are not plain."""
    columns = find_columns(table, stage.work.choices, feedback)
    if stage.work.choices["event"] is None and (
        found := _event_column(stage.work, table, columns, types)
    ):
        columns["event"] = found
    if "rating" not in columns and (unknown := _unknown_value(stage.work, table, columns)):
        columns["rating"] = unknown
    if "rating" not in columns and feedback == "rating":
        raise missing_column(table, "rating")
    cells, texts = {}, []
    for role, name, kind, reader in (
        ("rating", "rating", "DOUBLE", values.as_number),
        ("time", "rated_at", "TIMESTAMP", values.as_time),
    ):
        column = columns.get(role)
        cells[name] = f"({reader(column) if column else 'NULL'})::{kind}"
        text = f"{column.sql if column else 'NULL'}::VARCHAR"
        texts.append(f"CASE WHEN {name} IS NULL THEN present({text}) END AS {role}_text")
    cells["event"] = _event_cell(columns["event"]) if "event" in columns else "NULL::VARCHAR"
    if "basket" not in columns:
        cells["basket_id"] = "NULL::VARCHAR"
    plain = f"{_HAS_IDS} AND rating IS NOT NULL AND NOT {any_fails(_ROW_CHECKS)}"
    plain += " AND rated_at IS NOT NULL" * ("time" in columns)
    stage.add(table, columns, cells, [*texts, f"({plain}) AS is_plain"])


def _event_cell(column: Column) -> str:
    return f"lower(present({values.as_id(column)}))"


def _event_column(
    work: Workspace, table: Table, columns: dict[str, Column], types: dict[str, Meaning]
) -> Column | None:
    for column, is_sure in event_candidates(table, columns):
        query = f"SELECT lower(present({column.sql}::VARCHAR)), count(*) FROM {{}} GROUP BY ALL"
        counts = dict(table.run(work.connection, query.format))
        known = sum(rows for event, rows in counts.items() if event and meaning_of(event, types))
        if known and (is_sure or 2 * known > sum(counts.values())):
            return column
    return None


def _unknown_value(work: Workspace, table: Table, columns: dict[str, Column]) -> Column | None:
    """The only column left over, if it holds numbers: to ignore it could turn ratings to counts."""
    others = [
        each for each in table.columns if each not in columns.values() and could_be_value(each)
    ]
    if len(others) != 1 or work.choices["rating"] is not None:
        return None
    cell = f"replace(present({others[0].sql}::VARCHAR), ',', '.')"
    [(numbers, cells)] = table.run(
        work.connection,
        lambda rows: (
            f"SELECT count(TRY_CAST({cell} AS DOUBLE)), count({cell}) FROM (FROM {rows} LIMIT 1000)"
        ),
    )
    return others[0] if 2 * numbers > cells else None


def _read_spellings(stage: Stage, rows: str) -> str:
    """The rows with values for all texts that have one; only unreadable texts remain."""
    work = stage.work
    numbers, times = work.first(f"SELECT count(rating_text), count(time_text) FROM {rows}")
    if numbers:
        # A plain fraction shows that the column has decimal points.
        fraction = f"(SELECT '0.5' FROM {rows} WHERE rating % 1 <> 0 LIMIT 1)"
        texts = f"SELECT rating_text FROM {rows} WHERE {_HAS_IDS} UNION ALL {fraction}"
        with _locating(stage, rows, "rating"):
            lookup = values.read_numbers(work, texts, stage.parts[0][0].separator)
        rows = _filled(rows, "rating", "rating_text", lookup)
    if times:
        with _locating(stage, rows, "time"):
            lookup = values.read_times(work, f"SELECT time_text FROM {rows} WHERE {_HAS_IDS}")
        rows = _filled(rows, "rated_at", "time_text", lookup)
    return work.save(f"FROM {rows}") if numbers or times else rows


def _filled(rows: str, column: str, text: str, lookup: str) -> str:
    return f"""(SELECT r.* REPLACE (coalesce({column}, value) AS {column},
                                    if(value IS NULL, {text}, NULL) AS {text})
                FROM {rows} r LEFT JOIN {lookup} ON {text} = text)"""


@contextmanager
def _locating(stage: Stage, rows: str, role: str) -> Iterator[None]:
    """Give an ambiguous text its file, line and column."""
    try:
        yield
    except values.Ambiguous as doubt:
        (position,) = stage.work.first(
            f"SELECT min(position) FROM {rows} WHERE {role}_text = {literal(doubt.text)}"
        )
        raise Error(stage.describe(position, role, doubt.text, str(doubt))) from None


def _infer_feedback(stage: Stage, rows: str, largest: float) -> str:
    kinds = {}
    for table, columns in stage.parts:
        column = columns.get("rating")
        if column is None:
            kinds["count"] = table.name
        elif kind := feedback_named(column) if column.name else "rating":
            kinds[kind] = table.name
        else:
            raise Error(
                f"{table.name}: column {column.label} may hold ratings or counts.\n"
                f"{_ASK} --rating none leaves it out."
            )
    if len(kinds) > 1:
        raise Error(f"{kinds['rating']} holds ratings, and {kinds['count']} counts.\n{_ASK}")
    if "count" in kinds:
        return "count"
    limit = 100 if all(columns["rating"].name for _, columns in stage.parts) else 10
    if largest > limit:
        beyond = f"abs(rating) > {limit} AND {_HAS_IDS} AND {any_fails(_CHECKS)} IS NOT TRUE"
        complaint = f"is beyond ±{limit}, which is unusual for a rating"
        stage.refuse_bad(rows, [Check(beyond, "rating", "number_id(rating)", complaint)], _ASK)
    return "rating"
