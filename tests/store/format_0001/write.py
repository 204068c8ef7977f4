"""Writes the files in this folder. Run it with cfdb 0.1 (commit fcc9006) on the import path."""

import json
import lzma
import random
import tempfile
from pathlib import Path

import pandas as pd

import cfdb

QUESTIONS = [
    "SELECT rank, item_id, score, source FROM recommend('u3')",
    "SELECT rank, item_id, score, source FROM recommend('u3', model := 'peers')",
    "SELECT rank, item_id, score, source FROM recommend('u4', model := 'direct')",
    "SELECT rank, item_id, score, source FROM recommend('nobody', n := 3)",
    "SELECT rank, item_id, score, source FROM recommend_for_items(['i1', 'i2'])",
    "SELECT rank, item_id, similarity, overlap FROM similar_items('i1')",
    "SELECT rank, user_id, similarity, overlap FROM similar_users('u1', model := 'peers')",
    "SELECT user_id, rank, item_id, score FROM recommendations WHERE user_id < 'u11' ORDER BY ALL",
    "SELECT model, id, neighbor_id, rank FROM neighbors WHERE id IN ('i2', 'u2') ORDER BY ALL",
    'SELECT model, "by", metric, k, via, shrink FROM models ORDER BY model',
    "SELECT model, ratings, users, items, catalogue FROM status ORDER BY model",
]
PREDICTION = "SELECT prediction, support FROM predict('u3', 'i1')"


def write(value: str, folder: Path) -> None:
    rng = random.Random(1)
    rows = [
        (f"u{user}", f"i{item}", rng.randint(1, 5), 1_600_000_000 + rng.randrange(10**7))
        for user in range(30)
        for item in rng.sample(range(20), 6)
    ]
    db = cfdb.connect(folder / f"{value}.duckdb")
    db.load(pd.DataFrame(rows, columns=["user", "item", value, "timestamp"]))
    items = [(f"i{item}", f"Item {item}", item != 7) for item in range(20)]
    db.load_items(pd.DataFrame(items, columns=["item", "title", "available"]))
    db.refresh(k=8)
    db.refresh("peers", by="user", k=5)
    db.refresh("direct", metric="jaccard", via="history")
    db.store_recommendations(n=3)
    questions = [*QUESTIONS, PREDICTION] if value == "rating" else QUESTIONS
    answers = (db.sql(query).to_json(orient="values") for query in questions)
    lines = (f"{json.dumps(query)}: {rows}" for query, rows in zip(questions, answers, strict=True))
    here = Path(__file__).parent
    (here / f"{value}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    (here / f"{value}.duckdb.xz").write_bytes(lzma.compress(db.path.read_bytes()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for column in ("rating", "quantity"):
            write(column, Path(scratch))
