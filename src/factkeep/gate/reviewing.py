"""Carries out the user's decision on a review item."""

from dataclasses import replace

from factkeep.domain.errors import NotFoundError
from factkeep.domain.items import Version
from factkeep.domain.names import entities_in
from factkeep.domain.scope import Place
from factkeep.gate import versions
from factkeep.gate.drafts import NEW
from factkeep.gate.echoes import source_words
from factkeep.gate.forgetting import cut_words
from factkeep.stores.ledger.transaction import Transaction


def take(ledger: Transaction, place: Place, id: str) -> Version:
    """Takes the item out of the queue."""
    key = ledger.owner.key_of(id)
    for held in ledger.held():
        if held.version.key == key and place.sees(held.version.place):
            ledger.release([held.version.key])
            return held.version
    raise NotFoundError("review item", id)


def approve(ledger: Transaction, version: Version, text: str | None) -> Version:
    """Stores the version as stated outright; with `text`, in those words and none of the first."""
    version = replace(version, firmness="stated", writer="review")
    if text is not None:
        cut_words(ledger, [version])
        version = replace(version, text=text, retired=False, reason="", citations=(), links=())
        version = replace(version, entities=entities_in(text))
    if version.fact == NEW and (same := versions.repeated(ledger, version)):
        return versions.reinforce(ledger, same, version)
    return versions.append(ledger, ledger.history(version.fact), version)


def reject(ledger: Transaction, version: Version) -> None:
    """A rejected memory loses its words. Words that only spoke against a fact are kept, out of recall."""
    if not version.retired:
        ledger.reject(version)
    if version.fact == NEW:
        cut_words(ledger, [version])
    else:
        versions.hide(ledger, source_words(ledger, [version]))
