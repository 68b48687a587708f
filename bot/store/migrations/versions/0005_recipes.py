"""The recipe that was approved for each repository."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "recipes",
        sa.Column("repo", sa.String(), primary_key=True),
        sa.Column("recipe", sa.JSON(none_as_null=True)),
        sa.Column("run_id", sa.String()),
        sa.Column("withdrawals", sa.Integer(), nullable=False),
    )
