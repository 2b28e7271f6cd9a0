"""Parses a message into a query: its question, its search terms, and the speakers and dates that it names."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import pairwise
from typing import NamedTuple

from factkeep.domain.spans import BLANK, blank
from factkeep.language import LANGUAGE
from factkeep.language.interface import DateMention, Days, Need, QueryCues
from factkeep.language.text import QUESTION_MARKS, hashed_terms, packed, sentences, term_hash, terms

# A message up to this long is used whole as the question. From a longer one, a few sentences are picked.
_SHORT_MESSAGE_CHARS = 400
_MAX_QUESTION_SENTENCES = 2
# How much of a pasted text or an earlier turn is read for keywords.
_MAX_BACKGROUND_CHARS = 2000
# A follow-up has at most this many terms. The limit is lower outside English, where length is the only clue.
_MAX_FOLLOW_UP_TERMS = 6
_MAX_FOLLOW_UP_TERMS_OTHER_LANGUAGES = 2

_IDENTIFIER_PATTERN = re.compile(r"[_@]|\d\D*\d\D*\d")
_MIN_IDENTIFIER_CHARS = 5
_MAX_STATEMENT_CHARS = 4000
_ROLES = (None, "user", "assistant")


_NO_CUES = QueryCues()


class QueryText(NamedTuple):
    """The parts of a message, and of the turns before it, that a search uses."""

    question: str
    earlier: str = ""
    """For a follow-up, the earlier question that it refers to."""
    background: str = ""
    """Pasted text or earlier turns. Their keywords count for much less than the question's."""


def extract_question(message: str, history: Sequence[str] = ()) -> QueryText:
    """Picks out the text to search for. `history` is the turns before `message`, oldest first."""
    if len(message) > _SHORT_MESSAGE_CHARS:
        return QueryText(_question_in(message), background=message[:_MAX_BACKGROUND_CHARS])
    message = _without_pleasantries(message)
    if not history:
        return QueryText(message)
    words = terms(message)
    if LANGUAGE.queries.SMALL_TALK.issuperset(words):
        # "Yes please" asks for whatever was offered.
        accepts = LANGUAGE.queries.accepts_offer(message) and history[-1].endswith("?")
        return QueryText(_clipped(_sentences(history[-1][-_SHORT_MESSAGE_CHARS:])[-1]) if accepts else message)
    if not _is_follow_up(message, words):
        return QueryText(message)
    question = history[-2:][0]
    background = "\n".join(turn[:_MAX_BACKGROUND_CHARS] for turn in history[-2:])
    return QueryText(message, question if len(question) <= _SHORT_MESSAGE_CHARS else _question_in(question), background)


def _without_pleasantries(message: str) -> str:
    found = _sentences(message)
    kept = (
        found
        if len(found) == 1
        else [sentence for sentence in found if LANGUAGE.queries.need_of(sentence) is not Need.NONE]
    )
    return " ".join(kept) if 0 < len(kept) < len(found) else message


def _is_follow_up(message: str, words: Sequence[str]) -> bool:
    if LANGUAGE.recognises(message):
        return len(words) <= _MAX_FOLLOW_UP_TERMS and LANGUAGE.queries.is_follow_up(message)
    # A script with no spaces has about four terms to a word.
    max_terms = _MAX_FOLLOW_UP_TERMS_OTHER_LANGUAGES * (2 if " " in message or message.isascii() else 6)
    return len(words) <= max_terms and message.endswith(QUESTION_MARKS)


def _question_in(message: str) -> str:
    """The sentences most likely to be the sender's own question, which usually comes before or after pasted text."""
    found = [_clipped(sentence) for sentence in _sentences(message)]

    def question_score(position: int) -> int:
        sentence = found[position]
        at_edge = position in (0, len(found) - 1)
        return 3 * LANGUAGE.queries.is_request(sentence) + 2 * at_edge + 2 * LANGUAGE.queries.is_personal(sentence)

    scores = [question_score(position) for position in range(len(found))]
    best = sorted(range(len(found)), key=scores.__getitem__)[-_MAX_QUESTION_SENTENCES:]
    return "\n".join(found[position] for position in sorted(best) if scores[position] >= scores[best[-1]] - 2)


def _sentences(text: str) -> list[str]:
    return [text[start:end] for start, end in sentences(text)] or [text]


def _clipped(sentence: str) -> str:
    return (
        sentence
        if len(sentence) <= _SHORT_MESSAGE_CHARS
        else f"{sentence[: _SHORT_MESSAGE_CHARS // 2]} {sentence[-_SHORT_MESSAGE_CHARS // 2 :]}"
    )


class Term(NamedTuple):
    forms: tuple[int, ...]
    """The hashes of the word's forms: "buy" and "bought" are one term."""
    is_identifier: bool
    """Whether it is a code, key or address, for which only an exact match is useful."""


@dataclass(frozen=True, slots=True)
class Query:
    text: str
    """What to embed. Empty if the query has no subject, like "What did I say yesterday?"."""
    terms: tuple[Term, ...]
    earlier: str = ""
    """For a follow-up, what to embed beside it."""
    background: tuple[Term, ...] = ()
    phrases: tuple[bytes, ...] = ()
    """Each two terms that follow one another, packed."""
    speakers: tuple[str, ...] = ()
    """Those who are named, in the order named."""
    days: tuple[Days, ...] = ()
    past_days: tuple[Days, ...] = ()
    """The past dates that the query asks about in the past tense."""
    need: Need = Need.LIKELY
    is_keyword_search: bool = False
    """Whether the query is bare keywords rather than a question or a request."""
    cues: QueryCues = _NO_CUES

    @property
    def is_task(self) -> bool:
        """Whether it asks for something now, rather than about what has been."""
        return not (self.is_keyword_search or self.cues.past_tense or self.cues.asks_overview)


def statement_query(text: str) -> Query:
    """A query for items similar to `text`, which is not parsed as a question."""
    start = text[:_MAX_STATEMENT_CHARS]
    return Query(start, _terms(terms(start)))


def parse_query(query_text: QueryText, today: date, speakers: Iterable[str | None]) -> Query:
    """`speakers` are the author names on the owner's messages."""
    question = query_text.question
    dates, named = LANGUAGE.dates.find_dates(question, today), _named_speakers(question, speakers)
    days = tuple(days for mention in dates for days in mention.days)
    cues = LANGUAGE.queries.cues_in(question)
    past_tense = cues.past_tense
    if cues.asks_overview and not dates:
        question = LANGUAGE.queries.overview_subject(question)
    text, question_terms = _text_and_terms(question, dates, named, past_tense=past_tense)
    background = _terms(word for word in terms(query_text.background) if word not in LANGUAGE.queries.SMALL_TALK)
    need = LANGUAGE.queries.need_of(query_text.question)
    if named:
        need = max(need, Need.LIKELY)
    if query_text.earlier:
        need = max(need, min(LANGUAGE.queries.need_of(query_text.earlier), Need.LIKELY))
    return Query(
        text=text,
        terms=question_terms,
        earlier=query_text.earlier,
        background=tuple(term for term in background if term not in question_terms),
        phrases=_phrases(text),
        speakers=tuple(named),
        days=days,
        past_days=tuple(span for span in days if past_tense and span.last < today),
        need=Need.CERTAIN if days and not text else need,
        is_keyword_search=not LANGUAGE.queries.is_request(query_text.question),
        cues=cues._replace(asks_advice=cues.asks_advice and need is Need.CERTAIN and not cues.asks_reply),
    )


def _text_and_terms(
    question: str, dates: list[DateMention], named: dict[str, re.Pattern[str]], *, past_tense: bool
) -> tuple[str, tuple[Term, ...]]:
    """The text to embed and the terms to look up. Dates and speakers are removed, as they have their own signals."""
    undated = _in_first_person(_without_dates(question, dates), named)
    if _topic_words(undated):
        # Keep absolute dates as keywords, since "15 October" may appear in the stored text. Drop relative ones:
        # "yesterday" meant a different day when that text was written.
        return undated, _terms(
            _topic_words(_in_first_person(_without_dates(question, [m for m in dates if m.relative]), named))
        )
    if (
        dates
        and past_tense
        and not any(mention.may_be_name for mention in dates)
        and LANGUAGE.queries.is_request(question)
    ):
        return "", ()
    return question, _terms(_topic_words(question) if dates and past_tense else terms(question))


def _topic_words(text: str) -> list[str]:
    return [word for word in terms(text) if word not in LANGUAGE.queries.FRAME_WORDS]


def _terms(words: Iterable[str]) -> tuple[Term, ...]:
    found = (
        Term(tuple(map(term_hash, LANGUAGE.queries.FORMS.get(word, [word]))), _is_identifier(word))
        for word in dict.fromkeys(words)
    )
    return tuple(dict.fromkeys(found))


def _phrases(text: str) -> tuple[bytes, ...]:
    return tuple({packed(pair) for pair in pairwise(hashed_terms(text))})


def _is_identifier(term: str) -> bool:
    return len(term) >= _MIN_IDENTIFIER_CHARS and bool(_IDENTIFIER_PATTERN.search(term))


def _without_dates(text: str, dates: list[DateMention]) -> str:
    return blank(text, [mention.span for mention in dates]).replace(BLANK, "").strip()


def _named_speakers(text: str, speakers: Iterable[str | None]) -> dict[str, re.Pattern[str]]:
    """The speakers whom `text` names, in full or by first name, in that order, each with a pattern for the name."""
    folded, named = text.lower(), []
    for speaker in speakers:
        if speaker not in _ROLES and speaker and (first := speaker.split()[0]).lower() in folded:
            # "Will" and "Mark" are names only with their capitals, unless the writer uses none.
            spellings = {speaker, first, first.capitalize()} | ({first.lower()} if text == folded else set())
            names = "|".join(map(re.escape, sorted(spellings, key=len, reverse=True)))
            pattern = re.compile(rf"(?<![A-Za-zÀ-ɏ])(?:{names})(['’]s)?(?![A-Za-zÀ-ɏ])")
            if found := pattern.search(text):
                named.append((found.start(), speaker, pattern))
    return {speaker: pattern for _, speaker, pattern in sorted(named)}


def _in_first_person(text: str, named: dict[str, re.Pattern[str]]) -> str:
    """Rewrites `text` in the first person, because speakers refer to themselves as "I" and not by name."""
    if not named:
        return text
    if LANGUAGE.recognises(text):
        return LANGUAGE.queries.as_speaker(text, list(named.values()))
    for pattern in named.values():
        text = pattern.sub("", text)
    return text
