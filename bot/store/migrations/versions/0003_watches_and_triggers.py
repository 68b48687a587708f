"""Watched pull requests, and the state of the operator's triggers."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "watches",
        sa.Column("thread_id", sa.String(), primary_key=True),
        sa.Column("owner", sa.String(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("url", sa.String(), nullable=False),
        sa.Column("seen", sa.JSON(), nullable=False),
        sa.Column("rounds", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("changed_at", sa.Double(), nullable=False),
        sa.Column("looked_at", sa.Double(), nullable=False),
        sa.Column("ended_at", sa.Double(), index=True),
    )
    op.create_table(
        "triggers",
        sa.Column("name", sa.String(), primary_key=True),
        sa.Column("definition", sa.String(), nullable=False),
        sa.Column("active_since", sa.Double(), nullable=False),
        sa.Column("paused_because", sa.JSON(), nullable=False),
    )
    op.create_table(
        "firings",
        sa.Column("key", sa.String(), primary_key=True),
        sa.Column("trigger", sa.String(), nullable=False),
        sa.Column("outcome", sa.String(), nullable=False),
        sa.Column("thread_id", sa.String()),
        sa.Column("fingerprint", sa.String(), nullable=False),
        sa.Column("error", sa.JSON(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Index("ix_firings_trigger_at", "trigger", "at"),
    )
