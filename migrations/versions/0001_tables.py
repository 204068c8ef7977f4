"""The first format: ratings, the catalogue, models and stored lists."""

from alembic import op

revision = "0001"
down_revision = None

# No keys or indexes: they would triple a load's time, and sorted rows prune scans as well.
# Compressing similarities saves a tenth of the space, and doubles the time of a scan.
TABLES = {
    "cfdb_info": "feedback VARCHAR, erasures BIGINT, is_copy BOOLEAN",
    "ratings": """
        user_id VARCHAR NOT NULL, item_id VARCHAR NOT NULL,
        rating DOUBLE CHECK (abs(rating) <= 1e15),
        rated_at TIMESTAMP DEFAULT make_timestamp(epoch_us(now()))""",
    "items": "item_id VARCHAR, title VARCHAR",
    "cfdb_models": """
        model_id INTEGER, model VARCHAR, "by" VARCHAR, metric VARCHAR, k BIGINT,
        min_overlap BIGINT, shrink DOUBLE, weight VARCHAR, neutral DOUBLE, via VARCHAR,
        rank_by VARCHAR, baseline VARCHAR, damping DOUBLE, predict_k BIGINT,
        parameters MAP(VARCHAR, DOUBLE), named VARCHAR, predicts BOOLEAN, global_mean DOUBLE,
        lowest DOUBLE, highest DOUBLE, neighbors BIGINT, fingerprint VARCHAR, built_at TIMESTAMP""",
    "cfdb_ids": """
        model_id INTEGER, kind VARCHAR, code INTEGER, id VARCHAR, seen_by INTEGER, bias DOUBLE""",
    "cfdb_links": """
        model_id INTEGER, owner INTEGER, neighbor INTEGER, rank INTEGER,
        similarity FLOAT USING COMPRESSION uncompressed, overlap INTEGER""",
    "cfdb_stored": """
        model VARCHAR, user_id VARCHAR, rank BIGINT, item_id VARCHAR, score DOUBLE,
        source VARCHAR, stored_at TIMESTAMP""",
}


def upgrade() -> None:
    for name, columns in TABLES.items():
        op.execute(f"CREATE TABLE {name} ({columns})")
    op.execute("INSERT INTO cfdb_info VALUES (NULL, 0, false)")
