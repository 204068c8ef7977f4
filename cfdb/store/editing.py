"""Changing single users: adding a rating, and forgetting them."""

import math
from collections.abc import Sequence
from typing import Any

from cfdb.errors import Error
from cfdb.ids import MAX_ID_LENGTH
from cfdb.store import schema
from cfdb.store.file import DatabaseFile
from cfdb.store.quoting import identifier, literal

_TABLES_OF_USERS = """
    SELECT schema_name, table_name, column_name
    FROM duckdb_columns() JOIN duckdb_tables() USING (database_name, schema_name, table_name)
    WHERE database_name = current_database() AND lower(column_name) = 'user_id'
      AND (schema_name, table_name) <> ('main', 'items')
"""


def rate(file: DatabaseFile, user: str, item: str, rating: Any) -> None:
    """Replace a pair's rating, or add an event to its count."""
    if not (0 < len(user) <= MAX_ID_LENGTH and 0 < len(item) <= MAX_ID_LENGTH):
        raise Error(f"A user and an item each need an id of 1 to {MAX_ID_LENGTH:,} characters.")
    try:
        value = 1.0 if rating is None else float(rating)
    except (TypeError, ValueError):
        value = math.nan
    if not math.isfinite(value):
        raise Error(f"The rating {rating!r} is not a finite number.")
    with file.writing(create=True) as connection:
        feedback = schema.feedback(connection) or ("count" if rating is None else "rating")
        schema.set_feedback(connection, feedback)
        if feedback == "rating":
            if rating is None:
                raise Error("This database holds ratings, so rate needs one.")
            pair = f"user_id = {literal(user)} AND item_id = {literal(item)}"
            connection.execute(f"DELETE FROM ratings WHERE {pair}")
        values = f"{literal(user)}, {literal(item)}, {literal(value)}"
        connection.execute(f"INSERT INTO ratings (user_id, item_id, rating) VALUES ({values})")


def forget(file: DatabaseFile, users: Sequence[str]) -> int:
    """Erase users from every table with a user_id and from the bytes, and count their ratings."""
    with file.writing(atomic=False) as connection:
        connection.begin()
        connection.execute(f"CREATE TEMP TABLE forgotten AS SELECT unnest({literal(users)}) AS id")
        count = "SELECT count(*) FROM ratings WHERE cfdb_id(user_id) IN (FROM forgotten)"
        [(erased,)] = connection.execute(count).fetchall()
        for *table, column in connection.execute(_TABLES_OF_USERS).fetchall():
            connection.execute(f"""
                DELETE FROM {".".join(map(identifier, table))}
                WHERE cfdb_id({identifier(column)}) IN (FROM forgotten)
            """)
        for side in ("owner", "neighbor"):
            connection.execute(f"""
                DELETE FROM cfdb_links WHERE (model_id, {side}) IN (
                    SELECT model_id, code FROM cfdb_ids JOIN cfdb_models USING (model_id)
                    WHERE "by" = 'user' AND kind = 'user' AND cfdb_id(id) IN (FROM forgotten)
                )
            """)
        connection.execute("""
            DELETE FROM cfdb_ids WHERE kind = 'user' AND cfdb_id(id) IN (FROM forgotten);
            UPDATE cfdb_models m
            SET neighbors = (SELECT count(*) FROM cfdb_links WHERE model_id = m.model_id);
            UPDATE cfdb_info SET erasures = erasures + 1;
        """)
        connection.commit()
        # Deleted rows outlive a checkpoint. This runs even if none were found, since an earlier
        # call may have been stopped between its commit and this.
        file.rewrite(connection)
    return int(erased)
