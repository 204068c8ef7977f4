"""Pairs of a user and an item, to predict for."""

from typing import TYPE_CHECKING, Any

from cfdb.ingest.options import Choice, ReadOptions
from cfdb.ingest.parsing.columns import find_columns
from cfdb.ingest.precedent import Precedent
from cfdb.ingest.readers.sources import tables
from cfdb.ingest.staging import WELL_FORMED, Check, Stage, id_checks
from cfdb.ingest.workspace import workspace

if TYPE_CHECKING:
    import pyarrow

_CHECKS = [
    WELL_FORMED,
    *id_checks("user", "item"),
    Check("user_id IS NULL", None, "'the row has no user'", ""),
    Check("item_id IS NULL", None, "'the row has no item'", ""),
]


def read_pairs(
    source: Any, *, user: Choice = None, item: Choice = None, **options: Any
) -> "pyarrow.Table":
    """user_id and item_id of each row, in the source's order. `options` are ReadOptions."""
    with workspace({"user": user, "item": item}, ReadOptions(**options), Precedent()) as work:
        stage = Stage(work)
        for table in tables(source, work):
            stage.add(table, find_columns(table, work.choices, ("user", "item")), {})
        rows = stage.rows()
        stage.refuse_bad(rows, _CHECKS, "Fix or remove them.")
        query = f"SELECT user_id, item_id FROM {rows} ORDER BY position"
        return work.connection.execute(query).to_arrow_table()
