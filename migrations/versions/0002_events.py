"""Events, baskets, and models that know of time, tasks and content."""

from pathlib import Path

from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    for step in sorted((Path(__file__).parents[1] / revision).glob("*.sql")):
        op.get_bind().exec_driver_sql(step.read_text(encoding="utf-8"))
