"""Keeps forgotten words from coming back through a transcript that still has them: in a prompt, a reply or an edit.

For a thread, keyed digests of the words are kept for as long as its transcript. A message can be edited at any
time, so what is kept for it is digests of whole sentences, from which no single word can be guessed.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain

from factkeep.domain.items import Message, Version
from factkeep.domain.spans import Span, blank, subtract_spans
from factkeep.facts.echoes import RESTATED, Claim, sentences_at, sentences_that
from factkeep.language.text import terms
from factkeep.stores.ledger.reader import Reader
from factkeep.stores.ledger.transaction import Transaction

BOOKMARK_PREFIXES = ("forgotten.", "cut.")

# The thread that asked is watched for all that went, unless that is the user's whole history.
_MOST_WATCHED_ELSEWHERE = 200
# Recognising a corrected sentence takes two digests a word.
_LONGEST_CORRECTED = 40


class ForgottenWords:
    """What was forgotten of one thread. It is false if nothing was."""

    def __init__(self, reader: Reader, thread_id: str | None) -> None:
        self._reader = reader
        self._thread_id = thread_id
        self._watched: list[list[list[int]]] = (
            (reader.bookmark(_of_thread(reader, thread_id)) or []) if thread_id else []
        )
        self._digest = cache(reader.codec.short)

    def __bool__(self) -> bool:
        return bool(self._watched)

    def cut_messages(self) -> dict[str, str]:
        """By the caller's id, what is left of each message that lost words. Call it while the reader is open."""
        keys = dict(self._reader.bookmark(_of_cuts(self._reader, self._thread_id or "")) or ())
        left = self._reader.messages(keys.values())
        return {id: left[key].text if key in left else "" for id, key in keys.items()}

    def redact(self, text: str, question: str = "") -> str:
        """`text` with each sentence blanked that tells what was forgotten, unless the `question` brings it up again."""
        asked = self._digests(question)
        watched = [(words, set(names) - asked) for words, names in self._watched if not asked.issuperset(words)]

        def tells(sentence: str) -> bool:
            said = self._digests(sentence)
            return any(
                said & names or len(said.intersection(words)) >= RESTATED * len(words) for words, names in watched
            )

        return blank(text, sentences_that(tells, text)) if watched else text

    def is_said_in(self, sentence: str) -> bool:
        """Whether the sentence has every word of something that was forgotten."""
        said = self._digests(sentence)
        return any(said.issuperset(words) for words, _ in self._watched)

    def _digests(self, text: str) -> set[int]:
        return set(map(self._digest, terms(text)))


def watch_threads(
    tx: Transaction,
    versions: Sequence[Version],
    said: Sequence[tuple[Message, str]],
    replies: Sequence[Message],
    asked_in: str | None,
) -> None:
    """Watches for each version and sentence in the threads that said it, were given it, or asked to forget it."""
    # A sentence of one word, such as "Yes.", tells nothing.
    told = [(message.key, {message.thread_id}, text) for message, text in said if len(terms(text)) > 1]
    told += ((v.fact, {citation.thread_id for citation in v.citations}, v.text) for v in versions)
    given = defaultdict(set)
    for reply in replies:
        for key in reply.used:
            given[key].add(reply.thread_id)
    asking = {asked_in if len(told) <= _MOST_WATCHED_ELSEWHERE else None}
    # Every later reply in a thread is checked against these, so what was said many times is watched once.
    threads_of: defaultdict[str, set[str | None]] = defaultdict(set)
    for key, thread_ids, text in told:
        threads_of[text] |= thread_ids | given[key] | asking
    watched = defaultdict(list)
    for text, thread_ids in threads_of.items():
        claim = Claim(text)
        for thread_id in filter(None, thread_ids) if claim.terms else ():
            watched[thread_id].append([list(map(tx.codec.short, words)) for words in (claim.terms, claim.names)])
    for thread_id, digests in watched.items():
        _append(tx, _of_thread(tx, thread_id), digests)


def watch_messages(tx: Transaction, cut: Iterable[tuple[Message, Collection[Span]]]) -> None:
    """Notes which messages lost words, for their threads' prompts, and which sentences, for later edits."""
    by_thread = defaultdict(list)
    for message, spans in cut:
        runs = list(filter(None, map(terms, sentences_at(message.text, spans))))
        digests = [[len(run), tx.codec.short(" ".join(run))] for run in runs]
        if message.origin == "user":
            digests += ([0, tx.codec.short(form)] for run in runs for form in _corrections(run))
        _append(tx, _of_message(message), digests)
        by_thread[message.thread_id].append([message.source_id, message.key])
    for thread_id in filter(None, by_thread):
        _append(tx, _of_cuts(tx, thread_id), by_thread[thread_id])


def stop_watching(tx: Transaction, thread_ids: Iterable[str]) -> None:
    for thread_id in thread_ids:
        tx.set_bookmark(_of_thread(tx, thread_id), None)
        tx.set_bookmark(_of_cuts(tx, thread_id), None)


def redact_reply(tx: Transaction, reply: Message, question: Message | None) -> Message:
    """The reply less the sentences that tell what was forgotten, unless the user has just said it again."""
    forgotten = ForgottenWords(tx, reply.thread_id)
    return replace(reply, text=forgotten.redact(reply.text, question.text if question else "")) if forgotten else reply


def redact_edit(tx: Transaction, edit: Message, old: Message | None) -> Message:
    """The edit less the sentences that were forgotten from it, even with a typo fixed. What `old` kept stays."""
    if not (runs := tx.bookmark(_of_message(edit))):
        return edit
    lengths, digests = map(set, zip(*runs, strict=True))
    forgotten = ForgottenWords(tx, edit.thread_id)

    def tells(sentence: str) -> bool:
        said = terms(sentence)
        parts = [said[start : start + n] for n in lengths - {0} for start in range(len(said) - n + 1)]
        forms = chain(map(" ".join, [said, *parts]), _corrections(said, of_edit=True))
        return not digests.isdisjoint(map(tx.codec.short, forms)) or forgotten.is_said_in(sentence)

    kept = sentences_at(old.text, [(0, len(old.text))]) if old else []
    spared = [(start, start + len(part)) for part in kept if (start := edit.text.find(part)) >= 0]
    return replace(edit, text=blank(edit.text, subtract_spans(sentences_that(tells, edit.text), spared)))


def _corrections(words: Sequence[str], *, of_edit: bool = False) -> Iterator[str]:
    """The sentence with each word in turn cut down to its first two or last two letters, which a typo seldom both hits.

    A forgotten sentence also gives its forms with one word left out, since a corrected word may be a stop word.
    """
    for index, word in enumerate(words if 1 < len(words) <= _LONGEST_CORRECTED else ()):
        stubs = [[f"{word[:2]}*"], [f"*{word[-2:]}"], *([] if of_edit or len(words) < 3 else [[]])]
        yield from (" ".join([*words[:index], *stub, *words[index + 1 :]]) for stub in stubs)


def _append(tx: Transaction, name: str, entries: Sequence[object]) -> None:
    tx.set_bookmark(name, [*(tx.bookmark(name) or ()), *entries])


def _of_thread(reader: Reader, thread_id: str) -> str:
    return f"forgotten.{reader.codec.digest('thread', thread_id).hex()}"


def _of_cuts(reader: Reader, thread_id: str) -> str:
    return f"{_of_thread(reader, thread_id)}.messages"


def _of_message(message: Message) -> str:
    return f"cut.{message.key}"
