"""Removes facts and messages for good, with the words that they came from and all that rests on them."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from factkeep.domain.items import Item, Message, Version, chained
from factkeep.domain.results import Receipt
from factkeep.domain.spans import Span, blank, overlaps, readable, without
from factkeep.domain.text import sentences
from factkeep.gate.echoes import Claim, Words, echoed_words, joined, source_words
from factkeep.stores.ledger.transaction import Transaction


def forget(ledger: Transaction, chosen: Sequence[Item]) -> Receipt:
    messages = [item for item in chosen if isinstance(item, Message)]
    versions = _with_dependents(ledger, chosen)
    facts = {version.fact for version in versions}

    quoted = [(c.message, (c.start, c.end)) for version in versions for c in version.citations]
    said = [message.text[start:end] for message in messages for start, end in sentences(message.text)]
    claims = [Claim(text) for text in dict.fromkeys([*said, *(version.text for version in versions)])]
    sources = facts | {message.key for message in messages} | {key for key, _ in quoted}
    words = joined(source_words(ledger, versions), echoed_words(ledger, claims, sources))

    ledger.remove([*versions, *messages])
    cut = _cut(ledger, words, quoted)
    for fact in facts:
        _close_up(ledger, fact)
    touched = cut | {message.key for message in messages}
    held = [held.version for held in ledger.held()]
    ledger.release([v.key for v in held if v.fact in facts or touched & {c.message for c in v.citations}])
    return Receipt(facts=len(facts), messages=len(touched))


def _with_dependents(ledger: Transaction, chosen: Sequence[Item]) -> list[Version]:
    """The chosen versions, and every version that derives from a chosen item."""
    gone = {item.key: item for item in chosen if isinstance(item, Version)}
    frontier = {item.fact if isinstance(item, Version) else item.key for item in chosen}
    while frontier:
        resting = [item for item in ledger.resting_on(frontier) if isinstance(item, Version)]
        frontier = set()
        for version in resting:
            history = ledger.history(version.fact)
            # Without its last version, a fact would fall back to one that is no longer true.
            doomed = history if version.parents or version.key == history[-1].key else [version]
            if any(old.key not in gone for old in doomed):
                frontier.add(version.fact)
            gone |= {old.key: old for old in doomed}
    return list(gone.values())


def _cut(ledger: Transaction, words: Words, quoted: Collection[tuple[int, Span]]) -> set[int]:
    """Blanks the words, but for what other facts quote that the forgotten ones did not. Returns the keys."""
    surviving = [c for item in ledger.resting_on(words) if isinstance(item, Version) for c in item.citations]
    messages = ledger.messages(words)
    for key, message in messages.items():
        forgotten = [span for of, span in quoted if of == key]
        others = [(c.start, c.end) for c in surviving if c.message == key]
        kept = [span for span in others if forgotten and not any(overlaps(span, f) for f in forgotten)]
        text = blank(message.text, without(words[key], kept))
        if readable(text):
            ledger.replace(message, replace(message, text=text))
        else:
            ledger.remove([message])
    return set(messages)


def _close_up(ledger: Transaction, fact: int) -> None:
    history = ledger.history(fact)
    for old, new in zip(history, chained(history), strict=True):
        if old != new:
            ledger.replace(old, new)
