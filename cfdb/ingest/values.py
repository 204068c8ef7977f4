"""Cells as ids, numbers and times. A spelling with two readings is settled by its column."""

from pathlib import Path

from cfdb import progress
from cfdb.errors import Error
from cfdb.ingest.options import DATE_ORDERS
from cfdb.ingest.table import Column, Workspace


class Ambiguous(Error):
    """A text that its column does not settle; the message completes a sentence about it."""

    def __init__(self, text: str, message: str) -> None:
        super().__init__(message)
        self.text = text


def is_fraction(column: Column) -> bool:
    return column.type in ("FLOAT", "DOUBLE") or column.type.startswith("DECIMAL")


def is_number(column: Column) -> bool:
    return is_fraction(column) or column.type.endswith(("INT", "INTEGER"))


def as_id(column: Column) -> str:
    """SQL for what cfdb.ids.as_id gives; NULL for an empty cell."""
    if column.type.endswith("]") or column.type.startswith(("STRUCT", "MAP", "JSON")):
        raise Error(f"Column {column.label} holds lists or records. Give each id a row of its own.")
    if is_fraction(column):
        return f"number_id({column.sql})"
    text = f"{column.sql}::VARCHAR"
    return text if is_number(column) else f"clean_text({text})"


def as_number(column: Column) -> str:
    """SQL for a plainly written number; NULL for the rest."""
    if is_number(column) or column.type == "BOOLEAN":
        return f"finite({column.sql}::DOUBLE)"
    return f"finite(plain_number({column.sql}::VARCHAR))"


def as_time(column: Column) -> str:
    """SQL for a plainly written time; NULL for the rest."""
    if column.type.startswith(("TIMESTAMP", "DATE")):
        return f"make_timestamp(epoch_us({column.sql}))"
    if is_number(column):
        return f"plain_epoch({column.sql}::DOUBLE)"
    text = f"{column.sql}::VARCHAR"
    return f"""CASE WHEN contains({text}, '-') THEN plain_iso_time({text})
                    WHEN is_epoch_seconds({text})
                    THEN make_timestamp(TRY_CAST({text} AS BIGINT) * 1000000)
                    ELSE plain_epoch(TRY_CAST({text} AS DOUBLE)) END"""


def read_numbers(work: Workspace, texts: str, separator: str | None) -> str:
    """A query of (text, value) for the texts that a query gives; NULL where one is no number."""
    readings = _readings(work, texts, "numbers.sql")
    unclear, unclear_commas, points, commas = work.first(f"""
        SELECT min(text) FILTER (by_point <> by_comma),
               count(*) FILTER (by_point <> by_comma AND contains(text, ',')) > 0,
               count(by_point) FILTER (by_comma IS NULL) > 0,
               count(by_comma) FILTER (by_point IS NULL) > 0
        FROM {readings}""")
    if work.options.decimal:
        by_comma = work.options.decimal == ","
    elif points and not commas:
        by_comma = False
    # Outside text files, 1.234 may be a true number among texts such as 2,5.
    elif commas and not points and separator:
        by_comma = True
    elif unclear and (commas or unclear_commas or separator == ";"):
        raise Ambiguous(
            unclear,
            "may have a decimal mark or a thousands mark. Pass --decimal . or --decimal ,",
        )
    else:
        by_comma = False
    order = "by_comma, by_point" if by_comma else "by_point, by_comma"
    return f"(SELECT text, coalesce({order}) AS value FROM {readings})"


def read_times(work: Workspace, texts: str) -> str:
    """A query of (text, value) for the texts that a query gives; NULL where one is no time."""
    readings = _readings(work, texts, "times.sql")
    order = work.options.date_order or _date_order(work, readings)
    value = f"CASE WHEN number IS NULL THEN {order} ELSE {_number_as_time(work, readings)} END"
    return f"(SELECT text, {value} AS value FROM {readings})"


def _readings(work: Workspace, texts: str, script: str) -> str:
    name = work.new_name()
    query = Path(__file__).with_name(script).read_text(encoding="utf-8")
    work.connection.execute(f"""
        CREATE TABLE {name} AS
        WITH texts AS (SELECT DISTINCT text FROM ({texts}) t(text) WHERE text IS NOT NULL)
        FROM ({query})""")
    return name


def _date_order(work: Workspace, readings: str) -> str:
    """The one order in which every date can be read."""
    # A short year comes first only between dashes, as in 24-01-31.
    dashed = work.first(f"FROM {readings} WHERE regexp_matches(text, '^\\d\\d-\\d\\d-\\d\\d\\b')")
    orders = DATE_ORDERS if dashed else DATE_ORDERS[:2]
    counts = ", ".join(f"count({order})" for order in orders)
    dates, *readable = work.first(
        f"SELECT count(coalesce({', '.join(orders)})), {counts} FROM {readings}"
    )
    fitting = [order for order, count in zip(orders, readable, strict=True) if count == dates]
    rivals = fitting or orders
    differ = " OR ".join(f"{rivals[0]} <> {order}" for order in rivals)
    (unclear,) = work.first(f"SELECT min(text) FROM {readings} WHERE {differ}")
    if not fitting and not unclear:
        (unclear,) = work.first(f"SELECT min(text) FROM {readings} WHERE dmy IS DISTINCT FROM mdy")
    if unclear:
        cause = (
            "could be read in more than one order" if fitting else "is among dates in mixed orders"
        )
        cures = " or ".join(f"--date-order {order}" for order in rivals)
        raise Ambiguous(unclear, f"{cause} of day and month. Pass {cures}.")
    return rivals[0]


def _number_as_time(work: Workspace, readings: str) -> str:
    """SQL for the time that a bare number stands for, judged by the range of them all."""
    low, high = work.first(f"SELECT min(number), max(number) FROM {readings} WHERE number <> 0")
    if low is not None:
        if low >= 20_000 and high < 80_000:
            progress.note("Times are read as a spreadsheet's day numbers.")
            return "TIMESTAMP '1899-12-30' + to_seconds(round(nullif(number, 0) * 86400))"
        for digits, layout in ((8, "%Y%m%d"), (12, "%Y%m%d%H%M"), (14, "%Y%m%d%H%M%S")):
            if low >= 19 * 10 ** (digits - 2) and high < 21 * 10 ** (digits - 2):
                return f"try_strptime(number::BIGINT::VARCHAR, '{layout}')"
    return """make_timestamp(CASE WHEN abs(number) < 1e10 THEN number * 1e6
                                  WHEN abs(number) < 1e13 THEN number * 1e3
                                  WHEN abs(number) < 1e16 THEN number
                                  WHEN abs(number) < 1e19 THEN number / 1e3 END::BIGINT)"""
