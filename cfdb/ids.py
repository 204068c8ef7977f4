"""Ids as callers give them, turned into the text that is stored."""

import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from numbers import Real
from typing import Any

from cfdb.errors import Error

MAX_ID_LENGTH = 1_000


def as_id(value: Any) -> str:
    """The text of one id: 42, 42.0 and " 42" all give "42"."""
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value.strip())
    if isinstance(value, int):
        return str(value)
    if value is None or isinstance(value, Iterable) or str(value) in ("nan", "<NA>", "NaT"):
        raise Error(f"{value!r:.60} is not an id. Pass one text or number.")
    if isinstance(value, Real | Decimal) and float(value).is_integer():
        return str(int(value))  # type: ignore[arg-type]
    return str(value)


def as_ids(values: Any) -> list[str]:
    """The texts of several ids; a lone id counts as a list of one."""
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        values = [values]
    return [as_id(value) for value in values]
