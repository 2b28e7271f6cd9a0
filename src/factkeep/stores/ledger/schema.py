"""The ledger's current tables. They are created by `migrations/`.

Text reaches SQL only through the codec: `ENCRYPTED` columns are encrypted if there is a key, and `DIGEST` columns are
keyed hashes. Times are microseconds since 1970 in UTC.
"""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    and_,
    bindparam,
)

# These two are compared by identity: `change_key` rewrites every column whose type is `ENCRYPTED`.
ENCRYPTED = LargeBinary()
DIGEST = LargeBinary()

metadata = MetaData()

# A single row of settings for the whole ledger.
state = Table(
    "factkeep_state",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    # The codec's secrets, under the encryption key if there is one.
    Column("salt", LargeBinary, nullable=False),
    Column("embedder", Integer, nullable=False),
    Column("store", String),
    Column("generation", String),
)

# `probe` is the vector of a fixed sentence: the fingerprint that tells two embedders of one width apart.
embedders = Table(
    "factkeep_embedders",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("name", String, nullable=False),
    Column("probe", LargeBinary, nullable=False),
)

# Every write locks its owner's row and raises `version`, so one owner's changes commit in version order.
owners = Table(
    "factkeep_owners",
    metadata,
    Column("key", BigInteger, primary_key=True, autoincrement=False),
    Column("kind", String, nullable=False),
    Column("digest", DIGEST, nullable=False, unique=True),
    Column("name", ENCRYPTED, nullable=False),
    Column("version", BigInteger, nullable=False),
    Column("indexed", BigInteger, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("clock", BigInteger, nullable=False),
    Column("consent", String, nullable=False, server_default="automatic"),
    Column("calls", BigInteger, nullable=False, server_default="0"),
    Column("input_tokens", BigInteger, nullable=False, server_default="0"),
    Column("output_tokens", BigInteger, nullable=False, server_default="0"),
    Column("refused", BigInteger, nullable=False, server_default="0"),
    Column("consolidated", BigInteger, nullable=False, server_default="0"),
)
behind = owners.c.version > owners.c.indexed
Index("factkeep_owners_behind", owners.c.key, sqlite_where=behind, postgresql_where=behind)

# The checkpointer's threads, whose ids are global, and who owns each.
threads = Table(
    "factkeep_threads",
    metadata,
    Column("digest", DIGEST, primary_key=True),
    Column("owner", BigInteger, nullable=False, index=True),
    Column("private", Boolean, nullable=False),
    Column("name", ENCRYPTED, nullable=False),
)

# Messages and versions of facts share a table, so that recall reads an owner in one scan. `key` counts up within an
# owner; `stamp` is the owner's version at the row's last change. A removed item stays as a row with no `body`, so that
# caches and the vector store learn of the removal and a forgotten message cannot be added again.
items = Table(
    "factkeep_items",
    metadata,
    Column("owner", BigInteger, primary_key=True, autoincrement=False),
    Column("key", BigInteger, primary_key=True, autoincrement=False),
    Column("stamp", BigInteger, nullable=False),
    # A message's origin, or "fact".
    Column("kind", String, nullable=False),
    Column("at", BigInteger, nullable=False),
    # Short digests; 0 stands for none.
    Column("thread", BigInteger, nullable=False),
    Column("agent", BigInteger, nullable=False),
    Column("project", BigInteger, nullable=False),
    # Facts only.
    Column("fact", BigInteger),
    Column("until", BigInteger),
    Column("recorded_at", BigInteger),
    Column("retired", Boolean),
    # The deduplication key: a message's thread and caller's id, or a fact's author and normalised text.
    Column("identity", DIGEST),
    # Messages only: the text as it arrived, to tell an edit from a repeat.
    Column("content", DIGEST),
    # The search terms of the visible text; NULL when there is none.
    Column("terms", ENCRYPTED),
    Column("body", ENCRYPTED),
    Index("factkeep_items_stamp", "owner", "stamp"),
    Index("factkeep_items_thread", "owner", "thread", "key"),
    Index("factkeep_items_identity", "owner", "identity"),
    Index("factkeep_items_fact", "owner", "fact", "at", "key"),
)

# The vectors of an item's visible text, as int8 rows packed by `Embedder.embed`. Two embedders coexist during a
# reindex.
vectors = Table(
    "factkeep_vectors",
    metadata,
    Column("owner", BigInteger, primary_key=True, autoincrement=False),
    Column("embedder", Integer, primary_key=True, autoincrement=False),
    Column("item", BigInteger, primary_key=True, autoincrement=False),
    Column("data", LargeBinary, nullable=False),
)
VECTOR_OF_ITEM = and_(
    vectors.c.owner == items.c.owner, vectors.c.item == items.c.key, vectors.c.embedder == bindparam("embedder")
)

# Recall's columns and keyword index for an owner's items, as of the owner's `version`. It is a copy, which spares a
# process the reading of every item. Removing or changing an item's words deletes it, and a job stores it anew.
catalogs = Table(
    "factkeep_catalogs",
    metadata,
    Column("owner", BigInteger, primary_key=True, autoincrement=False),
    Column("version", BigInteger, nullable=False),
    Column("body", ENCRYPTED, nullable=False),
)

# Dependencies between items: a version on its messages and parent facts, and a reply on what was recalled for it.
# A waiting review depends on its messages and on its fact, or for a new fact on a short digest of its words. One from
# format 1 has only `UNKNOWN_SOURCE`, since a migration cannot read encrypted bodies.
UNKNOWN_SOURCE = 0
sources = Table(
    "factkeep_sources",
    metadata,
    Column("owner", BigInteger, primary_key=True, autoincrement=False),
    Column("source", BigInteger, primary_key=True, autoincrement=False),
    Column("item", BigInteger, primary_key=True, autoincrement=False),
    sqlite_with_rowid=False,
)

# `kind` is "embed", "catalog", "extract:" and an extractor's name, "purge" (an erased owner's vectors; `item` is 0), or
# "parked" (imported messages whose extraction nobody has agreed to pay for).
jobs = Table(
    "factkeep_jobs",
    metadata,
    Column("kind", String, primary_key=True),
    Column("owner", BigInteger, primary_key=True, autoincrement=False),
    Column("item", BigInteger, primary_key=True, autoincrement=False),
    Column("due", BigInteger, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("error", ENCRYPTED),
    Index("factkeep_jobs_owner", "owner", "item"),
)

# The review queue: proposed changes that wait for the user's approval.
reviews = Table(
    "factkeep_reviews",
    metadata,
    Column("owner", BigInteger, primary_key=True, autoincrement=False),
    Column("key", BigInteger, primary_key=True, autoincrement=False),
    Column("body", ENCRYPTED, nullable=False),
)

# What a user has rejected, so that it is not proposed again.
rejections = Table(
    "factkeep_rejections",
    metadata,
    Column("owner", BigInteger, primary_key=True, autoincrement=False),
    Column("identity", DIGEST, primary_key=True),
)

# Audit events that cannot be derived from the items. A body holds ids and names, never remembered text.
events = Table(
    "factkeep_events",
    metadata,
    Column("owner", BigInteger, primary_key=True, autoincrement=False),
    Column("key", BigInteger, primary_key=True, autoincrement=False),
    Column("body", ENCRYPTED, nullable=False),
)

# Who may use a shared space, which is the `owner`. A revoked member keeps a row, so that `erase` finds what they wrote.
grants = Table(
    "factkeep_grants",
    metadata,
    Column("owner", BigInteger, primary_key=True, autoincrement=False),
    Column("member", BigInteger, primary_key=True, autoincrement=False, index=True),
    Column("access", String),
)

# Every version of every note. `current` marks the last one of each path, unless that one is a deletion.
notes = Table(
    "factkeep_notes",
    metadata,
    Column("owner", BigInteger, primary_key=True, autoincrement=False),
    Column("key", BigInteger, primary_key=True, autoincrement=False),
    Column("path", DIGEST, nullable=False),
    # The first part of the path, such as "system".
    Column("folder", DIGEST, nullable=False),
    Column("current", Boolean, nullable=False),
    Column("body", ENCRYPTED, nullable=False),
    Index("factkeep_notes_path", "owner", "path"),
    Index("factkeep_notes_folder", "owner", "current", "folder"),
)

# Per-owner state that a feature saves, such as a vault's last sync. `name` is a constant of that feature.
ATTACHMENT = "vault"
bookmarks = Table(
    "factkeep_bookmarks",
    metadata,
    Column("owner", BigInteger, primary_key=True, autoincrement=False),
    Column("name", String, primary_key=True),
    Column("body", ENCRYPTED, nullable=False),
)

# Tombstones (see tombstones.py) of what was forgotten or rejected, and of the facts and notes already imported.
imports = Table(
    "factkeep_imports",
    metadata,
    Column("owner", BigInteger, primary_key=True, autoincrement=False),
    Column("identity", DIGEST, primary_key=True),
)

# What apps put in the LangGraph store. `root` is the first label of the namespace, `path` all of it.
documents = Table(
    "factkeep_documents",
    metadata,
    Column("path", DIGEST, primary_key=True),
    Column("name", DIGEST, primary_key=True),
    Column("root", DIGEST, nullable=False, index=True),
    # The digest of the user whose run wrote it, if one did, so that `erase` finds it.
    Column("user", DIGEST, index=True),
    Column("created_at", BigInteger, nullable=False),
    Column("updated_at", BigInteger, nullable=False),
    Column("address", ENCRYPTED, nullable=False),
    Column("body", ENCRYPTED, nullable=False),
)

# The locks that processes hold in Postgres (see leases.py). They expire by the server's clock.
leases = Table(
    "factkeep_leases",
    metadata,
    Column("name", String, primary_key=True),
    Column("holder", String, nullable=False),
    Column("expires", DateTime(timezone=True), nullable=False),
)

# Work on the data as a whole locks these. It leaves out `leases`, so that its own can be renewed meanwhile.
DATA_TABLES = [table for table in metadata.sorted_tables if table is not leases]
