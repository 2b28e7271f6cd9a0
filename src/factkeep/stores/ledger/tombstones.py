"""Marks: fingerprints of what must not come back, which unlike the ledger's other digests can go with an export.

Those digests are keyed, and mean nothing to another ledger. A mark is a plain hash, and is stored enciphered.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from hashlib import blake2b
from typing import NewType

from sqlalchemy import bindparam, insert, select, update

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
_SOME = _ALL.where(database.among(imports.c.identity))


def of(*parts: str | float | None) -> Tombstone:
    return Tombstone(blake2b(ascii(parts).encode(), digest_size=TOMBSTONE_BYTES).digest())


def of_item(item: Item) -> Tombstone:
    """Other words under the same id, or the same fact told again later, are another item."""
    if isinstance(item, Message):
        return of("message", item.thread_id, item.source_id, item.text)
    return of("version", item.author, item.text, item.recorded_at.timestamp(), item.retired)


def of_revision(note: Note) -> Tombstone:
    return of("revision", note.path, note.at.timestamp())


def of_rejection(version: Version) -> Tombstone:
    return of("rejection", version.author, version.gist)


def among(reader: Reader, marks: Iterable[Tombstone]) -> set[Tombstone]:
    """Those that the owner has."""
    asked = list(marks)
    stored = dict(zip(_ciphered(reader, asked), asked, strict=True))
    return {stored[bytes(row.identity)] for row in reader.rows_in(_SOME, stored)}


def listed(reader: Reader) -> list[Tombstone]:
    return sorted(map(Tombstone, _ciphered(reader, [row.identity for row in reader.rows(_ALL)], back=True)))


def add(tx: Transaction, marks: Iterable[Tombstone]) -> None:
    given = set(marks)
    if new := _ciphered(tx, given - among(tx, given)):
        tx.connection.execute(insert(imports), [{"owner": tx.owner.key, "identity": one} for one in new])


def recognise(tx: Transaction, drafts: Sequence[Item]) -> None:
    """Has this ledger refuse the drafts that were rejected or forgotten in the one that the owner came from."""
    by_mark = {
        of_item(draft) if isinstance(draft, Message) else of_rejection(draft): draft
        for draft in drafts
        if isinstance(draft, Version) or draft.origin in ("user", "assistant")
    }
    found = among(tx, by_mark)
    for draft in (draft for mark, draft in by_mark.items() if mark in found):
        if isinstance(draft, Version):
            tx.reject(draft)
        elif not (known := tx.known([draft])[0]):
            tx.insert_removed([replace(draft, key=tx.new_key())])
        elif not known.same_text:
            # It came with its forgotten words blanked, so the whole text would pass for an edit.
            row = update(items).where(items.c.owner == tx.owner.key, items.c.key == known.key)
            tx.connection.execute(row.values(content=tx.codec.digest(draft.text)))


def _ciphered(reader: Reader, blocks: Collection[bytes], *, back: bool = False) -> list[bytes]:
    if not blocks:
        return []
    from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

    # Each block is a hash of its own, and has to encipher the same way each time to be looked up.
    cipher = Cipher(algorithms.AES(reader.codec.digest("marks")), modes.ECB())
    return list(map((cipher.decryptor() if back else cipher.encryptor()).update, blocks))
