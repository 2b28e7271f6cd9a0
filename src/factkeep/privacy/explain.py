"""Turns a reply's record of references back into the words that the model was given."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from factkeep.domain.errors import NotFoundError
from factkeep.domain.explanations import Given, GivenKind
from factkeep.domain.items import Message, Version, current_version
from factkeep.domain.notes import NOTE_THREAD, Note
from factkeep.domain.references import RECALLED, Reference, unpack
from factkeep.domain.results import Hit
from factkeep.domain.scope import Scope
from factkeep.domain.spans import excerpt_at, overlaps, readable
from factkeep.language.secrets import masked
from factkeep.notes.block import Block
from factkeep.notes.vault.outline import VAULT_TOKENS, outline, project_lines
from factkeep.notes.vault.projects import projects_in
from factkeep.notes.writes import section_drafts
from factkeep.stores.ledger import notes, trail
from factkeep.stores.ledger.reader import Reader
from factkeep.stores.storage import Storage

_KINDS: dict[str, GivenKind] = {"fact": "fact", "message": "message", "passage": "passage", "block": "block"}


def given_for(storage: Storage, user_id: str, reply: Message) -> tuple[Given, ...]:
    """All that memory gave the model for the reply, in the order of its record."""
    if reply.given is None:
        with storage.reading(Scope(user_id)) as reader:
            references = list(_from_used(reader, reply))
    else:
        references = _merged(unpack(reply.given))
    found: dict[Reference, Sequence[Given]] = {}
    for space in {reference.space for reference in references}:
        there = [reference for reference in references if reference.space == space]
        try:
            with storage.reading(Scope(user_id, space=space)) as reader:
                resolver = _Resolver(storage, reader, reply)
                found |= {reference: resolver.resolve(reference) for reference in there}
        except NotFoundError:
            found |= {reference: [replace(_gone(reference), state="no_access")] for reference in there}
    return tuple(given for reference in references for given in found[reference])


def _from_used(reader: Reader, reply: Message) -> Iterator[Reference]:
    """Without a record, each recalled fact is taken to have been given as it stood when the reply was stored."""
    kinds = trail.kinds_of(reader, reply.used)
    for key in reply.used:
        if kinds.get(key) == "fact":
            known = [version for version in reader.history(key) if version.key < reply.key]
            yield Reference(RECALLED, "fact", key=key, version=current_version(known, reply.at).key if known else 0)
        else:
            kind = kinds.get(key)
            yield Reference(
                RECALLED, "section" if kind == "note" else "passage" if kind == "document" else "message", key=key
            )


def _merged(references: Sequence[Reference]) -> list[Reference]:
    """One reference for each thing and each way that it came, with all the parts of it that were given."""
    same: defaultdict[Reference, list[Reference]] = defaultdict(list)
    for reference in references:
        same[reference._replace(earlier=False, spans=())].append(reference)
    return [
        reference._replace(
            earlier=all(one.earlier for one in group),
            spans=tuple(span for one in group for span in one.spans) if all(one.spans for one in group) else (),
        )
        for reference, group in same.items()
    ]


def _gone(reference: Reference) -> Given:
    kind = _KINDS.get(reference.kind, "note")
    return Given(reference.via, kind, "gone", space=reference.space, earlier=reference.earlier)


class _Resolver:
    """Resolves the references into one owner's memory: the user's own, or a space's."""

    def __init__(self, storage: Storage, reader: Reader, reply: Message) -> None:
        self._mask = storage.masked_text
        self._reader = reader
        self._reply = reply

    def resolve(self, reference: Reference) -> Sequence[Given]:
        if reference.kind == "outline":
            return list(self._outline(reference))
        if reference.kind == "fact":
            given = self._fact(reference)
        elif reference.kind in ("message", "passage", "section"):
            given = self._message(reference)
        else:
            given = self._note(reference)
        return [given or _gone(reference)]

    def _fact(self, reference: Reference) -> Given | None:
        history, now = self._reader.history(reference.key), self._reader.owner.now
        version = next((version for version in history if version.key == reference.version), None)
        # A space that has been erased and made again under the same name uses the same keys for other things.
        if not version or (reference.space and version.recorded_at > self._reply.at):
            return None
        given = self._item(reference, version)
        given = replace(given, pinned=reference.space is None and (version.pinned or version.kind == "procedure"))
        current = current_version(history, now)
        if current.until and current.until <= now:
            return replace(given, state="ended")
        return given if current.text == version.text else replace(given, state="changed", now=current.text)

    def _message(self, reference: Reference) -> Given | None:
        if not (message := self._reader.message(reference.key)):
            return self._past_section(reference) if reference.kind == "section" else None
        given = self._item(reference, message)
        if message.origin in ("note", "document") and "path" in message.metadata:
            given = replace(given, path=str(message.metadata["path"]))
        if reference.space and message.at > self._reply.at:
            return None
        if message.edited_at and message.edited_at > self._reply.at:
            return replace(given, state="changed", text="", now=readable(message.text))
        spans = reference.spans or [(0, len(message.text))]
        outdated = any(overlaps(span, hidden) for span in spans for hidden in message.hidden)
        return (replace(given, state="ended") if outdated else given) if given.text else None

    def _item(self, reference: Reference, item: Message | Version) -> Given:
        hit, text = Hit.of(item, self._reader.owner), excerpt_at(item.text, reference.spans)
        source = {"id": hit.id, "author": hit.author, "at": hit.at, "thread_id": hit.thread_id}
        return replace(_gone(reference), state="current", text=text, **source)  # type: ignore[arg-type]

    def _past_section(self, reference: Reference) -> Given | None:
        """An edit removes a note's old sections. This cuts one again from the revision that it first came from."""
        reader, codec = self._reader, self._reader.codec
        if not (removed := trail.removed_section(reader, reference.key)):
            return None
        thread, digest = removed
        earlier = (note for _, note in trail.notes_before(reader, reference.key))
        if not (note := next((note for note in earlier if codec.short(NOTE_THREAD + note.path) == thread), None)):
            return None
        sections = {codec.digest(draft.text): draft.text for draft in section_drafts(note.path, note.text, self._mask)}
        if digest in sections:
            return self._in_note(reference, note, excerpt_at(sections[digest], reference.spans))
        # A forget has cut lines out of the revision. What is left of the section is the one that matches no other.
        stored = trail.section_digests(reader, thread, reference.key + len(sections))
        left = [text for digest, text in sections.items() if digest not in stored and "\n" in text]
        return self._in_note(reference, note, left[0]) if len(left) == 1 else None

    def _note(self, reference: Reference) -> Given | None:
        if not (note := notes.at(self._reader, [reference.key]).get(reference.key)):
            return None
        if reference.kind == "project":
            lines = project_lines(projects_in([note]), VAULT_TOKENS)
            return self._in_note(reference, note, _entry(lines[0])[1] if lines else "")
        text = self._mask(Block.of(note).text) if reference.kind == "block" else masked(note.text)
        # Forgetting cuts lines out of old revisions, and so moves the rest. All that is left is then shown.
        text = excerpt_at(text, reference.spans if len(text) == reference.size else ())
        return self._in_note(reference, note, text) if text.strip() else None

    def _outline(self, reference: Reference) -> Iterator[Given]:
        """The outline is made again from the notes as they were. Each of its lines is one note or one folder."""
        then = {note.path: note for note in notes.listed_at(self._reader, reference.key)}
        for line in outline(list(then.values()), self._reply.place.project_id, reference.size).splitlines():
            if not line.startswith('"'):
                continue
            path, text = _entry(line)
            if path in then:
                yield self._in_note(reference, then[path], text) or _gone(reference)
            else:
                yield replace(_gone(reference), state="current", text=text, path=path)

    def _in_note(self, reference: Reference, note: Note, text: str) -> Given | None:
        if reference.space and note.at > self._reply.at:
            return None
        latest = notes.latest(self._reader, note)
        given = replace(_gone(reference), text=text, path=latest.path, author=note.author, at=note.at)
        return replace(given, state="ended" if latest.deleted else "current" if latest.text == note.text else "changed")


def _entry(line: str) -> tuple[str, str]:
    """The path and the words of a line of the outline: `"path"`, `"path": "text"` or `"folder/" (3 notes)`."""
    path, end = json.JSONDecoder().raw_decode(line)
    rest = line[end:]
    return path, json.loads(rest[1:]) if rest.startswith(":") else rest.strip(" ()")
