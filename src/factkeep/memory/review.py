"""`memory.review`: what the gate would not store without the user's word."""

from collections.abc import Callable

from factkeep.domain.inputs import checked_id, statement
from factkeep.domain.results import Fact, ReviewItem
from factkeep.domain.scope import Scope
from factkeep.memory.history import revisions
from factkeep.memory.parts import Parts
from factkeep.memory.twins import twin


class Review:
    def __init__(self, parts: Callable[[], Parts]) -> None:
        self._parts = parts

    def pending(self, *, user_id: str, agent_id: str | None = None, project_id: str | None = None) -> list[ReviewItem]:
        """What waits for a decision, oldest first."""
        scope = Scope(user_id, agent_id, project_id)
        with self._parts().ledger.read(user_id) as reader:
            return [
                ReviewItem(
                    id=reader.owner.id_of(held.version.key),
                    fact=next((Fact.of(last, reader.owner) for last in reader.history(held.version.fact)[-1:]), None),
                    proposed=revisions(reader, [held.version])[0],
                    why=held.why,
                )
                for held in reader.held()
                if scope.place.sees(held.version.place)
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
        return self._parts().gate.approve(scope, checked_id(id, "id"), None if text is None else statement(text))

    def reject(self, id: str, *, user_id: str, agent_id: str | None = None, project_id: str | None = None) -> None:
        """Drops it. The words behind it are no longer recalled, and it is not proposed again."""
        self._parts().gate.reject(Scope(user_id, agent_id, project_id), checked_id(id, "id"))

    apending = twin(pending)
    aapprove = twin(approve)
    areject = twin(reject)
