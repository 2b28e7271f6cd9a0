"""Turns any format's records into drafts, and hands them to the gate a batch at a time."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import accumulate

from factkeep.domain.errors import InvalidInputError
from factkeep.domain.inputs import checked_id, clean_metadata, clean_text, statement
from factkeep.domain.items import Entity, Link, Message, Version
from factkeep.domain.notes import Note, checked_path
from factkeep.domain.scope import Place
from factkeep.gate.drafts import NEW
from factkeep.gate.imports.filer import Filer
from factkeep.gate.imports.importer import WRITER, Chain, Importer
from factkeep.interchange.records import Caveat, Chat, Page, Record, Skipped, Statement

# A batch is one transaction, during which a running app's writes wait.
BATCH_RECORDS = 500
BATCH_CHARS = 1_000_000
_TITLE_CHARS = 200
_UNSTORABLE = "records with no text, or past a limit"


class Writer:
    def __init__(self, importer: Importer, format: str) -> None:
        self._importer = importer
        self._report = importer.report
        self._filer = Filer(importer)
        self._origin = {"imported_from": format}
        self._now = datetime.now(UTC)
        self._threads: list[list[Message]] = []
        self._chains: list[Chain] = []
        self._pages: list[Note] = []
        self._records = self._chars = 0

    def write(self, records: Iterable[Record]) -> None:
        for record in records:
            match record:
                case Skipped(why, where):
                    self._report.skip(why, where)
                case Caveat(text):
                    self._report.warnings += [] if text in self._report.warnings else [text]
                case Chat():
                    self._chat(record)
                case _:
                    self._single(record)
        self._flush()

    def _chat(self, chat: Chat) -> None:
        fresh = True
        for draft in self._messages(chat):
            if fresh or not self._threads:
                self._threads.append([])
            fresh = False
            self._threads[-1].append(draft)
            self._taken(draft.text)

    def _messages(self, chat: Chat) -> Iterator[Message]:
        title = {"title": clean_text(chat.title[:_TITLE_CHARS])} if chat.title else {}
        metadata = self._origin | title
        # A message with no time takes that of the one before it.
        first = next((said.at for said in chat.messages if said.at), None) or chat.at or self._now
        times = accumulate((said.at for said in chat.messages), lambda before, at: at or before, initial=first)
        next(times)
        seen: set[str] = set()
        for said, at in zip(chat.messages, times, strict=True):
            try:
                ids = checked_id(said.id, "its id"), checked_id(chat.thread_id, "its thread's id")
                text = statement(said.text)
            except InvalidInputError:
                self._report.skip(_UNSTORABLE, f"{chat.thread_id:.80}, message {said.id:.80}")
                continue
            if said.id not in seen:
                seen.add(said.id)
                yield Message(NEW, text, at or first, said.origin, *ids, metadata=metadata, tainted=said.tainted)

    def _single(self, record: Statement | Page) -> None:
        try:
            if isinstance(record, Page):
                text = clean_text(f"|{record.text}|")[1:-1]
                user = self._importer.scope.user_id
                self._pages.append(Note(checked_path(record.path), text, NEW, record.at or self._now, user))
            else:
                wordings = [*(old for old in record.replaces if old.text.strip()), record]
                self._chains.append(Chain(list(map(self._version, wordings)), [one.at for one in wordings]))
        except InvalidInputError:
            self._report.skip(_UNSTORABLE, f"{record.path if isinstance(record, Page) else record.where:.200}")
        else:
            self._taken(record.text)

    def _version(self, given: Statement) -> Version:
        at = given.at or min(self._now, given.expires or self._now)
        return Version(
            NEW,
            NEW,
            statement(given.text),
            at,
            self._now,
            expires=given.expires,
            author=checked_id(given.author, "author"),
            writer=WRITER,
            firmness=given.firmness,
            place=Place(given.agent_id and checked_id(given.agent_id, "agent_id")),
            metadata=clean_metadata({**given.metadata, **self._origin}),
            entities=tuple(Entity(clean_text(name), kind and clean_text(kind)) for name, kind, _ in given.entities),
            links=tuple(Link(*map(clean_text, link)) for link in given.links),
        )

    def _taken(self, text: str) -> None:
        self._records += 1
        self._chars += len(text)
        if self._records >= BATCH_RECORDS or self._chars >= BATCH_CHARS:
            self._flush()

    def _flush(self) -> None:
        self._importer.threads(self._threads)
        self._importer.facts(self._chains)
        self._filer.pages(self._pages)
        self._threads, self._chains, self._pages = [], [], []
        self._records = self._chars = 0
