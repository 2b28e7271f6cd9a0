"""`memory.archive`: storing and searching passages, and reading the files that they come from."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from hashlib import blake2b
from pathlib import Path, PurePosixPath

from pathspec import GitIgnoreSpec

from factkeep.domain.async_methods import async_method
from factkeep.domain.errors import ConfigurationError, InvalidInputError, NotAllowedError, NotFoundError
from factkeep.domain.inputs import (
    MAX_TEXT_CHARS,
    Metadata,
    Progress,
    checked_count,
    checked_id,
    clean_metadata,
    clean_text,
    no_progress,
)
from factkeep.domain.items import Message
from factkeep.domain.results import Hit, Table
from factkeep.domain.scope import Scope
from factkeep.facts import consent
from factkeep.facts.consent import MEMORY_OFF
from factkeep.facts.messages import MessageWriter
from factkeep.notes import passages
from factkeep.notes.documents import MAX_FILE_BYTES, TOO_LARGE, Document, read_document
from factkeep.notes.passages import Section, sections
from factkeep.recall import Recall
from factkeep.stores.ledger.reader import ingested_files
from factkeep.stores.storage import Storage

# A search fetches at least this many hits, so that an exact match for an identifier can be moved to the top.
_MIN_CANDIDATES = 20

# Hidden files often hold keys and caches, and the rest of these are generated files.
_ALWAYS_IGNORED = GitIgnoreSpec.from_lines(
    [".*", "node_modules/", "__pycache__/", "venv/", "*.lock", "*-lock.*", "*.min.*", "*.map", "*.svg", "~$*"]
)


@dataclass(frozen=True, slots=True)
class Ingested:
    """What `ingest` did, in files."""

    added: int = 0
    updated: int = 0
    unchanged: int = 0
    removed: int = 0
    skipped: Mapping[str, str] = field(default_factory=dict)
    """By path, why."""
    warnings: Mapping[str, str] = field(default_factory=dict)
    """By path, what a file that was stored has that could not be read, such as a scanned page."""


class Archive:
    """Documents and long texts, stored as passages that stay out of the prompt until a search finds them."""

    def __init__(self, storage: Storage, messages: MessageWriter, recall: Recall) -> None:
        self._storage = storage
        self._messages = messages
        self._recall = recall

    def insert(
        self,
        text: str,
        *,
        user_id: str,
        agent_id: str | None = None,
        project_id: str | None = None,
        space: str | None = None,
        thread_id: str | None = None,
        metadata: Metadata | None = None,
    ) -> list[str]:
        """Stores a text, split into passages if it is long. Inserting it again changes nothing.

        Args:
            text: The text to store.
            user_id: The user whose memory this is.
            agent_id: Store under this agent, apart from other agents.
            project_id: Store under this project, apart from other projects.
            space: Use this shared space instead of the user's own memory.
            thread_id: The thread that it came from, so that what is forgotten there is removed from it too.
            metadata: JSON to store with each passage.

        Returns:
            The ids of the passages.

        Raises:
            NotAllowedError: The user has turned memory off, or the thread is private.
        """
        scope = Scope(user_id, agent_id, project_id, space)
        thread_id = None if thread_id is None else checked_id(thread_id, "thread_id")
        if not (parts := sections(self._storage.masked_text(clean_text(text)))):
            raise InvalidInputError("There is no text to archive.")
        draft = Message(0, "", _now(), "document", "", thread_id, place=scope.place, metadata=clean_metadata(metadata))
        drafts = [
            replace(draft, text=part, source_id=_digest((scope.place, part)))
            for part in dict.fromkeys(part.text for part in parts)
        ]
        if ids := self._messages.save(scope, drafts, dated=False):
            return ids
        raise NotAllowedError(MEMORY_OFF)

    def ingest(
        self,
        path: str | os.PathLike[str] | bytes,
        *,
        user_id: str,
        agent_id: str | None = None,
        project_id: str | None = None,
        space: str | None = None,
        name: str | None = None,
        progress: Progress = no_progress,
    ) -> Ingested:
        """Stores files as passages that cite their place: text, Markdown, code, PDF, docx, HTML and notebooks.

        The last four need the `documents` extra. A passage's metadata has its `path` and `heading`, and its `line`,
        `page` or `cell`. Running it again embeds only what changed, and removes the files that are gone or can no
        longer be read.

        Reading a file fetches nothing and runs nothing. A table is one line for each row, and each passage of a long
        table starts with its first row. Word's headings are the paragraphs with a Heading or Title style. A PDF is read
        in the order that it was written, and its pages are counted from the first in the file. If the `documents` extra
        is missing, a folder's files that need it are skipped and keep their earlier passages.

        Args:
            path: A file, a folder, or the bytes of a file. In a folder, hidden files and those in `.gitignore` are left
                out, and a file that cannot be read is reported and does not stop the others.
            user_id: The user whose memory this is.
            agent_id: Store under this agent, apart from other agents.
            project_id: Store under this project, apart from other projects.
            space: Use this shared space instead of the user's own memory.
            name: What the stored paths start with, by default the file's or folder's own name. Give it to replace a
                source of the same name that was ingested from somewhere else. Bytes need one, such as "terms.pdf",
                whose ending gives their format.
            progress: Called with the step's name, how much of it is done, and the total.

        Returns:
            How many files were added, updated, unchanged and removed, and why any were skipped.

        Raises:
            InvalidInputError: `path` is missing or unreadable, or its name is taken and `name` was not given.
            ConfigurationError: `path` is one file, whose format needs the `documents` extra.
            NotAllowedError: The user has turned memory off.
        """
        scope = Scope(user_id, agent_id, project_id, space)
        with self._storage.reading(scope, "write"):
            pass
        if isinstance(path, bytes):
            return self._ingest_bytes(scope, path, checked_id(name, "The file's name"))
        root = Path(path).expanduser().resolve()
        if not (root.is_file() or root.is_dir()):
            raise InvalidInputError(f"There is no file or folder at {root}. Check the path.")
        top, known = Path(checked_id(root.name if name is None else name, "name")), self._ingested(scope)
        stale = _under(top, known)
        if name is None and any(known[old] != _digest(root / Path(old).relative_to(top)) for old in stale):
            raise InvalidInputError(
                f"The archive has a {root.name!r} from somewhere else. Give the name {root.name!r} to replace it, "
                "or another name to keep both."
            )
        files = list(files_under(root)) if root.is_dir() else [root]
        counts: Counter[str] = Counter()
        paths, skipped = {}, {}
        warnings: dict[str, str] = {}
        for done, file in enumerate(files, start=1):
            shown, cited = os.fsencode(file).decode(errors="replace"), (top / file.relative_to(root)).as_posix()
            try:
                document = read_document(file.name, _bytes_of(file), self._storage.masked_text)
            except (InvalidInputError, ConfigurationError) as why:
                if file == root:
                    raise type(why)(f"Cannot ingest {shown}: {why}.") from why
                skipped[shown] = str(why)
                # A missing extra says nothing about the file, so what was stored from it stays.
                stale -= {cited} if isinstance(why, ConfigurationError) else set()
            else:
                counts[self._put_document(scope, cited, document.sections, _digest(file))] += 1
                paths[_digest(file)] = cited
                warnings |= _warnings(shown, document)
            progress("Reading files", done, len(files))
        # If a file was ingested under another name before, that old copy is removed.
        stale |= {old for old, read_from in known.items() if read_from in paths}
        for old in stale.difference(paths.values()):
            counts[self._put_document(scope, old)] += 1
        return Ingested(**counts, skipped=skipped, warnings=warnings)

    def remove(
        self,
        name: str,
        *,
        user_id: str,
        agent_id: str | None = None,
        project_id: str | None = None,
        space: str | None = None,
    ) -> Ingested:
        """Removes the passages of an ingested file or folder.

        Args:
            name: The `path` in the passages' metadata, or a folder above it.
            user_id: The user whose memory this is.
            agent_id: The agent that it was ingested under.
            project_id: The project that it was ingested under.
            space: Use this shared space instead of the user's own memory.

        Returns:
            How many files were removed.

        Raises:
            NotFoundError: Nothing was ingested under this name.
        """
        scope = Scope(user_id, agent_id, project_id, space)
        if not (paths := _under(Path(checked_id(name, "name")), self._ingested(scope))):
            raise NotFoundError("ingested file or folder", name)
        for path in paths:
            self._put_document(scope, path)
        return Ingested(removed=len(paths))

    def search(
        self,
        query: str,
        *,
        user_id: str,
        agent_id: str | None = None,
        project_id: str | None = None,
        space: str | None = None,
        limit: int = 5,
    ) -> list[Hit]:
        """Searches the passages, and the tool results that were too long to stay in a prompt.

        Args:
            query: What to look for.
            user_id: The user whose memory this is.
            agent_id: Look only at this agent's memories and the user's general ones.
            project_id: Look only at this project's memories and the user's general ones.
            space: Search only this shared space.
            limit: The most hits to return.

        Returns:
            The hits, best first.
        """
        query = clean_text(query, "query")
        hits = self._recall.search(
            Scope(user_id, agent_id, project_id, space),
            query,
            limit=max(checked_count(limit, "limit"), _MIN_CANDIDATES),
            archived=True,
            origins=("document", "tool"),
        )
        if any(map(str.isdigit, query)) and " " not in query:
            # The query looks like an identifier, so prefer the passages that contain it, nearest their start.
            hits.sort(key=lambda hit: (query not in hit.text, hit.text.find(query)))
        return Table(hits[:limit])

    def save_tool_results(self, scope: Scope, thread_id: str | None, results: Mapping[str, str]) -> None:
        """Archives tool results, by id, that the prompt has no room for. Only a search of the archive finds them."""
        drafts = [
            Message(0, part.text, _now(), "tool", f"{id}#{n}", thread_id, place=scope.place, archived=True)
            for id, text in results.items()
            for n, part in enumerate(sections(self._storage.masked_text(clean_text(text[:MAX_TEXT_CHARS]))))
        ]
        # Nobody reviews a tool result or chooses to share it, so it needs automatic consent and never goes in a space.
        if drafts and scope.space is None:
            with self._storage.reading(scope) as reader:
                automatic = consent.is_automatic(reader.owner)
            if automatic:
                self._messages.save(scope, drafts, dated=False, embed=False, create=False)

    ainsert = async_method(insert)
    aingest = async_method(ingest)
    aremove = async_method(remove)
    asearch = async_method(search)

    def _ingested(self, scope: Scope) -> dict[str, str | None]:
        with self._storage.reading(scope) as reader:
            return ingested_files(reader, scope.place)

    def _ingest_bytes(self, scope: Scope, data: bytes, name: str) -> Ingested:
        try:
            document = read_document(name, data, self._storage.masked_text)
        except (InvalidInputError, ConfigurationError) as why:
            raise type(why)(f"Cannot ingest {name}: {why}.") from why
        counts = Counter([self._put_document(scope, PurePosixPath(name).as_posix(), document.sections)])
        return Ingested(**counts, skipped={}, warnings=_warnings(name, document))

    def _put_document(self, scope: Scope, path: str, parts: Sequence[Section] = (), read_from: str = "") -> str:
        """Stores the document at `path`, or removes it if it has no parts. Returns the `Ingested` field to count."""
        drafts = [
            replace(draft, metadata={**draft.metadata, "read_from": read_from})
            for draft in passages.draft_passages("document", path, parts, _now(), scope.place)
        ]
        with self._storage.reading(scope) as reader:
            if drafts and not consent.allows(reader, None):
                raise NotAllowedError(MEMORY_OFF)
            unseen = passages.new_passages(passages.stored_passages(reader, "document", path, scope.place), drafts)
        with self._storage.writing(scope, unseen, create=True) as tx:
            old = passages.stored_passages(tx, "document", path, scope.place)
            if not passages.replace_passages(tx, old, drafts):
                return "unchanged"
        return "removed" if not drafts else "updated" if old else "added"


def _warnings(name: str, document: Document) -> dict[str, str]:
    return {name: "; ".join(document.warnings)} if document.warnings else {}


def _under(top: Path, paths: Iterable[str]) -> set[str]:
    return {path for path in paths if Path(path).is_relative_to(top)}


def _digest(value: object) -> str:
    return blake2b(str(value).encode(errors="replace"), digest_size=12).hexdigest()


def _now() -> datetime:
    return datetime.now().astimezone()


def files_under(folder: Path, rules: tuple[tuple[Path, GitIgnoreSpec], ...] = ()) -> Iterator[Path]:
    """The files that git would see, in order. Symbolic links are not followed."""
    try:
        with os.scandir(folder) as found:
            entries = sorted(found, key=lambda entry: entry.name)
        if (ignore := folder / ".gitignore").is_file():
            rules += ((folder, GitIgnoreSpec.from_lines(ignore.read_text("utf-8-sig", "replace").splitlines())),)
    except (OSError, ValueError) as error:
        raise InvalidInputError(f"Cannot list {folder}: {error}. Check it and its .gitignore.") from error
    for entry in entries:
        path, slash = Path(entry.path), "/" * entry.is_dir(follow_symlinks=False)
        verdicts = (rule.check_file(path.relative_to(base).as_posix() + slash).include for base, rule in rules[::-1])
        if _ALWAYS_IGNORED.match_file(entry.name + slash) or next((v for v in verdicts if v is not None), False):
            continue
        if slash:
            yield from files_under(path, rules)
        elif entry.is_file(follow_symlinks=False):
            yield path


def _bytes_of(file: Path) -> bytes:
    """Reads a file. If it cannot, raises `InvalidInputError` with just the reason."""
    try:
        str(file).encode()
        if file.stat().st_size > MAX_FILE_BYTES:
            raise InvalidInputError(TOO_LARGE)
        return file.read_bytes()
    except OSError as error:
        raise InvalidInputError(error.strerror) from error
    except UnicodeError as error:
        raise InvalidInputError("its name is not UTF-8; rename it") from error
