"""Format 2: a message may have the fields `given` and `edited_at`, which a reader of format 1 would fail on.

Old records are valid as they are. Locks in Postgres become leases.
"""

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"


def upgrade() -> None:
    op.drop_table("factkeep_locks")
    op.create_table(
        "factkeep_leases",
        sa.Column("name", sa.String, primary_key=True),
        sa.Column("holder", sa.String, nullable=False),
        sa.Column("expires", sa.DateTime(timezone=True), nullable=False),
    )
