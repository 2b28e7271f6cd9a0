"""A forget: choose what goes, collect what depends on it, redact, write tombstones, commit and scrub."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from factkeep.domain.items import Item, Message, Version
from factkeep.domain.results import Receipt
from factkeep.domain.scope import GENERAL, Scope
from factkeep.domain.spans import Span, blank, overlaps, readable, subtract_spans
from factkeep.facts.echoes import (
    Claim,
    Claims,
    Spans,
    merge_spans,
    quoted_by,
    quotes_any,
    related_messages,
    restatements,
    sentences_at,
    source_sentences,
)
from factkeep.facts.forgotten_words import stop_watching, watch_edits, watch_threads
from factkeep.facts.versions import rechain
from factkeep.language import LANGUAGE
from factkeep.language.interface import ForgetRequest
from factkeep.notes.redact import facts_filed_in, redact_blocks, redact_notes
from factkeep.notes.vault.attach import after_forgetting
from factkeep.notes.vault.sync import VaultSync
from factkeep.stores.ledger import tombstones
from factkeep.stores.ledger.reader import Reader
from factkeep.stores.ledger.tombstones import of_item
from factkeep.stores.ledger.transaction import Transaction
from factkeep.stores.sqlite_files import left_behind
from factkeep.stores.storage import Storage

_SPEECH = ("user", "assistant")

_REMOVED = "Removed from long-term memory, as asked: facts {facts}, messages {messages}."
_NOTHING = (
    "Nothing was removed from long-term memory. Tell the user so. They can send, with nothing else in the message, "
    '"Forget everything about X", with X in the words that they used, or "Forget everything about me".'
)
_SPARED = (
    " Tell the user that {spared} more on it were kept, being from other conversations or pinned for their safety. "
    'Sending only "Forget that ...", with the whole statement, removes one.'
)
_SHARED = " Tell the user that {shared} of the facts had been shared, and the copies stay in their shared spaces."
_NOTES = " Notes and documents stay until the user deletes them."


class Forgetter:
    """Each way to ask that something be forgotten. They choose what goes, and `remove` removes it."""

    def __init__(self, storage: Storage, vaults: VaultSync) -> None:
        self._storage = storage
        self._vaults = vaults

    def forget(self, scope: Scope, id: str) -> Receipt:
        """Forgets the fact or message with this id, and wherever it was said again."""
        with self.removing(scope, "forget", id) as (tx, remains):
            chosen = tx.behind(scope.place, id)
            receipt = remove(tx, chosen, restatements(tx, chosen))
        return replace(receipt, remains=tuple(remains))

    def handle_request(self, scope: Scope, thread_id: str | None, request: ForgetRequest) -> str:
        """Does what a chat message asks, and returns what the model is to be told."""
        if request.kind == "unclear":
            return _notice(Receipt())
        spared = 0
        with self.removing(scope, "forget") as (tx, _):
            if request.kind == "last":
                key = thread_id and tx.last_from_user(thread_id)
                receipt = remove(tx, list(tx.messages([key] if key else []).values()))
            elif request.kind == "topic":
                near = thread_id if request.in_passing else None
                found = _find_topic(tx, _visible_items(tx, scope), request.topic, near=near)
                receipt, spared = remove(tx, found.versions, found.words), found.spared
            else:
                tx.release([held.version.key for held in tx.held() if scope.place.sees(held.version.place)])
                redact_blocks(tx, lambda _, writer: writer == "agent")
                receipt = remove(tx, list(filter(_was_told, _visible_items(tx, scope))))
        copies = list(self._shared_copies(scope, tx.removed))
        return _notice(receipt, spared=spared, shared=len(copies), everything=request.kind == "everything")

    @contextmanager
    def removing(
        self, scope: Scope, action: str, subject: str | None = None
    ) -> Iterator[tuple[Transaction, list[str]]]:
        """An audited transaction that is scrubbed off the disk and written out to the vault when the block ends.

        The list that comes with it then says what was out of reach, for the receipt.
        """
        before = self._vaults.sync(scope.owner)
        remains: list[str] = []
        with self._storage.removing(scope, action, subject) as tx:
            yield tx, remains
        remains += after_forgetting(self._vaults, scope.owner, before)
        remains += left_behind(self._storage.settings)
        remains += self._shared_copies(scope, tx.removed)

    def _shared_copies(self, scope: Scope, removed: Sequence[Item]) -> Iterator[str]:
        """What the user shared is the space's to keep, so a forget in their own memory only names it."""
        versions = [replace(item, author=scope.user_id) for item in removed if isinstance(item, Version)]
        if scope.space is not None or not versions:
            return
        with self._storage.ledger.read(scope.owner) as reader:
            spaces = [grant.space for grant in reader.grants(scope.user_id)]
        for space in spaces:
            with self._storage.ledger.read(replace(scope, space=space).owner) as reader:
                copies = {reader.owner.id_of(copy.fact) for version in versions for copy in reader.saying(version)}
            yield from (
                f"The space {space!r} keeps the copy that was shared with it, as {id}." for id in sorted(copies)
            )


def _visible_items(tx: Transaction, scope: Scope) -> list[Item]:
    return [item for item in tx.within(GENERAL) if scope.place.sees(item.place)]


def _was_told(item: Item) -> bool:
    return isinstance(item, Version) or item.origin not in ("note", "document")


def remove(tx: Transaction, chosen: Sequence[Item], also: Spans | None = None, *, watched: bool = True) -> Receipt:
    """Forgets the chosen items and, `also`, some words of other messages.

    If `watched`, digests of the words stay, so that no later reply or edit brings them back.
    """
    # The facts go first, with all that derives from them, so that what they quote is no longer spared.
    versions = _with_dependents(tx, [*chosen, *facts_filed_in(tx, chosen)])
    facts = {version.fact for version in versions}
    tx.remove(versions)
    for fact in facts:
        rechain(tx, fact)

    # What was said, in the facts' words and in the messages' own.
    whole = {item.key: {(0, len(item.text))} for item in chosen if isinstance(item, Message)}
    named = merge_spans(whole, also or {})
    said = [(m, sentence) for m in tx.messages(named).values() for sentence in sentences_at(m.text, named[m.key])]
    claims = Claims(map(Claim, {*(version.text for version in versions), *(sentence for _, sentence in said)}))

    # It leaves the messages that said it or echoed it, the core blocks and the notes.
    replies = [item for item in tx.resting_on(facts | whole.keys()) if isinstance(item, Message)]
    cut = _cut_messages(tx, versions, named, claims)
    redact_blocks(tx, lambda sentence, _: claims.restated_by(sentence))
    redact_notes(tx, chosen)

    # It leaves the review queue, where a proposal would say it again.
    gone = {message.key: set(spans) for message, spans in cut}
    tx.release(
        [
            v.key
            for v in (held.version for held in tx.held())
            if v.fact in facts or quotes_any(v, named) or (quotes_any(v, gone) and claims.restated_by(v.text))
        ]
    )

    # Transcripts and exports still have it, and must not bring it back.
    touched = [message for message, _ in cut]
    tombstones.add(tx, [*map(of_item, versions), *map(of_item, touched)])
    if watched:
        spoken = [(m, sentence) for m, sentence in said if m.origin == "user" or m.key not in whole]
        watch_threads(tx, versions, spoken, replies)
        watch_edits(tx, [(message, spans) for message, spans in cut if message.origin in _SPEECH])
    # A message may have expired from a thread that goes on, so the citations are asked too.
    threads = {citation.thread_id for version in versions for citation in version.citations}
    threads.update(message.thread_id for message in (*touched, *replies) if message.origin in _SPEECH)
    return Receipt(facts=len(facts), messages=len(touched), thread_ids=tuple(sorted(filter(None, threads))))


def withdraw(tx: Transaction, chosen: Sequence[Item], keys: Collection[int] = ()) -> Receipt:
    """Forgets a thread's or a project's items, but not a fact that was also stated, or said, somewhere else.

    `keys` may name messages of theirs that have expired, and whose facts are still there.
    """
    keys, chosen = {*keys, *(item.key for item in chosen)}, list(chosen)
    for item in tx.resting_on(keys):
        if isinstance(item, Version) and item.key not in keys:
            others = tuple(citation for citation in item.citations if citation.message not in keys)
            if others != item.citations and (others or item.writer == "direct"):
                tx.replace(item, replace(item, citations=others))
            elif others != item.citations:
                chosen += going_with(tx.history(item.fact), item)
    stop_watching(tx, {item.thread_id for item in chosen if isinstance(item, Message) and item.thread_id})
    return remove(tx, chosen, watched=False)


def going_with(history: Sequence[Version], version: Version) -> Sequence[Version]:
    """Without its last version a fact would fall back to one that is no longer true, so then all of them go."""
    return history if version.parents or version.key == history[-1].key else [version]


def _with_dependents(tx: Transaction, chosen: Sequence[Item]) -> list[Version]:
    """The chosen versions, and every version that derives from a chosen item."""
    found: Sequence[Item] = [*chosen, *_merged_into(tx, chosen)]
    gone: dict[int, Version] = {}
    while found:
        gone |= {item.key: item for item in found if isinstance(item, Version)}
        resting = tx.resting_on({item.fact if isinstance(item, Version) else item.key for item in found})
        derived = (item for item in resting if isinstance(item, Version))
        found = [v for one in derived for v in going_with(tx.history(one.fact), one) if v.key not in gone]
    return list(gone.values())


def _merged_into(tx: Transaction, chosen: Sequence[Item]) -> list[Version]:
    """The facts that consolidation has merged the chosen ones into, which would go on saying the same."""
    merges = [item for item in chosen if isinstance(item, Version) and item.retired and item.parents]
    survivors = {fact for merge in merges if not tx.history(merge.fact)[0].parents for fact in merge.parents}
    found = [version for fact in survivors for version in tx.history(fact)]
    return found and found + _merged_into(tx, found)


def _cut_messages(
    tx: Transaction, versions: Sequence[Version], named: Spans, claims: Claims
) -> list[tuple[Message, list[Span]]]:
    """Blanks the named words, the versions' sources and their echoes. Returns each message as it was, and its cuts."""
    doomed = merge_spans(named, source_sentences(tx, versions))
    heard = related_messages(tx, versions, named)
    for message, prompted in heard:
        doomed[message.key] |= claims.spans_in(message, prompted=prompted, exact=True)

    sources = merge_spans(named, quoted_by(versions))
    surviving = [item for item in tx.resting_on(sources) if isinstance(item, Version)]
    spared = quoted_by([*surviving, *(held.version for held in tx.held())])
    cut, emptied = [], set()
    for message, _ in heard:
        # Another fact keeps its quote from a source message, unless those are the very words to be forgotten.
        ours = sources[message.key]
        theirs = [span for span in spared[message.key] if ours and not any(overlaps(span, own) for own in ours)]
        spans = subtract_spans(doomed[message.key], theirs)
        # The reply to a message that has gone can give it away in any words.
        if message.answers in emptied:
            spans = [(0, len(message.text))]
        if not spans:
            continue
        cut.append((message, spans))
        if readable(text := blank(message.text, spans)):
            tx.replace(message, replace(message, text=text))
        else:
            tx.remove([message])
            emptied.add(message.key)
    return cut


class _TopicMatch(NamedTuple):
    versions: list[Version]
    words: Spans
    spared: int
    """How many more facts and messages name the topic, and are pinned or from other threads."""


def _find_topic(reader: Reader, items: Sequence[Item], topic: str, *, near: str | None = None) -> _TopicMatch:
    """The facts and the user's own statements that hold every word of the topic. Replies are left to go as echoes.

    If the thread that it is `near` has any, only those are meant.
    """
    wanted = LANGUAGE.forgetting.topic_terms(topic) - LANGUAGE.forgetting.topic_terms("being")
    mine = [
        m
        for m in items
        if isinstance(m, Message) and m.origin == "user" and wanted <= LANGUAGE.forgetting.topic_terms(m.text)
    ]
    everywhere = {m.key: m for m in mine if LANGUAGE.forgetting.statements_on(wanted, m.text)}
    here = {key: m for key, m in everywhere.items() if near and m.thread_id == near}
    # "What do you know about my sister?" is not what the user takes back.
    here = {} if all(message.text.endswith("?") for message in here.values()) else here
    said = here or everywhere
    statements = {key: LANGUAGE.forgetting.statements_on(wanted, message.text) for key, message in said.items()}

    # A fact is about it if its text is, or a quote that reaches into no other statement.
    named, innocent = [], []
    for version in (item for item in items if isinstance(item, Version)):
        quotes = [c for c in version.citations if c.message in said]
        telling = [c for c in quotes if LANGUAGE.forgetting.names_topic(wanted, said[c.message].text[c.start : c.end])]
        quoted = any(low <= c.start and c.end <= high for c in telling for low, high in statements[c.message])
        if quoted or LANGUAGE.forgetting.names_topic(wanted, version.text):
            named.append((version, bool(quotes) or not here))
        elif quotes and not telling:
            innocent.append(version)

    going = [version for version, meant in named if meant and not _is_guarded(version, wanted)]
    kept = quoted_by(innocent)
    return _TopicMatch(
        [one for version in going for one in going_with(reader.history(version.fact), version)],
        {key: set(subtract_spans(spans, kept[key])) for key, spans in statements.items()},
        len({v.fact for v, _ in named} - {v.fact for v in going}) + len(everywhere) - len(said),
    )


def _is_guarded(version: Version, wanted: set[str]) -> bool:
    """The topic must be half of a pinned fact: "I take warfarin after dinner" is not about dinner."""
    words = LANGUAGE.forgetting.topic_terms(version.text)
    return version.pinned and 2 * len(wanted & words) < len(words)


def _notice(receipt: Receipt, *, spared: int = 0, shared: int = 0, everything: bool = False) -> str:
    removed = everything or receipt.facts or receipt.messages
    text = _REMOVED.format(facts=receipt.facts, messages=receipt.messages) if removed else _NOTHING
    text += _SPARED.format(spared=spared) * bool(spared) + _SHARED.format(shared=shared) * bool(shared)
    return f"<memory_notice>{text}{_NOTES * everything}</memory_notice>"
