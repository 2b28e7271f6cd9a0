"""The trash: copies of what a forget from the chat removed, from which it can be undone until they are purged.

The forget itself is a real one, so nothing else has to know about the trash. Each entry is one bookmark.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any, TypedDict

from factkeep.domain.items import Item, Message, Version
from factkeep.domain.notes import SYSTEM, Write
from factkeep.domain.results import Receipt
from factkeep.facts.forgotten_words import BOOKMARK_PREFIXES
from factkeep.facts.versions import rechain
from factkeep.notes.writes import Filing, load_filings, save_filings, store_changes
from factkeep.stores.ledger import notes, rows, tombstones
from factkeep.stores.ledger.jobs import EMBED
from factkeep.stores.ledger.transaction import Transaction

PREFIX = "trash."


class _Entry(TypedDict):
    until: str
    items: list[tuple[Any, Any]]
    """Each item as it was, and as the forget left it, or None if it was removed."""
    reviews: list[tuple[Any, str]]
    jobs: list[tuple[str, int]]
    notes: dict[str, tuple[str, str]]
    """By path, the text before and after."""
    filings: list[Any]
    watches: dict[str, tuple[int, int]]
    """For each bookmark of `forgotten_words` that grew, how long it was and is."""


@contextmanager
def keeping_copies(tx: Transaction, hours: float) -> Iterator[None]:
    """Puts all that the block removes in the trash, as one entry."""
    if not hours:
        yield
        return
    reviews, jobs, filings, watches = tx.pending_reviews(), tx.queued(), load_filings(tx), _watch_lengths(tx)
    texts = _note_texts(tx, {filing.path for filing in filings})
    tx.overwritten.clear()
    yield
    before = {key: item for key, item in tx.overwritten.items() if isinstance(item, Version) or item.origin != "note"}
    after, texts_after, still_held, still_filed = (
        tx.items(before),
        _note_texts(tx, set(texts)),
        {held.version.key for held in tx.pending_reviews()},
        load_filings(tx),
    )
    entry = _Entry(
        until=(tx.owner.now + timedelta(hours=hours)).isoformat(),
        items=[
            (rows.to_dict(item), rows.to_dict(after[key]) if key in after else None) for key, item in before.items()
        ],
        reviews=[(rows.to_dict(held.version), held.why) for held in reviews if held.version.key not in still_held],
        jobs=[(kind, key) for kind, key in jobs if kind != EMBED and key in before and key not in after],
        notes={
            path: (text, texts_after.get(path, "")) for path, text in texts.items() if texts_after.get(path) != text
        },
        filings=[list(filing) for filing in filings if filing not in still_filed],
        watches={name: (watches.get(name, 0), n) for name, n in _watch_lengths(tx).items() if n != watches.get(name)},
    )
    if entry["items"] or entry["reviews"] or entry["notes"]:
        tx.set_bookmark(f"{PREFIX}{tx.new_key():019}", entry)


def restore_latest(tx: Transaction, user_id: str) -> Receipt:
    """Undoes the latest forget that is still in the trash."""
    purge_expired(tx)
    if not (entries := _entries(tx)):
        return Receipt()
    name, entry = entries.popitem()
    tx.set_bookmark(name, None)

    # What has changed again since the forget stays as it is now.
    pairs = [(rows.from_dict(before), after and rows.from_dict(after)) for before, after in entry["items"]]
    current = tx.items([before.key for before, _ in pairs])
    restored = [before for before, after in pairs if current.get(before.key) == after]
    for item in restored:
        tx.replace(current.get(item.key), item)
    facts = {item.fact for item in restored if isinstance(item, Version)}
    for fact in facts:
        rechain(tx, fact)
    tombstones.remove(tx, map(tombstones.of_item, restored))
    for kind, key in entry["jobs"]:
        tx.dequeue(kind, [key])
        tx.enqueue(kind, [key])
    for version, why in entry["reviews"]:
        tx.add_review(rows.review_from(version, why))
    for watch, (start, end) in entry["watches"].items():
        watched = tx.bookmark(watch) or []
        tx.set_bookmark(watch, (watched[:start] + watched[end:]) or None)
    _restore_notes(tx, user_id, entry)
    return Receipt(facts=len(facts), messages=sum(isinstance(item, Message) for item in restored))


def purge(tx: Transaction, goes: Callable[[Item], bool]) -> list[Item]:
    """Purges each entry that has an item which `goes`, and returns all that those entries held."""
    purged: list[Item] = []
    for name, entry in _entries(tx).items():
        items = [rows.from_dict(item) for item, _ in (*entry["items"], *entry["reviews"])]
        if not items or any(map(goes, items)):
            tx.set_bookmark(name, None)
            purged += items
    return purged


def purge_expired(tx: Transaction) -> bool:
    """Returns whether there was anything to purge."""
    expired = [name for name, entry in _entries(tx).items() if datetime.fromisoformat(entry["until"]) <= tx.owner.now]
    for name in expired:
        tx.set_bookmark(name, None)
    return bool(expired)


def _entries(tx: Transaction) -> dict[str, _Entry]:
    return tx.bookmarks_under(PREFIX)


def _watch_lengths(tx: Transaction) -> dict[str, int]:
    return {name: len(value) for prefix in BOOKMARK_PREFIXES for name, value in tx.bookmarks_under(prefix).items()}


def _note_texts(tx: Transaction, paths: set[str]) -> Mapping[str, str]:
    """The core blocks and the notes at `paths`, which are all that a forget from the chat can cut."""
    return {note.path: note.text for note in (*notes.listed(tx, SYSTEM), *notes.current(tx, paths).values())}


def _restore_notes(tx: Transaction, user_id: str, entry: _Entry) -> None:
    """A note that has been edited since gets the lines that it lost at its end."""
    writes = []
    for path, note in notes.current(tx, entry["notes"]).items():
        before, after = entry["notes"][path]
        lost = [line for line in before.splitlines() if line not in {*after.splitlines(), *note.text.splitlines()}]
        writes.append(
            Write(path, before if note.text == after else "\n".join([note.text.rstrip("\n"), *lost, ""]), None)
        )
    if writes:
        store_changes(tx, writes, author=user_id, writer="undo", reason="Undo a forget")
        save_filings(tx, [*load_filings(tx), *(Filing(*filing) for filing in entry["filings"])])
