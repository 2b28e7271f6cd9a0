"""Removes facts and messages for good, with the words that they came from and all that rests on them."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from factkeep.domain.items import Item, Message, Version
from factkeep.domain.results import Receipt
from factkeep.domain.spans import Span, blank, overlaps, readable, without
from factkeep.gate import afterwards, cuts
from factkeep.gate.echoes import (
    Claim,
    Claims,
    Spans,
    joined,
    quoted_by,
    quotes_any,
    sentences_at,
    source_sentences,
    within_earshot,
)
from factkeep.gate.versions import close_up
from factkeep.stores.ledger import marks
from factkeep.stores.ledger.transaction import Transaction

_SPEECH = ("user", "assistant")


def forget(ledger: Transaction, chosen: Sequence[Item], also: Spans | None = None, *, watched: bool = True) -> Receipt:
    """Forgets the chosen items and, `also`, some words of other messages.

    If `watched`, digests of the words stay, so that no later reply or edit brings them back.
    """
    # The facts go first, with all that derives from them, so that what they quote is no longer spared.
    versions = _with_dependents(ledger, [*chosen, *cuts.filed_in(ledger, chosen)])
    facts = {version.fact for version in versions}
    ledger.remove(versions)
    for fact in facts:
        close_up(ledger, fact)

    # What was said, in the facts' words and in the messages' own.
    whole = {item.key: {(0, len(item.text))} for item in chosen if isinstance(item, Message)}
    named = joined(whole, also or {})
    said = [(m, sentence) for m in ledger.messages(named).values() for sentence in sentences_at(m.text, named[m.key])]
    claims = Claims(map(Claim, {*(version.text for version in versions), *(sentence for _, sentence in said)}))

    # It leaves the messages that said it or echoed it, the core blocks and the notes.
    replies = [item for item in ledger.resting_on(facts | whole.keys()) if isinstance(item, Message)]
    cut = _cut_messages(ledger, versions, named, claims)
    cuts.from_blocks(ledger, lambda sentence, _: claims.restated_by(sentence))
    cuts.from_notes(ledger, chosen)

    # It leaves the review queue, where a proposal would say it again.
    gone = {message.key: set(spans) for message, spans in cut}
    ledger.release(
        [
            v.key
            for v in (held.version for held in ledger.held())
            if v.fact in facts or quotes_any(v, named) or (quotes_any(v, gone) and claims.restated_by(v.text))
        ]
    )

    # Transcripts and exports still have it, and must not bring it back.
    touched = [message for message, _ in cut]
    marks.add(ledger, [*map(marks.of_item, versions), *map(marks.of_item, touched)])
    if watched:
        spoken = [(m, sentence) for m, sentence in said if m.origin == "user" or m.key not in whole]
        afterwards.watch_threads(ledger, versions, spoken, replies)
        afterwards.watch_edits(ledger, [(message, spans) for message, spans in cut if message.origin in _SPEECH])
    # A message may have expired from a thread that goes on, so the citations are asked too.
    threads = {citation.thread_id for version in versions for citation in version.citations}
    threads.update(message.thread_id for message in (*touched, *replies) if message.origin in _SPEECH)
    return Receipt(facts=len(facts), messages=len(touched), thread_ids=tuple(sorted(filter(None, threads))))


def withdraw(ledger: Transaction, chosen: Sequence[Item], keys: Collection[int] = ()) -> Receipt:
    """Forgets a thread's or a project's items, but not a fact that was also stated, or said, somewhere else.

    `keys` may name messages of theirs that have expired, and whose facts are still there.
    """
    keys, chosen = {*keys, *(item.key for item in chosen)}, list(chosen)
    for item in ledger.resting_on(keys):
        if isinstance(item, Version) and item.key not in keys:
            others = tuple(citation for citation in item.citations if citation.message not in keys)
            if others != item.citations and (others or item.writer == "direct"):
                ledger.replace(item, replace(item, citations=others))
            elif others != item.citations:
                chosen += going_with(ledger.history(item.fact), item)
    afterwards.end(ledger, {item.thread_id for item in chosen if isinstance(item, Message) and item.thread_id})
    return forget(ledger, chosen, watched=False)


def going_with(history: Sequence[Version], version: Version) -> Sequence[Version]:
    """Without its last version a fact would fall back to one that is no longer true, so then all of them go."""
    return history if version.parents or version.key == history[-1].key else [version]


def _with_dependents(ledger: Transaction, chosen: Sequence[Item]) -> list[Version]:
    """The chosen versions, and every version that derives from a chosen item."""
    found: Sequence[Item] = [*chosen, *_merged_into(ledger, chosen)]
    gone: dict[int, Version] = {}
    while found:
        gone |= {item.key: item for item in found if isinstance(item, Version)}
        resting = ledger.resting_on({item.fact if isinstance(item, Version) else item.key for item in found})
        derived = (item for item in resting if isinstance(item, Version))
        found = [v for one in derived for v in going_with(ledger.history(one.fact), one) if v.key not in gone]
    return list(gone.values())


def _merged_into(ledger: Transaction, chosen: Sequence[Item]) -> list[Version]:
    """The facts that consolidation has merged the chosen ones into, which would go on saying the same."""
    merges = [item for item in chosen if isinstance(item, Version) and item.retired and item.parents]
    survivors = {fact for merge in merges if not ledger.history(merge.fact)[0].parents for fact in merge.parents}
    found = [version for fact in survivors for version in ledger.history(fact)]
    return found and found + _merged_into(ledger, found)


def _cut_messages(
    ledger: Transaction, versions: Sequence[Version], named: Spans, claims: Claims
) -> list[tuple[Message, list[Span]]]:
    """Blanks the named words, the versions' sources and their echoes. Returns each message as it was, and its cuts."""
    doomed = joined(named, source_sentences(ledger, versions))
    heard = within_earshot(ledger, versions, named)
    for message, prompted in heard:
        doomed[message.key] |= claims.spans_in(message, prompted=prompted, exact=True)

    sources = joined(named, quoted_by(versions))
    surviving = [item for item in ledger.resting_on(sources) if isinstance(item, Version)]
    spared = quoted_by([*surviving, *(held.version for held in ledger.held())])
    cut, emptied = [], set()
    for message, _ in heard:
        # Another fact keeps its quote from a source message, unless those are the very words to be forgotten.
        ours = sources[message.key]
        theirs = [span for span in spared[message.key] if ours and not any(overlaps(span, own) for own in ours)]
        spans = without(doomed[message.key], theirs)
        # The reply to a message that has gone can give it away in any words.
        if message.answers in emptied:
            spans = [(0, len(message.text))]
        if not spans:
            continue
        cut.append((message, spans))
        if readable(text := blank(message.text, spans)):
            ledger.replace(message, replace(message, text=text))
        else:
            ledger.remove([message])
            emptied.add(message.key)
    return cut
