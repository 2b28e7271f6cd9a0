"""Removes facts and messages for good, with the words that they came from and all that rests on them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from factkeep.domain.items import Item, Message, Version, chained
from factkeep.domain.results import Receipt
from factkeep.domain.spans import Span, blank, overlaps, readable, without
from factkeep.domain.text import sentences, terms
from factkeep.gate import afterwards, cuts
from factkeep.gate.echoes import Claim, Words, echoed_words, joined, source_words
from factkeep.stores.ledger.transaction import Transaction


def forget(ledger: Transaction, chosen: Sequence[Item], also: Words | None = None, *, watched: bool = False) -> Receipt:
    """Forgets the chosen items and, `also`, some sentences of other messages.

    If `watched`, the threads that go on are kept from saying it again.
    """
    messages = [item for item in chosen if isinstance(item, Message)]
    versions = _with_dependents(ledger, [*chosen, *cuts.filed_in(ledger, chosen)])
    facts = {version.fact for version in versions}
    whole = {message.key: set(sentences(message.text)) for message in messages}
    ledger.remove(versions)
    used_in = [item for item in ledger.resting_on(facts | whole.keys()) if isinstance(item, Message)]
    touched = cut_words(ledger, versions, joined(whole, also or {}), whole=whole)
    ledger.remove(ledger.messages(whole).values())
    for fact in facts:
        close_up(ledger, fact)
    cuts.follow(ledger, chosen)

    keys = {message.key for message in touched}
    waiting = (held.version for held in ledger.held())
    ledger.release([v.key for v in waiting if v.fact in facts or any(c.message in keys for c in v.citations)])
    threads = {m.thread_id for m in (*touched, *used_in) if m.thread_id and m.origin in ("user", "assistant")}
    if watched:
        said = [*(version.text for version in versions), *(m.text for m in messages if m.origin == "user")]
        afterwards.watch(ledger, threads, [Claim(text) for text in dict.fromkeys(said)])
    return Receipt(facts=len(facts), messages=len(touched), thread_ids=tuple(sorted(threads)))


def forget_topic(ledger: Transaction, seen: Sequence[Item], topic: str) -> Receipt:
    """Forgets the facts and sentences among `seen` that hold every word of the topic."""
    wanted = set(terms(topic))

    def is_about(text: str) -> bool:
        return bool(wanted) and wanted.issubset(terms(text))

    about = [item for item in seen if is_about(item.text)]
    words = {
        message.key: {(start, end) for start, end in sentences(message.text) if is_about(message.text[start:end])}
        for message in about
        if isinstance(message, Message) and message.origin in ("user", "assistant")
    }
    facts = {item.fact for item in about if isinstance(item, Version)} | {
        item.fact
        for item in ledger.resting_on(words)
        if isinstance(item, Version)
        and any(overlaps((c.start, c.end), span) for c in item.citations for span in words.get(c.message, ()))
    }
    return forget(ledger, [version for fact in facts for version in ledger.history(fact)], words, watched=True)


def withdraw(ledger: Transaction, chosen: Sequence[Item]) -> Receipt:
    """Forgets a thread's or a project's items, but not a fact that was also stated, or said, somewhere else."""
    keys = {item.key for item in chosen}
    for item in ledger.resting_on(keys):
        if isinstance(item, Version) and item.key not in keys:
            others = tuple(citation for citation in item.citations if citation.message not in keys)
            if others != item.citations and (others or item.writer == "direct"):
                ledger.replace(item, replace(item, citations=others))
    return forget(ledger, chosen)


def cut_words(
    ledger: Transaction, versions: Sequence[Version], also: Words | None = None, *, whole: Collection[int] = ()
) -> list[Message]:
    """Blanks the words behind versions that are not stored, and their echoes. Returns the messages as they were.

    The messages in `whole` are about to be removed, and need no search.
    """
    also, quoted = also or {}, _by_message(versions)
    said = [m.text[start:end] for m in ledger.messages(also).values() for start, end in also[m.key]]
    claims = [Claim(text) for text in dict.fromkeys([*said, *(version.text for version in versions)])]
    cuts.from_blocks(ledger, claims)
    sources = {version.fact for version in versions} | quoted.keys() | also.keys()
    words = joined(also, source_words(ledger, versions), echoed_words(ledger, claims, sources, skip=whole))

    others = [item for item in ledger.resting_on(words) if isinstance(item, Version)]
    surviving = _by_message([*others, *(held.version for held in ledger.held())])
    messages = ledger.messages(words)
    for key, message in messages.items():
        text = blank(message.text, without(words[key], _spared(surviving.get(key, ()), quoted.get(key, ()))))
        if readable(text):
            ledger.replace(message, replace(message, text=text))
        else:
            ledger.remove([message])
    return list(messages.values())


def _by_message(versions: Iterable[Version]) -> Words:
    quoted: Words = defaultdict(set)
    for key, start, end, *_ in (citation for version in versions for citation in version.citations):
        quoted[key].add((start, end))
    return quoted


def _spared(others: Collection[Span], forgotten: Collection[Span]) -> list[Span]:
    """What other facts quote from a source message, unless it is the very words of a forgotten one."""
    return [span for span in others if forgotten and not any(overlaps(span, gone) for gone in forgotten)]


def _with_dependents(ledger: Transaction, chosen: Sequence[Item]) -> list[Version]:
    """The chosen versions, and every version that derives from a chosen item."""
    chosen = [*chosen, *_merged_into(ledger, chosen)]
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


def _merged_into(ledger: Transaction, chosen: Sequence[Item]) -> list[Version]:
    """The facts that consolidation has merged the chosen ones into, which would go on saying the same."""
    merges = [item for item in chosen if isinstance(item, Version) and item.retired and item.parents]
    survivors = {fact for merge in merges if not ledger.history(merge.fact)[0].parents for fact in merge.parents}
    found = [version for fact in survivors for version in ledger.history(fact)]
    return found and found + _merged_into(ledger, found)


def close_up(ledger: Transaction, fact: int) -> None:
    history = ledger.history(fact)
    for old, new in zip(history, chained(history), strict=True):
        if old != new:
            ledger.replace(old, new)
