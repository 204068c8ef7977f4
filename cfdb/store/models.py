"""The stored models: their rows, what they were built from, and dropping them."""

import json
from typing import Any

from cfdb.errors import Error
from cfdb.store import macros
from cfdb.store.engine import Connection
from cfdb.store.quoting import literal

DEFAULT_MODEL = "default"


def stored_models(connection: Connection) -> dict[str, dict[str, Any]]:
    """Each model's row, by name."""
    rows = connection.execute("SELECT m FROM cfdb_models m ORDER BY model").fetchall()
    return {row["model"]: row for (row,) in rows}


def stored_model(connection: Connection, name: str) -> dict[str, Any]:
    query = f"SELECT m FROM cfdb_model({literal(name)}, 'any', NULL) m"
    return connection.execute(query).fetchall()[0][0]


def named_settings(connection: Connection) -> dict[str, dict[str, Any]]:
    """For each model, the settings that a user has named."""
    return {name: json.loads(row["named"]) for name, row in stored_models(connection).items()}


def fingerprint(connection: Connection) -> str:
    """A digest of `ratings` that any change alters, plain SQL's too, and no reordering does."""
    query = """
        SELECT concat(count(*), ':', sum(hash(hash(user_id), hash(item_id, rating, rated_at))))
        FROM ratings
    """
    return connection.execute(query).fetchall()[0][0]


def erasures(connection: Connection) -> int:
    """How often users were forgotten. Work that began before the last time may still name them."""
    return connection.execute("SELECT erasures FROM cfdb_info").fetchall()[0][0]


def delete_model(connection: Connection, name: str) -> None:
    owned = f"model_id IN (SELECT model_id FROM cfdb_models WHERE model = {literal(name)})"
    for table in ("cfdb_links", "cfdb_ids", "cfdb_models"):
        connection.execute(f"DELETE FROM {table} WHERE {owned}")


def drop(connection: Connection, name: str) -> None:
    """Remove a model and its stored lists."""
    if name not in (names := stored_models(connection)):
        raise Error(f"There is no model {name!r}. The models are: {', '.join(names) or 'none'}.")
    delete_model(connection, name)
    connection.execute(f"DELETE FROM cfdb_stored WHERE model = {literal(name)}")
    macros.install(connection)
