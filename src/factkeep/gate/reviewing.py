"""Carries out the user's decision on a review item."""

from dataclasses import replace

from factkeep.domain.errors import NotFoundError
from factkeep.domain.items import Version
from factkeep.domain.names import entities_in
from factkeep.domain.scope import Place
from factkeep.gate import versions
from factkeep.gate.drafts import NEW
from factkeep.gate.echoes import source_sentences
from factkeep.gate.forgetting import forget
from factkeep.stores.ledger import marks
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
        _forget(ledger, version)
        version = replace(version, text=text, retired=False, reason="", citations=(), links=())
        version = replace(version, entities=entities_in(text))
    if version.fact == NEW and (same := versions.repeated(ledger, version)):
        return versions.reinforce(ledger, same, version)
    return versions.append(ledger, ledger.history(version.fact), version)


def reject(ledger: Transaction, version: Version) -> None:
    """A rejected memory loses its words. Words that only spoke against a fact are kept, out of recall."""
    if not version.retired:
        ledger.reject(version)
        marks.add(ledger, [marks.of_rejection(version)])
    if version.fact == NEW:
        _forget(ledger, version)
    else:
        versions.hide(ledger, source_sentences(ledger, [version]))


def _forget(ledger: Transaction, proposed: Version) -> None:
    """As a fact of its own, so that the one which it would have changed is left alone."""
    forget(ledger, [replace(proposed, fact=proposed.key)])
