"""What the ledger holds for an owner: messages, and the versions of facts."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal, NamedTuple, TypeAlias, get_args

from factkeep.domain.inputs import Metadata
from factkeep.domain.scope import GENERAL, Place
from factkeep.domain.spans import Span, blank, readable

Origin: TypeAlias = Literal["user", "assistant", "tool", "document", "note"]
Consent: TypeAlias = Literal["automatic", "ask_sensitive", "ask_always", "off"]
Access: TypeAlias = Literal["read", "write", "admin"]
FactKind: TypeAlias = Literal["semantic", "episode", "procedure"]
Firmness: TypeAlias = Literal["assistant", "inferred", "tentative", "mentioned", "stated"]
"""How firmly something was said, weakest first."""

PROFILE = "profile"
"""The category of the facts that a model has marked as saying who the user is."""
REPORTERS = ("assistant", "tool", "document")
"""The authors of reported facts, which are not the user's word."""

ASKS_ALWAYS = "The user asked to approve every memory."
ASKS_IF_SENSITIVE = "The user asked to approve sensitive memories."

NEW = 0
"""In a draft, stands for a key that the ledger has yet to give."""

# The marks that a change of case adds or drops: the dot on a Turkish capital I, and the accents of Greek.
_LOST_WITH_CASE = re.compile("(?<=i)\u0307|(?<=[\u03b1-\u03c9])[\u0300-\u036f]+")


def firmness_rank(firmness: Firmness) -> int:
    return get_args(Firmness).index(firmness)


@dataclass(frozen=True, slots=True)
class Owner:
    """A user (or shared space) as the ledger knew them at one instant."""

    key: int
    """Random, so that it can name the owner in a vector store. Erasing an owner retires their key."""
    version: int
    """Rises with every change to the owner's items."""
    indexed: int
    """The vector store holds every change up to this version."""
    size: int
    """How many items the owner has ever stored."""
    now: datetime
    """The present, and never earlier than the owner's last write, whatever this machine's clock says."""
    embedder: int
    """Which embedder's vectors are current. `factkeep reindex` raises it."""
    consent: Consent = "automatic"
    shares: bool = False
    """Whether the owner has ever been a member of a shared space, or some space is public."""
    mirrored: bool = False
    """Whether a folder is attached as the owner's vault."""
    revision: int = 0
    """The latest of any of the owner's notes, blocks included."""
    has_tombstones: bool = False
    """Whether anything of the owner's is marked as not to come back."""
    has_reviews: bool = False
    """Whether any change waits for review."""
    has_bookmarks: bool = False

    def id_of(self, key: int) -> str:
        """The public id of one of this owner's items."""
        return f"{self.key:012x}-{key}"

    def key_of(self, id: str) -> int | None:
        """The item behind a public id, or None if the id is malformed or another owner's."""
        prefix, _, key = id.strip().lower().partition("-")
        return int(key) if prefix == f"{self.key:012x}" and key.isdecimal() and len(key) < 19 else None


@dataclass(frozen=True, slots=True)
class Message:
    """One thing said in a thread. Keys rise in the order that an owner's messages arrived."""

    key: int
    text: str
    """As it was said, with forgotten words blanked out. Evidence spans index into this."""
    at: datetime
    """With the UTC offset that it was said in."""
    origin: Origin
    source_id: str
    """The caller's id."""
    thread_id: str | None = None
    speaker: str | None = None
    place: Place = GENERAL
    metadata: Metadata = field(default_factory=dict)
    answers: int | None = None
    """For a reply, the user message that it answers."""
    used: tuple[int, ...] = ()
    """For a reply, the messages and facts that were recalled or searched for, and that it may repeat."""
    hidden: tuple[Span, ...] = ()
    """Words that are no longer true. They stay as evidence, and are neither recalled nor extracted."""
    withheld: bool = False
    """The user's consent is wanted: only the extractor may read it."""
    tainted: bool = False
    """A reply written after reading tool results or documents, which may be speaking through it."""
    archived: bool = False
    """Found only by a search that asks for what is archived."""
    given: str | None = None
    """For a reply, all that memory gave the model, as `references.pack` writes it. None if that was not recorded."""
    edited_at: datetime | None = None
    """When the caller last sent new text under its id. The old text is not kept."""

    @property
    def visible(self) -> str:
        """The text that recall and extraction may use."""
        return "" if self.withheld else readable(blank(self.text, self.hidden))


class Citation(NamedTuple):
    """Evidence: the span of a message that a fact rests on."""

    message: int
    start: int
    end: int
    source_id: str
    thread_id: str | None


class Entity(NamedTuple):
    """A person, place or thing that a fact is about."""

    name: str
    type: str | None = None
    aliases: tuple[str, ...] = ()


class Link(NamedTuple):
    """A relation between two entities, by name. It is true while its fact is."""

    subject: str
    relation: str
    object: str


@dataclass(frozen=True, slots=True)
class Version:
    """One state of a fact. A fact's versions, ordered by `at` and then `key`, are its history."""

    key: int
    fact: int
    """The fact's own key, which is the key of the version that was written first."""
    text: str
    at: datetime
    """When this became true."""
    recorded_at: datetime
    """When it became believed."""
    until: datetime | None = None
    """When it stops being true: the next version takes over, or it expires."""
    expires: datetime | None = None
    retired: bool = False
    """This version marks the end of the fact; `text` repeats what stopped being true."""
    author: str = "user"
    """Who said it: the speaker's name, "user", or one of `REPORTERS`."""
    creator: str | None = None
    """The author of the fact's first version, where that is somebody else."""
    writer: str = "direct"
    """What wrote it down: an extractor's name, "direct", "review" or "consolidation"."""
    reason: str = ""
    firmness: Firmness = "stated"
    kind: FactKind = "semantic"
    category: str | None = None
    pinned: bool = False
    archived: bool = False
    """Long unused: still true, and found only by a search that asks for archived facts."""
    place: Place = GENERAL
    metadata: Metadata = field(default_factory=dict)
    citations: tuple[Citation, ...] = ()
    parents: tuple[int, ...] = ()
    """The facts that consolidation drew this one from."""
    entities: tuple[Entity, ...] = ()
    links: tuple[Link, ...] = ()

    @property
    def visible(self) -> str:
        """The text that recall may use."""
        return "" if self.retired else self.text

    @property
    def source_ids(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(citation.source_id for citation in self.citations))

    @property
    def gist(self) -> str:
        """The text without case, spacing or a closing stop. Versions with one gist say the same thing."""
        folded = unicodedata.normalize("NFKC", self.text).casefold().replace("’", "'")
        return " ".join(folded.split()).rstrip(".!。 ")

    @property
    def is_reported(self) -> bool:
        return self.author in REPORTERS and self.firmness != "stated"

    def holds_at(self, when: datetime) -> bool:
        return not self.retired and self.at <= when and (self.until is None or when < self.until)


Item: TypeAlias = Message | Version


@dataclass(frozen=True, slots=True)
class PendingReview:
    """A version that waits for the user's word before it joins its fact."""

    version: Version
    why: str

    @property
    def is_dispute(self) -> bool:
        """Whether it is a change that waits for better evidence, and not for consent. Only those reach a prompt."""
        return self.version.fact != NEW and self.why not in (ASKS_ALWAYS, ASKS_IF_SENSITIVE)


def with_end_dates(versions: Iterable[Version]) -> list[Version]:
    """One fact's versions in the order they were true, each lasting until the next, however they arrived."""
    ordered = sorted(versions, key=lambda version: (version.at, version.key))
    ends = [*(version.at for version in ordered[1:]), None]
    return [
        replace(version, until=min(filter(None, (end, version.expires)), default=None))
        for version, end in zip(ordered, ends, strict=False)
    ]


def current_version(history: Sequence[Version], now: datetime) -> Version:
    """The version of a fact that is true now or, if it has ended, was true last, or will be true first."""
    when = max(now, history[0].at)
    stood = [version for version in history if not version.retired and version.at <= when]
    return stood[-1] if stood else history[0]


def fold_name(name: str) -> str:
    """A name without its case, its spacing or a leading "the"."""
    plain = name.lower()
    if not name.isascii():
        decomposed = unicodedata.normalize("NFKD", unicodedata.normalize("NFKC", name).casefold())
        plain = _LOST_WITH_CASE.sub("", decomposed.replace("\N{LATIN SMALL LETTER DOTLESS I}", "i")).replace("’", "'")
    return " ".join(plain.split()).removeprefix("the ")


class FactNames(NamedTuple):
    """One version of a fact, without its text."""

    key: int
    fact: int
    entities: tuple[Entity, ...]
    links: tuple[Link, ...]


def entities_of(version: Version | FactNames) -> Sequence[Entity]:
    """The entities that a fact lists, and any other ends of its links."""
    if not version.links:
        return version.entities
    listed = {fold_name(name) for entity in version.entities for name in (entity.name, *entity.aliases)}
    ends = {fold_name(name): name for link in version.links for name in (link.subject, link.object)}
    return [*version.entities, *(Entity(name) for key, name in ends.items() if key not in listed)]
