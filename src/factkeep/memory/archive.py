"""`memory.archive`: passages of any length and number, which stay out of the prompt until they are sought."""

import os
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from hashlib import blake2b
from pathlib import Path

from factkeep.domain.errors import InvalidInputError, NotAllowedError
from factkeep.domain.inputs import Metadata, checked_count, checked_id, clean_metadata, clean_text
from factkeep.domain.items import Message
from factkeep.domain.progress import Progress, unreported
from factkeep.domain.results import Hit
from factkeep.domain.scope import Scope
from factkeep.domain.sections import sections
from factkeep.domain.tables import Table
from factkeep.gate import passages
from factkeep.memory.documents import files_under, text_of
from factkeep.memory.parts import Parts
from factkeep.memory.twins import twin
from factkeep.stores.ledger.notes import documents

_COMPARED = 20
MEMORY_OFF = "Nothing is stored: the user has turned memory off, or this thread is private."


@dataclass(frozen=True, slots=True)
class Ingested:
    """What `ingest` did, in files."""

    added: int = 0
    updated: int = 0
    unchanged: int = 0
    removed: int = 0
    skipped: Mapping[str, str] = field(default_factory=dict)
    """By path, why."""


class Archive:
    def __init__(self, parts: Callable[[], Parts]) -> None:
        self._parts = parts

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
        """Stores a text as one passage or several, and returns their ids. Inserting it again changes nothing.

        Name the thread that it came from, and what is forgotten there is cut out of it too.
        """
        scope, gate = Scope(user_id, agent_id, project_id, space), self._parts().gate
        thread_id = None if thread_id is None else checked_id(thread_id, "thread_id")
        if not (parts := sections(gate.masked_text(clean_text(text)))):
            raise InvalidInputError("There is no text to archive.")
        draft = Message(0, "", _now(), "document", "", thread_id, place=scope.place, metadata=clean_metadata(metadata))
        drafts = [
            replace(draft, text=part, source_id=blake2b(repr((scope.place, part)).encode(), digest_size=12).hexdigest())
            for part in dict.fromkeys(part.text for part in parts)
        ]
        if ids := gate.save(scope, drafts, dated=False):
            return ids
        raise NotAllowedError(MEMORY_OFF)

    def ingest(
        self,
        path: str | os.PathLike[str],
        *,
        user_id: str,
        agent_id: str | None = None,
        project_id: str | None = None,
        space: str | None = None,
        progress: Progress = unreported,
    ) -> Ingested:
        """Stores a text, Markdown or code file, or each in a folder, as passages that cite `path` and `line`.

        Run again, it embeds only what changed, and drops the passages of files that are gone or no longer text.
        """
        scope, root = Scope(user_id, agent_id, project_id, space), Path(path).expanduser().resolve()
        if not (root.is_file() or root.is_dir()):
            raise InvalidInputError(f"There is no file or folder at {root}. Check the path.")
        files = list(files_under(root)) if root.is_dir() else [root]
        counts: Counter[str] = Counter()
        read, skipped = set(), {}
        for done, file in enumerate(files, start=1):
            try:
                text = text_of(file)
            except InvalidInputError as why:
                if file == root:
                    raise InvalidInputError(f"Cannot ingest {root}: {why}.") from None
                skipped[os.fsencode(file).decode(errors="replace")] = str(why)
            else:
                counts[self._put(scope, file.as_posix(), text)] += 1
                read.add(file)
            progress("Reading files", done, len(files))
        with self._parts().gate.reading(scope) as reader:
            known = documents(reader, scope.place) if root.is_dir() else []
        for gone in {file for file in map(Path, known) if file.is_relative_to(root)} - read:
            counts[self._put(scope, gone.as_posix(), "")] += 1
        return Ingested(**counts, skipped=skipped)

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
        """Passages, and the tool results that were paged out of threads, best first."""
        parts, query = self._parts(), clean_text(query, "query")
        hits = parts.recall.search(
            parts.gate.scope(user_id, agent_id, project_id, space=space),
            query,
            limit=max(checked_count(limit, "limit"), _COMPARED),
            archived=True,
            origins=("document", "tool"),
        )
        if any(map(str.isdigit, query)) and " " not in query:
            # An identifier is being looked up, and a passage opens with what it is about.
            hits.sort(key=lambda hit: (query not in hit.text, hit.text.find(query)))
        return Table(hits[:limit])

    ainsert = twin(insert)
    aingest = twin(ingest)
    asearch = twin(search)

    def _put(self, scope: Scope, path: str, text: str) -> str:
        """Makes `text` the document at `path`, and returns the field of `Ingested` that counts it."""
        gate = self._parts().gate
        drafts = passages.drafted("document", path, sections(gate.masked_text(text), path), _now(), scope.place)
        with gate.reading(scope) as reader:
            if not reader.keeps(None):
                raise NotAllowedError(MEMORY_OFF)
            unseen = passages.unseen(passages.stored(reader, "document", path, scope.place), drafts)
        with gate.writing(scope, unseen, create=True) as ledger:
            old = passages.stored(ledger, "document", path, scope.place)
            if not passages.exchange(ledger, old, drafts):
                return "unchanged"
        return "removed" if not drafts else "updated" if old else "added"


def _now() -> datetime:
    return datetime.now().astimezone()
