"""Reads a message as a query: what it asks, its words, the people and days that it names."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

from factkeep.domain.spans import BLANK, blank
from factkeep.language import LANGUAGE
from factkeep.language.interface import DateMention, Days, Need, QueryCues
from factkeep.language.text import QUESTION_MARKS, sentences, term_hash, terms

# A message up to this long is all question.
_SHORT = 400
_MOST_SENTENCES = 2
# How much of a pasted text or an earlier turn is read for keywords.
_BACKDROP = 2000
# The most terms in a message that leans on the turns before it: in English, and with no cue to go by.
_FOLLOW_UP_TERMS = 6
_BARE_FOLLOW_UP_TERMS = 2

_MARK_OF_IDENTIFIER = re.compile(r"[_@]|\d\D*\d\D*\d")
_SHORTEST_IDENTIFIER = 5
_LONGEST_STATEMENT = 4000
_ROLES = (None, "user", "assistant")


_NO_CUES = QueryCues()


class Focus(NamedTuple):
    question: str
    earlier: str = ""
    """For a follow-up, what it follows."""
    backdrop: str = ""
    """Text whose words may matter, far less than the question's."""


def focus(message: str, history: Sequence[str] = ()) -> Focus:
    """`history` is the turns before `message`, oldest first."""
    if len(message) > _SHORT:
        return Focus(_question_in(message), backdrop=message[:_BACKDROP])
    message = _without_pleasantries(message)
    if not history:
        return Focus(message)
    words = terms(message)
    if LANGUAGE.queries.SMALL_TALK.issuperset(words):
        # "Yes please" asks for whatever was offered.
        accepts = LANGUAGE.queries.accepts_offer(message) and history[-1].endswith("?")
        return Focus(_clipped(_split(history[-1][-_SHORT:])[-1]) if accepts else message)
    if not _follows(message, words):
        return Focus(message)
    asked = history[-2:][0]
    backdrop = "\n".join(turn[:_BACKDROP] for turn in history[-2:])
    return Focus(message, asked if len(asked) <= _SHORT else _question_in(asked), backdrop)


def _without_pleasantries(message: str) -> str:
    found = _split(message)
    kept = (
        found
        if len(found) == 1
        else [sentence for sentence in found if LANGUAGE.queries.need_of(sentence) is not Need.NONE]
    )
    return " ".join(kept) if 0 < len(kept) < len(found) else message


def _follows(message: str, words: Sequence[str]) -> bool:
    if LANGUAGE.recognises(message):
        return len(words) <= _FOLLOW_UP_TERMS and LANGUAGE.queries.is_follow_up(message)
    # A script with no spaces has about four terms to a word.
    most = _BARE_FOLLOW_UP_TERMS * (2 if " " in message or message.isascii() else 6)
    return len(words) <= most and message.endswith(QUESTION_MARKS)


def _question_in(message: str) -> str:
    """The sentences most like something that the sender asks: people put that before or after what they paste."""
    found = [_clipped(sentence) for sentence in _split(message)]

    def similarity(position: int) -> int:
        sentence = found[position]
        at_edge = position in (0, len(found) - 1)
        return 3 * LANGUAGE.queries.is_request(sentence) + 2 * at_edge + 2 * LANGUAGE.queries.is_personal(sentence)

    scores = [similarity(position) for position in range(len(found))]
    best = sorted(range(len(found)), key=scores.__getitem__)[-_MOST_SENTENCES:]
    return "\n".join(found[position] for position in sorted(best) if scores[position] >= scores[best[-1]] - 2)


def _split(text: str) -> list[str]:
    return [text[start:end] for start, end in sentences(text)] or [text]


def _clipped(sentence: str) -> str:
    return sentence if len(sentence) <= _SHORT else f"{sentence[: _SHORT // 2]} {sentence[-_SHORT // 2 :]}"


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
    cues: QueryCues = _NO_CUES


def read_statement(text: str) -> Query:
    """A query for whatever resembles `text`, which asks nothing."""
    start = text[:_LONGEST_STATEMENT]
    return Query(start, _terms(terms(start)))


def read_query(focus: Focus, today: date, speakers: Iterable[str | None]) -> Query:
    """`speakers` are the names that messages have been said under."""
    asked = focus.question
    dates, named = LANGUAGE.dates.find_dates(asked, today), _named(asked, speakers)
    days = tuple(days for mention in dates for days in mention.days)
    cues = LANGUAGE.queries.cues_in(asked)
    past_tense = cues.past_tense
    text, own = _subject(asked, dates, named, past_tense=past_tense)
    backdrop = _terms(word for word in terms(focus.backdrop) if word not in LANGUAGE.queries.SMALL_TALK)
    need = LANGUAGE.queries.need_of(asked)
    if named:
        need = max(need, Need.LIKELY)
    if focus.earlier:
        need = max(need, min(LANGUAGE.queries.need_of(focus.earlier), Need.LIKELY))
    return Query(
        text=text,
        terms=own,
        earlier=focus.earlier,
        backdrop=tuple(term for term in backdrop if term not in own),
        speakers=frozenset(named),
        days=days,
        past_days=tuple(span for span in days if past_tense and span.last < today),
        need=Need.CERTAIN if days and not text else need,
        look_up=not LANGUAGE.queries.is_request(asked),
        cues=cues._replace(asks_advice=cues.asks_advice and need is Need.CERTAIN and not cues.asks_reply),
    )


def _subject(
    asked: str, dates: list[DateMention], named: dict[str, re.Pattern[str]], *, past_tense: bool
) -> tuple[str, tuple[Term, ...]]:
    """What to embed and which terms to look up, less the dates and speakers, which have signals of their own."""
    undated = _anonymous(_without(asked, dates), named)
    if _topical(undated):
        # "15 October" may be in the text that is sought. "Yesterday" meant another day there.
        return undated, _terms(_topical(_anonymous(_without(asked, [m for m in dates if m.relative]), named)))
    if dates and past_tense and LANGUAGE.queries.is_request(asked):
        return "", ()
    return asked, _terms(terms(asked))


def _topical(text: str) -> list[str]:
    return [word for word in terms(text) if word not in LANGUAGE.queries.FRAME_WORDS]


def _terms(words: Iterable[str]) -> tuple[Term, ...]:
    found = (
        Term(tuple(map(term_hash, LANGUAGE.queries.FORMS.get(word, [word]))), _is_identifier(word))
        for word in dict.fromkeys(words)
    )
    return tuple(dict.fromkeys(found))


def _is_identifier(term: str) -> bool:
    return len(term) >= _SHORTEST_IDENTIFIER and bool(_MARK_OF_IDENTIFIER.search(term))


def _without(text: str, dates: list[DateMention]) -> str:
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
    if LANGUAGE.recognises(text):
        return LANGUAGE.queries.as_speaker(text, list(named.values()))
    for pattern in named.values():
        text = pattern.sub("", text)
    return text
