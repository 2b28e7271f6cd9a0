"""`memory.review`: what is not stored without the user's word."""

from dataclasses import replace

from factkeep.domain.async_methods import async_method
from factkeep.domain.errors import NotFoundError
from factkeep.domain.inputs import checked_id, fact_text
from factkeep.domain.items import NEW, Version
from factkeep.domain.results import Fact, ReviewItem
from factkeep.domain.scope import Scope
from factkeep.facts.echoes import source_sentences
from factkeep.facts.facts import as_stated, revisions
from factkeep.facts.versions import add_evidence, append_version, find_repeated, hide_words
from factkeep.privacy.forget import forget_items
from factkeep.stores.ledger import tombstones
from factkeep.stores.ledger.tombstones import of_rejection
from factkeep.stores.ledger.transaction import Transaction
from factkeep.stores.storage import Storage


class Review:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage

    def pending(self, *, user_id: str, agent_id: str | None = None, project_id: str | None = None) -> list[ReviewItem]:
        """What waits for a decision, oldest first."""
        scope = Scope(user_id, agent_id, project_id)
        with self._storage.ledger.read(user_id) as reader:
            waiting = [held for held in reader.pending_reviews() if scope.place.sees(held.version.place)]
            proposals = revisions(reader, [held.version for held in waiting])
            histories = map(reader.history, {held.version.fact for held in waiting} - {NEW})
            facts = {history[-1].fact: Fact.of(history[-1], reader.owner) for history in histories if history}
        return [
            ReviewItem(reader.owner.id_of(held.version.key), facts.get(held.version.fact), proposed, held.why)
            for held, proposed in zip(waiting, proposals, strict=True)
        ]

    def approve(
        self,
        id: str,
        *,
        user_id: str,
        agent_id: str | None = None,
        project_id: str | None = None,
        text: str | None = None,
    ) -> Fact:
        """Stores it as stated outright. With `text` it is stored in those words, and the first words are forgotten."""
        scope = Scope(user_id, agent_id, project_id)
        with self._storage.writing(scope) as tx:
            draft = replace(_take(tx, scope, id), firmness="stated", writer="review")
            if text is not None:
                _forget(tx, draft)
                bare = replace(draft, retired=False, reason="", citations=(), entities=(), links=())
                draft = replace(as_stated(self._storage, scope, replace(bare, text=fact_text(text))), place=bare.place)
            same = draft.fact == NEW and find_repeated(tx, draft)
            version = add_evidence(tx, same, draft) if same else append_version(tx, tx.history(draft.fact), draft)
            tx.log(user_id, "approve", tx.owner.id_of(version.fact))
        if text is not None:
            self._storage.ledger.db.scrub()
        return Fact.of(version, tx.owner)

    def reject(self, id: str, *, user_id: str, agent_id: str | None = None, project_id: str | None = None) -> None:
        """Drops it. The words behind it are no longer recalled, and it is not proposed again."""
        scope = Scope(user_id, agent_id, project_id)
        with self._storage.removing(scope, "reject", id) as tx:
            proposed = _take(tx, scope, id)
            if not proposed.retired:
                tx.reject(proposed)
                tombstones.add(tx, [of_rejection(proposed)])
            # A rejected memory loses its words. Words that only spoke against a fact are kept, out of recall.
            if proposed.fact == NEW:
                _forget(tx, proposed)
            else:
                hide_words(tx, source_sentences(tx, [proposed]))

    apending = async_method(pending)
    aapprove = async_method(approve)
    areject = async_method(reject)


def _take(tx: Transaction, scope: Scope, id: str) -> Version:
    """Takes the item out of the queue."""
    key = tx.owner.key_of(checked_id(id, "id"))
    for held in tx.pending_reviews():
        if held.version.key == key and scope.place.sees(held.version.place):
            tx.remove_reviews([held.version.key])
            return held.version
    raise NotFoundError("review item", id)


def _forget(tx: Transaction, proposed: Version) -> None:
    """As a fact of its own, so that the one which it would have changed is left alone."""
    forget_items(tx, [replace(proposed, fact=proposed.key)])
