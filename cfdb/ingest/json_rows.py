"""JSON Lines, or one JSON array of objects."""

from itertools import islice
from pathlib import Path

import duckdb

from cfdb.errors import Error
from cfdb.ingest.table import MAX_LINE_LENGTH, Column, Table, Workspace
from cfdb.ingest.text import lines
from cfdb.store.quoting import literal


def read_json(name: str, path: Path, work: Workspace, is_array: bool) -> Table:
    """Every value comes as text, as in CSV, so that no id is guessed into a number or a date."""
    layout = "'array'" if is_array else "'newline_delimited', ignore_errors = true"
    objects = f"""read_json_objects({literal(path)}, format = {layout}, hive_partitioning = false,
                                    compression = 'uncompressed')"""

    def place(index: int) -> str:
        if is_array:
            return f"record {index + 1}"
        filled = (number for number, line in enumerate(lines(name, path), 1) if line.strip())
        return f"line {next(islice(filled, index, None))}"

    def check_lines() -> None:
        for _ in () if is_array else lines(name, path):
            pass

    try:
        shapes = work.connection.execute(f"""
            SELECT json_keys(json) AS keys, max(strlen(json)) FROM {objects}
            WHERE json IS NOT NULL GROUP BY keys ORDER BY count(*) DESC, keys""").fetchall()
    except duckdb.InvalidInputException:
        check_lines()
        raise
    if not shapes or max(length for _, length in shapes) > MAX_LINE_LENGTH:
        check_lines()
    keys = list(dict.fromkeys(key for shape, _ in shapes for key in shape))
    if not keys:
        raise Error(f"{name} holds no JSON rows. Write one object a line, or one array of objects.")
    pointers = ["/" + key.replace("~", "~0").replace("/", "~1") for key in keys]
    columns = [Column(index, key.strip()) for index, key in enumerate(keys)]
    cells = ", ".join(f"cells[{column.index + 1}] AS {column.sql}" for column in columns)
    rows = f"""
        SELECT {cells}, if(starts_with(json, '{{'), NULL, 'this is not a JSON object') AS fault
        FROM (SELECT json, json_extract_string(json, {literal(pointers)}) AS cells
              FROM {objects})"""
    return Table(name, columns, rows, place)
