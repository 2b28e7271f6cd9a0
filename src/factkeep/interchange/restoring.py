"""Reads one of our own exports back: the user's memory, what they shared, and what their apps stored."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from typing import Any, get_args

from factkeep.domain.errors import ConflictError
from factkeep.domain.items import Consent, Held
from factkeep.domain.notes import Note
from factkeep.domain.progress import Progress
from factkeep.gate.filings import Filing
from factkeep.gate.imports.importer import Importer
from factkeep.gate.imports.notes import NoteImporter
from factkeep.gate.imports.restorer import Entry, Restorer, Stored
from factkeep.interchange.files import File
from factkeep.interchange.formats import own
from factkeep.interchange.records import batches
from factkeep.memory import Memory
from factkeep.stores.ledger import marks
from factkeep.stores.ledger.documents import Document, Documents


def restore(memory: Memory, importer: Importer, file: File, progress: Progress) -> None:
    lines = own.read(file)
    header = next(lines)
    assert isinstance(header, own.Header)
    for _ in lines:
        progress("Checking", file.position, file.size)
    # First, since a running app extracts as the messages arrive. Memory that is off would refuse them.
    _tighten(importer, "ask_always" if header.consent == "off" else header.consent)

    restorer, notes = Restorer(importer), NoteImporter(importer)
    rest: defaultdict[type, list[Any]] = defaultdict(list)
    again: Iterator[Any] = own.read(file)
    for kind, run in groupby(again, key=lambda line: Stored if isinstance(line, Entry) else type(line)):
        for batch in batches(run, _text):
            if kind is Stored:
                restorer.entries(batch)
            elif kind is Note:
                notes.revisions(batch)
            else:
                rest[kind] += batch
            progress("Importing", file.position, file.size)
    restorer.link()
    restorer.reviews(rest[Held])
    restorer.filings(rest[Filing])

    if header.user == importer.scope.user_id:
        for space, shared in groupby(rest[own.Shared], key=lambda one: one.space):
            _share(memory, importer, space, list(shared))
        _store_items(memory, importer, rest[own.StoreItem], restorer.facts)
    else:
        for _ in rest[own.Shared] + rest[own.StoreItem]:
            importer.report.skip("shared facts and store items, which only their own user gets back", header.user)

    if not importer.terms.dry_run:
        private = [thread_id for (thread_id,) in rest[own.Private] if importer.claim(thread_id)]
        with importer.writing() as ledger:
            for thread_id in private:
                ledger.make_private(thread_id)
            # Last, since what was forgotten once and then said again is in the export as well as marked.
            marks.add(ledger, (marks.Mark(bytes.fromhex(line.hash)) for line in rest[own.Marked]))
    _tighten(importer, header.consent)


def _text(line: Any) -> str:
    return getattr(line.message if isinstance(line, Stored) else line, "text", "")


def _tighten(importer: Importer, consent: Consent) -> None:
    """An old export must not undo a stricter choice."""
    if not importer.terms.dry_run:
        with importer.writing() as ledger:
            ledger.set_consent(max(consent, ledger.owner.consent, key=get_args(Consent).index))


def _share(memory: Memory, importer: Importer, space: str, shared: Sequence[own.Shared]) -> None:
    """A file grants no access: the user must be able to write in the space, or to make it."""
    scope, report = replace(importer.scope, space=space), importer.report
    if shared[0].admin and not memory.ledger.owner(scope.owner):
        if importer.terms.dry_run:
            report.facts += len(shared)
            report.cost.add_embedding([one.version for one in shared])
            return
        with suppress(ConflictError):
            memory.spaces.create(space, user_id=scope.user_id)
    if memory.spaces.joined(user_id=scope.user_id).get(space) not in ("write", "admin"):
        for _ in shared:
            report.skip("facts for a shared space that the user cannot write in (join it, and import again)", space)
        return
    restorer = Restorer(Importer(memory.gate, memory.ledger, scope, importer.terms, report))
    facts = (replace(own.bare(one.version), key=n, fact=n, author=scope.user_id) for n, one in enumerate(shared, 1))
    for batch in batches(facts, lambda version: version.text):
        restorer.entries(batch)


def _store_items(memory: Memory, importer: Importer, items: Sequence[own.StoreItem], facts: Mapping[int, int]) -> None:
    if not items:
        return
    # It loads LangGraph.
    from factkeep.graph.facts import user_of

    user_id, dry_run = importer.scope.user_id, importer.terms.dry_run
    documents, owner = Documents(memory.ledger), memory.ledger.owner(user_id)
    for item in items:
        if user_of(item.namespace[:2]) not in (None, user_id):
            importer.report.skip("store items in another user's namespace", ".".join(item.namespace))
        # A dry run gives no keys. In any other, a fact that has none was forgotten here.
        elif documents.get(item.namespace, item.key) or (item.fact and item.fact not in facts and not dry_run):
            importer.report.known += 1
        else:
            importer.report.items += 1
            if owner and not dry_run:
                fact_id = owner.id_of(facts[item.fact]) if item.fact else None
                document = Document(item.namespace, item.key, item.value, item.created_at, item.updated_at, fact_id)
                documents.store(document, user_id)
