"""Files a version in its fact's history, and keeps what it supersedes from coming back."""

from dataclasses import replace
from itertools import pairwise

from factkeep.domain.items import Version, chained, weight
from factkeep.gate.discussion import discussion
from factkeep.gate.echoes import Claim, Words, echoed_words, joined, source_words
from factkeep.stores.ledger.transaction import Transaction

# How many messages after a statement are searched for its echo when it is superseded.
_ECHO_REACH = 200


def repeated(ledger: Transaction, draft: Version) -> Version | None:
    """The version that the draft says again: one in sight of its place that had not ended when it was said."""
    same = (
        version
        for version in ledger.saying(draft)
        if not version.retired
        and (version.until is None or version.until > draft.at)
        and all(theirs in (None, mine) for mine, theirs in zip(draft.place, version.place, strict=True))
    )
    return min(same, key=lambda version: version.at, default=None)


def reinforce(ledger: Transaction, version: Version, draft: Version) -> Version:
    """Adds a repeat's evidence to the version that it repeats."""
    history = ledger.history(version.fact)
    stronger = replace(
        version,
        at=min(version.at, draft.at) if version.key == history[0].key else version.at,
        expires=version.expires and draft.expires and max(version.expires, draft.expires),
        firmness=max(version.firmness, draft.firmness, key=weight),
        pinned=version.pinned or draft.pinned,
        archived=False,
        citations=tuple(dict.fromkeys(version.citations + draft.citations)),
    )
    return _settle(ledger, history, stronger)


def append(ledger: Transaction, history: list[Version], draft: Version) -> Version:
    """Stores the draft as a new version of a fact or, with no history, as a new fact."""
    key = ledger.new_key()
    fact = history[0].fact if history else key
    return _settle(ledger, history, replace(draft, key=key, fact=fact, recorded_at=ledger.owner.now))


def succeeding(standing: Version, draft: Version) -> Version:
    """The draft as the next version of `standing`, with what a change of wording does not change."""
    creator = standing.creator or standing.author
    return replace(
        draft,
        fact=standing.fact,
        text=standing.text if draft.retired else draft.text,
        kind=standing.kind if draft.retired else draft.kind,
        creator=creator if creator != draft.author else None,
        category=draft.category or standing.category,
        pinned=draft.pinned or standing.pinned,
        place=draft.place if draft.pinned and not any(draft.place) else standing.place,
        metadata={**standing.metadata, **draft.metadata},
    )


def hide(ledger: Transaction, words: Words) -> None:
    for key, message in ledger.messages(words).items():
        if not words[key].issubset(message.hidden):
            ledger.replace(message, replace(message, hidden=tuple(sorted({*message.hidden, *words[key]}))))


def hide_superseded(ledger: Transaction, old: Version, new: Version) -> None:
    """Hides the words behind `old`, and their echoes. The old version itself answers questions about the past."""
    if old.retired or (old.gist == new.gist and not new.retired):
        return
    claim = Claim(old.text, still_true=new.visible)
    sources = {old.fact, *(citation.message for citation in old.citations)}
    echoes = echoed_words(ledger, [claim], sources, reach=_ECHO_REACH, restated_before=new.at)
    hide(ledger, joined(source_words(ledger, [old]), echoes, discussion(ledger, old, new)))
    for derived in ledger.resting_on([old.fact]):
        if isinstance(derived, Version) and derived.key < new.key and derived.until is None and not derived.retired:
            ended = replace(
                derived, retired=True, at=max(new.at, derived.at), reason="A fact that it rests on changed."
            )
            append(ledger, ledger.history(derived.fact), ended)


def _settle(ledger: Transaction, history: list[Version], changed: Version) -> Version:
    stored = {version.key: version for version in history}
    settled = chained((stored | {changed.key: changed}).values())
    for version in settled:
        if version.key not in stored:
            ledger.insert([version])
        elif version != stored[version.key]:
            ledger.replace(stored[version.key], version)
    # A version that only records a merge leaves the words true: the fact that it went into stands for them.
    for old, new in pairwise(settled):
        if changed.key in (old.key, new.key) and not (new.retired and new.parents and not old.parents):
            hide_superseded(ledger, old, new)
    return next(version for version in settled if version.key == changed.key)
