"""Keeps a forgotten statement out of a thread's later replies, since the model still has it in the transcript.

Only keyed digests of its words are kept, and only for as long as that transcript, which holds the words themselves.
"""

from collections.abc import Collection, Iterable
from dataclasses import replace

from factkeep.domain.items import Message
from factkeep.domain.spans import blank
from factkeep.domain.text import sentences, terms
from factkeep.gate.echoes import RESTATED, Claim
from factkeep.stores.ledger.transaction import Transaction


def watch(ledger: Transaction, thread_ids: Iterable[str], claims: Collection[Claim]) -> None:
    marks = [[_digests(ledger, claim.terms), _digests(ledger, claim.names)] for claim in claims if claim.terms]
    for thread_id in thread_ids if marks else ():
        ledger.set_bookmark(_name(ledger, thread_id), (ledger.bookmark(_name(ledger, thread_id)) or []) + marks)


def end(ledger: Transaction, thread_id: str) -> None:
    ledger.set_bookmark(_name(ledger, thread_id), None)


def screened(ledger: Transaction, reply: Message, question: Message | None) -> Message:
    """The reply less the sentences that tell what was forgotten, unless the user has just said it again."""
    marks = reply.thread_id is not None and ledger.bookmark(_name(ledger, reply.thread_id))
    if not marks:
        return reply
    asked = set(_digests(ledger, terms(question.text if question else "")))

    def tells(sentence: str) -> bool:
        said = set(_digests(ledger, terms(sentence)))
        return any(
            not asked.issuperset(words)
            and (not said.isdisjoint(names) or len(said.intersection(words)) >= RESTATED * len(words))
            for words, names in marks
        )

    telling = [(start, end) for start, end in sentences(reply.text) if tells(reply.text[start:end])]
    return replace(reply, text=blank(reply.text, telling))


def _name(ledger: Transaction, thread_id: str) -> str:
    return f"forgotten.{ledger.codec.digest('thread', thread_id).hex()}"


def _digests(ledger: Transaction, words: Iterable[str]) -> list[int]:
    return [ledger.codec.short(word) for word in words]
