"""The stored models: their rows, what they were built from, and dropping them."""

import json
from collections.abc import Mapping
from typing import Any

from cfdb.settings import DECLARED, PARAMETERS, Settings
from cfdb.store import macros
from cfdb.store.engine import Connection
from cfdb.store.quoting import literal


def stored_models(connection: Connection) -> dict[str, dict[str, Any]]:
    """Each model's row, by name."""
    rows = connection.execute("SELECT m FROM cfdb_models m ORDER BY model").fetchall()
    return {row["model"]: row for (row,) in rows}


def stored_model(connection: Connection, name: str) -> dict[str, Any]:
    connection.execute(f"SELECT cfdb_if_suited({literal(name)}, 'any', NULL)").fetchall()
    return stored_models(connection)[name]


def named_settings(connection: Connection) -> dict[str, dict[str, Any]]:
    """For each model, the settings that a user has named."""
    return {name: json.loads(row["named"]) for name, row in stored_models(connection).items()}


def built_with(row: Mapping[str, Any]) -> Settings:
    """The settings in a model's row."""
    common = {name: row[name] for name in DECLARED if name not in PARAMETERS}
    return Settings(**common, **row["parameters"])


def fingerprint(connection: Connection) -> str:
    return connection.execute("FROM cfdb_fingerprint").fetchall()[0][0]


def erasures(connection: Connection) -> int:
    """How often users were forgotten. Work that began before the last time may still name them."""
    return connection.execute("SELECT erasures FROM cfdb_info").fetchall()[0][0]


def delete_model(connection: Connection, name: str) -> None:
    owned = f"model_id IN (SELECT model_id FROM cfdb_models WHERE model = {literal(name)})"
    for table in ("cfdb_links", "cfdb_ids", "cfdb_models"):
        connection.execute(f"DELETE FROM {table} WHERE {owned}")


def drop(connection: Connection, name: str) -> None:
    """Remove a model and its stored lists."""
    stored_model(connection, name)
    delete_model(connection, name)
    connection.execute(f"DELETE FROM cfdb_stored WHERE model = {literal(name)}")
    macros.install(connection)
