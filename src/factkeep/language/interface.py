"""What factkeep needs to know of a language. `language/english` fills it in, and another language could.

Every rule is silent on text in a language that is not its own. A set of words holds them as `terms` gives them.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import date
from enum import IntEnum
from re import Pattern
from typing import Literal, NamedTuple, Protocol

from factkeep.domain.items import FactKind, Firmness, Version
from factkeep.domain.spans import Span

ALLERGY = "allergy"
MEDICATION = "medication"


class Need(IntEnum):
    NONE = 0
    """Small talk."""
    UNLIKELY = 1
    """What anyone might ask. It takes a close match to show otherwise."""
    POSSIBLE = 2
    """The speaker tells of themselves, or uses a language whose wording cannot be judged."""
    LIKELY = 3
    """A question about the speaker, about someone in their conversations, or about what was said."""
    CERTAIN = 4
    """Advice, or "Who am I?". What bears on it may share no word with it."""


class Days(NamedTuple):
    first: date
    last: date


class DateMention(NamedTuple):
    """Words of a query, and the days that they may mean, the likeliest first."""

    span: Span
    days: tuple[Days, ...]
    relative: bool
    """The words meant other days when they were said at another time, so they are no use as keywords."""
    may_be_name: bool = False
    """It is a month that could be a person: "What did I say to August?"."""


class ForgetRequest(NamedTuple):
    """A request to forget the last message, everything or a topic, or to undo that."""

    kind: Literal["last", "everything", "topic", "undo", "unclear"]
    span: Span
    """Where in the message it is."""
    topic: str = ""
    in_passing: bool = False
    """It may be only a change of mind: "Actually, forget what I said about dinner. Let's do lunch"."""


class QueryCues(NamedTuple):
    """What the wording of a query says about the answer that it wants."""

    asks_time: bool = False
    asks_name: bool = False
    asks_number: bool = False
    asks_reason: bool = False
    asks_advice: bool = False
    asks_reply: bool = False
    """It asks what the assistant said."""
    asks_conversation: bool = False
    asks_past: bool = False
    past_tense: bool = False
    asks_last_time: bool = False
    """It asks about the previous conversation."""
    asks_overview: bool = False
    """It asks for a story, an order, a count or a list, which many messages answer between them."""
    asks_words: bool = False
    """It asks what was said, rather than what happened."""


class StatementTraits(NamedTuple):
    firmness: Firmness
    kind: FactKind
    general: bool
    """It is about the person, and so true in every project."""


class Queries(Protocol):
    """For recall: what a message asks for, and what a passage holds."""

    FRAME_WORDS: frozenset[str]
    """Words of a query that say nothing of its subject."""
    SMALL_TALK: frozenset[str]
    TIME_WORDS: frozenset[str]
    FORMS: Mapping[str, Sequence[str]]
    """For an irregular word, all of its forms."""

    def is_request(self, sentence: str) -> bool: ...
    def is_personal(self, text: str) -> bool: ...
    def overview_subject(self, query: str) -> str: ...
    def needs_previous(self, text: str) -> bool: ...
    def positions_in(self, query: str) -> list[str]: ...
    def is_follow_up(self, text: str) -> bool: ...
    def accepts_offer(self, text: str) -> bool: ...
    def need_of(self, message: str) -> Need: ...
    def cues_in(self, query: str) -> QueryCues: ...
    def as_speaker(self, text: str, names: Sequence[Pattern[str]]) -> str: ...
    def is_first_person(self, text: str) -> bool: ...
    def tells_before_asking(self, sentence: str) -> bool: ...
    def states_taste(self, text: str) -> bool: ...
    def names_in(self, text: str) -> frozenset[str]: ...
    def has_number(self, text: str) -> bool: ...
    def gives_reason(self, text: str) -> bool: ...
    def noun_phrases(self, text: str) -> Iterator[str]: ...
    def refers_back_to(self, phrase: str, text: str) -> bool: ...


class Topic(NamedTuple):
    terms: Sequence[str]
    """A fact on the topic has one of these."""
    own_words: Pattern[str]
    """How people state it of themselves, as against using one of its terms in passing."""


class Profile(Protocol):
    """The facts that say who a person is."""

    TOPICS: Sequence[Topic]
    SAMPLE_FACTS: Sequence[str]

    def stands_alone(self, sentence: str) -> bool: ...


class Dates(Protocol):
    def find_dates(self, text: str, today: date) -> list[DateMention]: ...
    def first_day_of(self, text: str, said: date) -> date | None: ...
    def last_day_of(self, text: str, said: date) -> date | None: ...
    def date_in_title(self, title: str) -> str: ...
    def deadline_in(self, text: str, goal: str) -> str: ...


class Statements(Protocol):
    """For extraction with no model, and the filter in front of a model."""

    FINISHED: frozenset[str]
    """The statuses of a project that is over."""

    def lasting_part(self, sentence: str, *, typed: bool) -> str | None: ...
    def traits_of(self, text: str) -> StatementTraits: ...
    def decisions_and_lessons(self, text: str) -> Iterator[tuple[Literal["decision", "lesson"], str]]: ...
    def may_be_decision(self, text: str) -> bool: ...
    def speaks_for_team(self, text: str) -> bool: ...


class SmallTalk(Protocol):
    def is_small_talk(self, text: str, *, after: str = "") -> bool: ...
    def is_pleasantry(self, sentence: str) -> bool: ...


class Instructions(Protocol):
    GENERIC_WORDS: str

    def may_lift(self, sentence: str) -> bool: ...
    def to_remember(self, sentence: str) -> str | None: ...
    def is_standing_instruction(self, sentence: str) -> bool: ...
    def is_command(self, sentence: str) -> bool: ...


class Health(Protocol):
    """What must be pinned, and what needs consent."""

    GENERIC_WORDS: str

    def safety_category(self, text: str, category: str | None) -> str | None: ...
    def safety_rank(self, text: str, category: str | None) -> int: ...
    def is_unmistakable(self, text: str) -> bool: ...
    def is_about_health(self, text: str) -> bool: ...
    def is_about_a_client(self, text: str) -> bool: ...
    def is_sensitive(self, text: str) -> bool: ...
    def changes_medicine(self, old: str, new: str) -> bool: ...
    def is_allergy(self, version: Version) -> bool: ...


class Forgetting(Protocol):
    def parse_forget_request(self, text: str) -> ForgetRequest | None: ...
    def retracts_last(self, text: str) -> bool: ...
    def declines_memory(self, text: str) -> bool: ...
    def storable_part(self, text: str) -> str: ...
    def asks_to_forget(self, said: str, text: str) -> bool: ...
    def asks_to_replace(self, said: str, old: str, new: str) -> bool: ...
    def topic_terms(self, text: str) -> set[str]: ...
    def names_topic(self, topic: str, text: str) -> bool: ...
    def listed_topics(self, topic: str) -> list[str]: ...
    def statements_on(self, topic: str, text: str) -> list[Span]: ...
    def follows_on(self, statement: str) -> bool: ...


class Wording(Protocol):
    """For comparing two wordings, and for following a subject through a conversation."""

    NEGATIONS: frozenset[str]
    THIRD_PERSON: frozenset[str]
    """Words that restating something about the user brings in."""
    STANCE: frozenset[str]
    """Words that say how someone feels about a thing, and not what the thing is."""

    def particulars(self, text: str) -> set[str]: ...
    def all_words(self, texts: Iterable[str]) -> set[str]: ...
    def is_negated(self, text: str) -> bool: ...
    def keeps_particulars(self, original: str, rewordings: Iterable[str]) -> bool: ...
    def loses_words(self, original: str, rewording: str) -> bool: ...
    def is_plain_yes(self, text: str) -> bool: ...
    def opens_with_no(self, text: str) -> bool: ...
    def points_back(self, sentence: str) -> bool: ...
    def changes_subject(self, sentence: str) -> bool: ...


class Language(NamedTuple):
    recognises: Callable[[str], bool]
    """Whether a text is in this language. False also where there is too little to tell."""
    queries: Queries
    profile: Profile
    dates: Dates
    statements: Statements
    small_talk: SmallTalk
    instructions: Instructions
    health: Health
    forgetting: Forgetting
    wording: Wording
