"""Alembic runs this file, with the connection that `upgrade` gave it."""

from alembic import context

from bot.store.tables import Base

context.configure(
    connection=context.config.attributes["connection"], target_metadata=Base.metadata, render_as_batch=True
)
with context.begin_transaction():
    context.run_migrations()
