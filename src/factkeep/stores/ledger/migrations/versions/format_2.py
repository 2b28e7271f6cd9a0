"""Format 2: a message may have the fields `given` and `edited_at`, which a reader of format 1 would fail on.

Old records are valid as they are. Locks in Postgres become leases. Each large owner is queued to have a catalog
stored. A fact's versions are indexed in the order they were true. Waiting reviews are listed in `sources`.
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
    op.create_table(
        "factkeep_catalogs",
        sa.Column("owner", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("version", sa.BigInteger, nullable=False),
        sa.Column("body", sa.LargeBinary, nullable=False),
    )
    op.drop_index("factkeep_items_fact")
    op.create_index("factkeep_items_fact", "factkeep_items", ["owner", "fact", "at", "key"])
    if op.get_bind().dialect.name == "postgresql":
        # Unpacking a compressed one would take longer than sending it.
        op.execute("ALTER TABLE factkeep_catalogs ALTER COLUMN body SET STORAGE EXTERNAL")
    op.execute(
        "INSERT INTO factkeep_jobs (kind, owner, item, due, attempts) "
        "SELECT 'catalog', key, size, 0, 0 FROM factkeep_owners WHERE size >= 128"
    )
    op.execute("INSERT INTO factkeep_sources (owner, source, item) SELECT owner, 0, key FROM factkeep_reviews")
