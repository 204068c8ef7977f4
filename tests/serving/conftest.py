import pandas as pd
import pytest
from doors import DOORS

import cfdb


@pytest.fixture(params=DOORS)
def rows(request, cli):
    """Asks each interface in turn, for a list of dictionaries."""
    return lambda db, *arguments, **options: request.param(db, cli).rows(*arguments, **options)


@pytest.fixture
def ask(rows):
    """Gives a list as 'C 1.0407, E popular'."""

    def shown(row):
        score = row.get("score", row.get("similarity"))
        return f"{row['item_id']} " + (row["source"] if score is None else f"{score:.4f}")

    return lambda *arguments, **options: ", ".join(map(shown, rows(*arguments, **options)))


@pytest.fixture
def logged(tmp_path):
    """Makes a database from lines such as 'ann mug view', under the column names given."""

    def make(columns, lines, **settings):
        db = cfdb.connect(tmp_path / "logged.duckdb")
        db.load(pd.DataFrame([line.split() for line in lines], columns=columns.split()))
        db.refresh(**settings)
        return db

    return make
