"""Ids as callers give them, turned into the text that is stored. `cfdb_id` in SQL does the same."""

import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from numbers import Real
from typing import Any

from cfdb.errors import Error

MAX_ID_LENGTH = 1_000
NO_BREAK_SPACES = "\u00a0\u2007\u202f"
# All of Unicode's white space, and the invisible marks that exports leave around a value.
PADDING = (
    "\x00\t\n\v\f\r\x1c\x1d\x1e\x1f \x85\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006"
    "\u2008\u2009\u200a\u200b\u2028\u2029\u205f\u3000\ufeff"
)
_PLAIN_SPACES = str.maketrans(NO_BREAK_SPACES, " " * len(NO_BREAK_SPACES))


def as_id(value: Any) -> str:
    """The text of one id: 42, 42.0 and " 42" all give "42"."""
    if isinstance(value, str):
        if value.isascii():
            return value.strip(PADDING)
        return unicodedata.normalize("NFC", value.translate(_PLAIN_SPACES).strip(PADDING))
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
