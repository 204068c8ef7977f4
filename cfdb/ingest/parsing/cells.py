"""Cells as ids, numbers and times, where they are plainly written."""

import json
import math
import uuid
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

from cfdb.errors import Error
from cfdb.ingest.table import Column
from cfdb.ingest.wording import layout_advice
from cfdb.ingest.workspace import Workspace

# From these sizes on, a float cannot tell one whole number from the next.
_EXACT_BELOW = {"FLOAT": 2**24, "DOUBLE": 2**53}
_UUID_BYTES = 16


class Ambiguous(Error):
    """A text that its column does not settle; the message completes a sentence about it."""

    def __init__(self, text: str, message: str) -> None:
        super().__init__(message)
        self.text = text


def id_sql(column: Column) -> str:
    """SQL for what cfdb.ids.as_id gives; NULL for an empty cell."""
    if column.is_nested:
        raise Error(f"Column {column.label} holds lists or records.\n{layout_advice('lists')}")
    if column.type in _EXACT_BELOW:
        return f"float_id({column.sql}, {_EXACT_BELOW[column.type]})"
    if column.is_fraction:
        return f"regexp_replace({column.sql}::VARCHAR, '\\.0+$', '')"
    if column.type == "BLOB":
        return f"binary_id({column.sql})"
    text = f"{column.sql}::VARCHAR"
    return text if column.is_number else f"clean_text({text})"


def number_sql(column: Column) -> str:
    """SQL for a plainly written number; NULL for the rest."""
    if column.is_number or column.type == "BOOLEAN":
        return f"finite({column.sql}::DOUBLE)"
    return f"finite(plain_number({column.sql}::VARCHAR))"


def time_sql(column: Column) -> str:
    """SQL for a plainly written time; NULL for the rest."""
    if column.type.startswith(("TIMESTAMP", "DATE")):
        return f"make_timestamp(epoch_us(finite({column.sql})))"
    if column.is_number:
        return f"plain_epoch({column.sql}::DOUBLE)"
    text = f"{column.sql}::VARCHAR"
    return f"""CASE WHEN contains({text}, '-') THEN plain_iso_time({text})
                    WHEN is_epoch_seconds({text})
                    THEN make_timestamp(TRY_CAST({text} AS BIGINT) * 1000000)
                    ELSE plain_epoch(TRY_CAST({text} AS DOUBLE)) END"""


def readings_of(work: Workspace, texts: str, script: str) -> str:
    """A table of each distinct text that a query gives, with the ways a script can read it."""
    name = work.new_name()
    query = Path(__file__).with_name(script).read_text(encoding="utf-8")
    work.connection.execute(f"""
        CREATE TABLE {name} AS
        WITH texts AS (SELECT DISTINCT text FROM ({texts}) t(text) WHERE text IS NOT NULL)
        FROM ({query})""")
    return name


def cell_text(value: Any) -> str:
    """A Python value as a text file would hold it."""
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    if isinstance(value, float) and abs(value) >= _EXACT_BELOW["DOUBLE"]:
        return f"{value:.16e}"
    if isinstance(value, float | Decimal) and math.isfinite(value) and value == int(value):
        return str(int(value))
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, bytes | bytearray | memoryview):
        return binary_text(bytes(value))
    if isinstance(value, date):
        # DuckDB's driver gives infinite times as the ends of Python's range.
        if value in (date.max, datetime.max):
            return "infinity"
        if value in (date.min, datetime.min):
            return "-infinity"
    return str(value)


def binary_text(value: bytes) -> str:
    """Bytes as the text that they hold, or else as a UUID or in hex. `binary_id` does the same."""
    with suppress(UnicodeDecodeError):
        text = value.rstrip(b"\0").decode()
        if text and text.isprintable() and text == text.strip():
            return text
    return str(uuid.UUID(bytes=value)) if len(value) == _UUID_BYTES else value.hex()
