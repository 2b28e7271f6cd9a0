"""Finds the words through which a fact could come back: its sources, and where they were said again."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property
from math import inf
from operator import itemgetter

from factkeep.domain.items import Item, Message, Origin, Version
from factkeep.domain.scope import GENERAL
from factkeep.domain.spans import Span, overlaps
from factkeep.domain.subsets import has_all_of_one
from factkeep.language import LANGUAGE
from factkeep.language.names import entities_in
from factkeep.language.text import sentences, term_hash, terms
from factkeep.stores.ledger.reader import Reader

Spans = dict[int, set[Span]]
"""Parts of messages, by the key of each message."""

# A sentence restates a claim if it has this share of the claim's terms: both of two, or two of three.
RESTATED = 0.66

# How many messages before and after the statement can be about it. Further off, a shared word is chance.
_NEAR = 10
# A sentence with no more terms, such as "Good question!", does not change the subject.
_INTERJECTION = 2
# A sentence names the subject if it has this share of the subject's terms: both of two, or two of three.
_NAMED = 0.66


class Claim:
    """Something said, to be recognised when it is said again. Terms that `still_true` has do not give it away."""

    def __init__(self, text: str, still_true: str = "") -> None:
        self.terms = set(terms(text)) - {"user"}
        self._telling = self.terms - set(terms(still_true)) or self.terms
        self._text = text

    @cached_property
    def names(self) -> set[str]:
        return self._telling.intersection(terms(" ".join(entity.name for entity in entities_in(self._text))))

    def given_away_by(self, said: set[str], origin: Origin, *, prompted: bool, exact: bool) -> bool:
        """One word is enough in a reply that the claim `prompted`. If `exact`, the user must have said all of it."""
        shared = self.terms & said
        if origin == "assistant":
            return bool(shared & (self._telling if prompted else self.names)) or self.restated_in(said)
        return 1 < len(shared) == len(self.terms) if exact else self.restated_in(said)

    def restated_in(self, said: set[str]) -> bool:
        shared = self.terms & said
        return bool(shared & self._telling) and len(shared) >= RESTATED * len(self.terms)


class Claims:
    """Many claims, by term, so that a sentence is read once and meets only those that share a word with it."""

    def __init__(self, claims: Iterable[Claim]) -> None:
        self._having: defaultdict[str, list[Claim]] = defaultdict(list)
        for claim in claims:
            for term in claim.terms:
                self._having[term].append(claim)

    def restated_by(self, sentence: str) -> bool:
        said = set(terms(sentence))
        return any(claim.restated_in(said) for claim in self._near(said))

    def spans_in(self, message: Message, *, prompted: bool, exact: bool = False) -> set[Span]:
        """The sentences that give any of the claims away."""

        def gives_away(sentence: str) -> bool:
            said = set(terms(sentence))
            return any(c.given_away_by(said, message.origin, prompted=prompted, exact=exact) for c in self._near(said))

        return sentences_that(gives_away, message.text)

    def _near(self, said: set[str]) -> Iterator[Claim]:
        # The rarest word is the likeliest to lead to the claim, which ends the search.
        for claims in sorted((self._having.get(term, ()) for term in said), key=len):
            yield from claims


def source_sentences(reader: Reader, versions: Iterable[Version]) -> Spans:
    """The whole sentences that the versions quote from."""
    quoted = quoted_by(versions)
    found: Spans = defaultdict(set)
    for key, message in reader.messages(quoted).items():
        within = sentences(message.text)
        for start, end in quoted[key]:
            first, last = bisect_right(within, start, key=itemgetter(1)), bisect_left(within, end, key=itemgetter(0))
            found[key].update(within[first:last])
    return found


def related_messages(
    reader: Reader, versions: Sequence[Version], keys: Collection[int] = (), *, reach: int | None = None
) -> list[tuple[Message, bool]]:
    """Where the versions and the messages under `keys` may be echoed, in order, and whether they prompted each.

    That is in their sources, the replies that were given them, and up to `reach` messages on in those threads.
    """
    # A source may have expired. Its citation still tells the thread, and where in it to start.
    starts = {(citation.message, citation.thread_id) for version in versions for citation in version.citations}
    sources = {*keys, *(version.fact for version in versions), *(key for key, _ in starts)}
    replies = {item.key: item for item in reader.dependents_of(sources) if isinstance(item, Message)}
    found = reader.messages(sources) | replies
    read_to: dict[str, float] = {}
    for key, thread_id in sorted(starts | {(m.key, m.thread_id) for m in found.values()}, key=itemgetter(0)):
        if thread_id is not None and key >= read_to.get(thread_id, 0):
            following = reader.thread(thread_id, since=key, limit=reach)
            found |= {message.key: message for message in following}
            read_to[thread_id] = following[reach // 2].key if reach and len(following) == reach else inf
    return [(message, key in replies) for key, message in sorted(found.items())]


def restatements(reader: Reader, items: Sequence[Item]) -> Spans:
    """The sentences in any thread, extracted yet or not, that say all that one of the facts among the items does."""
    versions = [item for item in items if isinstance(item, Version)]
    wordings = [words for version in versions if len(words := Claim(version.text).terms) > 1]
    places, restates = {version.place for version in versions}, has_all_of_one(wordings)
    return {
        message.key: sentences_that(lambda one: restates(set(terms(one))), message.text)
        for message in reader.messages_containing([set(map(term_hash, words)) for words in wordings])
        if GENERAL in places or message.place in places
    }


def sentences_that(test: Callable[[str], object], text: str) -> set[Span]:
    return {(start, end) for start, end in sentences(text) if test(text[start:end])}


def sentences_at(text: str, spans: Iterable[Span]) -> list[str]:
    parts = (text[start:end] for start, end in spans)
    return [part[start:end] for part in parts for start, end in sentences(part)]


def quoted_by(versions: Iterable[Version]) -> Spans:
    quoted: Spans = defaultdict(set)
    for key, start, end, *_ in (citation for version in versions for citation in version.citations):
        quoted[key].add((start, end))
    return quoted


def quotes_any(version: Version, spans: Spans) -> bool:
    return any(overlaps((c.start, c.end), span) for c in version.citations for span in spans.get(c.message, ()))


def merge_spans(*several: Spans) -> Spans:
    union: Spans = defaultdict(set)
    for key, spans in (entry for some in several for entry in some.items() if entry[1]):
        union[key] |= spans
    return union


def follow_up_sentences(reader: Reader, old: Version, new: Version) -> Spans:
    """The sentences near `old`'s sources that are about it, were said before `new`, and back no other fact."""
    if _only_adds(old, new):
        return {}
    quoted = source_sentences(reader, [old])
    changed = (new.at, min((citation.message for citation in new.citations), default=new.key))
    words: Spans = defaultdict(set)
    for source in reader.messages(quoted).values():
        if source.thread_id is None:
            continue
        said = (set(terms(old.text)) - LANGUAGE.wording.STANCE) & set(
            terms(" ".join(source.text[start:end] for start, end in quoted[source.key]))
        )
        subject = said - set(terms(new.visible)) or said
        names = subject.intersection(terms(" ".join(entity.name for entity in entities_in(old.text))))
        near = [*reader.before(source, _NEAR), *reader.thread(source.thread_id, since=source.key, limit=_NEAR + 1)]
        earlier = [m for m in near if m.origin in ("user", "assistant") and (m.at, m.key) < changed]
        for key, span in _sentences_on_subject(earlier, quoted, subject, names):
            words[key].add(span)
    for fact in reader.dependents_of(words):
        if isinstance(fact, Version) and fact.fact != old.fact and fact.holds_at(reader.owner.now):
            for key, start, end, *_ in fact.citations:
                words[key] = {span for span in words[key] if not overlaps(span, (start, end))}
    return words


def _sentences_on_subject(
    messages: Sequence[Message], quoted: Spans, subject: Collection[str], names: set[str]
) -> Iterator[tuple[int, Span]]:
    """Sentences that name the subject, and those after them that point back at it, until the talk moves on."""
    on_subject = False
    for message in messages:
        for span in sentences(message.text):
            sentence = message.text[span[0] : span[1]]
            shared = set(terms(sentence)).intersection(subject)
            named = shared and (shared & names or len(shared) >= _NAMED * len(subject))
            if named or span in quoted.get(message.key, ()):
                on_subject = True
                yield message.key, span
            elif LANGUAGE.wording.changes_subject(sentence):
                on_subject = False
            elif on_subject and (shared or LANGUAGE.wording.points_back(sentence)):
                # A number is news of its own.
                if shared or not any(word.strip(".,!?").isdigit() for word in sentence.split()):
                    yield message.key, span
            elif message.origin == "user" and len(terms(sentence)) > _INTERJECTION:
                on_subject = False


def _only_adds(old: Version, new: Version) -> bool:
    before, after = set(terms(old.text)), set(terms(new.visible))
    return before < after and LANGUAGE.wording.STANCE.isdisjoint(after - before)
