"""A forget: collect what depends on it, redact, write tombstones, commit and scrub."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from factkeep.domain.items import Item, Message, Version
from factkeep.domain.results import Receipt
from factkeep.domain.scope import Scope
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
from factkeep.facts.forgotten_words import stop_watching, watch_messages, watch_threads
from factkeep.facts.versions import rechain
from factkeep.notes.redact import facts_filed_in, redact_blocks, redact_notes
from factkeep.notes.vault.attach import sync_forgotten
from factkeep.notes.vault.sync import VaultSync
from factkeep.privacy import trash
from factkeep.stores.ledger import tombstones
from factkeep.stores.ledger.reader import Reader
from factkeep.stores.ledger.tombstones import of_item
from factkeep.stores.ledger.transaction import Transaction
from factkeep.stores.sqlite_files import leftover_file_warnings
from factkeep.stores.storage import Storage

_SPEECH = ("user", "assistant")


class Forgetter:
    """Forgets for good. `chat_forget.py` chooses what a request in the chat means, and keeps copies for a while."""

    def __init__(self, storage: Storage, vaults: VaultSync) -> None:
        self._storage = storage
        self._vaults = vaults

    def forget(self, scope: Scope, id: str) -> Receipt:
        """Forgets the fact or message with this id, and wherever it was said again."""
        with self.removing(scope, "forget", id) as (tx, remains):
            key = tx.owner.key_of(id)
            trashed = trash.purge(tx, lambda item: scope.place.sees(item.place) and key == _id_key(item))
            chosen = (
                () if trashed and not (tx.history(key or 0) or tx.message(key)) else tx.items_for_id(scope.place, id)
            )
            receipt = forget_items(tx, chosen, restatements(tx, chosen))
            # The trash may have an earlier wording of it, or a whole copy of a message that has just been cut.
            claims, touched = Claims(Claim(item.text) for item in chosen), {*tx.overwritten}
            trash.purge(tx, lambda item: item.key in touched or _id_key(item) == key or claims.restated_by(item.text))
        return replace(receipt, remains=tuple(remains))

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
        remains += sync_forgotten(self._vaults, scope.owner, before)
        remains += leftover_file_warnings(self._storage.settings)
        remains += self.shared_copies(scope, tx.removed)

    def shared_copies(self, scope: Scope, removed: Sequence[Item]) -> Iterator[str]:
        """What the user shared is the space's to keep, so a forget in their own memory only names it."""
        versions = [replace(item, author=scope.user_id) for item in removed if isinstance(item, Version)]
        if scope.space is not None or not versions:
            return
        with self._storage.ledger.read(scope.owner) as reader:
            spaces = [grant.space for grant in reader.grants(scope.user_id)]
        for space in spaces:
            with self._storage.ledger.read(replace(scope, space=space).owner) as reader:
                copies = {
                    reader.owner.id_of(copy.fact) for version in versions for copy in reader.versions_with_text(version)
                }
            yield from (
                f"The space {space!r} keeps the copy that was shared with it, as {id}." for id in sorted(copies)
            )


def _id_key(item: Item) -> int:
    """The key that an item's public id is made of."""
    return item.fact if isinstance(item, Version) else item.key


def forget_items(
    tx: Transaction,
    chosen: Sequence[Item],
    also: Spans | None = None,
    *,
    keep_digests: bool = True,
    asked_in: str | None = None,
) -> Receipt:
    """Forgets the chosen items and, `also`, some words of other messages.

    If `keep_digests`, digests of the words stay, so that no later prompt, reply or edit brings them back.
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
    replies = [item for item in tx.dependents_of(facts | whole.keys()) if isinstance(item, Message)]
    cut = _cut_messages(tx, versions, named, claims)
    redact_blocks(tx, lambda sentence, _: claims.restated_by(sentence))
    redact_notes(tx, chosen)

    # It leaves the review queue, where a proposal would say it again.
    gone = {message.key: set(spans) for message, spans in cut}
    tx.remove_reviews(
        [
            held
            for held in tx.reviews_on({*facts, *named, *gone})
            if held.version.fact in facts
            or quotes_any(held.version, named)
            or (quotes_any(held.version, gone) and claims.restated_by(held.version.text))
        ]
    )

    # Transcripts and exports still have it, and must not bring it back.
    touched = [message for message, _ in cut]
    tombstones.add(tx, [*map(of_item, versions), *map(of_item, touched)])
    if keep_digests:
        spoken = [(m, sentence) for m, sentence in said if m.origin == "user" or m.key not in whole]
        watch_threads(tx, versions, spoken, replies, asked_in)
        watch_messages(tx, [(message, spans) for message, spans in cut if message.origin in _SPEECH])
    # A message may have expired from a thread that goes on, so the citations are asked too.
    threads = {citation.thread_id for version in versions for citation in version.citations}
    threads.update(message.thread_id for message in (*touched, *replies) if message.origin in _SPEECH)
    return Receipt(facts=len(facts), messages=len(touched), thread_ids=tuple(sorted(filter(None, threads))))


def withdraw(tx: Transaction, chosen: Sequence[Item], keys: Collection[int] = ()) -> Receipt:
    """Forgets a thread's or a project's items, but not a fact that was also stated, or said, somewhere else.

    `keys` may name messages of theirs that have expired, and whose facts are still there.
    """
    keys, unsupported = {*keys, *(item.key for item in chosen)}, []
    for item in tx.dependents_of(keys):
        if isinstance(item, Version) and item.key not in keys:
            others = tuple(citation for citation in item.citations if citation.message not in keys)
            if others != item.citations and (others or item.writer == "direct"):
                tx.replace(item, replace(item, citations=others))
            elif others != item.citations:
                unsupported.append(item)
    trash.purge(tx, lambda _: True)
    stop_watching(tx, {item.thread_id for item in chosen if isinstance(item, Message) and item.thread_id})
    return forget_items(tx, [*chosen, *versions_to_remove(tx, unsupported)], keep_digests=False)


def versions_to_remove(reader: Reader, versions: Iterable[Version]) -> list[Version]:
    """Without its last version a fact would fall back to one that is no longer true, so then all of them go."""
    by_fact = defaultdict(list)
    for version in versions:
        by_fact[version.fact].append(version)
    going = []
    for fact, some in by_fact.items():
        history = reader.history(fact)
        going += history if any(version.parents or version.key == history[-1].key for version in some) else some
    return going


def _with_dependents(tx: Transaction, chosen: Sequence[Item]) -> list[Version]:
    """The chosen versions, and every version that derives from a chosen item."""
    found: Sequence[Item] = [*chosen, *_merged_into(tx, chosen)]
    gone: dict[int, Version] = {}
    while found:
        gone |= {item.key: item for item in found if isinstance(item, Version)}
        resting = tx.dependents_of(set(map(_id_key, found)))
        derived = (item for item in resting if isinstance(item, Version))
        found = [version for version in versions_to_remove(tx, derived) if version.key not in gone]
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
    surviving = [item for item in tx.dependents_of(sources) if isinstance(item, Version)]
    spared = quoted_by([*surviving, *(held.version for held in tx.reviews_on(sources))])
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
