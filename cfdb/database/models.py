"""The methods that build and remove models."""

from typing import TYPE_CHECKING, Any

from cfdb.database.handle import Handle, Table

if TYPE_CHECKING:
    from cfdb.jobs.refresh import Refreshed


class Models(Handle[Table]):
    def refresh(
        self,
        model: str | None = None,
        *,
        threads: int | None = None,
        scheduler: str | None = None,
        force: bool = False,
        **settings: Any,
    ) -> "list[Refreshed]":
        """Build a model with these settings changed; with no name and no settings, every model."""
        from cfdb.jobs.refresh import refresh

        changes = {name: value for name, value in settings.items() if value is not None}
        return refresh(self._file, model, changes, threads, scheduler, force)

    def drop(self, model: str) -> None:
        """Remove a model and its stored lists."""
        from cfdb.store import models

        with self._file.writing() as connection:
            models.drop(connection, model)
