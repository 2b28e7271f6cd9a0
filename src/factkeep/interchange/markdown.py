"""Renders one user's memory as Markdown. Remembered text is escaped, so it cannot make a heading, link or HTML."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import TypeAlias

from factkeep.domain.items import Version, current_version
from factkeep.domain.notes import SYSTEM, folder_of
from factkeep.domain.spans import readable
from factkeep.facts.facts import revisions
from factkeep.interchange.formats.own import SharedFact
from factkeep.stores.ledger import notes
from factkeep.stores.ledger.bulk import every_item
from factkeep.stores.ledger.documents import Document
from factkeep.stores.ledger.reader import Reader

_MARKUP = re.compile(r"[\\`*<\[&|~#]|(?<![^\W_])_|_(?![^\W_])|^[-+=>]|(?<=^\d)[.)]|(?<=^\d\d)[.)]", re.MULTILINE)
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_PAGE = 1000

Transcript: TypeAlias = tuple[str, Sequence[tuple[str, str]]]
"""A thread's id, and who said what in it."""


def render(
    reader: Reader,
    user_id: str,
    shared: Sequence[SharedFact],
    items: Sequence[Document],
    transcripts: Iterable[Transcript],
) -> Iterator[str]:
    now = reader.owner.now
    yield f"# What is remembered of {_inline(user_id)}\n\nAs of {_day(now)}. Consent: {reader.owner.consent}.\n"
    facts: dict[int, list[Version]] = {}
    threads: dict[str | None, list[int]] = {}
    for item in every_item(reader):
        if isinstance(item, Version):
            facts.setdefault(item.fact, []).append(item)
        else:
            threads.setdefault(item.thread_id, []).append(item.key)
    histories = [sorted(history, key=lambda version: (version.at, version.key)) for history in facts.values()]
    current = [history for history in histories if current_version(history, now).holds_at(now)]
    ended = [history for history in histories if not current_version(history, now).holds_at(now)]
    files = notes.listed(reader)

    yield from _section("Facts", (line for history in current for line in _fact(reader, history)))
    yield from _section("Not true now", (line for history in ended for line in _fact(reader, history)))
    held = (f"- {_inline(held.version.text)} ({_inline(held.why)})\n" for held in reader.pending_reviews())
    yield from _section("Waiting for approval", held)
    shared_lines = (f"- {_inline(fact.text)} (in {_inline(space)}, {_period(fact)})\n" for fact, space, _ in shared)
    yield from _section("Shared with others", shared_lines)
    for title, blocks in (("Blocks", True), ("Notes", False)):
        chosen = (note for note in files if (folder_of(note.path) == SYSTEM) == blocks)
        yield from _section(title, (f"### {_inline(note.path)}\n\n{_fenced(note.text)}\n" for note in chosen))
    yield from _section("Stored by apps", (_item(item) for item in items if not item.fact_id))
    yield from _section("Conversations and documents", (p for keys in threads.values() for p in _thread(reader, keys)))
    yield from _section(
        "Only in the threads' transcripts", (p for one in transcripts for p in _transcript_only(reader, *one))
    )


def _section(title: str, parts: Iterator[str]) -> Iterator[str]:
    if first := next(parts, None):
        yield f"\n## {title}\n\n{first}"
        yield from parts


def _fact(reader: Reader, history: list[Version]) -> Iterator[str]:
    shown = current_version(history, reader.owner.now)
    labels = [
        *(["pinned"] if shown.pinned else []),
        *(["standing instruction"] if shown.kind == "procedure" else []),
        *([f"said by {shown.author}"] if shown.author != "user" else []),
        *(f"{name.removesuffix('_id')} {id}" for name, id in shown.place._asdict().items() if id),
    ]
    yield f"- {_inline(shown.text)} ({_inline(', '.join([_period(shown), *labels]))})\n"
    for evidence in revisions(reader, [shown])[0].evidence:
        if evidence.quote != shown.text:
            yield f"  - {_day(evidence.at)}: “{_inline(evidence.quote)}”\n"
    for version in reversed(history):
        if version.gist != shown.gist and not version.retired:
            yield f"  - {_period(version)}: {_inline(version.text)}\n"


def _item(item: Document) -> str:
    value = json.dumps(item.value, indent=2, ensure_ascii=False)
    return f"### {_inline(' / '.join([*item.namespace, item.key]))}\n\n{_fenced(value)}\n"


def _thread(reader: Reader, keys: list[int]) -> Iterator[str]:
    for start in range(0, len(keys), _PAGE):
        messages = [message for _, message in sorted(reader.messages(keys[start : start + _PAGE]).items())]
        if not start:
            yield f"### {_inline(str(messages[0].metadata.get('title') or messages[0].thread_id or 'No thread'))}\n\n"
        for message in messages:
            who = f"**{_inline(message.speaker or message.origin)}**, {message.at:%Y-%m-%d %H:%M %z}"
            yield _message(who, readable(message.text))


def _transcript_only(reader: Reader, thread_id: str, transcript: Sequence[tuple[str, str]]) -> Iterator[str]:
    """Renders the messages that only a checkpoint holds, because they were private, off the record or forgotten."""
    kept = {message.text for message in reader.thread(thread_id, since=0, limit=None)}
    if missing := [(who, text) for who, text in transcript if text and text not in kept]:
        yield f"### {_inline(thread_id)}\n\n"
        yield from (_message(f"**{who}**", text) for who, text in missing)


def _message(who: str, text: str) -> str:
    quoted = "\n".join(f"> {_inline(line)}".rstrip() for line in text.splitlines()) + "\n"
    return f"{who}\n\n{_fenced(text) if '```' in text else quoted}\n"


def _period(version: Version) -> str:
    return f"{_day(version.at)} to {_day(version.until)}" if version.until else f"since {_day(version.at)}"


def _day(when: datetime) -> str:
    return when.date().isoformat()


def _inline(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", _CONTROL.sub("\ufffd", " ".join(text.split())))


def _fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{_CONTROL.sub(chr(0xFFFD), chr(10).join(text.splitlines()))}\n{fence}\n"
