"""Parquet files."""

from pathlib import Path

from cfdb.errors import Error
from cfdb.ingest.table import Table
from cfdb.ingest.workspace import Workspace, read_parquet
from cfdb.store.quoting import literal

_WIDEST_DECIMAL = 38  # DuckDB reads one with more digits as a float, which can merge two ids.


def read_parquet_file(name: str, path: Path, work: Workspace) -> Table:
    if work.first(f"FROM parquet_schema({literal(path)}) WHERE precision > {_WIDEST_DECIMAL}"):
        path = _converted(name, path, work)
    relation = read_parquet(path)
    names = work.connection.sql(f"FROM {relation}").columns
    return Table.typed(name, work.connection, relation, names)


def _converted(name: str, path: Path, work: Workspace) -> Path:
    import pyarrow as pa
    import pyarrow.parquet as pq

    from cfdb.ingest.readers.arrow import readable

    copy = work.new_path()
    try:
        with pq.ParquetFile(path) as source:
            schema = readable(source.schema_arrow.empty_table()).schema
            with pq.ParquetWriter(copy, schema, compression="none") as writer:
                for batch in source.iter_batches():
                    writer.write_table(readable(pa.table(batch)))
    except pa.ArrowException as error:
        raise Error(f"{name} cannot be read: {error}") from None
    return copy
