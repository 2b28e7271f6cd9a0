"""Weighs a drafted proposal against what is stored: adds it, counts it as a repeat, holds it or refuses it."""

from dataclasses import replace

from factkeep.domain.items import Held, Message, Version, weight
from factkeep.domain.text import terms
from factkeep.gate.drafts import NEW, Draft
from factkeep.gate.echoes import Claim
from factkeep.gate.pinning import corrects_outright, is_allergy
from factkeep.gate.versions import append, reinforce, repeated, succeeding
from factkeep.stores.ledger.transaction import Transaction


def admit(ledger: Transaction, draft: Draft) -> bool:
    """Returns False if the draft is refused."""
    version = draft.version
    if version.firmness == "assistant" and _is_echo(ledger, version):
        return False
    if version.fact == NEW:
        return _add(ledger, version)

    history = ledger.history(version.fact)
    if not history:
        return False
    said_before = [old for old in history if old.at <= draft.said_at]
    if not said_before and version.retired:
        return False
    standing = said_before[-1] if said_before else history[0]
    if standing.retired and version.retired:
        return True
    if version.gist == standing.gist and not (standing.retired or version.retired):
        reinforce(ledger, standing, version)
        return True
    if _is_another_allergy(standing, version):
        return _add(ledger, replace(version, fact=NEW))

    # What is said later wins, even if it tells of a change from before the standing version was said.
    version = succeeding(standing, replace(version, at=max(version.at, standing.at)) if said_before else version)
    if why := said_before and not standing.retired and _objection(standing, version, draft.words):
        _hold(ledger, version, why)
    else:
        append(ledger, history, version)
    return True


def _add(ledger: Transaction, version: Version) -> bool:
    if same := repeated(ledger, version):
        reinforce(ledger, same, version)
    else:
        append(ledger, [], version)
    return True


def _objection(standing: Version, version: Version, words: str) -> str | None:
    if weight(version.firmness) < weight(standing.firmness):
        return f"The new evidence ({version.firmness}) is weaker than the old ({standing.firmness})."
    if (
        standing.pinned
        and not _extends_allergy(standing, version)
        and not (version.firmness == "stated" and corrects_outright(words, standing))
    ):
        return "The fact is pinned, and the user did not correct it outright."
    return None


def _hold(ledger: Transaction, version: Version, why: str) -> None:
    waiting = {(held.version.fact, held.version.gist, held.version.retired) for held in ledger.held()}
    if (version.fact, version.gist, version.retired) not in waiting:
        ledger.hold(Held(replace(version, key=ledger.new_key(), recorded_at=ledger.owner.now), why))


def _extends_allergy(standing: Version, version: Version) -> bool:
    return is_allergy(standing) and is_allergy(version) and set(terms(standing.text)) <= set(terms(version.text))


def _is_another_allergy(standing: Version, version: Version) -> bool:
    """A new allergy must neither replace a known one nor wait for review."""
    return is_allergy(standing) and is_allergy(version) and not _extends_allergy(standing, version)


def _is_echo(ledger: Transaction, version: Version) -> bool:
    """Whether the assistant only said back what it had been told or had recalled."""
    replies = ledger.messages({citation.message for citation in version.citations}).values()
    prompts = ledger.items({key for reply in replies for key in (*reply.used, reply.answers) if key})
    told = [item.text for item in prompts.values() if isinstance(item, Message)]
    recalled = [old.text for key in prompts for old in ledger.history(key)]
    claim = Claim(version.text)
    return any(map(claim.restated_by, told + recalled)) or bool(ledger.saying(replace(version, author="user")))
