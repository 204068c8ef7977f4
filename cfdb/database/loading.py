"""The methods that bring data in."""

from typing import TYPE_CHECKING, Any

from cfdb.database.handle import Handle, Table
from cfdb.ids import as_id
from cfdb.jobs import rate

if TYPE_CHECKING:
    from cfdb.ingest import ItemsSummary, LoadSummary


class Loading(Handle[Table]):
    def load(self, source: Any, **options: Any) -> "LoadSummary":
        """Add ratings or events from a file, a glob, a SQLAlchemy URL or a frame."""
        from cfdb.ingest import load_ratings

        return load_ratings(self._file, source, **options)

    def load_items(self, source: Any, **options: Any) -> "ItemsSummary":
        """Replace the catalogue."""
        from cfdb.ingest import load_items

        return load_items(self._file, source, **options)

    def rate(self, user: Any, item: Any, rating: float | None = None) -> None:
        """Set a user's rating of an item. On counts, add an event, of 1 unless given."""
        rate.rate(self._file, as_id(user), as_id(item), rating)
