"""Alembic's entry point. cfdb.store.schema hands it a connection to a copy of the file."""

from alembic import context

context.configure(connection=context.config.attributes["connection"])
with context.begin_transaction():
    context.run_migrations()
