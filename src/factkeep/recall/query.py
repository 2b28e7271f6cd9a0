"""Reads a query: its words, the people and days that it names, and the kind of answer that it wants."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

from factkeep.domain.spans import BLANK, blank
from factkeep.domain.text import term_hash, terms
from factkeep.recall import english
from factkeep.recall.dates import Days, Mention, mentions
from factkeep.recall.focus import Focus
from factkeep.recall.need import Need, need_of

_MARK_OF_IDENTIFIER = re.compile(r"[_@]|\d\D*\d\D*\d")
_SHORTEST_IDENTIFIER = 5
_LONGEST_STATEMENT = 4000
_ROLES = (None, "user", "assistant")
_PRONOUNS = {"he": "I", "she": "I", "his": "my", "her": "my", "their": "my"}
_PRONOUN = re.compile(rf"\b(?:{'|'.join(_PRONOUNS)})\b")


class Term(NamedTuple):
    forms: tuple[int, ...]
    """The hashes of the word's forms: "buy" and "bought" are one term."""
    exact: bool
    """A code, key or address, which means one thing and resembles nothing."""


@dataclass(frozen=True, slots=True)
class Query:
    text: str
    """What to embed. Empty if the query has no subject, like "What did I say yesterday?"."""
    terms: tuple[Term, ...]
    earlier: str = ""
    """For a follow-up, what to embed beside it."""
    backdrop: tuple[Term, ...] = ()
    speakers: frozenset[str] = frozenset()
    days: tuple[Days, ...] = ()
    past_days: tuple[Days, ...] = ()
    """Days gone by that it asks about in the past tense."""
    need: Need = Need.LIKELY
    look_up: bool = False
    """It is words to be found, not a question."""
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


def read_statement(text: str) -> Query:
    """A query for whatever resembles `text`, which asks nothing."""
    start = text[:_LONGEST_STATEMENT]
    return Query(start, _terms(terms(start)))


def read_query(focus: Focus, today: date, speakers: Iterable[str | None]) -> Query:
    """`speakers` are the names that messages have been said under."""
    asked = focus.question
    dates, named = mentions(asked, today), _named(asked, speakers)
    days = tuple(days for mention in dates for days in mention.days)
    past_tense = bool(english.PAST_TENSE.search(asked))
    text, own = _subject(asked, dates, named, past_tense=past_tense)
    backdrop = _terms(word for word in terms(focus.backdrop) if word not in english.SMALL_TALK)
    need = need_of(asked)
    if named:
        need = max(need, Need.LIKELY)
    if focus.earlier:
        need = max(need, min(need_of(focus.earlier), Need.LIKELY))
    asks_reply = bool(english.ASKS_REPLY.search(asked))
    return Query(
        text=text,
        terms=own,
        earlier=focus.earlier,
        backdrop=tuple(term for term in backdrop if term not in own),
        speakers=frozenset(named),
        days=days,
        past_days=tuple(span for span in days if past_tense and span.last < today),
        need=Need.CERTAIN if days and not text else need,
        look_up=not english.is_request(asked),
        asks_time=bool(english.ASKS_TIME.search(asked)),
        asks_name=bool(english.ASKS_NAME.search(asked)),
        asks_number=bool(english.ASKS_NUMBER.search(asked)),
        asks_reason=bool(english.ASKS_REASON.search(asked)),
        asks_advice=need is Need.CERTAIN and not asks_reply and bool(english.ASKS_ADVICE.search(asked)),
        asks_reply=asks_reply,
        asks_conversation=bool(english.ASKS_CONVERSATION.search(asked)),
        asks_past=bool(english.ASKS_PAST.search(asked)),
        past_tense=past_tense,
    )


def _subject(
    asked: str, dates: list[Mention], named: dict[str, re.Pattern[str]], *, past_tense: bool
) -> tuple[str, tuple[Term, ...]]:
    """What to embed and which terms to look up, less the dates and speakers, which have signals of their own."""
    undated = _anonymous(_without(asked, dates), named)
    if _topical(undated):
        # "15 October" may be in the text that is sought. "Yesterday" meant another day there.
        return undated, _terms(_topical(_anonymous(_without(asked, [m for m in dates if m.relative]), named)))
    if dates and past_tense and english.is_request(asked):
        return "", ()
    return asked, _terms(terms(asked))


def _topical(text: str) -> list[str]:
    return [word for word in terms(text) if word not in english.FRAME_WORDS]


def _terms(words: Iterable[str]) -> tuple[Term, ...]:
    found = (
        Term(tuple(map(term_hash, english.FORMS.get(word, [word]))), _is_identifier(word))
        for word in dict.fromkeys(words)
    )
    return tuple(dict.fromkeys(found))


def _is_identifier(term: str) -> bool:
    return len(term) >= _SHORTEST_IDENTIFIER and bool(_MARK_OF_IDENTIFIER.search(term))


def _without(text: str, dates: list[Mention]) -> str:
    return blank(text, [mention.span for mention in dates]).replace(BLANK, "").strip()


def _named(text: str, speakers: Iterable[str | None]) -> dict[str, re.Pattern[str]]:
    """The speakers whom `text` names, in full or by their first name, each with a pattern for the name."""
    folded, named = text.lower(), {}
    for speaker in speakers:
        if speaker not in _ROLES and speaker and (first := speaker.split()[0]).lower() in folded:
            # "Will" and "Mark" are names only with their capitals, unless the writer uses none.
            spellings = {speaker, first, first.capitalize()} | ({first.lower()} if text == folded else set())
            names = "|".join(map(re.escape, sorted(spellings, key=len, reverse=True)))
            pattern = re.compile(rf"(?<![A-Za-zÀ-ɏ])(?:{names})(['’]s)?(?![A-Za-zÀ-ɏ])")
            if pattern.search(text):
                named[speaker] = pattern
    return named


def _anonymous(text: str, named: dict[str, re.Pattern[str]]) -> str:
    """`text` as the named speakers would put it. They say "I" and "my"; only others use their names."""
    if not named:
        return text
    in_english = english.is_english(text)
    for pattern in named.values():
        text = pattern.sub(lambda name: ("my" if name[1] else "I") if in_english else "", text)
    return _PRONOUN.sub(lambda pronoun: _PRONOUNS[pronoun[0]], text) if in_english else text
