"""The methods that take models into memory."""

from typing import TYPE_CHECKING

from cfdb.database.handle import Handle, Table
from cfdb.models.settings import DEFAULT_MODEL

if TYPE_CHECKING:
    from cfdb.recommender import Recommender


class Serving(Handle[Table]):
    def recommender(self, model: str = DEFAULT_MODEL) -> "Recommender":
        """A snapshot of a model and all histories in memory, for request handlers."""
        from cfdb.recommender import Recommender

        return Recommender(self._file, model)
