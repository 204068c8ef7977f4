"""Python values as SQL text.

Binding a parameter makes DuckDB import pandas, which would double the command line's start-up.
"""

import os
from collections.abc import Sequence


def literal(value: str | os.PathLike[str] | float | Sequence[str] | None) -> str:
    """A constant that SQL reads back as exactly this value."""
    if value is None:
        return "NULL"
    if isinstance(value, bool | int):
        return str(value)
    if isinstance(value, float):
        return f"'{value}'::DOUBLE"
    if isinstance(value, str | os.PathLike):
        # A NUL would end the statement early, so it is spliced in.
        parts = ["'" + part.replace("'", "''") + "'" for part in os.fspath(value).split("\0")]
        return parts[0] if len(parts) == 1 else f"concat_ws(chr(0), {', '.join(parts)})"
    return f"[{', '.join(map(literal, value))}]::VARCHAR[]"


def identifier(name: str) -> str:
    """A column or table name, whatever characters it holds."""
    return '"' + name.replace('"', '""') + '"'
