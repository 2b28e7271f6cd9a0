"""Forgetting that is asked for in the chat: what a request means, and what the model is told of it.

A request may be misread, by a rule or by a model. So what it removes waits in the trash, a request in passing keeps
to its thread, and an allergy or a medicine goes only if the user names it.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from factkeep.domain.errors import NotAllowedError
from factkeep.domain.items import NEW, Item, Message, Version
from factkeep.domain.results import Receipt
from factkeep.domain.scope import Scope
from factkeep.domain.spans import subtract_spans
from factkeep.facts.echoes import (
    Spans,
    merge_spans,
    quoted_by,
    quotes_any,
    restatements,
    sentences_that,
    source_sentences,
)
from factkeep.facts.support import names_subject
from factkeep.facts.validate import Draft
from factkeep.language import LANGUAGE
from factkeep.language.interface import ForgetRequest
from factkeep.models.prompting import quoted_for_tags, shortened
from factkeep.notes.redact import redact_blocks
from factkeep.privacy import trash
from factkeep.privacy.forget import Forgetter, forget_items, versions_to_remove
from factkeep.stores.ledger.reader import Reader
from factkeep.stores.ledger.transaction import Transaction
from factkeep.stores.storage import Storage

_HANDLED = "handled_requests"
_MOST_HANDLED = 50
_MOST_NAMED = 10
_LONGEST_NAMED = 200

_TURNED_OFF = "Nothing was removed from long-term memory: this app does not allow that from the chat."
_NOTHING = (
    "Nothing was removed from long-term memory. If the user asked for that, tell them so. They can send, with nothing "
    'else in the message, "Forget everything about X", with X in the words that they used, or "Forget everything '
    'about me".'
)
_REMOVED = "Removed from long-term memory, as asked: facts {facts}, messages {messages}."
_NAMED = " The facts were (quoted data): {texts}."
_UNDO = ' If this was a mistake, the user can send "Undo forget" within {hours:g} hours.'
_SPARED = (
    " Tell the user that {spared} more on it were kept, being from other conversations or pinned for their safety. "
    'Sending only "Forget that ...", with the whole statement, removes one.'
)
_SHARED = " Tell the user that {shared} of the facts had been shared, and the copies stay in their shared spaces."
_NOTES = " Notes and documents stay until the user deletes them."
_RESTORED = "The last forget was undone. Back in long-term memory: facts {facts}, messages {messages}."
_NOT_RESTORED = "Nothing was restored to long-term memory: there is no recent forget to undo."
_REPEATED = (
    "This request was dealt with when the message was first sent, and nothing in long-term memory has changed now. To "
    "repeat it, the user can send it as a new message."
)


class _RepeatedRequestError(Exception):
    """Rolls the transaction back, so that a repeat leaves nothing in the audit trail."""


class _Choice(NamedTuple):
    items: Sequence[Item]
    words: Spans
    spared: int = 0
    """How many more facts and messages fit the request, and are pinned or from other threads."""


class ChatForgetter:
    def __init__(self, storage: Storage, forgetter: Forgetter) -> None:
        self._storage = storage
        self._forgetter = forgetter
        self._hours = storage.settings.undo_hours

    def handle_request(
        self, scope: Scope, thread_id: str | None, request: ForgetRequest, message_id: str | None = None
    ) -> str:
        """Does what a message asks in so many words, and returns the notice for the model.

        A turn may be run again, as when a reply is regenerated. So it acts only once for each `message_id`.
        """
        if not self._storage.settings.forget_in_chat:
            return _notice(_TURNED_OFF)
        if request.kind == "unclear":
            return _notice(_NOTHING)
        identity = message_id and repr((thread_id, message_id, request.kind, request.topic))
        try:
            if request.kind != "undo":
                return _notice(self._forget(scope, thread_id, request, identity))
            restored = self.undo(scope, identity)
        except _RepeatedRequestError:
            return _notice(_REPEATED)
        counts = _RESTORED.format(facts=restored.facts, messages=restored.messages)
        return _notice(counts if restored.facts or restored.messages else _NOT_RESTORED)

    def _forget(self, scope: Scope, thread_id: str | None, request: ForgetRequest, identity: str | None) -> str:
        with self._removing(scope) as (tx, _):
            _mark_handled(tx, identity)
            if request.kind == "last":
                choice = _last_message(tx, thread_id)
            elif request.kind == "topic":
                choice = _find_topics(tx, _visible_items(tx, scope), request, thread_id)
            else:
                tx.remove_reviews([held for held in tx.pending_reviews() if scope.place.sees(held.version.place)])
                redact_blocks(tx, lambda _, writer: writer == "agent")
                choice = _Choice(list(filter(_was_told, _visible_items(tx, scope))), {})
            receipt = forget_items(tx, choice.items, choice.words, asked_in=thread_id)

        everything = request.kind == "everything"
        text = self._removed(receipt, () if everything else tx.removed) if everything or tx.overwritten else _NOTHING
        if choice.spared:
            text += _SPARED.format(spared=choice.spared)
        if shared := len(list(self._forgetter.shared_copies(scope, tx.removed))):
            text += _SHARED.format(shared=shared)
        return text + _NOTES * everything

    def forget_for_agent(self, scope: Scope, thread_id: str | None, id: str) -> str:
        """Forgets the fact or message that the agent's tool names, and returns the tool's result."""
        if not self._storage.settings.forget_in_chat:
            raise NotAllowedError(_TURNED_OFF)
        with self._removing(scope, id) as (tx, remains):
            chosen = tx.items_for_id(scope.place, id)
            forget_items(tx, chosen, restatements(tx, chosen), asked_in=thread_id)
        return " ".join(["Forgotten." + _UNDO.format(hours=self._hours) * bool(self._hours), *remains])

    def forget_extracted(self, tx: Transaction, user_id: str, requests: Sequence[Draft]) -> None:
        """Carries out the requests that an extractor has found. Each quotes words to forget, and may name a fact."""
        requests = [request for request in requests if "imported_from" not in request.version.metadata]
        if not requests or not self._storage.settings.forget_in_chat:
            return
        quoted = quoted_by(request.version for request in requests)
        words = {key: quoted[key] for key, message in tx.messages(quoted).items() if message.origin == "user"}
        targets = {request.version.fact for request in requests} - {NEW}
        citing = (item for item in tx.dependents_of(words) if isinstance(item, Version) and quotes_any(item, words))
        histories = filter(None, map(tx.history, targets | {version.fact for version in citing}))
        said = "\n".join(request.words for request in requests)
        chosen = [
            v
            for history in histories
            if not history[-1].pinned or names_subject(said, history[-1].text)
            for v in history
        ]
        thread_id = requests[-1].version.citations[-1].thread_id
        with trash.keeping_copies(tx, self._hours):
            forget_items(tx, chosen, merge_spans(words, restatements(tx, chosen)), asked_in=thread_id)
        tx.log(user_id, "forget")

    def undo(self, scope: Scope, identity: str | None = None) -> Receipt:
        """Undoes the latest forget. `identity` names the request, if it came from the chat."""
        with self._storage.writing(scope) as tx:
            _mark_handled(tx, identity)
            receipt = trash.restore_latest(tx, scope.user_id)
            if receipt.facts or receipt.messages:
                tx.log(scope.user_id, "undo")
        return receipt

    @contextmanager
    def _removing(self, scope: Scope, subject: str | None = None) -> Iterator[tuple[Transaction, list[str]]]:
        with (
            self._forgetter.removing(scope, "forget", subject) as (tx, remains),
            trash.keeping_copies(tx, self._hours),
        ):
            yield tx, remains

    def _removed(self, receipt: Receipt, items: Sequence[Item]) -> str:
        text = _REMOVED.format(facts=receipt.facts, messages=receipt.messages)
        facts = {item.fact: item.text for item in items if isinstance(item, Version)}
        if texts := [quoted_for_tags(shortened(fact, _LONGEST_NAMED)) for fact in facts.values()]:
            text += _NAMED.format(texts=", ".join(texts[:_MOST_NAMED]) + " and more" * (len(texts) > _MOST_NAMED))
        return text + _UNDO.format(hours=self._hours) * bool(self._hours)


def _mark_handled(tx: Transaction, identity: str | None) -> None:
    if not (identity and tx.owner.key):
        return
    handled, digest = tx.bookmark(_HANDLED) or [], tx.codec.short(identity)
    if digest in handled:
        raise _RepeatedRequestError
    tx.set_bookmark(_HANDLED, [*handled, digest][-_MOST_HANDLED:])


def _notice(text: str) -> str:
    return f"<memory_notice>{text}</memory_notice>"


def _visible_items(tx: Transaction, scope: Scope) -> list[Item]:
    return [item for item in tx.items_in() if scope.place.sees(item.place)]


def _was_told(item: Item) -> bool:
    return isinstance(item, Version) or item.origin not in ("note", "document")


def _last_message(reader: Reader, thread_id: str | None) -> _Choice:
    """The user's last message, less any allergy or medicine in it: "Don't save that" may be about something else."""
    if not (message := reader.message(reader.last_from_user(thread_id) if thread_id else None)):
        return _Choice([], {})
    facts = [item for item in reader.dependents_of([message.key]) if isinstance(item, Version)]
    guarded = source_sentences(reader, [fact for fact in facts if fact.pinned])[message.key]
    guarded |= sentences_that(lambda sentence: LANGUAGE.health.safety_category(sentence, None), message.text)
    if not guarded:
        return _Choice([message], {})
    going = versions_to_remove(reader, (fact for fact in facts if not fact.pinned))
    rest = sentences_that(bool, message.text) - guarded
    return _Choice(going, {message.key: rest}, spared=len(guarded))


def _find_topics(reader: Reader, items: Sequence[Item], request: ForgetRequest, thread_id: str | None) -> _Choice:
    """A list, such as "Ines and Tom", means each part, unless a statement has them all ("salt and pepper")."""
    whole = _find_topic(reader, items, request, thread_id)
    parts = LANGUAGE.forgetting.listed_topics(request.topic)
    if len(parts) < 2 or (whole.words and not all(part[:1].isupper() for part in parts)):
        return whole
    found = [_find_topic(reader, items, request._replace(topic=part), thread_id) for part in parts]
    words = merge_spans(*(choice.words for choice in found))
    return _Choice([item for choice in found for item in choice.items], words, sum(choice.spared for choice in found))


def _find_topic(reader: Reader, items: Sequence[Item], request: ForgetRequest, thread_id: str | None) -> _Choice:
    """The facts and the user's own statements that hold every word of the topic. Replies are left to go as echoes."""
    rules, topic = LANGUAGE.forgetting, request.topic
    wanted = rules.topic_terms(topic)
    candidates = (m for m in items if isinstance(m, Message) and m.origin == "user")
    matching = {m.key: m for m in candidates if rules.names_topic(topic, m.text) and rules.statements_on(topic, m.text)}
    in_reach = {k: m for k, m in matching.items() if not request.in_passing or (thread_id and m.thread_id == thread_id)}
    statements = {key: rules.statements_on(topic, message.text) for key, message in in_reach.items()}

    # A fact is on the topic if its text is, or if it has a quote that lies within a statement on the topic.
    on_topic, unrelated = [], []
    for version in (item for item in items if isinstance(item, Version)):
        quotes = [c for c in version.citations if c.message in in_reach]
        inside = [c for c in quotes if any(low <= c.start and c.end <= high for low, high in statements[c.message])]
        naming = [c for c in quotes if rules.names_topic(topic, in_reach[c.message].text[c.start : c.end])]
        # "She has cancer" is in such a statement only because it follows on from one that names the topic.
        follows_on = any(rules.follows_on(in_reach[c.message].text[c.start : c.end]) for c in inside)
        if follows_on or not set(inside).isdisjoint(naming) or rules.names_topic(topic, version.text):
            on_topic.append(version)
        elif quotes and not naming:
            unrelated.append(version)

    def is_meant(version: Version) -> bool:
        if request.in_passing:
            return not version.pinned and {citation.thread_id for citation in version.citations} == {thread_id}
        # The topic must be half of a pinned fact: "I take warfarin after dinner" is not about dinner.
        words = rules.topic_terms(version.text)
        return not version.pinned or 2 * len(wanted & words) >= len(words)

    going = list(filter(is_meant, on_topic))
    kept = quoted_by([*unrelated, *(version for version in on_topic if version.pinned and not is_meant(version))])
    return _Choice(
        versions_to_remove(reader, going),
        {key: set(subtract_spans(spans, kept[key])) for key, spans in statements.items()},
        len({v.fact for v in on_topic} - {v.fact for v in going}) + len(matching) - len(in_reach),
    )
