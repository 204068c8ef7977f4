"""The stored models: their rows, what they were built from, and dropping them."""

import json
from collections.abc import Sequence
from typing import Any

from cfdb.store import macros, steering_changes
from cfdb.store.engine import Connection
from cfdb.store.quoting import literal

# The fields of `ItemTerms` that are columns of cfdb_ids.
STORED_TERMS = ("lift", "hot", "floor", "is_new", "size_tilt", "recency_tilt")
_TABLES_OF_A_MODEL = ("cfdb_links", "cfdb_ids", "cfdb_models")


def stored_models(connection: Connection) -> dict[str, dict[str, Any]]:
    """Each model's row, by name."""
    rows = connection.execute("SELECT m FROM cfdb_models m ORDER BY model").fetchall()
    return {row["model"]: row for (row,) in rows}


def stored_model(connection: Connection, name: str) -> dict[str, Any]:
    """One model's row, or SQL's own error for a name that is none."""
    connection.execute(f"SELECT cfdb_if_suited({literal(str(name))}, 'any', NULL)").fetchall()
    return stored_models(connection)[str(name)]


def named_settings(connection: Connection) -> dict[str, dict[str, Any]]:
    """For each model, the settings that a user has named."""
    return {name: json.loads(row["named"]) for name, row in stored_models(connection).items()}


def fingerprint(connection: Connection) -> str:
    return connection.execute("SELECT digest FROM cfdb_fingerprint").fetchall()[0][0]


def content_digest(connection: Connection, columns: Sequence[str]) -> str | None:
    return connection.execute(f"SELECT cfdb_content_digest({literal(columns)})").fetchall()[0][0]


def erasures(connection: Connection) -> int:
    """How often users were forgotten. Work that began before the last time may still name them."""
    return connection.execute("SELECT erasures FROM cfdb_info").fetchall()[0][0]


def forget_users(connection: Connection, ids: str) -> None:
    """Take the users whose ids a query gives out of every model."""
    for side in ("source", "target"):
        connection.execute(f"""
            DELETE FROM cfdb_links WHERE part = 0 AND (model_id, {side}) IN (
                SELECT model_id, code FROM cfdb_ids JOIN cfdb_models USING (model_id)
                WHERE "by" = 'user' AND kind = 'user' AND id IN ({ids}))""")
    connection.execute(f"""
        DELETE FROM cfdb_ids WHERE kind = 'user' AND id IN ({ids});
        UPDATE cfdb_models m
        SET neighbors = (SELECT count(*) FROM cfdb_links WHERE model_id = m.model_id AND part = 0)
        WHERE "by" = 'user'""")


def delete_model(connection: Connection, name: str) -> None:
    owned = f"model_id IN (SELECT model_id FROM cfdb_models WHERE model = {literal(name)})"
    for table in _TABLES_OF_A_MODEL:
        connection.execute(f"DELETE FROM {table} WHERE {owned}")


def drop(connection: Connection, name: str) -> None:
    """Remove a model and the lists that it made, or the lists that were stored under a name."""
    steering_changes.require_unused(connection, name)
    lists = f"DELETE FROM cfdb_stored WHERE {literal(name)} IN (model, made_by)"
    if not connection.execute(lists).fetchall()[0][0]:
        stored_model(connection, name)
    delete_model(connection, name)
    macros.install(connection)
