"""Saves messages: a new id is stored, a known one changes nothing, and new text under it is an edit."""

from collections.abc import Sequence
from dataclasses import replace

from factkeep.domain.items import Message
from factkeep.domain.pastes import pasted
from factkeep.domain.spans import BLANK, readable
from factkeep.gate import afterwards
from factkeep.gate.echoes import Claim, Claims
from factkeep.gate.edits import edit
from factkeep.gate.forgetting import forget
from factkeep.gate.requests import kept_of
from factkeep.stores.ledger.transaction import Transaction

_SPEECH = ("user", "assistant")
# A taint passes from each reply to the next, so a short look back finds one from any distance.
_LOOK_BACK = 4


def save(
    ledger: Transaction, drafts: Sequence[Message], *, dated: bool, job: str | None, replying: bool = False
) -> list[int]:
    """Stores one thread's drafts, queues `job` for what was said anew, and returns their keys.

    Unless the caller `dated` them, new messages are dated now and edited ones keep their date. What the user
    asks not to be remembered is stored as already forgotten, and so is the reply to it. When `replying`, the
    user's message only says what is answered: it stays as it is stored, and without it nothing is saved.
    """
    drafts = [replace(d, text=kept_of(d.text) or d.text) if d.origin == "user" else d for d in drafts]
    thread = _Thread(ledger, drafts)
    keys: list[int] = []
    new: list[Message] = []
    unwanted: list[Message] = []
    edited: list[Message] = []
    for draft, known in zip(drafts, ledger.known(drafts), strict=True):
        if replying and draft.origin == "user":
            if not known:
                return []
            thread.follow(replace(draft, key=known.key, tainted=False), stored=True)
            continue
        key = known.key if known else ledger.new_key()
        at = draft.at if dated else ledger.owner.now.astimezone()
        withheld = draft.origin in _SPEECH and ledger.owner.consent != "automatic"
        message, wanted = thread.follow(replace(draft, key=key, at=at, withheld=withheld), stored=bool(known))
        if not known:
            (new if wanted else unwanted).append(message)
        elif not known.same_text and wanted:
            if edit(ledger, message, dated=dated):
                edited.append(message)
        elif not known.same_text:
            forget(ledger, list(ledger.messages([key]).values()))
        keys.append(key)
    ledger.insert(new)
    ledger.insert_removed(unwanted)
    if job:
        ledger.dequeue(job, [message.key for message in edited])
        ledger.enqueue(job, (message.key for message in edited + new if message.origin in _SPEECH))
    return keys


class _Thread:
    """Follows a thread message by message, to tie each reply to what it answers and to what was read before it."""

    def __init__(self, ledger: Transaction, drafts: Sequence[Message]) -> None:
        self._ledger = ledger
        self._asked: int | None = None
        self._question: Message | None = None
        self._tainted = False
        self._recent: dict[int, Message] = {}
        first = drafts[0]
        if first.thread_id is not None and any(draft.origin == "assistant" for draft in drafts):
            recent = ledger.before(replace(first, key=ledger.owner.size + 1), _LOOK_BACK)
            self._recent = {message.key: message for message in recent}
            self._tainted = any(map(_is_foreign, recent))
            if first.origin != "user" and (asked := ledger.last_from_user(first.thread_id)):
                self._asked, self._question = asked, self._stored(asked)

    def follow(self, message: Message, *, stored: bool) -> tuple[Message, bool]:
        """The message as it is to be stored, and whether it may be."""
        self._tainted = self._tainted or _is_foreign(message)
        if message.origin == "user":
            wanted = bool(kept_of(message.text))
            kept = self._stored(message.key) if stored else message
            self._asked, self._question = message.key, kept if wanted else None
            return message, wanted
        if message.origin != "assistant":
            return message, True

        recalled = self._ledger.live(message.used)
        question = self._question
        # Whatever was forgotten while the model wrote cannot be looked for in its reply.
        forgotten = len(recalled) < len(message.used) or (self._asked and (not question or BLANK in question.text))
        outdated = (
            Claims(Claim(question.text[start:end]) for start, end in question.hidden)
            if question and question.hidden
            else None
        )
        reply = replace(
            afterwards.screened(self._ledger, message, question),
            answers=self._asked,
            tainted=self._tainted,
            hidden=tuple(sorted(outdated.spans_in(message, prompted=True))) if outdated else (),
        )
        return reply, not forgotten and bool(readable(reply.text))

    def _stored(self, key: int) -> Message | None:
        return self._recent.get(key) or self._ledger.message(key)


def _is_foreign(item: Message) -> bool:
    return item.tainted or item.origin not in _SPEECH or (item.origin == "user" and bool(pasted(item.text)))
