"""Finds the talk around a statement that only dwells on it: "I love her films", "What draws you to jazz?"."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from factkeep.domain.items import Message, Version
from factkeep.domain.names import entities_in
from factkeep.domain.spans import Span, overlaps
from factkeep.domain.text import sentences, terms
from factkeep.gate.echoes import Spans, source_sentences
from factkeep.stores.ledger.reader import Reader

# How many messages before and after the statement can be about it. Further off, a shared word is chance.
_NEAR = 10
# A sentence with no more terms, such as "Good question!", does not change the subject.
_INTERJECTION = 2
# A sentence names the subject if it has this share of the subject's terms: both of two, or two of three.
_NAMED = 0.66
_STANCE = frozenset(terms("user like dislike love hate enjoy prefer preference favourite favorite want need use not"))
_POINTS_BACK = re.compile(
    r"\b(?:it|its|she|her|he|his|him|they|them|their|that|those|there|love|prefer)\b", re.IGNORECASE
)
_MOVES_ON = re.compile(r"\b(?:anyway|by the way|btw|speaking of|also|another|unrelated|remember)\b", re.IGNORECASE)


def discussion(reader: Reader, old: Version, new: Version) -> Spans:
    """The sentences near `old`'s sources that are about it, were said before `new`, and back no other fact."""
    if _only_adds(old, new):
        return {}
    quoted = source_sentences(reader, [old])
    changed = (new.at, min((citation.message for citation in new.citations), default=new.key))
    words: Spans = defaultdict(set)
    for source in reader.messages(quoted).values():
        if source.thread_id is None:
            continue
        said = (set(terms(old.text)) - _STANCE) & set(
            terms(" ".join(source.text[start:end] for start, end in quoted[source.key]))
        )
        subject = said - set(terms(new.visible)) or said
        names = subject.intersection(terms(" ".join(entity.name for entity in entities_in(old.text))))
        near = [*reader.before(source, _NEAR), *reader.thread(source.thread_id, since=source.key, limit=_NEAR + 1)]
        earlier = [m for m in near if m.origin in ("user", "assistant") and (m.at, m.key) < changed]
        for key, span in _dwelling(earlier, quoted, subject, names):
            words[key].add(span)
    for fact in reader.resting_on(words):
        if isinstance(fact, Version) and fact.fact != old.fact and fact.holds_at(reader.owner.now):
            for key, start, end, *_ in fact.citations:
                words[key] = {span for span in words[key] if not overlaps(span, (start, end))}
    return words


def _dwelling(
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
            elif _MOVES_ON.search(sentence):
                on_subject = False
            elif on_subject and (shared or _POINTS_BACK.search(sentence)):
                # A number is news of its own.
                if shared or not any(word.strip(".,!?").isdigit() for word in sentence.split()):
                    yield message.key, span
            elif message.origin == "user" and len(terms(sentence)) > _INTERJECTION:
                on_subject = False


def _only_adds(old: Version, new: Version) -> bool:
    before, after = set(terms(old.text)), set(terms(new.visible))
    return before < after and _STANCE.isdisjoint(after - before)
