"""Keeps forgotten words from coming back through a transcript that still has them, in a reply or in an edit.

For a thread, keyed digests of the words are kept for as long as its transcript. A message can be edited at any
time, so what is kept for it is a digest of each whole sentence, from which no single word can be guessed.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from factkeep.domain.items import Message, Version
from factkeep.domain.spans import Span, blank, subtract_spans
from factkeep.facts.echoes import RESTATED, Claim, sentences_at, sentences_that
from factkeep.language.text import terms
from factkeep.stores.ledger.transaction import Transaction


def watch_threads(
    tx: Transaction, versions: Sequence[Version], said: Sequence[tuple[Message, str]], replies: Sequence[Message]
) -> None:
    """Watches for each version and sentence in the threads that said it, or in which a reply was given it."""
    # A sentence of one word, such as "Yes.", tells nothing.
    told = [(message.key, {message.thread_id}, text) for message, text in said if len(terms(text)) > 1]
    told += ((v.fact, {citation.thread_id for citation in v.citations}, v.text) for v in versions)
    given = defaultdict(set)
    for reply in replies:
        for key in reply.used:
            given[key].add(reply.thread_id)
    watched = defaultdict(list)
    for key, thread_ids, text in told:
        claim = Claim(text)
        for thread_id in filter(None, thread_ids | given[key]) if claim.terms else ():
            watched[thread_id].append([_digests(tx, claim.terms), _digests(tx, claim.names)])
    for thread_id, digests in watched.items():
        _keep(tx, _of_thread(tx, thread_id), digests)


def watch_edits(tx: Transaction, cut: Iterable[tuple[Message, Collection[Span]]]) -> None:
    for message, spans in cut:
        runs = filter(None, map(terms, sentences_at(message.text, spans)))
        _keep(tx, _of_message(message), [[len(run), tx.codec.short(" ".join(run))] for run in runs])


def stop_watching(tx: Transaction, thread_ids: Iterable[str]) -> None:
    for thread_id in thread_ids:
        tx.set_bookmark(_of_thread(tx, thread_id), None)


def redact_reply(tx: Transaction, reply: Message, question: Message | None) -> Message:
    """The reply less the sentences that tell what was forgotten, unless the user has just said it again."""
    if not (watched := _watched(tx, reply)):
        return reply
    asked = set(_digests(tx, terms(question.text if question else "")))

    def tells(sentence: str) -> bool:
        said = set(_digests(tx, terms(sentence)))
        return any(
            not asked.issuperset(words)
            and (not said.isdisjoint(names) or len(said.intersection(words)) >= RESTATED * len(words))
            for words, names in watched
        )

    return replace(reply, text=blank(reply.text, sentences_that(tells, reply.text)))


def redact_edit(tx: Transaction, edit: Message, old: Message | None) -> Message:
    """The edit less the sentences that say all of one that was forgotten from the message. What `old` kept, stays."""
    if not (runs := tx.bookmark(_of_message(edit))):
        return edit
    lengths, digests = map(set, zip(*runs, strict=True))
    watched = _watched(tx, edit)

    def tells(sentence: str) -> bool:
        said = terms(sentence)
        parts = (" ".join(said[start : start + n]) for n in lengths for start in range(len(said) - n + 1))
        words = set(_digests(tx, said))
        return not digests.isdisjoint(map(tx.codec.short, parts)) or any(words.issuperset(w) for w, _ in watched)

    kept = sentences_at(old.text, [(0, len(old.text))]) if old else []
    spared = [(start, start + len(part)) for part in kept if (start := edit.text.find(part)) >= 0]
    return replace(edit, text=blank(edit.text, subtract_spans(sentences_that(tells, edit.text), spared)))


def _watched(tx: Transaction, message: Message) -> list[list[list[int]]]:
    return (tx.bookmark(_of_thread(tx, message.thread_id)) or []) if message.thread_id else []


def _keep(tx: Transaction, name: str, digests: Sequence[object]) -> None:
    tx.set_bookmark(name, [*(tx.bookmark(name) or ()), *digests])


def _of_thread(tx: Transaction, thread_id: str) -> str:
    return f"forgotten.{tx.codec.digest('thread', thread_id).hex()}"


def _of_message(message: Message) -> str:
    return f"cut.{message.key}"


def _digests(tx: Transaction, words: Iterable[str]) -> list[int]:
    return [tx.codec.short(word) for word in words]
