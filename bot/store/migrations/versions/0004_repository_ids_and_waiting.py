"""Repositories are known by GitHub's ids, and an inbox item can wait for a service to come back."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("threads", sa.Column("repo_id", sa.BigInteger()))
    op.add_column("inbox", sa.Column("waiting_since", sa.Double()))
    op.create_table(
        "repository_names",
        sa.Column("github_id", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column("name", sa.String(), primary_key=True),
        sa.Column("current", sa.String(), nullable=False),
        sa.Column("seen_at", sa.Double(), nullable=False),
    )
