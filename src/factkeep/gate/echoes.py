"""Finds the words through which a fact could come back: its sources, and where they were said again."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime

from factkeep.domain.items import Message, Version
from factkeep.domain.names import entities_in
from factkeep.domain.spans import Span, overlaps
from factkeep.domain.text import sentences, terms
from factkeep.stores.ledger.reader import Reader

Words = dict[int, set[Span]]
"""Spans, by the key of their message."""

# A sentence restates a claim if it has this share of the claim's terms: both of two, or two of three.
_RESTATED = 0.66


class Claim:
    """Something said, to be recognised when it is said again. Terms that `still_true` has do not give it away."""

    def __init__(self, text: str, still_true: str = "") -> None:
        self._terms = set(terms(text)) - {"user"}
        self._telling = self._terms - set(terms(still_true)) or self._terms
        names = " ".join(entity.name for entity in entities_in(text))
        self._names = self._telling.intersection(terms(names))

    def restated_by(self, sentence: str) -> bool:
        return self._restated(self._terms.intersection(terms(sentence)))

    def spans_in(self, message: Message, *, prompted: bool) -> set[Span]:
        """The sentences that give the claim away. One word is enough in a reply that the claim `prompted`."""
        giveaways = set() if message.origin != "assistant" else self._telling if prompted else self._names
        return {
            (start, end)
            for start, end in sentences(message.text)
            if (shared := self._terms.intersection(terms(message.text[start:end])))
            and (shared & giveaways or self._restated(shared))
        }

    def _restated(self, shared: set[str]) -> bool:
        return bool(shared & self._telling) and len(shared) >= _RESTATED * len(self._terms)


def source_words(reader: Reader, versions: Iterable[Version]) -> Words:
    """The whole sentences that the versions quote from."""
    citations = [citation for version in versions for citation in version.citations]
    messages = reader.messages({citation.message for citation in citations})
    spans = {key: sentences(message.text) for key, message in messages.items()}
    words: Words = defaultdict(set)
    for key, start, end, *_ in citations:
        words[key].update(span for span in spans.get(key, ()) if overlaps(span, (start, end)))
    return words


def echoed_words(
    reader: Reader,
    claims: Sequence[Claim],
    sources: set[int],
    *,
    reach: int | None = None,
    restated_before: datetime | None = None,
) -> Words:
    """Where the claims recur: in replies to `sources` (messages and facts), and further on in those threads.

    `reach` bounds how many messages further. From `restated_before` on, the user's words are news, not echoes.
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
    for key, message in candidates.items():
        if message.origin == "user" and restated_before and message.at >= restated_before:
            continue
        for claim in claims:
            words[key] |= claim.spans_in(message, prompted=key in replies)
    return words


def joined(*several: Words) -> Words:
    words: Words = defaultdict(set)
    for key, spans in (entry for some in several for entry in some.items() if entry[1]):
        words[key] |= spans
    return words
