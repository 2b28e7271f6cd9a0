"""Turns another product's records into drafts, and hands them to the gate a batch at a time."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from factkeep.domain.errors import InvalidInputError
from factkeep.domain.inputs import Metadata, checked_id, clean_metadata, clean_text, statement, storable
from factkeep.domain.items import Entity, Link, Message, Version
from factkeep.domain.notes import Note, checked_path
from factkeep.domain.reasoning import without_reasoning
from factkeep.domain.scope import Place
from factkeep.gate.drafts import NEW
from factkeep.gate.imports.importer import WRITER, Chain, Importer
from factkeep.gate.imports.notes import NoteImporter
from factkeep.interchange.records import Caveat, Chat, Page, Record, Skipped, Statement, batches
from factkeep.interchange.retractions import unwanted

_TITLE_CHARS = 200
_UNWANTED = "messages that ask not to be remembered, and their replies"
_UNSTORABLE = "records with no text, or past a limit"


def write(importer: Importer, format: str, records: Iterable[Record]) -> None:
    notes = NoteImporter(importer)
    for batch in batches(_drafts(importer, {"imported_from": format}, records), lambda draft: draft.text):
        importer.messages([draft for draft in batch if isinstance(draft, Message)])
        importer.facts([draft for draft in batch if isinstance(draft, Chain)])
        notes.pages([draft for draft in batch if isinstance(draft, Note)])


def _drafts(importer: Importer, origin: Metadata, records: Iterable[Record]) -> Iterator[Message | Chain | Note]:
    report, now = importer.report, datetime.now(UTC)
    for record in records:
        try:
            match record:
                case Skipped(why, where):
                    report.skip(why, where)
                case Caveat(text):
                    report.warnings += [] if text in report.warnings else [text]
                case Chat(thread_id, live=True) if not importer.claim(thread_id):
                    report.skip("threads of other users", f"thread {thread_id}")
                case Chat():
                    yield from _messages(importer, record, origin, now)
                case Page(where, text, at):
                    yield Note(checked_path(where), storable(text, "text"), NEW, at or now, importer.scope.user_id)
                case Statement(where=where):
                    wordings = [*(old for old in record.replaces if old.text.strip()), record]
                    yield Chain([_version(one, origin, now) for one in wordings], [one.at for one in wordings])
        except InvalidInputError:
            report.skip(_UNSTORABLE, f"{record.thread_id if isinstance(record, Chat) else where:.200}")


def _messages(importer: Importer, chat: Chat, origin: Metadata, now: datetime) -> Iterator[Message]:
    thread_id = checked_id(chat.thread_id, "its id")
    metadata = {**origin, **({"title": clean_text(chat.title[:_TITLE_CHARS])} if chat.title else {})}
    at = next((said.at for said in chat.messages if said.at), None) or chat.at or now
    left_out = unwanted(chat.messages)
    for place, said in enumerate(chat.messages):
        # A message with no time takes that of the one before it.
        at, tainted = said.at or at, said.tainted and said.origin == "assistant"
        if place in left_out:
            importer.report.skip(_UNWANTED, thread_id)
            continue
        try:
            answer = without_reasoning(said.text) if said.origin == "assistant" else said.text
            id, text = checked_id(said.id, "its id"), statement(answer)
        except InvalidInputError:
            importer.report.skip(_UNSTORABLE, f"{thread_id:.80}, message {said.id:.80}")
        else:
            yield Message(NEW, text, at, said.origin, id, thread_id, metadata=metadata, tainted=tainted)


def _version(given: Statement, origin: Metadata, now: datetime) -> Version:
    return Version(
        key=NEW,
        fact=NEW,
        text=statement(given.text),
        at=given.at or min(now, given.expires or now),
        recorded_at=now,
        expires=given.expires,
        author=checked_id(given.author, "author"),
        writer=WRITER,
        firmness=given.firmness,
        place=Place(given.agent_id and checked_id(given.agent_id, "agent_id")),
        metadata=clean_metadata({**given.metadata, **origin}),
        entities=tuple(Entity(clean_text(name), kind and clean_text(kind)) for name, kind, _ in given.entities),
        links=tuple(Link(*map(clean_text, link)) for link in given.links),
    )
