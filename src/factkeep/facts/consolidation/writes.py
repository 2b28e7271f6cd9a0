"""Consolidation's writes. Each is a new version, and each is checked here whatever a model has said."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Literal

import orjson

from factkeep.domain.inputs import clean_text
from factkeep.domain.items import NEW, PendingReview, Version, firmness_rank
from factkeep.facts.echoes import quoted_by, quotes_any
from factkeep.facts.versions import add_evidence, append_version
from factkeep.language import LANGUAGE
from factkeep.language.text import terms
from factkeep.stores.ledger.transaction import Transaction

WRITER = "consolidation"

_FEWEST_PARENTS = 3
# The share of a summary's terms that its parents must have, and of a fact's terms that its heirs must quote.
_GROUNDED = 0.6


def is_protected(fact: Version) -> bool:
    """Pinned facts, standing instructions and decisions keep their very words, and are never archived."""
    return (
        fact.pinned
        or fact.kind == "procedure"
        or fact.category == "decision"
        or LANGUAGE.statements.may_be_decision(fact.text)
    )


def merge_key(fact: Version) -> Hashable:
    """Facts are joined only if this is equal, so that no scope or filter sees other facts afterwards."""
    metadata = orjson.dumps(fact.metadata, option=orjson.OPT_SORT_KEYS)
    return fact.place, fact.author, fact.kind, fact.category, metadata


def merge(tx: Transaction, duplicate: Version, survivor: Version) -> bool:
    """Ends the duplicate, and gives its evidence to the survivor. Returns False if that is refused."""
    gone, kept = _if_still_latest(tx, duplicate), _if_still_latest(tx, survivor)
    if not (gone and kept) or gone.fact == kept.fact or _is_disputed(tx, gone) or not _may_merge(gone, kept):
        return False
    named = replace(kept, entities=(*dict.fromkeys(kept.entities + gone.entities),))
    kept = add_evidence(tx, replace(named, links=(*dict.fromkeys(kept.links + gone.links),)), gone)
    _retire_into(tx, gone, [kept], "Merged into a fact that says the same.")
    return True


def supersede(tx: Transaction, outdated: Version, successor: Version) -> Literal["superseded", "disputed"] | None:
    """Ends a fact from the day of its successor. Unless that is later and as firm, the end waits for the user."""
    old, new = _if_still_latest(tx, outdated), _if_still_latest(tx, successor)
    if not (old and new) or old.fact == new.fact or _is_disputed(tx, old):
        return None
    ended = replace(old, retired=True, at=max(old.at, new.at), writer=WRITER, citations=())
    if new.at > old.at and firmness_rank(new.firmness) >= min(firmness_rank(old.firmness), firmness_rank("mentioned")):
        append_version(tx, tx.history(old.fact), replace(ended, reason="A later fact has taken its place."))
        return "superseded"
    tx.add_review(PendingReview(replace(ended, key=tx.new_key(), reason=""), "Another fact contradicts it."))
    return "disputed"


def replace_verbatim(tx: Transaction, verbatim: Version) -> list[Version]:
    """Ends a word-for-word fact if others have been drawn from all of its words. Returns those others."""
    if not (old := _if_still_latest(tx, verbatim)) or _is_disputed(tx, old):
        return []
    sources = tx.messages({citation.message for citation in old.citations})
    citing = (item for item in tx.dependents_of(sources) if isinstance(item, Version))
    heirs = [new for new in citing if not new.retired and new.writer != old.writer and shares_words(new, old)]
    heirs = [new for new in heirs if new.fact != old.fact]
    quoted = [sources[c.message].text[c.start : c.end] for new in heirs for c in new.citations if c.message in sources]
    if not (
        heirs
        and _is_grounded(old.text, quoted)
        and LANGUAGE.wording.keeps_particulars(old.text, (new.text for new in heirs))
    ):
        return []
    # Where it was said again must be hidden too, on the day that it stops being true.
    read = {citation.message for new in heirs for citation in new.citations}
    if repeats := tuple(citation for citation in old.citations if citation.message not in read):
        heirs = [add_evidence(tx, new, replace(new, citations=repeats)) for new in heirs]
    _retire_into(tx, old, heirs, "Extracted again, by a model.")
    return heirs


def shares_words(one: Version, other: Version) -> bool:
    """Whether the two quote any of the same words of a message."""
    return quotes_any(one, quoted_by([other]))


def draft_summary(text: str, cited: Sequence[Version], shown: Sequence[Version]) -> Version | None:
    """The draft of a summary, or None if it says what the facts do not."""
    text = clean_text(text)
    words = set(terms(text))
    # Forgetting a fact must remove whatever has its words, so a fact that was drawn on is cited, named or not.
    uncited = words - LANGUAGE.wording.all_words(fact.text for fact in cited)
    parents = [f for f in shown if (words if f in cited else uncited).intersection(terms(f.text))]
    texts = [parent.text for parent in parents]
    if not (
        _is_grounded(text, texts)
        and LANGUAGE.wording.particulars(text) <= LANGUAGE.wording.all_words(texts)
        and LANGUAGE.wording.is_negated(text) == any(map(LANGUAGE.wording.is_negated, texts))
        and all(parent.firmness != "tentative" and not is_protected(parent) for parent in parents)
    ):
        return None
    latest = max(parents, key=lambda parent: parent.at)
    return Version(
        NEW,
        NEW,
        text,
        at=latest.at,
        recorded_at=latest.recorded_at,
        author=latest.author,
        writer=WRITER,
        reason="A summary of other facts.",
        firmness="inferred",
        kind=latest.kind,
        category=latest.category,
        place=latest.place,
        metadata=latest.metadata,
        parents=tuple(parent.fact for parent in parents),
    )


def summarise(tx: Transaction, draft: Version) -> list[Version]:
    """Stores a summary if enough of its parents have none yet. Returns the parents, or nothing if it is refused."""
    latest = [tx.history(parent)[-1] for parent in draft.parents]
    # A parent may have been merged away by the same reply.
    keys = dict.fromkeys(key for last in latest for key in (last.parents if last.retired else (last.fact,)))
    covered = {parent for other in _summaries(tx, list(keys)) for parent in other.parents}
    if len(keys.keys() - covered) < _FEWEST_PARENTS or any(tx.history(key)[-1].retired for key in keys):
        return []
    append_version(tx, [], replace(draft, parents=tuple(keys)))
    return [last for last in latest if not last.retired]


def archive(tx: Transaction, facts: Sequence[Version]) -> None:
    """Archives the facts, and each message of theirs that no fact in use rests on."""
    for fact in facts:
        # The fact is no newer for it, so the version takes its predecessor's date and place in time.
        append_version(tx, tx.history(fact.fact), replace(fact, archived=True, writer=WRITER, reason="Long unused."))
    sources = tx.messages({citation.message for fact in facts for citation in fact.citations})
    citing = (item for item in tx.dependents_of(sources) if isinstance(item, Version))
    in_use = (fact for fact in citing if not fact.archived and fact.holds_at(tx.owner.now))
    for key in sources.keys() - {citation.message for fact in in_use for citation in fact.citations}:
        if not LANGUAGE.statements.may_be_decision(sources[key].text):
            tx.replace(sources[key], replace(sources[key], archived=True))


def _if_still_latest(tx: Transaction, fact: Version) -> Version | None:
    """The version as it is stored now, if it is still its fact's last."""
    history = tx.history(fact.fact)
    return history[-1] if history and history[-1].key == fact.key else None


def _is_disputed(tx: Transaction, fact: Version) -> bool:
    return bool(tx.reviews_about(fact))


def _may_merge(gone: Version, kept: Version) -> bool:
    if merge_key(gone) != merge_key(kept) or (gone.kind == "episode" and gone.at.date() != kept.at.date()):
        return False
    if gone.gist == kept.gist:
        return True
    guarded = (
        is_protected(gone) or is_protected(kept) or (gone.firmness == "tentative") != (kept.firmness == "tentative")
    )
    wording = LANGUAGE.wording
    return (
        not guarded
        and wording.keeps_particulars(gone.text, [kept.text])
        and not wording.loses_words(gone.text, kept.text)
    )


def _is_grounded(text: str, sources: Sequence[str]) -> bool:
    words = set(terms(text)) - {"user"}
    return bool(words) and len(words & LANGUAGE.wording.all_words(sources)) >= _GROUNDED * len(words)


def _summaries(tx: Transaction, parents: Sequence[int]) -> list[Version]:
    resting = (item for item in tx.dependents_of(parents) if isinstance(item, Version))
    return [version for version in resting if not version.retired and version.until is None]


def _retire_into(tx: Transaction, gone: Version, heirs: Sequence[Version], reason: str) -> None:
    """Ends a fact from the moment that its heirs stand for it, so that it never reads as having become untrue."""
    parents = tuple(dict.fromkeys(heir.fact for heir in heirs))
    for old in _summaries(tx, [gone.fact]):
        others = (parent for parent in old.parents if parent != gone.fact)
        tx.replace(old, replace(old, parents=tuple(dict.fromkeys((*others, *parents)))))
    at = max(gone.at, min(heir.at for heir in heirs))
    ended = replace(gone, retired=True, at=at, parents=parents, writer=WRITER, reason=reason)
    append_version(tx, tx.history(gone.fact), ended)
