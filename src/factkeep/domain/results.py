"""What `Memory` returns."""

from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field, fields, is_dataclass
from datetime import datetime
from html import escape
from typing import Any, Literal, Self, TypeVar

from factkeep.domain.inputs import Metadata
from factkeep.domain.items import Entity, FactKind, Firmness, Item, Link, Message, Owner, Version
from factkeep.domain.spans import Span, blank, locate

_MOST_ROWS = 50
_LONGEST_CELL = 300


@dataclass(frozen=True, slots=True)
class Fact:
    """A fact as one of its versions states it."""

    id: str
    text: str
    metadata: Metadata
    created_at: datetime
    """When this version became believed."""
    source_ids: tuple[str, ...]
    """The caller's ids of the messages that it rests on."""
    valid_from: datetime
    valid_to: datetime | None
    revision: int
    """Names this version, for `update(revision=...)`."""
    author: str
    creator: str
    firmness: Firmness
    kind: FactKind
    category: str | None
    pinned: bool
    archived: bool
    agent_id: str | None
    project_id: str | None
    entities: tuple[Entity, ...]
    links: tuple[Link, ...]

    @classmethod
    def of(cls, version: Version, owner: Owner) -> Self:
        return cls(
            id=owner.id_of(version.fact),
            text=version.text,
            metadata=version.metadata,
            created_at=version.recorded_at,
            source_ids=version.source_ids,
            valid_from=version.at,
            valid_to=version.until,
            revision=version.key,
            author=version.author,
            creator=version.creator or version.author,
            firmness=version.firmness,
            kind=version.kind,
            category=version.category,
            pinned=version.pinned,
            archived=version.archived,
            agent_id=version.place.agent_id,
            project_id=version.place.project_id,
            entities=version.entities,
            links=version.links,
        )


@dataclass(frozen=True, slots=True)
class Evidence:
    """Words that a fact rests on."""

    quote: str
    source_id: str
    thread_id: str | None
    at: datetime


@dataclass(frozen=True, slots=True)
class Revision:
    """One step in a fact's history: what, when, who, why and on what evidence."""

    text: str
    valid_from: datetime
    valid_to: datetime | None
    created_at: datetime
    retired: bool
    """The fact stopped being true here."""
    author: str
    writer: str
    reason: str
    firmness: Firmness
    metadata: Metadata
    evidence: tuple[Evidence, ...]
    parent_ids: tuple[str, ...]
    corrects: bool = False
    """The words before it were always wrong."""
    kind: FactKind = "semantic"
    category: str | None = None
    pinned: bool = False
    agent_id: str | None = None
    project_id: str | None = None


@dataclass(frozen=True, slots=True)
class ReviewItem:
    """A new fact, or a change to one, that waits for the user to approve or reject it."""

    id: str
    fact: Fact | None
    """The fact as it stands; None if the proposal is a new one."""
    proposed: Revision
    """All that approving it would store. Its `valid_to` is the end date that it would have."""
    why: str


@dataclass(frozen=True, slots=True)
class Hit:
    """One search result."""

    id: str
    text: str
    score: float
    """From 0 to 1; higher is better."""
    kind: Literal["fact", "message", "passage", "note"]
    at: datetime
    metadata: Metadata
    thread_id: str | None
    source_ids: tuple[str, ...]
    """The caller's ids of the messages that it rests on."""
    author: str
    """The speaker's name, else "user", "assistant", "tool" or "document"."""
    valid_to: datetime | None = None
    """For a fact that has been superseded or will expire, when it stops being true."""
    reasons: Mapping[str, float] = field(default_factory=dict)
    """What each signal added to the ranking."""
    space: str | None = None
    """The shared space that it is in, if it is not the user's own."""
    revision: int = 0
    """For a fact, names this version, as `Fact.revision` does."""
    spans: tuple[Span, ...] = ()
    """If `text` is only part of the stored text, where its pieces are in that."""
    agent_id: str | None = None
    project_id: str | None = None
    archived: bool = False
    fact_kind: FactKind | None = None
    category: str | None = None
    pinned: bool = False

    @classmethod
    def of(
        cls,
        item: Item,
        owner: Owner,
        score: float = 1.0,
        reasons: Mapping[str, float] | None = None,
        *,
        text: str | None = None,
        space: str | None = None,
    ) -> Self:
        # The item may be in a cache, and the caller may change the metadata that they are given.
        common: dict[str, Any] = {"text": text or item.visible, "at": item.at, "metadata": deepcopy(item.metadata)}
        common |= {"score": score, "reasons": reasons or {}, "space": space, "archived": item.archived}
        common["agent_id"], common["project_id"] = item.place
        common["spans"] = locate(common["text"], blank(item.text, item.hidden if isinstance(item, Message) else ()))
        if isinstance(item, Message):
            # A file's sections are kept as a thread, whose id is ours and no use to a caller.
            from_file = item.origin == "note" or (item.origin == "document" and "path" in item.metadata)
            return cls(
                id=owner.id_of(item.key),
                kind="note" if item.origin == "note" else "passage" if item.origin == "document" else "message",
                thread_id=None if from_file else item.thread_id,
                source_ids=(item.source_id,),
                author=item.speaker or item.origin,
                **common,
            )
        return cls(
            id=owner.id_of(item.fact),
            kind="fact",
            thread_id=item.citations[-1].thread_id if item.citations else None,
            source_ids=item.source_ids,
            author=item.author,
            valid_to=item.until,
            revision=item.key,
            fact_kind=item.kind,
            category=item.category,
            pinned=item.pinned,
            **common,
        )


@dataclass(frozen=True, slots=True)
class Context:
    """What the model is given for one message."""

    text: str = ""
    hits: tuple[Hit, ...] = ()
    tokens: int = 0
    degraded: str | None = None
    """Why recall had to go by keywords alone, if it did."""
    omitted: int = 0
    """How many pinned facts and standing instructions did not fit their share of the budget."""
    profile: str = ""
    """The part of `text` that is the same for every message. In a prompt it follows the instructions."""
    recalled: str = ""
    """The rest of `text`, which goes with the message."""
    profile_ids: frozenset[str] = frozenset()
    """The ids of the hits that are only in the profile. They come last in `hits`."""


@dataclass(frozen=True, slots=True)
class Receipt:
    """How much `forget` or `erase` removed. It holds no content."""

    facts: int = 0
    messages: int = 0
    """Removed whole, or with words cut out."""
    threads: int = 0
    thread_ids: tuple[str, ...] = ()
    """The threads whose transcripts may still hold it. `delete_thread` removes one, if its checkpointer is known."""
    purge_pending: bool = False
    """After `erase`: the vector store is unreachable, and the purge is queued."""
    remains: tuple[str, ...] = ()
    """What was out of reach, such as a vault's git history, and is the user's to remove."""


@dataclass(frozen=True, slots=True)
class Event:
    """One line of the audit trail."""

    at: datetime
    actor: str
    action: str
    subject: str | None
    """The id of the fact, reply, thread or member that it concerns, or the path of the note."""
    why: str = ""
    thread_id: str | None = None
    used: tuple[str, ...] = ()
    """For a reply, the ids of the memories that went into it."""
    text: str = ""
    """The words of the fact or the reply as they were then, or the lines that a note gained."""
    previous: str = ""
    """The words that a change replaced: a fact's last wording, the lines that a note lost, or its old path."""
    question: str = ""
    """For a reply, the user's message."""
    position: int = 0
    """Its place in the trail. Pass the last one as `before` to get the next page."""


@dataclass(frozen=True, slots=True)
class Status:
    """The state of background work, for one user or for all."""

    facts: int
    messages: int
    queued: int
    """Messages that wait for extraction, the failed ones included."""
    failed: int
    """Messages whose last extraction attempt failed."""
    unembedded: int
    """Items found only by keywords until the embedder gets to them."""
    last_error: str | None
    calls: int
    input_tokens: int
    output_tokens: int
    refused: int
    """Proposals that were malformed or that failed a check."""


def plain_data(value: Any) -> Any:
    """Records as the dicts and lists that JSON takes, with their field names; times stay datetimes."""
    if is_dataclass(value):
        return {field.name: plain_data(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, list | tuple):
        return value._asdict() if hasattr(value, "_asdict") else list(map(plain_data, value))
    return value


Record = TypeVar("Record", Hit, Fact, Revision)
_COLUMNS: Mapping[type, tuple[str, ...]] = {
    Hit: ("score", "text", "kind", "author", "at", "valid_to", "thread_id", "space", "id"),
    Fact: ("text", "kind", "pinned", "author", "valid_from", "valid_to", "project_id", "id"),
    Revision: ("text", "retired", "valid_from", "valid_to", "author", "reason", "evidence"),
}


class Table(list[Record]):
    """An ordinary list, but for how a notebook shows it. Columns that are empty throughout are left out."""

    def _repr_html_(self) -> str | None:
        shown = self[:_MOST_ROWS]
        kinds = set(map(type, shown))
        if len(kinds) != 1 or not (names := _COLUMNS.get(kinds.pop())):
            return None
        columns = {name: cells for name in names if any(cells := [_cell_text(getattr(r, name)) for r in shown])}
        rows = "".join(_row("td", cells) for cells in zip(*columns.values(), strict=True))
        rest = f"<p>{len(shown)} of {len(self):,} rows</p>" if len(self) > len(shown) else ""
        # The classes keep MathJax from reading "$5 or $6" as a formula.
        return (
            f'<table class="tex2jax_ignore mathjax_ignore"><thead>{_row("th", columns)}</thead>'
            f"<tbody>{rows}</tbody></table>{rest}"
        )


def _cell_text(value: object) -> str:
    if isinstance(value, datetime):
        return value.date().isoformat()
    if isinstance(value, float):
        return f"{value:.2f}"
    if isinstance(value, tuple):
        value = " ".join(f"“{evidence.quote}”" for evidence in value)
    text = "yes" if value is True else str(value or "")
    return text if len(text) <= _LONGEST_CELL else f"{text[:_LONGEST_CELL]}…"


def _row(tag: str, cells: Iterable[str]) -> str:
    return "<tr>" + "".join(f'<{tag} style="text-align:left">{escape(cell)}</{tag}>' for cell in cells) + "</tr>"
