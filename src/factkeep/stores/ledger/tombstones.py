"""Tombstones: hashes of forgotten, rejected or already imported things, which stop an import from adding them again.

The ledger's other digests are keyed, so they mean nothing to another ledger. A tombstone is a plain hash, so that it
can go in an export, and is encrypted while it is stored.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from hashlib import blake2b
from typing import NewType

from sqlalchemy import bindparam, delete, insert, select, update

from factkeep.domain.items import Item, Message, Version
from factkeep.domain.notes import Note
from factkeep.stores.ledger import database
from factkeep.stores.ledger.reader import Reader
from factkeep.stores.ledger.schema import imports, items
from factkeep.stores.ledger.transaction import Transaction

Tombstone = NewType("Tombstone", bytes)

TOMBSTONE_BYTES = 16
"""One block of the cipher."""

_ALL = select(imports.c.identity).where(imports.c.owner == bindparam("owner"))
_SOME = _ALL.where(database.in_values(imports.c.identity))


def of(*parts: str | float | None) -> Tombstone:
    return Tombstone(blake2b(ascii(parts).encode(), digest_size=TOMBSTONE_BYTES).digest())


def of_item(item: Item) -> Tombstone:
    """An edited message, or the same fact stated again later, gets a different tombstone."""
    if isinstance(item, Message):
        return of("message", item.thread_id, item.source_id, item.text)
    return of("version", item.author, item.text, item.recorded_at.timestamp(), item.retired)


def of_revision(note: Note) -> Tombstone:
    return of("revision", note.path, note.at.timestamp())


def of_rejection(version: Version) -> Tombstone:
    return of("rejection", version.author, version.gist)


def among(reader: Reader, tombstones: Iterable[Tombstone]) -> set[Tombstone]:
    """Those of the tombstones that the owner has."""
    wanted = list(tombstones)
    stored = dict(zip(_apply_cipher(reader, wanted), wanted, strict=True))
    return {stored[bytes(row.identity)] for row in reader.rows_in(_SOME, stored)}


def listed(reader: Reader) -> list[Tombstone]:
    return sorted(map(Tombstone, _apply_cipher(reader, [row.identity for row in reader.rows(_ALL)], decrypt=True)))


def add(tx: Transaction, tombstones: Iterable[Tombstone]) -> None:
    given = set(tombstones)
    if new := _apply_cipher(tx, given - among(tx, given)):
        tx.connection.execute(insert(imports), [{"owner": tx.owner.key, "identity": one} for one in new])


def remove(tx: Transaction, tombstones: Iterable[Tombstone]) -> None:
    statement = delete(imports).where(imports.c.owner == tx.owner.key, imports.c.identity == bindparam("one"))
    if stored := _apply_cipher(tx, set(tombstones)):
        tx.connection.execute(statement, [{"one": one} for one in stored])


def recognise(tx: Transaction, drafts: Sequence[Item]) -> None:
    """Blocks the drafts that were rejected or forgotten in the ledger that the owner was imported from."""
    by_tombstone = {
        of_item(draft) if isinstance(draft, Message) else of_rejection(draft): draft
        for draft in drafts
        if isinstance(draft, Version) or draft.origin in ("user", "assistant")
    }
    found = among(tx, by_tombstone)
    for draft in (draft for tombstone, draft in by_tombstone.items() if tombstone in found):
        if isinstance(draft, Version):
            tx.reject(draft)
        elif not (known := tx.known([draft])[0]):
            tx.insert_removed([replace(draft, key=tx.new_key())])
        elif not known.same_text:
            # It was imported with its forgotten words blanked. Record the digest of the full text, or that text would
            # look like an edit and bring them back.
            row = update(items).where(items.c.owner == tx.owner.key, items.c.key == known.key)
            tx.connection.execute(row.values(content=tx.codec.digest(draft.text)))


def _apply_cipher(reader: Reader, blocks: Collection[bytes], *, decrypt: bool = False) -> list[bytes]:
    if not blocks:
        return []
    from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

    # ECB is deliberate: each block is a separate hash, and must encrypt the same way every time to be looked up.
    cipher = Cipher(algorithms.AES(reader.codec.digest("marks")), modes.ECB())
    return list(map((cipher.decryptor() if decrypt else cipher.encryptor()).update, blocks))
