"""A stored model and the present histories, from tables to arrays."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from cfdb import progress
from cfdb.model.fitting import Baseline
from cfdb.model.history import History, with_values
from cfdb.settings import Settings
from cfdb.store import models, schema
from cfdb.store.engine import Connection
from cfdb.store.history import read_columns, read_history


@dataclass(frozen=True)
class Snapshot:
    """Everything is numbered by the history's ids, which include those that only the model has."""

    history: History
    settings: Settings
    baseline: Baseline
    similarities: csr_array
    overlaps: np.ndarray  # in step with the similarities' entries
    seen_by: np.ndarray
    available: np.ndarray
    catalogue: pa.Table
    erasures: int


def read_snapshot(connection: Connection, name: str) -> Snapshot:
    row = models.stored_model(connection, name)
    own = f"model_id = {row['model_id']}"
    ids_of = {kind: f"FROM cfdb_ids WHERE {own} AND kind = '{kind}'" for kind in ("user", "item")}
    feedback = schema.feedback(connection) or "rating"
    history = read_history(connection, feedback, *(f"SELECT id {rows}" for rows in ids_of.values()))

    progress.step("Reading the model")
    codes, bias, seen_by = {}, {}, np.zeros(len(history.items), np.int32)
    for kind, ids in (("user", history.users), ("item", history.items)):
        stored = connection.execute(f"SELECT * {ids_of[kind]}").to_arrow_table()
        present = pc.index_in(stored["id"], ids).to_numpy()
        codes[kind] = np.zeros(stored["code"].to_numpy().max(initial=-1) + 1, np.int32)
        codes[kind][stored["code"].to_numpy()] = present
        bias[kind] = np.zeros(len(ids))
        bias[kind][present] = stored["bias"].to_numpy()
        if kind == "item":
            seen_by[present] = stored["seen_by"].to_numpy()
    offset = 0.0 if row["baseline"] == "none" else row["global_mean"]
    baseline = Baseline(
        row["global_mean"], offset, bias["user"], bias["item"], row["lowest"], row["highest"]
    )

    links = f"SELECT owner, neighbor, similarity, overlap FROM cfdb_links WHERE {own}"
    owners, neighbors, similarities, overlaps = read_columns(connection, links)
    renumbered, size = codes[row["by"]], len(bias[row["by"]])
    entries = np.arange(len(owners), dtype=np.uint32)
    order = csr_array((entries, (renumbered[owners], renumbered[neighbors])), (size, size))

    gone = connection.execute("FROM cfdb_unavailable").to_arrow_table().column(0)
    return Snapshot(
        history,
        models.built_with(row),
        baseline,
        with_values(order, similarities[order.data]),
        overlaps[order.data],
        seen_by,
        ~pc.is_in(history.items, gone.combine_chunks()).to_numpy(zero_copy_only=False),
        connection.execute("FROM items").to_arrow_table(),
        models.erasures(connection),
    )
