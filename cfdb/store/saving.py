"""A fitted model, from arrays to tables."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from cfdb.kernels.lists import Lists
from cfdb.model.fitting import Baseline
from cfdb.model.history import History
from cfdb.settings import PARAMETERS, Settings
from cfdb.store.engine import Connection
from cfdb.store.models import delete_model
from cfdb.store.spool import Spool

LINKS = pa.schema(
    {
        "owner": pa.int32(),
        "neighbor": pa.int32(),
        "rank": pa.int32(),
        "similarity": pa.float32(),
        "overlap": pa.int32(),
    }
)
# Beyond this, sorting a large table spills to disk.
_SORT_MEMORY = "1GB"


@dataclass(frozen=True)
class Fitted:
    name: str
    named: dict[str, Any]
    settings: Settings
    baseline: Baseline
    links: Spool


def link_batches(blocks: Iterable[Lists]) -> Iterator[pa.RecordBatch]:
    for lists in blocks:
        owners = np.repeat(lists.owners, lists.counts)
        columns = [owners, lists.ids, lists.ranks(), lists.similarities, lists.overlaps]
        yield pa.record_batch(columns, schema=LINKS)


def save_model(connection: Connection, model: Fitted, history: History, fingerprint: str) -> None:
    """Replace a model's rows. A swap of tables would not survive every kill, as this does."""
    settings, baseline = model.settings, model.baseline
    query = "SELECT coalesce(max(model_id), 0) + 1 FROM cfdb_models"
    model_id = connection.execute(query).fetchall()[0][0]
    delete_model(connection, model.name)

    row = {name: value for name, value in asdict(settings).items() if name not in PARAMETERS}
    row |= {
        "model": model.name,
        "named": json.dumps(model.named),
        "predicts": settings.predicts(history.feedback),
        "global_mean": baseline.global_mean,
        "lowest": baseline.lowest,
        "highest": baseline.highest,
        "neighbors": model.links.rows,
        "fingerprint": fingerprint,
    }
    parameters = [item for item in settings.parameters.items() if item[0] in PARAMETERS]
    rows = pa.Table.from_pylist([row]).append_column(
        "parameters", pa.array([parameters], pa.map_(pa.string(), pa.float64()))
    )

    def insert(table: str, rows: Any, more: str = "", order: str = "") -> None:
        connection.register("cfdb_rows", rows)
        connection.execute(f"""
            INSERT INTO {table} BY NAME
            SELECT *, {model_id} AS model_id {more} FROM cfdb_rows {order}
        """)
        connection.unregister("cfdb_rows")

    insert("cfdb_models", rows, ", make_timestamp(epoch_us(now())) AS built_at")
    items = {"id": history.items, "bias": baseline.items, "seen_by": history.seen_by}
    for kind, columns in (("item", items), ("user", {"id": history.users, "bias": baseline.users})):
        codes = np.arange(len(columns["id"]), dtype=np.int32)
        insert("cfdb_ids", pa.table(columns | {"code": codes}), f", '{kind}' AS kind")
    # Sorted by the column that a recommendation joins on.
    is_turned = (settings.by, settings.via) == ("item", "candidate")
    connection.execute(f"SET memory_limit = '{_SORT_MEMORY}'")
    insert(
        "cfdb_links",
        model.links.read(),
        order="ORDER BY neighbor, owner" if is_turned else "ORDER BY owner, rank",
    )
