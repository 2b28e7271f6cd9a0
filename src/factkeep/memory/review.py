"""`memory.review`: what the gate would not store without the user's word."""

from collections.abc import Callable
from dataclasses import replace

from factkeep.domain.errors import NotFoundError
from factkeep.domain.inputs import checked_id, statement
from factkeep.domain.items import Version
from factkeep.domain.results import Fact, ReviewItem
from factkeep.domain.scope import Scope
from factkeep.gate.drafts import NEW
from factkeep.gate.echoes import source_sentences
from factkeep.gate.forgetting import forget
from factkeep.gate.versions import append, hide, reinforce, repeated
from factkeep.memory.history import revisions
from factkeep.memory.parts import Parts
from factkeep.memory.twins import twin
from factkeep.stores.ledger import marks
from factkeep.stores.ledger.transaction import Transaction


class Review:
    def __init__(self, parts: Callable[[], Parts]) -> None:
        self._parts = parts

    def pending(self, *, user_id: str, agent_id: str | None = None, project_id: str | None = None) -> list[ReviewItem]:
        """What waits for a decision, oldest first."""
        scope = Scope(user_id, agent_id, project_id)
        with self._parts().ledger.read(user_id) as reader:
            waiting = [held for held in reader.held() if scope.place.sees(held.version.place)]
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
        parts, scope = self._parts(), Scope(user_id, agent_id, project_id)
        with parts.gate.writing(scope) as ledger:
            draft = replace(_take(ledger, scope, id), firmness="stated", writer="review")
            if text is not None:
                _forget(ledger, draft)
                bare = replace(draft, retired=False, reason="", citations=(), entities=(), links=())
                draft = replace(parts.gate.stated(scope, replace(bare, text=statement(text))), place=bare.place)
            same = draft.fact == NEW and repeated(ledger, draft)
            version = reinforce(ledger, same, draft) if same else append(ledger, ledger.history(draft.fact), draft)
            ledger.log(user_id, "approve", ledger.owner.id_of(version.fact))
        if text is not None:
            parts.ledger.db.scrub()
        return Fact.of(version, ledger.owner)

    def reject(self, id: str, *, user_id: str, agent_id: str | None = None, project_id: str | None = None) -> None:
        """Drops it. The words behind it are no longer recalled, and it is not proposed again."""
        scope = Scope(user_id, agent_id, project_id)
        with self._parts().gate.removing(scope, "reject", id) as ledger:
            proposed = _take(ledger, scope, id)
            if not proposed.retired:
                ledger.reject(proposed)
                marks.add(ledger, [marks.of_rejection(proposed)])
            # A rejected memory loses its words. Words that only spoke against a fact are kept, out of recall.
            if proposed.fact == NEW:
                _forget(ledger, proposed)
            else:
                hide(ledger, source_sentences(ledger, [proposed]))

    apending = twin(pending)
    aapprove = twin(approve)
    areject = twin(reject)


def _take(ledger: Transaction, scope: Scope, id: str) -> Version:
    """Takes the item out of the queue."""
    key = ledger.owner.key_of(checked_id(id, "id"))
    for held in ledger.held():
        if held.version.key == key and scope.place.sees(held.version.place):
            ledger.release([held.version.key])
            return held.version
    raise NotFoundError("review item", id)


def _forget(ledger: Transaction, proposed: Version) -> None:
    """As a fact of its own, so that the one which it would have changed is left alone."""
    forget(ledger, [replace(proposed, fact=proposed.key)])
