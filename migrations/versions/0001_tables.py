"""The first format: ratings, the catalogue, models and stored lists."""

from pathlib import Path

from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    tables = Path(__file__).parents[1] / "first_format.sql"
    op.get_bind().exec_driver_sql(tables.read_text(encoding="utf-8"))
