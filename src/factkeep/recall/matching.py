"""How well one item matches a query: by its keywords, and passage by passage."""

import math
from collections.abc import Iterable, Sequence, Set
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from factkeep.domain.items import Item, Message, Version
from factkeep.domain.items import entities_of as mentions_of
from factkeep.domain.spans import Span, overlaps
from factkeep.language import LANGUAGE
from factkeep.language.interface import Days
from factkeep.language.names import entities_in
from factkeep.language.pastes import pasted
from factkeep.language.text import QUESTION_MARKS, hashed_terms, packed, sentences, term_hash, terms
from factkeep.models.passages import passages
from factkeep.recall.aliases import Names
from factkeep.recall.arrays import Keys, Mask, Scores
from factkeep.recall.catalog import Catalog
from factkeep.recall.query import Query, Term

# Each term takes one bit of a 64-bit mask.
_MAX_TERMS = 64
_MAX_BACKGROUND_TERMS = 8
# The total weight of the background's terms, relative to that of the question's.
_BACKGROUND_WEIGHT = 0.5
_MAX_FULL_MATCHES = 2

# Only this much of a text is scanned for features such as names, numbers and dates.
_MAX_ANALYZED_CHARS = 2000
# The memory that an `AnalyzedItem` takes, including its sets of term hashes. Measured on chat messages.
_BYTES_PER_ITEM = 2000
_BYTES_PER_CHAR = 24
_MAX_MENTIONED_SPAN_DAYS = 40
_LONGEST_PLEASANTRY = 80
_TIME_WORDS = frozenset(map(term_hash, LANGUAGE.queries.TIME_WORDS))

# Containing all of the query's terms is worth this much cosine similarity.
_KEYWORD_WEIGHT = 0.3
# When choosing an item's best passage, subtract this for being a question, and again for not being in the first person.
_NON_STATEMENT_PENALTY = 0.1
# If no keyword matches, a fact is shown in place of its source passage when it has this share of that one's similarity.
_MIN_FACT_SIMILARITY_RATIO = 0.7


class _WeightedTerm(NamedTuple):
    term: Term
    weight: float
    item_keys: Keys


class KeywordScorer:
    """Scores items by the query terms that they contain.

    A term's weight is its inverse document frequency among the items that the read may see. An item's "coverage" is the
    share of the total weight that its terms account for.
    """

    def __init__(self, catalog: Catalog, query: Query, allowed: Mask) -> None:
        self.item_count = total = int(np.count_nonzero(allowed))
        question_terms = _weighted_terms(catalog, query.terms, allowed, total)
        question_terms = _rarest(question_terms, _MAX_TERMS - _MAX_BACKGROUND_TERMS)
        background = _rarest(
            [w for w in _weighted_terms(catalog, query.background, allowed, total) if len(w.item_keys)],
            _MAX_BACKGROUND_TERMS,
        )
        share = _BACKGROUND_WEIGHT / (1 + _BACKGROUND_WEIGHT) if background else 0
        self._terms = [*_scaled_to(question_terms, 1 - share), *_scaled_to(background, share)]
        self._weights = np.array([term.weight for term in self._terms], np.float32)
        self._by_form = {form: weight for term, weight, _ in self._terms for form in term.forms}
        self._forms = frozenset(self._by_form)
        self._bits = np.zeros(len(catalog), np.min_scalar_type(2 ** len(self._terms) - 1))
        self.coverage = np.zeros(len(catalog), np.float32)
        """The coverage of each item, indexed by key."""
        for bit, (_, weight, item_keys) in enumerate(self._terms):
            self._bits[item_keys] |= 1 << bit
            self.coverage[item_keys] += weight
        self._required_bits = 2 ** len(question_terms) - 1 if query.is_keyword_search else 0
        self._identifier_bits = sum(
            1 << bit for bit, weighted in enumerate(question_terms) if weighted.term.is_identifier
        )

    def credit_sources(self, facts: Keys, sources: Keys) -> None:
        """Counts each fact's terms as if its source message contained them too. `coverage` is not affected."""
        np.bitwise_or.at(self._bits, sources, self._bits[facts])

    def coverage_with_neighbours(self, neighbours: Keys, row_weights: Scores) -> Scores:
        """The joint coverage of each column of `neighbours`, which is an item and the messages around it.

        A term found in row `i` counts for `row_weights[i]` of its weight. If it is in several rows, the best counts.
        """
        bits = self._bits[neighbours]
        matched = bits >> np.arange(len(self._terms), dtype=bits.dtype)[:, None, None] & 1
        coverage: Scores = self._weights @ (matched * row_weights[:, None]).max(axis=1)
        return coverage

    def only_full_matches(self, keys: Keys) -> Mask:
        """Which items contain every term of a keyword search. All false if more than `_MAX_FULL_MATCHES` do."""
        has_all: Mask = self._bits[keys] & self._required_bits == self._required_bits
        return has_all & (self._required_bits > 0 and np.count_nonzero(has_all) <= _MAX_FULL_MATCHES)

    def identifier_coverage(self, keys: Keys) -> Scores:
        """The share of the query's identifiers that each item contains."""
        matched: Keys = np.bitwise_count(self._bits[keys] & self._identifier_bits)
        return matched / np.float32(max(self._identifier_bits.bit_count(), 1))

    def matched(self, hashes: Iterable[int]) -> frozenset[int]:
        """Those of the terms that the query has."""
        return self._forms.intersection(hashes)

    def in_text(self, hashes: Set[int]) -> float:
        """The coverage of a text with these terms."""
        return sum(map(self._by_form.__getitem__, self._forms & hashes))


def idf(frequency: int, total: int) -> float:
    """BM25's inverse document frequency. A term that is in no item is treated as if it were in one."""
    frequency = min(max(frequency, 1), total)
    return math.log(1 + (total - frequency + 0.5) / (frequency + 0.5))


def _weighted_terms(catalog: Catalog, terms: tuple[Term, ...], allowed: Mask, total: int) -> list[_WeightedTerm]:
    if not terms:
        return []
    found = iter(catalog.postings.items_with([form for term in terms for form in term.forms]))
    weighted = []
    for term in terms:
        item_keys = np.concatenate(list(islice(found, len(term.forms))))
        item_keys = item_keys[allowed[item_keys]]
        weighted.append(_WeightedTerm(term, idf(len(item_keys), total), item_keys))
    return weighted


def _rarest(terms: list[_WeightedTerm], count: int) -> list[_WeightedTerm]:
    return sorted(terms, key=lambda term: (not len(term.item_keys), -term.weight))[:count]


def _scaled_to(terms: list[_WeightedTerm], total: float) -> list[_WeightedTerm]:
    scale = total / (sum(term.weight for term in terms) or 1)
    return [term._replace(weight=term.weight * scale) for term in terms]


class Subject(NamedTuple):
    """Something that a passage is about, through which it can link to other items."""

    words: str
    terms: tuple[str, ...]
    named: bool
    """True for a named entity. False for a noun phrase, which another text refers to only with "the" or "my"."""

    def appears_in(self, text: str) -> bool:
        if self.named:
            return f" {' '.join(self.terms)} " in f" {' '.join(terms(text))} "
        return LANGUAGE.queries.refers_back_to(self.words, text)


def subjects(names: Iterable[str], text: str) -> list[Subject]:
    """The names, then the noun phrases of `text`."""
    found = {tuple(terms(name)): Subject(name, tuple(terms(name)), named=True) for name in names}
    for phrase in LANGUAGE.queries.noun_phrases(text):
        found.setdefault(tuple(terms(phrase)), Subject(phrase, tuple(terms(phrase)), named=False))
    return [subject for key, subject in found.items() if key not in ((), ("user",))]


class Passage(NamedTuple):
    """A passage and its features. Features that need English are false for other languages, to avoid a penalty."""

    span: Span
    hashes: frozenset[int]
    in_order: bytes
    """The same hashes in their order, packed."""
    question: bool
    """It asks, and tells nothing of its speaker first."""
    impersonal: bool
    """It has no "I", "my" or "we"."""
    names: frozenset[str] | None
    """Its capitalised words, if it is in English."""
    taste: bool
    """It states a like or a dislike."""


class Piece(NamedTuple):
    """A sentence or a clause, of which excerpts are made."""

    hashes: tuple[int, ...]
    particular: bool
    """It has a name or a number."""


class AnalyzedItem:
    """An item with the features of its text that ranking uses, each computed on first use."""

    def __init__(self, item: Item) -> None:
        self.item = item
        self.text = item.visible
        self._subjects: dict[Span, list[Subject]] = {}
        self._sentences: dict[Span, list[Span]] = {}
        self._pieces: dict[Span, Piece] = {}
        self.nbytes = _BYTES_PER_ITEM + _BYTES_PER_CHAR * len(self.text)

    @cached_property
    def passages(self) -> list[Passage]:
        return [self._passage(span) for span in passages(self.item)]

    @property
    def is_quoted_fact(self) -> bool:
        """It is a sentence that was kept as a fact, word for word, with no model."""
        return isinstance(self.item, Version) and self.item.writer == "verbatim"

    @cached_property
    def has_paste(self) -> bool:
        return bool(pasted(self.text))

    @cached_property
    def is_pleasantry(self) -> bool:
        is_short = isinstance(self.item, Message) and len(self.text) <= _LONGEST_PLEASANTRY
        return is_short and LANGUAGE.small_talk.is_pleasantry(self.text)

    @cached_property
    def is_forget_request(self) -> bool:
        """One that could not be carried out still names what the user wants left alone."""
        is_short = isinstance(self.item, Message) and self.item.origin == "user" and len(self.passages) == 1
        return is_short and LANGUAGE.forgetting.parse_forget_request(self.text) is not None

    @cached_property
    def lacks_time(self) -> bool:
        """It is in English, and has neither a word for a time nor a date."""
        return self._lacks_time_words and not self._mentioned_days

    @cached_property
    def lacks_number(self) -> bool:
        return self.in_english and not LANGUAGE.queries.has_number(self.text[:_MAX_ANALYZED_CHARS])

    @cached_property
    def aliases(self) -> list[Names]:
        """The aliases that the text defines in the form "X (Y)"."""
        start = self.text[:_MAX_ANALYZED_CHARS]
        bracketed = (
            (start[low:high] for low, high in sentences(start) if " (" in start[low:high]) if " (" in start else ()
        )
        return [(e.name, *e.aliases) for sentence in bracketed for e in entities_in(sentence) if e.aliases]

    def subjects(self, passage: Passage) -> list[Subject]:
        """What one of the item's passages is about. Empty for questions and for the assistant's replies."""
        if passage.span not in self._subjects:
            item, text = self.item, self.text[slice(*passage.span)][:_MAX_ANALYZED_CHARS]
            entities = mentions_of(item) if isinstance(item, Version) else entities_in(text)
            names = [name for entity in entities for name in (entity.name, *entity.aliases)]
            is_statement = isinstance(item, Version) or (item.origin != "assistant" and not passage.question)
            self._subjects[passage.span] = subjects(names, text) if is_statement else []
        return self._subjects[passage.span]

    def sentences_in(self, passage: Passage) -> list[Span]:
        if passage.span not in self._sentences:
            offset, stop = passage.span
            found = sentences(self.text[offset:stop])
            self._sentences[passage.span] = [(offset + start, offset + end) for start, end in found]
        return self._sentences[passage.span]

    def piece(self, span: Span) -> Piece:
        if span not in self._pieces:
            text = self.text[slice(*span)]
            particular = LANGUAGE.queries.has_number(text) or bool(LANGUAGE.queries.names_in(text))
            self._pieces[span] = Piece(tuple(set(hashed_terms(text))), particular)
        return self._pieces[span]

    def share_of(self, phrases: Sequence[bytes]) -> float:
        """The share of a query's phrases that the text has."""
        return sum(map(self._terms_in_order.__contains__, phrases)) / (len(phrases) or 1)

    def mentions_days(self, wanted: Iterable[Days]) -> bool:
        """Whether the text mentions one of these days, for example as "last Friday"."""
        return any(
            mentioned.first <= days.last and days.first <= mentioned.last
            for days in wanted
            for mentioned in self._mentioned_days
        )

    @cached_property
    def in_english(self) -> bool:
        return LANGUAGE.recognises(self.text[:_MAX_ANALYZED_CHARS])

    @cached_property
    def _terms_in_order(self) -> bytes:
        return b"".join(passage.in_order for passage in self.passages)

    @cached_property
    def _lacks_time_words(self) -> bool:
        return self.in_english and all(_TIME_WORDS.isdisjoint(passage.hashes) for passage in self.passages)

    @cached_property
    def _mentioned_days(self) -> list[Days]:
        if self._lacks_time_words and not any(map(str.isdigit, self.text[:_MAX_ANALYZED_CHARS])):
            return []
        mentioned = (
            mention.days[0]
            for mention in LANGUAGE.dates.find_dates(self.text[:_MAX_ANALYZED_CHARS], self.item.at.date())
        )
        return [days for days in mentioned if (days.last - days.first).days < _MAX_MENTIONED_SPAN_DAYS]

    def _passage(self, span: Span) -> Passage:
        text = self.text[span[0] : span[1]]
        hashes, start = hashed_terms(text), text[:_MAX_ANALYZED_CHARS]
        # Only chat messages can be impersonal. Facts and documents were stored deliberately, however they are worded.
        speech = self.in_english and isinstance(self.item, Message) and self.item.origin != "document"
        is_reply = isinstance(self.item, Message) and self.item.origin == "assistant"
        return Passage(
            span,
            frozenset(hashes),
            packed(hashes),
            question=any(map(start.__contains__, QUESTION_MARKS)) and not LANGUAGE.queries.tells_before_asking(start),
            impersonal=speech and not LANGUAGE.queries.is_first_person(start),
            names=LANGUAGE.queries.names_in(start) if self.in_english else None,
            taste=not is_reply and LANGUAGE.queries.states_taste(start),
        )


class Match(NamedTuple):
    analyzed: AnalyzedItem
    similarity: float
    """The cosine similarity between the query and the item's closest passage."""
    keywords: float
    """The share of the query's term weight that the item contains."""
    passage_scores: list[float]
    """How well each passage fits the query."""

    @property
    def strength(self) -> float:
        return self.similarity + _KEYWORD_WEIGHT * self.keywords

    @property
    def passage(self) -> Passage:
        return self.analyzed.passages[self.passage_scores.index(max(self.passage_scores))]


def match(
    analyzed: AnalyzedItem, similarity: float, coverage: float, cosines: Sequence[float], keywords: KeywordScorer
) -> Match:
    """`cosines` is ignored unless it has one for each passage."""
    passages = analyzed.passages
    if len(passages) == 1:
        return Match(analyzed, similarity, coverage, [similarity + _KEYWORD_WEIGHT * coverage])
    passage_scores = [
        cosine
        + (coverage and _KEYWORD_WEIGHT * keywords.in_text(passage.hashes))
        - _NON_STATEMENT_PENALTY * (passage.question + passage.impersonal)
        for passage, cosine in zip(
            passages, cosines if len(cosines) == len(passages) else [0.0] * len(passages), strict=True
        )
    ]
    return Match(analyzed, similarity, coverage, passage_scores)


def facts_or_message(message: Match, facts: Sequence[Match]) -> list[Match]:
    """Chooses what to show for a matching message: its facts, best first, if one captures the match, or else itself."""
    if not facts:
        return [message]
    ordered = sorted(facts, key=lambda fact: -fact.strength)
    return ordered if any(_can_replace(fact, message) for fact in ordered) else [message]


def _can_replace(fact: Match, message: Match) -> bool:
    version, key = fact.analyzed.item, message.analyzed.item.key
    if not isinstance(version, Version) or fact.keywords < message.keywords - 1e-6:
        return False
    cited = (c for c in version.citations if c.message == key)
    from_passage = any(overlaps((c.start, c.end), message.passage.span) for c in cited)
    if from_passage:
        return message.keywords > 0 or fact.similarity >= message.similarity * _MIN_FACT_SIMILARITY_RATIO
    return fact.similarity >= message.similarity
