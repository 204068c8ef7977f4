"""JSON Lines, or one JSON array of objects."""

from collections import defaultdict, deque
from itertools import islice
from pathlib import Path

from cfdb.errors import Error
from cfdb.ingest.readers.text import lines
from cfdb.ingest.table import Column, Table
from cfdb.ingest.workspace import Workspace
from cfdb.store.quoting import literal


def read_json(name: str, path: Path, work: Workspace, is_array: bool) -> Table:
    """Every value comes as text, as in CSV, so that no id is guessed into a number or a date."""
    if not is_array:
        # DuckDB would call a line in another encoding malformed, and let a long one pass.
        deque(lines(name, path), maxlen=0)
    layout = "'array'" if is_array else "'newline_delimited', ignore_errors = true"
    objects = f"""read_json_objects({literal(path)}, format = {layout}, hive_partitioning = false,
                                    compression = 'uncompressed')"""
    types = _types_by_key(objects, work)
    if not types:
        raise Error(f"{name} holds no JSON rows. Write one object a line, or one array of objects.")
    pointers = ["/" + key.replace("~", "~0").replace("/", "~1") for key in types]
    columns, cells = [], []
    for index, (key, kinds) in enumerate(types.items()):
        column = Column(index, key.strip(), "JSON" if kinds & {"ARRAY", "OBJECT"} else "VARCHAR")
        cell = f"cells[{index + 1}]"
        if "DOUBLE" in kinds:
            # The number 42.0 is the id 42; the text "42.0" is not.
            is_number = f"json_type(json, {literal(pointers[index])}) = 'DOUBLE'"
            whole = f"ends_with({cell}, '.0') AND {is_number if 'VARCHAR' in kinds else 'true'}"
            cell = f"if({whole}, {cell}[:-3], {cell})"
        columns.append(column)
        cells.append(f"{cell} AS {column.sql}")
    rows = f"""
        SELECT {", ".join(cells)},
               if(starts_with(json, '{{'), NULL, 'this is not a JSON object') AS fault
        FROM (SELECT json, json_extract_string(json, {literal(pointers)}) AS cells
              FROM {objects})"""

    def place(index: int) -> str:
        if is_array:
            return f"record {index + 1}"
        filled = (number for number, line in enumerate(lines(name, path), 1) if line.strip())
        return f"line {next(islice(filled, index, None))}"

    return Table(name, columns, rows, place)


def _types_by_key(objects: str, work: Workspace) -> dict[str, set[str]]:
    """The keys of all rows, not of a sample, in the order of the commonest row."""
    shapes = work.connection.execute(f"""
        SELECT json_keys(json) AS keys, json_type(json, '$.*') AS kinds FROM {objects}
        WHERE starts_with(json, '{{') GROUP BY ALL ORDER BY count(*) DESC, keys""").fetchall()
    types = defaultdict(set)
    for keys, kinds in shapes:
        for key, kind in zip(keys, kinds, strict=True):
            types[key].add(kind)
    return types
