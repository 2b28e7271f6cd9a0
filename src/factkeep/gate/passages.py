"""Keeps the searchable parts of a note or document in step with its text, embedding only what is new."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import PurePosixPath

from factkeep.domain.items import Message, Origin
from factkeep.domain.scope import GENERAL, Place
from factkeep.domain.sections import MARKDOWN, Section
from factkeep.stores.ledger.reader import Reader
from factkeep.stores.ledger.transaction import Transaction


def drafted(
    origin: Origin, path: str, sections: Sequence[Section], at: datetime, place: Place = GENERAL
) -> list[Message]:
    """A file's sections as items. Each opens with the file's name and its headings, which often name its subject."""
    file = PurePosixPath(path)
    name = file.stem if file.suffix.lower() in MARKDOWN else file.name
    drafts = []
    for text, heading, line, last_line in sections:
        title = heading if heading.partition(" > ")[0].casefold() == name.casefold() else f"{name} > {heading}"
        drafts.append(
            Message(
                key=0,
                text=f"{title.removesuffix(' > ')}\n{text}".strip(),
                at=at,
                origin=origin,
                source_id=f"{path}:{line}",
                thread_id=_thread(origin, path, place),
                place=place,
                metadata={"path": path, "heading": heading, "line": line, "last_line": last_line},
            )
        )
    return drafts


def stored(reader: Reader, origin: Origin, path: str, place: Place = GENERAL) -> list[Message]:
    return [item for item in reader.thread(_thread(origin, path, place), since=0, limit=None) if item.origin == origin]


def unseen(old: Sequence[Message], new: Sequence[Message]) -> list[Message]:
    """The drafts that need a vector."""
    known = {item.text for item in old}
    return [draft for draft in new if draft.text not in known]


def exchange(ledger: Transaction, old: Sequence[Message], new: Sequence[Message]) -> bool:
    """Puts `new` in the place of `old`, and says whether they differ. An unchanged part keeps its id and date."""
    spare: dict[str, list[Message]] = defaultdict(list)
    for item in sorted(old, key=lambda item: -item.metadata.get("line", 0)):
        spare[item.text].append(item)
    added, moved = [], False
    for draft in new:
        if not spare[draft.text]:
            added.append(replace(draft, key=ledger.new_key()))
        elif (same := spare[draft.text].pop()) != (placed := replace(draft, key=same.key, at=same.at)):
            ledger.replace(same, placed)
            moved = True
    gone = [item for items in spare.values() for item in items]
    ledger.remove(gone)
    ledger.insert(added)
    return bool(moved or added or gone)


def _thread(origin: Origin, path: str, place: Place) -> str:
    """A copy in another project is another thread, so that forgetting one leaves the other whole."""
    return f"{origin}:{path}" if place == GENERAL else f"{origin}:{path} {tuple(place)}"
