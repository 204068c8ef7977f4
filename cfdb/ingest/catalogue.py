"""Typed rows into the table `items`, and the record of the items that left it."""

from cfdb import progress
from cfdb.errors import Error
from cfdb.ingest.wording import quoted
from cfdb.progress import counted
from cfdb.store.engine import Connection
from cfdb.store.quoting import identifier


def column_types(connection: Connection, relation: str) -> dict[str, str]:
    result = connection.sql(f"FROM {relation}")
    return {name: str(kind) for name, kind in zip(result.columns, result.types, strict=True)}


def replace(connection: Connection, rows: str, afresh: bool) -> int:
    """Make the rows the catalogue. Returns the number of items that this removes."""
    missing = f"(SELECT item_id::VARCHAR FROM items EXCEPT SELECT item_id FROM {rows})"
    [(stored, removed)] = connection.execute(
        f"SELECT (SELECT count(DISTINCT item_id) FROM items), (SELECT count(*) FROM {missing})"
    ).fetchall()
    if afresh:
        connection.execute("DELETE FROM cfdb_removed")
    elif 2 * removed > stored:
        raise Error(
            f"This would remove {removed:,} of the catalogue's {counted(stored, 'item')}, so "
            "nothing was changed.\nPass --update to change only the items in the source, "
            "or --replace to start afresh."
        )
    else:
        connection.execute(f"INSERT INTO cfdb_removed FROM {missing} EXCEPT FROM cfdb_removed")
    connection.execute(f"DROP TABLE items; CREATE TABLE items AS FROM {rows}")
    _note_returns(connection)
    return int(removed)


def update(connection: Connection, rows: str, partial: set[str]) -> None:
    """Change the items and columns that the rows have. A NULL in a `partial` column is no news."""
    changed = [name for name in column_types(connection, rows) if name != "item_id"]
    for name in changed:
        _make_room(connection, rows, name)
    assignments = [
        f"{column} = coalesce(new.{column}, items.{column})"
        if name in partial
        else f"{column} = new.{column}"
        for name, column in zip(changed, map(identifier, changed), strict=True)
    ]
    if assignments:
        connection.execute(f"""
            UPDATE items SET {", ".join(assignments)}
            FROM {rows} new WHERE items.item_id = new.item_id""")
    connection.execute(f"INSERT INTO items BY NAME FROM {rows} ANTI JOIN items USING (item_id)")
    _note_returns(connection)


def _make_room(connection: Connection, rows: str, name: str) -> None:
    """Add a column to `items`, or widen its type until the new values fit."""
    column = identifier(name)
    stored = {each.lower(): kind for each, kind in column_types(connection, "items").items()}
    if name.lower() not in stored:
        kind = column_types(connection, rows)[name]
        connection.execute(f"ALTER TABLE items ADD COLUMN {column} {kind}")
        return
    both = f"(SELECT {column} FROM items UNION ALL SELECT {column} FROM {rows})"
    [kind] = column_types(connection, both).values()
    if kind != stored[name.lower()]:
        connection.execute(f"ALTER TABLE items ALTER {column} TYPE {kind}")
        progress.note(f"Column {quoted(name)} is now {kind}, to hold the new values.")


def _note_returns(connection: Connection) -> None:
    connection.execute("DELETE FROM cfdb_removed WHERE item_id IN (SELECT item_id FROM items)")
