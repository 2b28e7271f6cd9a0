"""Weighs a drafted proposal against what is stored: adds it, counts it as a repeat, holds it or refuses it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from operator import attrgetter

from factkeep.domain.items import NEW, Message, PendingReview, Version, firmness_rank
from factkeep.domain.scope import GENERAL
from factkeep.facts.consent import is_off, reason_to_ask
from factkeep.facts.echoes import Claim, source_sentences
from factkeep.facts.validate import Draft
from factkeep.facts.versions import add_evidence, append_version, find_repeated, hide_words, next_version
from factkeep.language import LANGUAGE
from factkeep.language.text import terms
from factkeep.stores.ledger.transaction import Transaction


def reconcile_all(tx: Transaction, drafts: Sequence[Draft]) -> list[Version | PendingReview | None]:
    """Admits one extraction's drafts in the order said, so that each can change what an earlier one added."""
    outcomes: list[Version | PendingReview | None] = []
    facts: dict[int, int] = {}
    tx.expect(draft.version for draft in drafts)
    for repeats in _repeats(sorted(drafts, key=lambda draft: draft.said_at)):
        draft = repeats[0]
        citations = tuple(dict.fromkeys(citation for one in repeats for citation in one.version.citations))
        follows = draft.proposal and draft.proposal.follows
        fact = facts.get(id(follows), NEW) if follows else draft.version.fact
        version = replace(draft.version, fact=fact, citations=citations)
        outcome = None if version.retired and fact == NEW else reconcile(tx, draft._replace(version=version))
        facts |= {id(one.proposal): outcome.fact if isinstance(outcome, Version) else fact for one in repeats}
        outcomes += [outcome] * len(repeats)
    return outcomes


def reconcile(tx: Transaction, draft: Draft) -> Version | PendingReview | None:
    """The version that now stands for the draft, or its place in the review queue, or None if it is refused."""
    version = draft.version
    if is_off(tx.owner) or (version.firmness == "assistant" and _is_echo(tx, version)):
        return None
    if not version.retired and tx.was_rejected(version):
        hide_words(tx, source_sentences(tx, [version]))
        return None
    if version.fact == NEW:
        return _add(tx, draft)

    history = tx.history(version.fact)
    said_before = [old for old in history if old.at <= draft.said_at]
    if not history or (version.retired and not said_before):
        return None
    standing = said_before[-1] if said_before else history[0]
    if standing.retired and version.retired:
        return standing
    if version.gist == standing.gist and not (standing.retired or version.retired):
        return add_evidence(tx, standing, version)
    if _is_another_allergy(standing, version):
        return _add(tx, draft._replace(version=replace(version, fact=NEW)))

    newly_critical = (
        version.pinned
        and not any(version.place)
        and not LANGUAGE.health.safety_category(standing.text, standing.category)
    )
    # What is said later wins, even if it tells of a change from before the standing version was said.
    version = next_version(standing, replace(version, at=max(version.at, standing.at)) if said_before else version)
    if newly_critical and version.writer != "tool":
        # The user has told of an allergy or a medicine where the fact had none, and those hold everywhere.
        version = replace(version, place=GENERAL)
    objection = _objection(standing, version, draft) if said_before and not standing.retired else None
    return _store_or_hold(tx, history, version, draft.doubt or objection)


def _repeats(drafts: Sequence[Draft]) -> Iterable[list[Draft]]:
    """Groups the additions that differ only in what they quote, since each repeat rewrites all the evidence so far."""
    groups: defaultdict[object, list[Draft]] = defaultdict(list)
    step = 0
    for draft in drafts:
        # A change stands alone, and what is said after it no longer repeats what was said before.
        changes = draft.proposal is not None and draft.proposal.action != "add"
        step += changes
        groups[step, changes, draft.doubt, repr(replace(draft.version, citations=()))].append(draft)
    return groups.values()


def _add(tx: Transaction, draft: Draft) -> Version | PendingReview:
    if same := find_repeated(tx, draft.version):
        return same if draft.doubt else add_evidence(tx, same, draft.version)
    return _store_or_hold(tx, [], draft.version, draft.doubt)


def _objection(standing: Version, version: Version, draft: Draft) -> str | None:
    if draft.bystander and version.author != standing.author:
        return f"{version.author} said it, and the fact is not theirs."
    if firmness_rank(version.firmness) < firmness_rank(standing.firmness):
        return f"The new evidence ({version.firmness}) is weaker than the old ({standing.firmness})."
    corrected = version.firmness == "stated" and LANGUAGE.health.corrects_outright(draft.words, standing, version)
    if standing.pinned and not corrected and not _extends_allergy(standing, version):
        return "The fact is pinned, and the user did not correct it outright."
    return None


def _store_or_hold(
    tx: Transaction, history: list[Version], version: Version, doubt: str | None
) -> Version | PendingReview:
    """If the same proposal is waiting from earlier, the two become one, with the evidence of both."""
    same = attrgetter("fact", "retired", "place", "gist")
    wanted = same(version)
    if earlier := next((held for held in tx.held() if same(held.version) == wanted), None):
        tx.release([earlier.version.key])
        version = replace(version, citations=tuple(dict.fromkeys(earlier.version.citations + version.citations)))
    if not (why := doubt or reason_to_ask(tx.owner, version)):
        return append_version(tx, history, version)
    if earlier:
        held = PendingReview(replace(earlier.version, citations=version.citations), earlier.why)
    else:
        held = PendingReview(replace(version, key=tx.new_key(), recorded_at=tx.owner.now), why)
    tx.hold(held)
    return held


def _extends_allergy(standing: Version, version: Version) -> bool:
    return (
        LANGUAGE.health.is_allergy(standing)
        and LANGUAGE.health.is_allergy(version)
        and set(terms(standing.text)) <= set(terms(version.text))
    )


def _is_another_allergy(standing: Version, version: Version) -> bool:
    """A new allergy must neither replace a known one nor wait for review."""
    return (
        LANGUAGE.health.is_allergy(standing)
        and LANGUAGE.health.is_allergy(version)
        and not _extends_allergy(standing, version)
    )


def _is_echo(tx: Transaction, version: Version) -> bool:
    """Whether the assistant only said back what it had been told, had recalled or had read."""
    replies = tx.messages({citation.message for citation in version.citations}).values()
    prompts = tx.items({key for reply in replies for key in (*reply.used, reply.answers) if key})
    told = [item.text for item in prompts.values() if isinstance(item, Message)]
    recalled = [old.text for key in prompts for old in tx.history(key)]
    claim = Claim(version.text)
    return (
        any(reply.tainted for reply in replies)
        or any(claim.restated_in(set(terms(text))) for text in told + recalled)
        or bool(tx.saying(replace(version, author="user")))
    )
