"""Lists for many users at once, on the kernel, with the file closed."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from cfdb import progress
from cfdb.errors import Error
from cfdb.kernels.threads import thread_count
from cfdb.queries import Filters
from cfdb.serving import LIST_ROWS, Served
from cfdb.store import models
from cfdb.store.file import DatabaseFile
from cfdb.store.quoting import literal
from cfdb.store.snapshot import read_snapshot
from cfdb.store.spool import Spool, spooled


@contextmanager
def lists(
    file: DatabaseFile, users: Sequence[str] | None, filters: Filters, threads: int | None = None
) -> Iterator[tuple[Spool, int]]:
    """The rows of some users' lists, or of everyone's, and the erasures that they reflect."""
    threads = thread_count(threads)
    with file.reading() as connection:
        snapshot = read_snapshot(connection, filters.model)
    served = Served(snapshot)
    request = served.request(
        filters.n, filters.among, filters.exclude, filters.where, filters.include_seen, filters.fill
    )
    with spooled(LIST_ROWS, served.lists(users, request, threads)) as rows:
        yield rows, snapshot.erasures


def store(file: DatabaseFile, filters: Filters, threads: int | None = None) -> int:
    """Replace a model's stored lists with everyone's present ones, and count their rows."""
    if filters.include_seen:
        raise Error("Stored lists never show seen items, so they cannot be made with include_seen.")
    model = literal(filters.model)
    while True:
        with lists(file, None, filters, threads) as (rows, erasures):
            progress.step("Finished computing; waiting to write")
            with file.writing() as connection:
                if models.erasures(connection) != erasures:
                    continue  # The lists may name someone who was forgotten meanwhile.
                models.stored_model(connection, filters.model)  # It may have been dropped.
                connection.register("cfdb_rows", rows.read())
                connection.execute(f"""
                    DELETE FROM cfdb_stored WHERE model = {model};
                    INSERT INTO cfdb_stored BY NAME
                    SELECT *, {model} AS model, make_timestamp(epoch_us(now())) AS stored_at
                    FROM cfdb_rows
                """)
                return rows.rows
