"""Reads a query: its words, the people and days that it names, and the kind of answer that it wants."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

from factkeep.domain.spans import blank
from factkeep.domain.text import term_hash, terms
from factkeep.recall import english
from factkeep.recall.dates import Days, mentions
from factkeep.recall.focus import Focus

_IDENTIFIER = re.compile(r"(?=.*\d)(?:.*[a-z].*|.{5,})|.*[_@].*")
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
    personal: bool = False
    """It is about the user, or about someone in their conversations."""
    small_talk: bool = False
    in_english: bool = False
    asks_time: bool = False
    asks_name: bool = False
    asks_advice: bool = False
    asks_reply: bool = False
    """It asks what the assistant said."""
    asks_conversation: bool = False
    asks_past: bool = False


def read_statement(text: str) -> Query:
    """A query for whatever resembles `text`, which asks nothing."""
    start = text[:_LONGEST_STATEMENT]
    return Query(start, _terms(terms(start)))


def read_query(focus: Focus, today: date, speakers: Iterable[str | None] = ()) -> Query:
    """`speakers` are the names that messages have been said under."""
    asked = focus.question
    dates = mentions(asked, today)
    undated = _without(asked, [mention.span for mention in dates])
    named = _named(asked, speakers)
    keywords = _without(asked, [mention.span for mention in dates if mention.relative])
    words = terms(_anonymous(keywords, named))
    subject = [word for word in words if word not in english.FRAME_WORDS]
    days = tuple(days for mention in dates for days in mention.days)
    personal = bool(named or english.PERSONAL.search(english.STOCK_PHRASES.sub("", asked)))
    past_tense = bool(english.PAST_TENSE.search(asked))
    asks_reply = bool(english.ASKS_REPLY.search(asked))
    only_dated = bool(dates) and english.FRAME_WORDS.issuperset(terms(_anonymous(undated, named)))
    has_subject = not (only_dated and past_tense)
    own = _terms(subject or terms(keywords)) if has_subject else ()
    backdrop = _terms(word for word in terms(focus.backdrop) if word not in english.SMALL_TALK)
    return Query(
        text=(asked if only_dated else _anonymous(undated, named) if subject else asked) if has_subject else "",
        earlier=focus.earlier,
        terms=own,
        backdrop=tuple(term for term in backdrop if term not in own),
        speakers=frozenset(named),
        days=days,
        personal=personal or bool(english.PERSONAL.search(english.STOCK_PHRASES.sub("", focus.earlier))),
        small_talk=english.SMALL_TALK.issuperset(terms(asked)) and not (personal and _is_question(asked)),
        in_english=bool(english.IS_ENGLISH.search(asked)),
        asks_time=bool(english.ASKS_TIME.search(asked)),
        asks_name=bool(english.ASKS_NAME.search(asked)),
        asks_advice=bool(english.ASKS_ADVICE.search(asked)) and not asks_reply,
        asks_reply=asks_reply,
        asks_conversation=bool(english.ASKS_CONVERSATION.search(asked)),
        asks_past=bool(english.ASKS_PAST.search(asked)),
        past_days=tuple(span for span in days if past_tense and span.last < today),
    )


def _is_question(text: str) -> bool:
    return text.endswith("?") or bool(english.REQUEST.match(text) or english.ASKS_ADVICE.search(text))


def _terms(words: Iterable[str]) -> tuple[Term, ...]:
    found = (
        Term(
            tuple(map(term_hash, english.FORMS.get(word, [word]))),
            len(word) >= _SHORTEST_IDENTIFIER and not word.isalpha() and bool(_IDENTIFIER.fullmatch(word)),
        )
        for word in dict.fromkeys(words)
    )
    return tuple(dict.fromkeys(found))


def _without(text: str, spans: list[tuple[int, int]]) -> str:
    return blank(text, spans).replace("\x00", "").strip()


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
    in_english = english.IS_ENGLISH.search(text)
    for pattern in named.values():
        text = pattern.sub(lambda name: ("my" if name[1] else "I") if in_english else "", text)
    return _PRONOUN.sub(lambda pronoun: _PRONOUNS[pronoun[0]], text) if in_english else text
