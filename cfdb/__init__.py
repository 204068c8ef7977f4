"""cfdb: a collaborative-filtering recommender that lives in one DuckDB file."""

from cfdb.errors import Busy, Error

__all__ = ["Busy", "Error"]
