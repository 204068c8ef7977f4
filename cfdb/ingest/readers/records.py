"""Any table's rows as lists of texts."""

import json
from collections.abc import Iterator
from itertools import islice
from typing import Any

from cfdb.ingest.parsing.cells import cell_text
from cfdb.ingest.table import SAMPLE_ROWS, Column, Record, Table
from cfdb.ingest.workspace import Workspace

_CELLS_AT_ONCE = 1_000_000


def sample_of(table: Table, work: Workspace) -> list[list[str]]:
    """The cells of the first rows that are not empty."""
    first = islice(records_of(table, work), SAMPLE_ROWS)
    rows = ([cell.strip() for cell in record.cells] for record in first if not record.fault)
    return [row for row in rows if any(row)]


def records_of(table: Table, work: Workspace) -> Iterator[Record]:
    """The rows below the header. A cell that holds a list gives a cell for each element."""
    if table.grid_records is not None:
        yield from table.grid_records()
        return
    # Python's form of a time with a zone would need pytz.
    cells = (each.sql + "::VARCHAR" * ("TIME" in each.type) for each in table.columns)
    result = work.connection.execute(f"SELECT {', '.join(cells)}, fault FROM ({table.query})")
    has_lists = any(column.is_nested for column in table.columns)
    number = 0
    while batch := result.fetchmany(1 + _CELLS_AT_ONCE // len(table.columns)):
        for *values, fault in batch:
            number += 1
            if has_lists:
                values = list(_flattened(table.columns, values))
            yield Record(number, list(map(cell_text, values)), fault)


def _flattened(columns: list[Column], values: list[Any]) -> Iterator[Any]:
    for column, value in zip(columns, values, strict=True):
        if column.type == "JSON" and value and value.startswith("["):
            value = json.loads(value)
        yield from value if isinstance(value, list | tuple) else [value]
