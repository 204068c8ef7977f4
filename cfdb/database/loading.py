"""The methods that bring data in."""

from typing import TYPE_CHECKING, Any, cast

from cfdb.database.handle import Handle, Table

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

    def rate(
        self,
        user: Any,
        item: Any,
        rating: float | None = None,
        event: str | None = None,
        basket: Any = None,
    ) -> None:
        """Set a user's rating of an item. On counts, add an event, of 1 unless given."""
        from cfdb.jobs.rate import rate

        rate(self._file, user, item, rating, event, basket)

    def events(self) -> Table:
        """Each event type, with its role, its weight and its count of rows."""
        from cfdb.jobs.events import listing

        with self._file.reading() as connection:
            return cast(Table, self._fetch(connection, listing(connection)))

    def set_event(self, name: str, role: str | None = None, weight: float | None = None) -> None:
        """Say what an event type means: goal, interest, undo, dislike or ignore, and how much."""
        from cfdb.jobs.events import set_event

        set_event(self._file, name, role, weight)
