"""Opens the ledger, and hands out readers and transactions for one owner at a time."""

import secrets
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from sqlalchemy import Connection, Row, bindparam, exists, func, select

from factkeep.domain.errors import ConfigurationError
from factkeep.domain.items import Owner
from factkeep.domain.scope import SPACE_MARK
from factkeep.models.embedder import Embedder
from factkeep.settings import Settings
from factkeep.stores.ledger import migrations, rows
from factkeep.stores.ledger.codec import Codec, decoded_key
from factkeep.stores.ledger.database import open_database
from factkeep.stores.ledger.jobs import Jobs
from factkeep.stores.ledger.reader import EVERYONE, Reader
from factkeep.stores.ledger.schema import (
    ATTACHMENT,
    bookmarks,
    embedders,
    grants,
    imports,
    notes,
    owners,
    reviews,
    state,
)
from factkeep.stores.ledger.transaction import Transaction

_OWNER = select(
    *owners.c["key", "version", "indexed", "size", "clock", "consent"],
    select(state.c.embedder).scalar_subquery(),
    select(state.c.salt).scalar_subquery(),
    exists().where(grants.c.member.in_((owners.c.key, EVERYONE))),
    exists().where(bookmarks.c.owner == owners.c.key, bookmarks.c.name == ATTACHMENT),
    select(func.max(notes.c.key)).where(notes.c.owner == owners.c.key).scalar_subquery(),
    exists().where(imports.c.owner == owners.c.key),
    exists().where(reviews.c.owner == owners.c.key),
    exists().where(bookmarks.c.owner == owners.c.key),
).where(owners.c.digest == bindparam("digest"))
_LOCKED_OWNER = _OWNER.with_for_update(of=owners)


class Ledger:
    """The ledger's database. Opening it creates or migrates the tables. Safe to share between threads and processes."""

    def __init__(self, settings: Settings, embedder: Embedder) -> None:
        key = decoded_key(settings.encryption_key.get_secret_value()) if settings.encryption_key else None
        self.db = open_database(settings)
        try:
            migrations.upgrade(self.db)
            self._salt = self._stored_salt(key)
            self.codec = Codec.from_stored(self._salt, key)
        except BaseException:
            self.db.close()
            raise
        self.jobs = Jobs(self.db, self.codec)
        self.written = False
        self._embedder = embedder
        self._checked_embedder: int | None = None

    def owner(self, user_id: str) -> Owner | None:
        with self.db.read() as connection:
            return self._owner(connection, user_id)

    def user_ids(self) -> list[str]:
        names = select(owners.c.name).where(owners.c.kind == "user")
        with self.db.read() as connection:
            return sorted(rows.decode_json(name, self.codec) for name in connection.scalars(names))

    @contextmanager
    def read(self, user_id: str, *, snapshot: bool = False) -> Iterator[Reader]:
        """A reader of one user's data. A user who has stored nothing reads as empty.

        With `snapshot` it sees no later writes, and does not block them.
        """
        with self.db.snapshot() if snapshot else self.db.read() as connection:
            yield Reader(connection, self.codec, self._owner(connection, user_id) or _empty_owner())

    @contextmanager
    def write(
        self, user_id: str, embedded: Mapping[str, bytes] | None = None, *, create: bool = True
    ) -> Iterator[Transaction]:
        """A transaction on one user's data.

        Without `create`, an unknown or erased user reads as empty and is not created.
        """
        if embedded and self._checked_embedder is None:
            self.check_embedder()
        with self.db.write(owner=self.codec.digest("user", user_id)) as connection:
            owner = self.lock_owner(connection, user_id, create=create) or _empty_owner()
            if embedded and owner.key:
                # Another process may have run `factkeep reindex` since.
                self.check_embedder(owner.embedder)
            transaction = Transaction(connection, self.codec, owner, embedded or {})
            yield transaction
            with self.db.last_statements(connection):
                transaction.finish()
        self.written = True

    def lock_owner(self, connection: Connection, user_id: str, *, create: bool) -> Owner | None:
        """Makes this transaction the user's only writer until it ends."""
        digest = self.codec.digest("user", user_id)
        while not (row := connection.execute(_LOCKED_OWNER, {"digest": digest}).first()):
            if not create:
                return None
            new = self.db.insert(owners).values(
                key=1 + secrets.randbelow(2**48 - 1),
                kind="space" if user_id.startswith(SPACE_MARK) else "user",
                digest=digest,
                name=rows.encode_json(user_id, self.codec),
                **dict.fromkeys(("version", "indexed", "size", "clock"), 0),
            )
            connection.execute(new.on_conflict_do_nothing())
        return self._owner_from(row)

    def check_embedder(self, current: int | None = None) -> None:
        """Raises unless the configured embedder made the stored vectors. A new ledger records the first one used."""
        if current is not None and current == self._checked_embedder:
            return
        stored = select(embedders).join(state, state.c.embedder == embedders.c.id)
        with self.db.read() as connection:
            if not (row := connection.execute(stored).first()):
                first = {"id": 1, "name": self._embedder.name, "probe": self._embedder.probe}
                connection.execute(self.db.insert(embedders).values(first).on_conflict_do_nothing())
                row = connection.execute(stored).one()
        if not self._embedder.matches(row.probe):
            raise ConfigurationError(
                f"This data was embedded with {row.name}, but a different embedder ({self._embedder.name}) is "
                "configured. Set `embeddings` to the first, or run `factkeep reindex` to move to the second."
            )
        self._checked_embedder = row.id

    def close(self) -> None:
        self.db.close()

    def _owner(self, connection: Connection, user_id: str) -> Owner | None:
        row = connection.execute(_OWNER, {"digest": self.codec.digest("user", user_id)}).first()
        return self._owner_from(row) if row else None

    def _stored_salt(self, key: bytes | None) -> bytes:
        with self.db.read() as connection:
            while not (stored := connection.scalar(select(state.c.salt))):
                salt = Codec.new(encrypts=bool(key)).to_stored(key)
                connection.execute(self.db.insert(state).values(id=1, salt=salt, embedder=1).on_conflict_do_nothing())
        return bytes(stored)

    def _owner_from(self, row: Row[*tuple[Any, ...]]) -> Owner:
        key, version, indexed, size, clock, consent, embedder, salt, shares, mirrored, revision, *flags = row
        if salt != self._salt:
            raise ConfigurationError("The encryption key of this data was changed. Restart with the new key.")
        now = rows.from_micros(max(time.time_ns() // 1000, clock + 1))
        return Owner(key, version, indexed, size, now, embedder, consent, shares, mirrored, revision or 0, *flags)


def _empty_owner() -> Owner:
    return Owner(key=0, version=0, indexed=0, size=0, now=rows.from_micros(time.time_ns() // 1000), embedder=0)
