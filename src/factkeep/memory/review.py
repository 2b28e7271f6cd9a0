"""`memory.review`: changes that the gate would not make without the user's word."""

from collections.abc import Callable

from factkeep.domain.inputs import checked_id
from factkeep.domain.results import Fact, ReviewItem
from factkeep.domain.scope import Scope
from factkeep.memory.history import revisions
from factkeep.memory.parts import Parts
from factkeep.memory.twins import twin


class Review:
    def __init__(self, parts: Callable[[], Parts]) -> None:
        self._parts = parts

    def pending(self, *, user_id: str, agent_id: str | None = None, project_id: str | None = None) -> list[ReviewItem]:
        """What waits for a decision, oldest first. Until then the fact stands as it was."""
        scope = Scope(user_id, agent_id, project_id)
        with self._parts().ledger.read(user_id) as reader:
            return [
                ReviewItem(
                    id=reader.owner.id_of(held.version.key),
                    fact=Fact.of(history[-1], reader.owner),
                    proposed=revisions(reader, [held.version])[0],
                    why=held.why,
                )
                for held in reader.held()
                if scope.place.sees(held.version.place) and (history := reader.history(held.version.fact))
            ]

    def approve(self, id: str, *, user_id: str, agent_id: str | None = None, project_id: str | None = None) -> None:
        """Makes the change, as if the user had stated it outright."""
        self._parts().gate.decide(Scope(user_id, agent_id, project_id), checked_id(id, "id"), approve=True)

    def reject(self, id: str, *, user_id: str, agent_id: str | None = None, project_id: str | None = None) -> None:
        """Keeps the fact. The words that spoke against it are no longer recalled."""
        self._parts().gate.decide(Scope(user_id, agent_id, project_id), checked_id(id, "id"), approve=False)

    apending = twin(pending)
    aapprove = twin(approve)
    areject = twin(reject)
