"""Arrow's columns in types that DuckDB reads, and reads exactly."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from cfdb.ingest.parsing.cells import cell_text


def readable(table: pa.Table) -> pa.Table:
    columns = [_readable_column(column) for column in table.columns]
    return pa.Table.from_arrays(columns, names=table.column_names)


def as_texts(values: Any) -> pa.Array:
    return pa.array([cell_text(value) or None for value in values], pa.string())


def _readable_column(column: pa.ChunkedArray) -> Any:
    kind = column.type
    if pa.types.is_float16(kind):
        return column.cast(pa.float32())
    if pa.types.is_decimal256(kind):
        return pc.replace_substring_regex(column.cast(pa.string()), r"\.0+$", "")
    if any(name in str(kind) for name in ("decimal256", "halffloat")):
        return as_texts(column.to_pylist())
    return column
