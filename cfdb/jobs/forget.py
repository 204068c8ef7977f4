"""Erasing users."""

from collections.abc import Sequence

from cfdb.store.file import DatabaseFile
from cfdb.store.quoting import identifier, literal

_TABLES_OF_USERS = """
    SELECT schema_name, table_name, column_name
    FROM duckdb_columns() JOIN duckdb_tables() USING (database_name, schema_name, table_name)
    WHERE database_name = current_database() AND lower(column_name) = 'user_id'
      AND (schema_name, table_name) <> ('main', 'items')
"""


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
