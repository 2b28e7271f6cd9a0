"""`memory.archive`: passages of any length and number, which stay out of the prompt until they are sought."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from hashlib import blake2b
from pathlib import Path

from factkeep.domain.errors import InvalidInputError, NotAllowedError, NotFoundError
from factkeep.domain.inputs import Metadata, checked_count, checked_id, clean_metadata, clean_text
from factkeep.domain.items import Message
from factkeep.domain.progress import Progress, unreported
from factkeep.domain.results import Hit
from factkeep.domain.scope import Scope
from factkeep.domain.sections import sections
from factkeep.domain.tables import Table
from factkeep.gate import passages
from factkeep.gate.consent import MEMORY_OFF
from factkeep.memory.documents import files_under, text_of
from factkeep.memory.parts import Parts
from factkeep.memory.twins import twin
from factkeep.stores.ledger.ingested import ingested

_COMPARED = 20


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
            replace(draft, text=part, source_id=_digest((scope.place, part)))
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
        name: str | None = None,
        progress: Progress = unreported,
    ) -> Ingested:
        """Stores a text, Markdown or code file, or each in a folder, as passages that cite `path` and `line`.

        Paths start with `name`, by default the file's or folder's own. Run again, it embeds only what changed, and
        drops what is gone or no longer text. Only a `name` that is given replaces what came from somewhere else.
        """
        scope, root = Scope(user_id, agent_id, project_id, space), Path(path).expanduser().resolve()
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
        for done, file in enumerate(files, start=1):
            try:
                text = text_of(file)
            except InvalidInputError as why:
                if file == root:
                    raise InvalidInputError(f"Cannot ingest {root}: {why}.") from None
                skipped[os.fsencode(file).decode(errors="replace")] = str(why)
            else:
                read_from, cited = _digest(file), (top / file.relative_to(root)).as_posix()
                counts[self._put(scope, cited, text, file.name, read_from)] += 1
                paths[read_from] = cited
            progress("Reading files", done, len(files))
        # A file that came in under another name before must not stay there as it was then.
        stale |= {old for old, read_from in known.items() if read_from in paths}
        for old in stale.difference(paths.values()):
            counts[self._put(scope, old)] += 1
        return Ingested(**counts, skipped=skipped)

    def remove(
        self,
        name: str,
        *,
        user_id: str,
        agent_id: str | None = None,
        project_id: str | None = None,
        space: str | None = None,
    ) -> Ingested:
        """Drops the passages of an ingested file or folder, by the path that they cite."""
        scope = Scope(user_id, agent_id, project_id, space)
        if not (paths := _under(Path(checked_id(name, "name")), self._ingested(scope))):
            raise NotFoundError("ingested file or folder", name)
        for path in paths:
            self._put(scope, path)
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
    aremove = twin(remove)
    asearch = twin(search)

    def _ingested(self, scope: Scope) -> dict[str, str | None]:
        with self._parts().gate.reading(scope) as reader:
            return ingested(reader, scope.place)

    def _put(self, scope: Scope, path: str, text: str = "", file_name: str = "", read_from: str = "") -> str:
        """Makes `text` the document at `path`, and returns the field of `Ingested` that counts it."""
        gate = self._parts().gate
        drafts = [
            replace(draft, metadata={**draft.metadata, "read_from": read_from})
            for draft in passages.drafted(
                "document", path, sections(gate.masked_text(text), file_name), _now(), scope.place
            )
        ]
        with gate.reading(scope) as reader:
            if drafts and not reader.keeps(None):
                raise NotAllowedError(MEMORY_OFF)
            unseen = passages.unseen(passages.stored(reader, "document", path, scope.place), drafts)
        with gate.writing(scope, unseen, create=True) as ledger:
            old = passages.stored(ledger, "document", path, scope.place)
            if not passages.exchange(ledger, old, drafts):
                return "unchanged"
        return "removed" if not drafts else "updated" if old else "added"


def _under(top: Path, paths: Iterable[str]) -> set[str]:
    return {path for path in paths if Path(path).is_relative_to(top)}


def _digest(value: object) -> str:
    return blake2b(str(value).encode(errors="replace"), digest_size=12).hexdigest()


def _now() -> datetime:
    return datetime.now().astimezone()
