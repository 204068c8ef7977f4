"""pandas, Polars and Arrow frames, all by way of Arrow."""

from typing import Any

import pandas as pd
import pyarrow as pa

from cfdb.errors import Error
from cfdb.ingest.table import Table, Workspace, cell_text

_NAME = "the frame"


def read_frame(frame: Any, work: Workspace) -> Table:
    if isinstance(frame, pd.DataFrame):
        frame = _from_pandas(frame)
    elif hasattr(frame, "collect_schema"):
        frame = frame.lazy().collect().to_arrow()
    elif hasattr(frame, "__arrow_c_stream__") and not isinstance(frame, pd.Series):
        frame = pa.table(frame)
    else:
        raise Error(
            f"A {type(frame).__name__} is not a source. "
            "Pass a path, a database URL, or a pandas, Polars or Arrow frame."
        )
    names = frame.column_names
    if not names:
        raise Error(f"{_NAME} is empty.")
    positions = [str(index) for index in range(len(names))]
    # These are the names that pandas and Polars give to columns that have none.
    if [name.removeprefix("column_") for name in names] == positions:
        names = [""] * len(names)
    view = work.new_name()
    work.connection.register(view, frame.rename_columns(positions))
    return work.typed_table(_NAME, view, names)


def _from_pandas(frame: pd.DataFrame) -> pa.Table:
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if levels:
        frame = frame.reset_index(levels)
    arrays = [_array(column) for _, column in frame.items()]
    return pa.Table.from_arrays(arrays, names=[str(name) for name in frame.columns])


def _array(column: pd.Series) -> Any:
    """A column in its own type; as text if it mixes types, or has one that DuckDB lacks."""
    try:
        array = pa.array(column, from_pandas=True)
        if pa.types.is_float16(array.type):
            return array.cast(pa.float32())
        # Arrow gives all of a column of datetime objects the zone, or none, of the first.
        mixed_zones = column.dtype == object and pa.types.is_timestamp(array.type)
        if not mixed_zones and not isinstance(array.type, pa.BaseExtensionType):
            return array
    except (pa.ArrowException, OverflowError, TypeError):
        pass
    return pa.array(
        [cell_text(value) for value in column], pa.string(), mask=column.isna().to_numpy()
    )
