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

Mark = NewType("Mark", bytes)

MARK_BYTES = 16
"""One block of the cipher."""

_ALL = select(imports.c.identity).where(imports.c.owner == bindparam("owner"))
_SOME = _ALL.where(database.among(imports.c.identity))


def of(*parts: str | float | None) -> Mark:
    return Mark(blake2b(ascii(parts).encode(), digest_size=MARK_BYTES).digest())


def of_item(item: Item) -> Mark:
    """Other words under the same id, or the same fact told again later, are another item."""
    if isinstance(item, Message):
        return of("message", item.thread_id, item.source_id, item.text)
    return of("version", item.author, item.text, item.recorded_at.timestamp(), item.retired)


def of_revision(note: Note) -> Mark:
    return of("revision", note.path, note.at.timestamp())


def of_rejection(version: Version) -> Mark:
    return of("rejection", version.author, version.gist)


def among(reader: Reader, marks: Iterable[Mark]) -> set[Mark]:
    """Those that the owner has."""
    asked = list(marks)
    stored = dict(zip(_ciphered(reader, asked), asked, strict=True))
    return {stored[bytes(row.identity)] for row in reader.rows_in(_SOME, stored)}


def listed(reader: Reader) -> list[Mark]:
    return sorted(map(Mark, _ciphered(reader, [row.identity for row in reader.rows(_ALL)], back=True)))


def add(ledger: Transaction, marks: Iterable[Mark]) -> None:
    given = set(marks)
    if new := _ciphered(ledger, given - among(ledger, given)):
        ledger.connection.execute(insert(imports), [{"owner": ledger.owner.key, "identity": one} for one in new])


def recognise(ledger: Transaction, drafts: Sequence[Item]) -> None:
    """Has this ledger refuse the drafts that were rejected or forgotten in the one that the owner came from."""
    by_mark = {
        of_item(draft) if isinstance(draft, Message) else of_rejection(draft): draft
        for draft in drafts
        if isinstance(draft, Version) or draft.origin in ("user", "assistant")
    }
    found = among(ledger, by_mark)
    for draft in (draft for mark, draft in by_mark.items() if mark in found):
        if isinstance(draft, Version):
            ledger.reject(draft)
        elif not (known := ledger.known([draft])[0]):
            ledger.insert_removed([replace(draft, key=ledger.new_key())])
        elif not known.same_text:
            # It came with its forgotten words blanked, so the whole text would pass for an edit.
            row = update(items).where(items.c.owner == ledger.owner.key, items.c.key == known.key)
            ledger.connection.execute(row.values(content=ledger.codec.digest(draft.text)))


def _ciphered(reader: Reader, blocks: Collection[bytes], *, back: bool = False) -> list[bytes]:
    if not blocks:
        return []
    from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

    # Each block is a hash of its own, and has to encipher the same way each time to be looked up.
    cipher = Cipher(algorithms.AES(reader.codec.digest("marks")), modes.ECB())
    return list(map((cipher.decryptor() if back else cipher.encryptor()).update, blocks))
