"""cfdb: a collaborative-filtering recommender that lives in one DuckDB file."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cfdb.errors import Busy, Error

if TYPE_CHECKING:
    from cfdb.arrays import nearest, similarity
    from cfdb.database import Database, connect
    from cfdb.recommender import Recommendation, Recommender

__all__ = [
    "Busy",
    "Database",
    "Error",
    "Recommendation",
    "Recommender",
    "connect",
    "nearest",
    "similarity",
]

# Imported on first use, so that a query does not wait for numba, nor `nearest` for DuckDB.
_HOMES = {
    "Database": "database",
    "Recommendation": "recommender",
    "Recommender": "recommender",
    "connect": "database",
    "nearest": "arrays",
    "similarity": "arrays",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'cfdb' has no attribute {name!r}")
    return getattr(import_module(f"cfdb.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
