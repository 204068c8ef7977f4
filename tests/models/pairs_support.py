"""Helpers for the tests of the kinds that count pairs, and of content."""

import pandas as pd

import cfdb

# With these, a similarity is the plain weighted count of its pair.
PLAIN = {"activity": 0, "popularity": 0, "specificity": 0, "power": 1, "shrink": 0, "oldest": 1}


def loaded(folder, rows, columns=("user", "item")):
    db = cfdb.connect(folder / "pairs.duckdb")
    db.load(pd.DataFrame(list(rows), columns=list(columns)))
    return db


def table(db, column="similarity", model="default"):
    """A column of the stored neighbours, by the two ids joined."""
    rows = db.sql(f"SELECT id, neighbor_id, {column} FROM neighbors WHERE model = ?", [model])
    return {owner + neighbor: value for owner, neighbor, value in rows.itertuples(index=False)}
