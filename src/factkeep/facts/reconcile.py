"""Weighs a drafted proposal against what is stored: adds it, counts it as a repeat, holds it or refuses it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from math import inf
from operator import attrgetter

from factkeep.domain.items import NEW, PROFILE, Message, PendingReview, Version, firmness_rank
from factkeep.domain.scope import GENERAL
from factkeep.facts.consent import is_off, reason_to_ask
from factkeep.facts.echoes import Claim, source_sentences
from factkeep.facts.support import names_subject, roots
from factkeep.facts.validate import Draft, as_addition
from factkeep.facts.versions import add_evidence, append_version, find_repeated, hide_words, next_version, rechain
from factkeep.language import LANGUAGE
from factkeep.language.interface import ALLERGY
from factkeep.language.text import terms
from factkeep.stores.ledger.transaction import Transaction

_ONLY_REPORTED = "A tool, a document or the assistant reported a change, and the user has not confirmed it."


def reconcile_all(tx: Transaction, drafts: Sequence[Draft]) -> list[Version | PendingReview | None]:
    """Reconciles one extraction's drafts in the order said, so that each can change what an earlier one added."""
    outcomes: dict[int, Version | PendingReview | None] = {}
    facts: dict[int, int] = {}
    tx.prefetch_identities(draft.version for draft in drafts)
    for repeats in _repeats(sorted(drafts, key=lambda draft: draft.said_at)):
        draft = repeats[0]
        citations = tuple(dict.fromkeys(citation for one in repeats for citation in one.version.citations))
        follows = draft.proposal and draft.proposal.follows
        fact = facts.get(id(follows), NEW) if follows else draft.version.fact
        version = replace(draft.version, fact=fact, citations=citations)
        outcome = None if version.retired and fact == NEW else reconcile(tx, draft._replace(version=version))
        facts |= {id(one.proposal): outcome.fact if isinstance(outcome, Version) else fact for one in repeats}
        outcomes |= {id(one): outcome for one in repeats}
    return [outcomes[id(draft)] for draft in drafts]


def reconcile(tx: Transaction, draft: Draft) -> Version | PendingReview | None:
    """The version that now stands for the draft, or its place in the review queue, or None if it is refused."""
    version = draft.version
    if is_off(tx.owner) or (version.is_reported and not version.retired and _is_echo(tx, version)):
        return None
    if not version.retired and tx.was_rejected(version):
        hide_words(tx, source_sentences(tx, [version]))
        return None
    if version.fact == NEW:
        return _add(tx, draft)

    history = tx.history_since(version.fact, draft.said_at)
    said_before = [old for old in history if old.at <= draft.said_at]
    if not history or (version.retired and not said_before):
        return None
    current = said_before[-1] if said_before else history[0]
    if current.retired and version.retired:
        return current
    if version.gist == current.gist and not (current.retired or version.retired):
        return _repeat(tx, current, draft)
    if version.is_reported and (current.pinned or not current.is_reported):
        return _report_beside(tx, current, draft)
    if _is_another_allergy(current, draft):
        return _add(tx, as_addition(draft))

    newly_critical = (
        version.pinned
        and not any(version.place)
        and not LANGUAGE.health.safety_category(current.text, current.category)
    )
    # What is said later wins, even if it tells of a change from before the current version was said.
    version = next_version(current, replace(version, at=max(version.at, current.at)) if said_before else version)
    if newly_critical and version.writer != "tool":
        # The user has told of an allergy or a medicine where the fact had none, and those hold everywhere.
        version = replace(version, place=GENERAL)
    objection = _objection(current, version, draft) if said_before and not current.retired else None
    if not (doubt := draft.doubt or objection):
        _settle(tx, current, draft)
        _cancel_plans(tx, current, draft)
    outcome = _store_or_hold(tx, draft._replace(version=version, doubt=doubt))
    if isinstance(outcome, Version) and outcome.at > draft.said_at and outcome.at > tx.owner.now:
        _add(tx, _plan_for(outcome, draft))
    return outcome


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
        return _repeat(tx, same, draft)
    return _store_or_hold(tx, draft)


def _repeat(tx: Transaction, same: Version, draft: Draft) -> Version:
    if draft.doubt or (draft.version.is_reported and not same.is_reported):
        return same
    _settle(tx, same, draft)
    return add_evidence(tx, same, draft.version)


def _report_beside(tx: Transaction, current: Version, draft: Draft) -> Version | PendingReview | None:
    """A report never replaces what the user said. It is added, and the end of the old fact waits for their word."""
    added = None if draft.version.retired else _add(tx, as_addition(draft))
    # These are in every prompt, and a doubt that outside text has raised must not be.
    if current.retired or current.pinned or current.kind == "procedure":
        return added
    ended = next_version(current, replace(draft.version, retired=True, at=max(draft.version.at, current.at)))
    ended = replace(ended, reason=draft.version.text or draft.version.reason)
    held = _store_or_hold(tx, draft._replace(version=ended, doubt=_ONLY_REPORTED))
    return added or held


def _settle(tx: Transaction, fact: Version, draft: Draft) -> None:
    """The user has now spoken on the fact, which answers every earlier doubt about it."""
    if not draft.version.is_reported and not draft.bystander:
        said = max((citation.message for citation in draft.version.citations), default=inf)
        earlier = (held for held in tx.reviews_about(fact) if all(c.message < said for c in held.version.citations))
        tx.remove_reviews([held for held in earlier if held.is_dispute])


def _plan_for(change: Version, draft: Draft) -> Draft:
    """A change that has yet to happen is not in recall, so until its date a fact of its own tells of it."""
    text = (
        f"From {change.at.date()}, no longer: {change.text}"
        if change.retired
        else f"From {change.at.date()}: {change.text}"
    )
    plan = replace(change, fact=NEW, text=text, at=draft.said_at, until=None, expires=change.at, retired=False)
    return draft._replace(version=replace(plan, kind="semantic", creator=None, links=()))


def _cancel_plans(tx: Transaction, current: Version, draft: Draft) -> None:
    """A change to a fact, or to the plan that tells of its future, drops that future."""
    if not current.expires and current.until is None:
        return
    cited = {citation.message for citation in current.citations}
    kin = [*tx.history_since(current.fact, draft.said_at), *tx.dependents_of(cited)]
    planned = {
        item.key: item
        for item in kin
        if isinstance(item, Version) and item.citations and item.at > max(draft.said_at, item.recorded_at)
        if item.fact == current.fact or item.at == current.expires
    }
    for future in planned.values():
        told = tx.dependents_of({citation.message for citation in future.citations})
        plans = [v for v in told if isinstance(v, Version) and v.expires == future.at and v.fact != current.fact]
        tx.remove([future, *plans])
        rechain(tx, future.fact)


def _objection(current: Version, version: Version, draft: Draft) -> str | None:
    """Why the change must wait for the user, if it must."""
    always_shown = current.pinned or current.kind == "procedure"
    if draft.bystander and (always_shown or not _concerns(current, version.author)):
        return f"{version.author} said it, and the fact is not theirs."
    needed = current.firmness if current.pinned else min(current.firmness, "mentioned", key=firmness_rank)
    if firmness_rank(version.firmness) < firmness_rank(needed):
        return f"The new evidence ({version.firmness}) is weaker than the old ({current.firmness})."
    if current.pinned and not _is_corrected(current, draft) and not _extends_allergy(current, version):
        return "The fact is pinned, and the user did not correct it outright."
    return None


def _is_corrected(pinned: Version, draft: Draft) -> bool:
    """Whether the user's words bear out a change to a pinned fact."""
    words, new = draft.words, draft.version
    if LANGUAGE.health.is_allergy(pinned):
        # "I had peanut butter" names the allergen too, so there must also be a sign of denial.
        flagged = bool(draft.proposal and draft.proposal.correction)
        denied = (
            flagged or LANGUAGE.wording.is_negated(words) or LANGUAGE.health.safety_category(words, None) == ALLERGY
        )
        return denied and names_subject(words, pinned.text)
    # "They lowered me to 4" does not name the medicine, but gives its new dose.
    new_numbers = {root for root in roots(new.text) - roots(pinned.text) if root.isdigit()}
    redosed = not new.retired and names_subject(new.text, pinned.text) and not new_numbers.isdisjoint(roots(words))
    return redosed or names_subject(words, pinned.text)


def _concerns(fact: Version, speaker: str) -> bool:
    """Whether the speaker said it, or is named in what another bystander said, such as a plan that they share."""
    named = set(terms(speaker)) <= set(terms(fact.text)) and fact.author != "user" and fact.category in (None, PROFILE)
    return fact.author == speaker or named


def _store_or_hold(tx: Transaction, draft: Draft) -> Version | PendingReview:
    """If the same proposal is waiting from earlier, the two become one, with the evidence of both."""
    version, same = draft.version, attrgetter("fact", "retired", "place", "gist")
    wanted = same(version)
    if earlier := next((held for held in tx.reviews_about(version) if same(held.version) == wanted), None):
        tx.remove_reviews([earlier])
        version = replace(version, citations=tuple(dict.fromkeys(earlier.version.citations + version.citations)))
    sensitive = bool(draft.proposal and draft.proposal.sensitive)
    if not (why := reason_to_ask(tx.owner, version, sensitive=sensitive) or draft.doubt):
        return append_version(tx, tx.history_since(version.fact, version.at) if version.fact else [], version)
    if earlier:
        held = PendingReview(replace(earlier.version, citations=version.citations), earlier.why)
    else:
        held = PendingReview(replace(version, key=tx.new_key(), recorded_at=tx.owner.now), why)
    tx.add_review(held)
    return held


def _extends_allergy(current: Version, version: Version) -> bool:
    both = LANGUAGE.health.is_allergy(current) and LANGUAGE.health.is_allergy(version)
    return both and set(terms(current.text)) <= set(terms(version.text))


def _is_another_allergy(current: Version, draft: Draft) -> bool:
    """Unless the user corrects the old allergy or names its allergen, a new one is added beside it."""
    new, flagged = draft.version, bool(draft.proposal and draft.proposal.correction)
    both = LANGUAGE.health.is_allergy(current) and LANGUAGE.health.is_allergy(new)
    replaces = names_subject(draft.words, current.text, apart_from="" if flagged else new.text)
    return both and not replaces and not _extends_allergy(current, new)


def _is_echo(tx: Transaction, version: Version) -> bool:
    """Whether the assistant only said back what it had been told or had recalled."""
    cited = tx.messages({citation.message for citation in version.citations}).values()
    if any(message.origin != "assistant" for message in cited):
        return False
    prompts = tx.items({key for reply in cited for key in (*reply.used, reply.answers) if key})
    told = [item.text for item in prompts.values() if isinstance(item, Message)]
    recalled = [old.text for key in prompts for old in tx.history(key)]
    claim, particulars = Claim(version.text), LANGUAGE.wording.particulars(version.text)
    # A new number or name, such as a booking's reference, makes it news.
    sources = (
        text
        for text in told + recalled
        if version.author == "assistant" or particulars <= LANGUAGE.wording.all_words([text])
    )
    return any(claim.restated_in(set(terms(text))) for text in sources) or bool(
        tx.versions_with_text(replace(version, author="user"))
    )
