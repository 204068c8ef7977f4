"""Sources to clean rows: files, frames and SQL databases become ratings, a catalogue or pairs."""

from cfdb.ingest.items import ItemsSummary, load_items
from cfdb.ingest.pairs import read_pairs
from cfdb.ingest.ratings import LoadSummary, load_ratings, read_ratings

__all__ = [
    "ItemsSummary",
    "LoadSummary",
    "load_items",
    "load_ratings",
    "read_pairs",
    "read_ratings",
]
