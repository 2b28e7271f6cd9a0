"""Finds the words through which a fact could come back: its sources, and where they were said again."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from operator import itemgetter

from factkeep.domain.items import Message, Origin, Version
from factkeep.domain.names import entities_in
from factkeep.domain.scope import GENERAL
from factkeep.domain.spans import Span
from factkeep.domain.text import sentences, term_hash, terms
from factkeep.stores.ledger.reader import Reader

Words = dict[int, set[Span]]
"""Spans, by the key of their message."""

# A sentence restates a claim if it has this share of the claim's terms: both of two, or two of three.
RESTATED = 0.66


class Claim:
    """Something said, to be recognised when it is said again. Terms that `still_true` has do not give it away."""

    def __init__(self, text: str, still_true: str = "") -> None:
        self.terms = set(terms(text)) - {"user"}
        self._telling = self.terms - set(terms(still_true)) or self.terms
        names = " ".join(entity.name for entity in entities_in(text))
        self.names = self._telling.intersection(terms(names))

    def restated_by(self, sentence: str) -> bool:
        return self._restated(self.terms.intersection(terms(sentence)))

    def given_away_by(self, said: set[str], origin: Origin, *, prompted: bool, exact: bool) -> bool:
        """One word is enough in a reply that the claim `prompted`. If `exact`, the user must have said all of it."""
        shared = self.terms & said
        if origin == "assistant":
            return bool(shared & (self._telling if prompted else self.names)) or self._restated(shared)
        return 1 < len(shared) == len(self.terms) if exact else self._restated(shared)

    def _restated(self, shared: set[str]) -> bool:
        return bool(shared & self._telling) and len(shared) >= RESTATED * len(self.terms)


class Claims:
    """Many claims, by term, so that a sentence is read once and meets only those that share a word with it."""

    def __init__(self, claims: Iterable[Claim]) -> None:
        self._having: defaultdict[str, list[Claim]] = defaultdict(list)
        for claim in claims:
            for term in claim.terms:
                self._having[term].append(claim)

    def spans_in(self, message: Message, *, prompted: bool, exact: bool = False) -> set[Span]:
        """The sentences that give any of the claims away."""
        spans = set()
        for start, end in sentences(message.text):
            said = set(terms(message.text[start:end]))
            near = (claim for term in said for claim in self._having.get(term, ()))
            if any(claim.given_away_by(said, message.origin, prompted=prompted, exact=exact) for claim in near):
                spans.add((start, end))
        return spans


def source_words(reader: Reader, versions: Iterable[Version]) -> Words:
    """The whole sentences that the versions quote from."""
    citations = [citation for version in versions for citation in version.citations]
    messages = reader.messages({citation.message for citation in citations})
    spans = {key: sentences(message.text) for key, message in messages.items()}
    words: Words = defaultdict(set)
    for key, start, end, *_ in citations:
        within = spans.get(key, [])
        first, last = bisect_right(within, start, key=itemgetter(1)), bisect_left(within, end, key=itemgetter(0))
        words[key].update(within[first:last])
    return words


def echoed_words(
    reader: Reader,
    claims: Sequence[Claim],
    sources: set[int],
    *,
    reach: int | None = None,
    restated_before: datetime | None = None,
    skip: Collection[int] = (),
) -> Words:
    """Where the claims recur: in replies to `sources` (messages and facts), and further on in those threads.

    `reach` bounds how many messages further. From `restated_before` on, the user's words are news, not echoes.
    Without it the words are to be destroyed, so the user's count only where they say the whole claim.
    """
    replies = {item.key: item for item in reader.resting_on(sources) if isinstance(item, Message)}
    candidates = reader.messages(sources) | replies
    covered: set[int] = set()
    for _, start in sorted(candidates.items()):
        if start.thread_id is not None and start.key not in covered:
            following = reader.thread(start.thread_id, since=start.key, limit=reach)
            candidates |= {message.key: message for message in following}
            covered.update(message.key for message in following[: reach and reach // 2])
    words: Words = defaultdict(set)
    sought = Claims(claims)
    for key, message in candidates.items():
        is_news = message.origin == "user" and restated_before and message.at >= restated_before
        if not is_news and key not in skip:
            words[key] = sought.spans_in(message, prompted=key in replies, exact=restated_before is None)
    return words


def restatements(reader: Reader, versions: Sequence[Version]) -> Words:
    """The sentences in any thread, extracted yet or not, that say all that one of the versions does."""
    claims = [claim for version in versions if len((claim := Claim(version.text)).terms) > 1]
    places = {version.place for version in versions}
    found = reader.holding([{term_hash(term) for term in claim.terms} for claim in claims])
    return {
        message.key: {
            (start, end)
            for start, end in sentences(message.text)
            if any(claim.terms.issubset(terms(message.text[start:end])) for claim in claims)
        }
        for message in found
        if GENERAL in places or message.place in places
    }


def joined(*several: Words) -> Words:
    words: Words = defaultdict(set)
    for key, spans in (entry for some in several for entry in some.items() if entry[1]):
        words[key] |= spans
    return words
