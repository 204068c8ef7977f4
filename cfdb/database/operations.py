"""The methods that erase users and send results out."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cfdb.database.handle import Handle, Table
from cfdb.ids import as_ids
from cfdb.jobs import forget

if TYPE_CHECKING:
    pass


class Operations(Handle[Table]):
    def forget(self, *users: Any) -> int:
        """Erase users from every table and from the file's bytes. Gives the ratings erased."""
        return forget.forget(self._file, [user for given in users for user in as_ids(given)])

    def publish(self, target: str | os.PathLike[str]) -> None:
        """Write a copy to a path, or the neighbours and stored lists to a SQLAlchemy URL."""
        if "://" in str(target):
            from cfdb.jobs import publish_url

            publish_url.publish(self._file, str(target))
        else:
            from cfdb.jobs import publish_copy

            publish_copy.publish(self._file, Path(target))
