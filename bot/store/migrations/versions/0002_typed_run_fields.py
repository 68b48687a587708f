"""A run's `memo` becomes columns, a run records its origin, and a kept request gets a timer."""

import time

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

# Column, its type, its key in `memo`, and its value if that is missing.
FIELDS = (
    ("origin", sa.String(), "", "mention"),
    ("title", sa.JSON(), "title", ""),
    ("start_tree", sa.String(), "tree", None),
    ("heard", sa.Boolean(), "heard", False),
    ("wording", sa.JSON(none_as_null=True), "publish", None),
    ("publish_deferred", sa.Boolean(), "deferred", False),
    ("card_follows", sa.Boolean(), "then_ask", False),
    ("left_unpublished", sa.Boolean(), "unpublished", False),
    ("published", sa.String(), "published", None),
    ("cause", sa.JSON(), "cause", ""),
)


def upgrade() -> None:
    for name, type, _, _ in FIELDS:
        op.add_column("runs", sa.Column(name, type))
    columns = [sa.column(name, type) for name, type, _, _ in FIELDS]
    runs, database = sa.table("runs", sa.column("id"), sa.column("memo", sa.JSON()), *columns), op.get_bind()
    rows = [
        {"run": id} | {name: memo.get(key, default) for name, _, key, default in FIELDS}
        for id, memo in database.execute(sa.select(runs.c.id, runs.c.memo))
    ]
    if rows:
        database.execute(runs.update().where(runs.c.id == sa.bindparam("run")), rows)
    with op.batch_alter_table("runs") as table:
        table.drop_column("memo")
        for name, _, _, default in FIELDS:
            table.alter_column(name, nullable=default is None)
    # Only its thread's `attend` job starts a request that waits for its author to be linked.
    kept = "SELECT thread_id FROM inbox WHERE state = 'unlinked'"
    database.execute(
        sa.text(f"UPDATE threads SET attend_at = :now WHERE id IN ({kept})"), {"now": time.time()}
    )
