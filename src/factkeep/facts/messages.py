"""Saves messages: a new id is stored, a known one changes nothing, and new text under it is an edit."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from datetime import timedelta
from itertools import chain, pairwise, takewhile
from typing import NamedTuple

from factkeep.domain.items import Item, Message, Version
from factkeep.domain.references import PROMPT_PARTS, unpack
from factkeep.domain.scope import Scope
from factkeep.domain.spans import BLANK, blank, readable, subtract_spans
from factkeep.facts import consent
from factkeep.facts.echoes import Claim, Claims, quoted_by
from factkeep.facts.forgotten_words import redact_edit, redact_reply
from factkeep.facts.quotes import QuoteFinder
from factkeep.facts.versions import append_version, hide_superseded
from factkeep.language import LANGUAGE
from factkeep.language.pastes import pasted
from factkeep.stores.ledger import trail
from factkeep.stores.ledger.transaction import Transaction
from factkeep.stores.storage import Storage

_SPEECH = ("user", "assistant")
# A taint passes from each reply to the next, so a short look back finds one from any distance.
_LOOK_BACK = 4
_REMOVALS = ("forget", "purge", "erase")
# A question is saved after recall and the app's guardrails have run, and this allows for slow ones.
_RECALL_TO_SAVE = timedelta(minutes=1)


class Stored(NamedTuple):
    keys: list[int]
    retracted: list[Message]
    """Stored messages whose edit asks that they not be remembered. The caller must forget them."""


class MessageWriter:
    """`job` is the kind of job that extracts from a message. `forget` removes messages inside a transaction."""

    def __init__(self, storage: Storage, job: str, forget: Callable[[Transaction, Sequence[Item]], object]) -> None:
        self._storage = storage
        self._job = job
        self._forget = forget

    def save(
        self, scope: Scope, drafts: Sequence[Message], *, dated: bool, embed: bool = True, create: bool = True
    ) -> list[str]:
        """Saves one thread's messages and returns their ids, unless it is private or the user has memory off.

        Without `embed` they are found by keywords at once, and by meaning when the worker has embedded them.
        Without `create` they belong to a turn under way, and are dropped if its user has been erased since.
        """
        drafts = [self._storage.masked(draft) for draft in drafts]
        with self._storage.writing(scope, self._unseen(scope, drafts) if embed else (), create=create) as tx:
            if not tx.owner.key or not consent.allows(tx, drafts[0].thread_id, if_claimed=not create):
                return []
            keys, retracted = store_messages(tx, drafts, dated=dated, job=self._job)
            if retracted:
                self._forget(tx, retracted)
                tx.log(scope.user_id, "forget")
        if retracted:
            self._storage.ledger.db.scrub()
        return list(map(tx.owner.id_of, keys))

    def save_replies(self, scope: Scope, drafts: Sequence[Message], used: Collection[str]) -> None:
        """Saves a turn's replies, with the ids of what was recalled into them. The question leads, if it has text."""
        with self._storage.writing(scope) as tx:
            if tx.owner.key and consent.allows(tx, drafts[0].thread_id, if_claimed=True):
                recalled = tuple(dict.fromkeys([*filter(None, map(tx.owner.key_of, used)), *_searched(drafts)]))
                drafts = [replace(self._storage.masked(draft), used=recalled) for draft in drafts]
                store_messages(tx, drafts, dated=False, job=self._job, replying=True)

    def refuse(self, scope: Scope, drafts: Sequence[Message]) -> None:
        """Stores only that these messages were seen, so that they stay out if they are given again."""
        with self._storage.writing(scope) as tx:
            if tx.owner.key and consent.allows(tx, drafts[0].thread_id, if_claimed=True):
                new = (draft for draft, known in zip(drafts, tx.known(drafts), strict=True) if not known)
                tx.insert_removed([replace(self._storage.masked(draft), key=tx.new_key()) for draft in new])

    def _unseen(self, scope: Scope, drafts: Sequence[Message]) -> Sequence[Message]:
        """Spares the embedder a transcript that is added again. For a turn, asking would cost more than it saves."""
        if len(drafts) <= 2:
            return drafts
        with self._storage.ledger.read(scope.owner) as reader:
            known = reader.known(drafts)
        return [draft for draft, seen in zip(drafts, known, strict=True) if not (seen and seen.same_text)]


def store_messages(
    tx: Transaction, drafts: Sequence[Message], *, dated: bool, job: str | None, replying: bool = False
) -> Stored:
    """Stores one thread's drafts, and queues `job` for what was said anew.

    Unless the caller `dated` them, new messages are dated now and edited ones keep their date. What the user
    asks not to be remembered is stored as already forgotten, and so is the reply to it. When `replying`, the
    user's message only says what is answered: it stays as it is stored, and without it nothing is saved.
    """
    drafts = [
        replace(d, text=LANGUAGE.forgetting.storable_part(d.text) or d.text) if d.origin == "user" else d
        for d in drafts
    ]
    thread = _Thread(tx, drafts)
    keys: list[int] = []
    new: list[Message] = []
    unwanted: list[Message] = []
    edited: list[Message] = []
    retracted: list[Message] = []
    for draft, known in zip(drafts, tx.known(drafts), strict=True):
        if replying and draft.origin == "user":
            if not known:
                return Stored([], [])
            thread.follow(replace(draft, key=known.key, tainted=False), stored=True)
            continue
        key = known.key if known else tx.new_key()
        at = draft.at if dated else tx.owner.now.astimezone()
        withheld = draft.withheld or (draft.origin in _SPEECH and not consent.is_automatic(tx.owner))
        message, wanted = thread.follow(replace(draft, key=key, at=at, withheld=withheld), stored=bool(known))
        if not known:
            (new if wanted else unwanted).append(message)
        elif not known.same_text and wanted:
            if _apply_edit(tx, message, dated=dated):
                edited.append(message)
        elif not known.same_text:
            retracted += tx.messages([key]).values()
        keys.append(key)
    tx.insert(new)
    tx.insert_removed(unwanted)
    if job:
        tx.dequeue(job, [message.key for message in edited])
        tx.enqueue(job, (message.key for message in edited + new if _is_extracted(message)))
    return Stored(keys, retracted)


class _Thread:
    """Follows a thread message by message, to tie each reply to what it answers and to what was read before it."""

    def __init__(self, tx: Transaction, drafts: Sequence[Message]) -> None:
        self._tx = tx
        self._asked: int | None = None
        self._question: Message | None = None
        self._tainted = False
        self._recent: dict[int, Message] = {}
        first = drafts[0]
        if first.thread_id is not None and any(draft.origin == "assistant" for draft in drafts):
            recent = tx.before(replace(first, key=tx.owner.size + 1), _LOOK_BACK)
            self._recent = {message.key: message for message in recent}
            self._tainted = any(map(_is_untrusted, recent))
            if first.origin != "user" and (asked := tx.last_from_user(first.thread_id)):
                self._asked, self._question = asked, self._stored(asked)

    def follow(self, message: Message, *, stored: bool) -> tuple[Message, bool]:
        """The message as it is to be stored, and whether it may be."""
        self._tainted = self._tainted or _is_untrusted(message)
        if message.origin == "user":
            wanted = bool(LANGUAGE.forgetting.storable_part(message.text))
            kept = self._stored(message.key) if stored else message
            self._asked, self._question = message.key, kept if wanted else None
            return message, wanted
        if message.origin == "tool" and message.withheld:
            message = redact_reply(self._tx, message, self._question)
            return message, bool(readable(message.text)) and not (self._asked and not self._question)
        if message.origin != "assistant":
            return message, True

        question = self._question
        # Whatever was forgotten while the model wrote cannot be looked for in its reply.
        forgotten = self._any_forgotten(message.used) or (self._asked and (not question or BLANK in question.text))
        outdated = (
            Claims(Claim(question.text[start:end]) for start, end in question.hidden)
            if question and question.hidden
            else None
        )
        reply = replace(
            redact_reply(self._tx, message, question),
            answers=self._asked,
            tainted=self._tainted,
            hidden=tuple(sorted(outdated.spans_in(message, prompted=True))) if outdated else (),
        )
        return reply, not forgotten and bool(readable(reply.text))

    def _any_forgotten(self, used: Collection[int]) -> bool:
        """An edit removes a note's sections too, often the agent's own. Only the trail tells that from a forget."""
        missing = set(used) - self._tx.live(used)
        if not missing or not self._question or set(trail.kinds_of(self._tx, missing).values()) != {"note"}:
            return bool(missing)
        since, events = self._question.at - _RECALL_TO_SAVE, trail.events_before(self._tx, self._tx.owner.size + 1)
        return any(event.action in _REMOVALS for _, event in takewhile(lambda row: row[1].at >= since, events))

    def _stored(self, key: int) -> Message | None:
        return self._recent.get(key) or self._tx.message(key)


def trim_tool_results(tx: Transaction, keys: Collection[int]) -> None:
    """Of the tool results that were saved for the extractor alone, keeps only the words that a fact quotes."""
    if not keys:
        return
    citing = [item for item in tx.dependents_of(keys) if isinstance(item, Version)]
    quoted = quoted_by([*citing, *(held.version for held in tx.reviews_on(keys))])
    for key, result in tx.messages(keys).items():
        if quoted[key]:
            unquoted = subtract_spans([(0, len(result.text))], quoted[key])
            tx.replace(result, replace(result, text=blank(result.text, unquoted).rstrip(BLANK)))
        else:
            tx.remove([result])


def _searched(drafts: Sequence[Message]) -> list[int]:
    """The user's own facts and messages that the agent's tools have found. Forgetting one must reach the reply."""
    given = (one for draft in drafts if draft.given for one in unpack(draft.given))
    found = (one for one in given if one.via not in PROMPT_PARTS and not one.earlier)
    return [one.key for one in found if one.kind in ("fact", "message") and one.space is None]


def _is_extracted(message: Message) -> bool:
    return message.origin in _SPEECH or (message.origin == "tool" and not message.archived)


def _is_untrusted(item: Message) -> bool:
    return item.tainted or item.origin not in _SPEECH or (item.origin == "user" and bool(pasted(item.text)))


def _apply_edit(tx: Transaction, message: Message, *, dated: bool) -> bool:
    """Stores the new text, less what was forgotten from the old. Returns whether there is anything new to extract."""
    old = tx.message(message.key)
    message = replace(redact_edit(tx, message, old), edited_at=tx.owner.now)
    left = bool(readable(message.text))
    if old is None:
        if left:
            tx.replace(None, message, edited=True)
        return left
    if old.text == message.text:
        return False
    message = replace(
        message,
        at=message.at if dated else old.at,
        answers=old.answers,
        used=message.used or old.used,
        given=message.given or old.given,
        metadata=message.metadata or old.metadata,
    )
    tx.replace(old, message, edited=True)
    tx.remove_reviews(tx.reviews_on([old.key]))

    source = QuoteFinder(message)
    citing = [item for item in tx.dependents_of([old.key]) if isinstance(item, Version)]
    for version in citing:
        moved = (source.cite(old.text[c.start : c.end]) if c.message == old.key else [c] for c in version.citations)
        tx.replace(version, replace(version, citations=tuple(chain.from_iterable(moved))))
    for fact in {version.fact for version in citing}:
        _reconsider(tx, tx.history(fact), {version.key for version in citing})
    if not left:
        tx.remove([message])
    return left


def _reconsider(tx: Transaction, history: list[Version], affected: set[int]) -> None:
    for old, new in pairwise(history):
        hide_superseded(tx, old, new)
    last = history[-1]
    unsupported = last.key in affected and not last.citations and last.writer != "direct"
    if unsupported and not last.retired:
        append_version(tx, history, replace(last, retired=True, reason="The message that it came from was edited."))
