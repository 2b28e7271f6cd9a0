"""Files a version in its fact's history, and keeps what it supersedes from coming back."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from operator import attrgetter

from factkeep.domain.items import Message, Version, firmness_rank, with_end_dates
from factkeep.domain.spans import subtract_spans
from factkeep.facts.echoes import (
    Claim,
    Claims,
    Spans,
    follow_up_sentences,
    merge_spans,
    quoted_by,
    related_messages,
    source_sentences,
)
from factkeep.stores.ledger.transaction import Transaction

# How many messages after a statement are searched for its echo when it is superseded.
_ECHO_REACH = 200
_ORDER = attrgetter("at", "key")


def find_repeated(tx: Transaction, draft: Version) -> Version | None:
    """The version that the draft says again: one in sight of its place that had not ended when it was said."""
    same = (
        version
        for version in tx.versions_with_text(draft)
        if not version.retired
        and (version.until is None or version.until > draft.at)
        and all(theirs in (None, mine) for mine, theirs in zip(draft.place, version.place, strict=True))
    )
    return min(same, key=lambda version: version.at, default=None)


def add_evidence(tx: Transaction, version: Version, draft: Version) -> Version:
    """Adds a repeat's evidence to the version that it repeats."""
    history = tx.history_back_to(version.fact, lambda other: _ORDER(other) < _ORDER(version))
    stronger = replace(
        version,
        at=min(version.at, draft.at) if version.key == history[0].key else version.at,
        expires=version.expires and draft.expires and max(version.expires, draft.expires),
        firmness=max(version.firmness, draft.firmness, key=firmness_rank),
        pinned=version.pinned or draft.pinned,
        archived=False,
        citations=tuple(dict.fromkeys(version.citations + draft.citations)),
    )
    stored = next(one for one in history if one.key == version.key)
    return _file(tx, [other for other in history if other is not stored], stronger, stored)


def append_version(tx: Transaction, history: Sequence[Version], draft: Version) -> Version:
    """Stores the draft as a new version of a fact or, with no history, as a new fact.

    The history need only reach back to the draft's date.
    """
    key = tx.new_key()
    fact = history[0].fact if history else key
    return _file(tx, history, replace(draft, key=key, fact=fact, recorded_at=tx.owner.now))


def next_version(current: Version, draft: Version) -> Version:
    """The draft as the next version of `current`, with what a change of wording does not change."""
    creator = current.creator or current.author
    return replace(
        draft,
        fact=current.fact,
        text=current.text if draft.retired else draft.text,
        kind=current.kind if draft.retired else draft.kind,
        creator=creator if creator != draft.author else None,
        category=draft.category or current.category,
        pinned=draft.pinned or current.pinned,
        place=current.place,
        metadata={**current.metadata, **draft.metadata},
    )


def hide_words(tx: Transaction, words: Spans) -> None:
    for key, message in tx.messages(words).items():
        if not words[key].issubset(message.hidden):
            tx.replace(message, replace(message, hidden=tuple(sorted({*message.hidden, *words[key]}))))


def hide_fiction(tx: Transaction, marked: Sequence[Version]) -> None:
    """Hides the sentences that the drafts quote and the replies to them, but for words that a fact rests on."""
    words = source_sentences(tx, marked)
    resting = tx.dependents_of(words)
    replies = {m.key: {(0, len(m.text))} for m in resting if isinstance(m, Message) and m.answers in words}
    real = quoted_by(item for item in resting if isinstance(item, Version))
    hide_words(tx, {key: set(subtract_spans(spans, real[key])) for key, spans in merge_spans(words, replies).items()})


def hide_superseded(tx: Transaction, old: Version, new: Version) -> None:
    """Hides the words behind `old`, and their echoes. The old version itself answers questions about the past."""
    if old.retired or (old.gist == new.gist and not new.retired):
        return
    claims = Claims([Claim(old.text, still_true=new.visible)])
    echoes = {
        message.key: claims.spans_in(message, prompted=prompted)
        for message, prompted in related_messages(tx, [old], reach=_ECHO_REACH)
        # What the user has said since the change is news.
        if message.origin != "user" or message.at < new.at
    }
    hide_words(tx, merge_spans(source_sentences(tx, [old]), echoes, follow_up_sentences(tx, old, new)))
    for derived in tx.dependents_of([old.fact]):
        if isinstance(derived, Version) and derived.key < new.key and derived.until is None and not derived.retired:
            ended = replace(
                derived, retired=True, at=max(new.at, derived.at), reason="A fact that it rests on changed."
            )
            append_version(tx, tx.history_since(derived.fact, ended.at), ended)


def rechain(tx: Transaction, fact: int) -> None:
    """Has each version last until the next again, after some were removed or moved."""
    history = tx.history(fact)
    for old, new in zip(history, with_end_dates(history), strict=True):
        if old != new:
            tx.replace(old, new)


def _file(tx: Transaction, others: Sequence[Version], version: Version, stored: Version | None = None) -> Version:
    """Writes the version, over its `stored` form if it has one, between its neighbours among the fact's `others`."""
    place = bisect_left(others, _ORDER(version), key=_ORDER)
    before, after = others[max(place - 1, 0) : place], others[place : place + 1]
    *ended, version = with_end_dates([*before, version, *after])[: len(before) + 1]
    if stored is None:
        tx.insert([version])
    for old, new in zip((*before, stored), (*ended, version), strict=True):
        if old and old != new:
            tx.replace(old, new)
    for old, new in pairwise([*ended, version, *after]):
        # A version that only records a merge leaves the words true: the fact that it went into stands for them.
        if not (new.retired and new.parents and not old.parents):
            hide_superseded(tx, old, new)
    return version
