"""Brings a user's history in from another product, or from an export of ours."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Literal

from factkeep.domain.errors import InvalidInputError
from factkeep.domain.inputs import (
    Metadata,
    Progress,
    checked_id,
    clean_metadata,
    clean_text,
    fact_text,
    no_progress,
    storable,
)
from factkeep.domain.items import NEW, Entity, Link, Message, Version
from factkeep.domain.notes import Note, checked_path
from factkeep.domain.scope import Place, Scope
from factkeep.interchange import sources
from factkeep.interchange.files import File
from factkeep.interchange.importer import WRITER, FactHistory, Importer, ImportOptions, NoteImporter
from factkeep.interchange.records import (
    Caveat,
    FileRead,
    Record,
    Skipped,
    SourceFact,
    SourceMessage,
    SourceNote,
    SourceThread,
    batches,
)
from factkeep.interchange.report import ImportReport
from factkeep.interchange.restoring import restore
from factkeep.language import LANGUAGE
from factkeep.language.text import terms
from factkeep.memory import Memory
from factkeep.models.reasoning import without_reasoning

_LOCK_STRIPES = 64

_TITLE_CHARS = 200
_UNWANTED = "messages that ask not to be remembered, and their replies"
_UNSTORABLE = "records with no text, or past a limit"


def import_from(
    memory: Memory,
    source: sources.Source,
    *,
    user_id: str,
    space: str | None = None,
    name: str = "the file",
    dry_run: bool = False,
    use_model: bool = False,
    source_user: str | None = None,
    threads: Collection[str] | Literal["all"] = (),
    progress: Progress = no_progress,
) -> ImportReport:
    """Imports a user's history from another product, from LangGraph checkpoints, or from a factkeep export.

    Everything is searchable on return, and extraction follows as it does after `add`. Running it again adds only what
    is new, so it is safe to repeat after a failure.

    In a folder or ZIP, an export's files are found by their names, because other files may be uploads with somebody
    else's words. If one part is damaged, it is reported and the others are imported. A SQLite checkpointer must be
    given by its path.

    Only the user's own messages become facts about them. A request to forget, or not to remember, is left out with the
    exchanges that it names, and removes nothing that is already stored. A note or block replaces another only if that
    one was also imported and has not been edited.

    A factkeep export is checked whole before any of it is stored, and grants no access. A shared fact in it is restored
    only if the user may write in its space, or was its admin and the name is still free.

    Args:
        memory: The memory to import into.
        source: The path of a file, folder or ZIP, the bytes of a file or ZIP, a checkpointer, or the Postgres URL of
            one. The format is detected. Bytes are taken for an upload, and reach nothing outside the user's memory.
        user_id: The user to import it for.
        space: Put the facts, notes and blocks in this shared space. Conversations are skipped, as it holds none.
        name: What the report and any error call a source that is bytes.
        dry_run: Report what would be imported and what it would cost, and store nothing.
        use_model: Allow an extractor that calls a model to read the messages. Without it they wait for a later run that
            allows it.
        source_user: The user's name in a source that has several users. By default it is `user_id`.
        threads: For a checkpointer, the ids of the threads to take, or "all". Threads that name no user are taken only
            if this selects them, and other users' threads never are.
        progress: Called with the step's name, how much of it is done, and the total.

    Returns:
        The files that were read, counts of what was new, what was skipped and why, and an estimate of the cost.

    Raises:
        InvalidInputError: The source is unreadable, damaged or in an unknown format.
        NotAllowedError: The user has turned memory off, or may not write in the space.
        NotFoundError: The user is not a member of the space.
        ConflictError: The user was erased, or a note changed, during the import.
    """
    scope, name = Scope(user_id, space=space), checked_id(name, "name")
    if isinstance(threads, str) and threads != "all":
        raise InvalidInputError('threads must be a list of thread ids, or "all".')
    user = user_id if source_user is None else checked_id(source_user, "source_user")
    extractor_is_free = memory.extractor.name == "verbatim"
    report = ImportReport()
    with (
        sources.opened(source, name, sources.Selection(user, source_user is not None, threads), progress) as parts,
        memory.ledger.db.lock(f"import-{memory.ledger.codec.short(scope.owner) % _LOCK_STRIPES}", wait=True),
    ):
        report.format = ", ".join(dict.fromkeys(part.format for part in parts if part.format))
        if space is not None and any(isinstance(part.records, File) or part.format == "langgraph" for part in parts):
            raise InvalidInputError("A factkeep export or a checkpointer is a user's own. Import it without a space.")
        model_allowed = use_model and not extractor_is_free
        options = ImportOptions(dry_run, extractor_is_free, model_allowed, uploaded=isinstance(source, bytes))
        for format, records in parts:
            importer = Importer(memory.storage, memory.extraction.kind, scope, options, report)
            try:
                if isinstance(records, File):
                    report.files.append(records.name)
                    restore(memory, importer, records, progress)
                else:
                    _store_records(importer, format, records)
            except InvalidInputError as error:
                if report.new and not dry_run:
                    raise InvalidInputError(f"{error} Part of it is imported, and running again is safe.") from error
                raise
        importer.finish()
    if (report.notes or report.blocks) and space is None and not dry_run:
        # Asking for the status syncs the new notes to the user's vault folder, if there is one.
        memory.vault.status(user_id=user_id)
    if (days := memory.settings.message_days) and report.messages:
        report.warnings.append(
            f"Messages are kept for {days} days from their own dates, so older ones will be removed."
        )
    return report


def _store_records(importer: Importer, format: str, records: Iterable[Record]) -> None:
    notes = NoteImporter(importer)
    for batch in batches(_drafts(importer, {"imported_from": format}, records), lambda draft: draft.text):
        importer.messages([draft for draft in batch if isinstance(draft, Message)])
        importer.facts([draft for draft in batch if isinstance(draft, FactHistory)])
        notes.new_notes([draft for draft in batch if isinstance(draft, Note)])


def _drafts(importer: Importer, origin: Metadata, records: Iterable[Record]) -> Iterator[Message | FactHistory | Note]:
    report, now = importer.report, datetime.now(UTC)
    for record in records:
        try:
            match record:
                case Skipped(why, where):
                    report.skip(why, where)
                case FileRead(name):
                    report.files.append(name)
                case Caveat(text):
                    report.warnings += [] if text in report.warnings else [text]
                case SourceThread(thread_id, messages) if importer.scope.space is not None:
                    report.skip("messages, which a shared space does not hold", f"{thread_id:.200}", len(messages))
                case SourceThread(thread_id, live=True) if not importer.claim(thread_id):
                    report.skip("threads of other users", f"thread {thread_id}")
                case SourceThread():
                    yield from _messages(importer, record, origin, now)
                case SourceNote(path, text, at):
                    yield Note(checked_path(path), storable(text, "text"), NEW, at or now, importer.scope.user_id)
                case SourceFact():
                    wordings = [*(old for old in record.replaces if old.text.strip()), record]
                    versions = [_version(one, origin, now) for one in wordings]
                    report.skip(_UNSTORABLE, f"{record.where:.200}", len(record.replaces) + 1 - len(wordings))
                    yield FactHistory(versions, [one.at for one in wordings], f"{record.where:.200}")
        except InvalidInputError:
            match record:
                case SourceThread(thread_id, messages):
                    report.skip(_UNSTORABLE, f"{thread_id:.200}", len(messages))
                case SourceNote(path):
                    report.skip(_UNSTORABLE, f"{path:.200}")
                case SourceFact():
                    report.skip(_UNSTORABLE, f"{record.where:.200}", len(record.replaces) + 1)


def _messages(importer: Importer, chat: SourceThread, origin: Metadata, now: datetime) -> Iterator[Message]:
    thread_id = checked_id(chat.thread_id, "its id")
    metadata = {**origin, **({"title": clean_text(chat.title[:_TITLE_CHARS])} if chat.title else {})}
    at = next((message.at for message in chat.messages if message.at), None) or chat.at or now
    left_out = _positions_to_forget(chat.messages)
    for position, message in enumerate(chat.messages):
        # A message with no time takes that of the one before it.
        at, tainted = message.at or at, message.tainted and message.origin == "assistant"
        if position in left_out:
            importer.report.skip(_UNWANTED, thread_id)
            continue
        try:
            answer = without_reasoning(message.text) if message.origin == "assistant" else message.text
            id, text = checked_id(message.id, "its id"), fact_text(answer)
        except InvalidInputError:
            importer.report.skip(_UNSTORABLE, f"{thread_id:.80}, message {message.id:.80}")
        else:
            yield Message(NEW, text, at, message.origin, id, thread_id, metadata=metadata, tainted=tainted)


def _version(given: SourceFact, origin: Metadata, now: datetime) -> Version:
    return Version(
        key=NEW,
        fact=NEW,
        text=fact_text(given.text),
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


def _positions_to_forget(messages: Sequence[SourceMessage]) -> set[int]:
    """The positions of the messages that must not be imported.

    These are the user's requests to forget or not to remember, the earlier messages that they refer to, and the replies
    to both. The conversation is read backwards, one user message and its replies at a time.
    """
    found: set[int] = set()
    # The topics that later messages asked to forget, each indexed by one of its words.
    topics: defaultdict[str, set[frozenset[str]]] = defaultdict(set)
    end, forget_previous, everything = len(messages), False, False
    for start in reversed([position for position, message in enumerate(messages) if message.origin == "user"]):
        asked = messages[start].text
        words = {word for message in messages[start:end] for word in terms(message.text)} if topics else set()
        named = any(topic <= words for word in words for topic in topics.get(word, ()))
        request = LANGUAGE.forgetting.parse_forget_request(asked)
        if request or named or forget_previous or everything or LANGUAGE.forgetting.declines_memory(asked):
            found.update(range(start, end))
        kind = request.kind if request else None
        end, forget_previous, everything = start, kind == "last", everything or kind == "everything"
        if request and (topic := frozenset(terms(request.topic))):
            topics[min(topic)].add(topic)
    return found
