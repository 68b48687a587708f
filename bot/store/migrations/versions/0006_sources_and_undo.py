"""What a thread has read, the issue that it fixes, the card that a run undoes, and alternative permits."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "sources",
        *(
            sa.Column(name, sa.String(), primary_key=True)
            for name in ("thread_id", "kind", "place", "author")
        ),
        sa.Column("read_at", sa.Double(), nullable=False),
    )
    op.add_column("threads", sa.Column("fixes", sa.Integer()))
    op.add_column("runs", sa.Column("undoes", sa.String()))
    op.add_column(
        "permits", sa.Column("alternative", sa.Boolean(), nullable=False, server_default=sa.false())
    )
