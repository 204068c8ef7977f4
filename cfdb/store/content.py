"""The catalogue's columns that say what an item is."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from cfdb.errors import Error
from cfdb.store.engine import Connection
from cfdb.store.quoting import identifier

if TYPE_CHECKING:
    import pyarrow as pa


def content_columns(connection: Connection) -> list[str]:
    """The columns that hold text or categories."""
    return []


def columns_of(connection: Connection, named: Sequence[str] | None, strict: bool) -> list[str]:
    """The columns that the setting `content` means. If `strict`, a missing one is an error."""
    if named is None:
        return content_columns(connection)
    present = {name.lower(): name for name in connection.table("items").columns}
    missing = [name for name in named if name.lower() not in present]
    if missing and strict:
        raise Error(
            f"content names the column {missing[0]!r}, and the catalogue has only: "
            f"{', '.join(present.values())}. Name others, or pass --content default."
        )
    return [present[name.lower()] for name in named if name not in missing]


def read_text(connection: Connection, columns: Sequence[str]) -> "pa.Table | None":
    """`item_id` and those columns, as text; None for no columns."""
    if not columns:
        return None
    texts = ", ".join(
        f"{name}::VARCHAR AS {name}" for name in map(identifier, ["item_id", *columns])
    )
    return connection.execute(
        f"SELECT {texts} FROM items WHERE item_id IS NOT NULL"
    ).to_arrow_table()
