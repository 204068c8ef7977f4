"""Rows kept on disk between being computed, with the file closed, and being written to it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from cfdb.store import temporary
from cfdb.store.engine import user_errors


class Spool:
    def __init__(self, path: Path) -> None:
        self._path = str(path)
        self.rows = 0

    def write(self, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
        with pa.ipc.new_stream(self._path, schema) as writer:
            for batch in batches:
                writer.write_batch(batch)
                self.rows += len(batch)

    def read(self) -> pa.RecordBatchReader:
        return pa.ipc.open_stream(pa.OSFile(self._path))


@contextmanager
def spooled(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Iterator[Spool]:
    with user_errors(), temporary.folder() as folder:
        spool = Spool(folder / "rows.arrows")
        spool.write(schema, batches)
        yield spool
