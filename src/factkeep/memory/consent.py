"""`memory.consent`: how much each user lets be remembered."""

from collections.abc import Callable
from typing import get_args

from factkeep.domain.errors import InvalidInputError
from factkeep.domain.inputs import thread_name
from factkeep.domain.items import Consent, Version
from factkeep.domain.scope import GENERAL, Scope
from factkeep.gate.forgetting import withdraw
from factkeep.memory.forgetting import removing
from factkeep.memory.parts import Parts
from factkeep.memory.twins import twin
from factkeep.stores.ledger import accounts


class Consents:
    def __init__(self, parts: Callable[[], Parts]) -> None:
        self._parts = parts

    def get(self, *, user_id: str) -> Consent:
        with self._parts().gate.reading(Scope(user_id)) as reader:
            return reader.owner.consent

    def set(self, policy: Consent, *, user_id: str) -> None:
        """Applies from now on. What is already stored stays until it is forgotten or erased."""
        if policy not in get_args(Consent):
            raise InvalidInputError(f"The policy must be one of {', '.join(get_args(Consent))}, not {policy!r:.40}.")
        with self._parts().gate.writing(Scope(user_id), create=True) as ledger:
            ledger.set_consent(policy)
            ledger.log(user_id, "consent", policy)

    def make_private(self, thread_id: str, *, user_id: str) -> None:
        """Keeps a thread out of long-term memory for good, and forgets what it has left there so far."""
        parts, scope, thread_id = self._parts(), Scope(user_id), thread_name(thread_id)
        if accounts.claim_thread(parts.ledger, user_id, thread_id):
            return
        with removing(parts, scope, "private", thread_id) as (ledger, _):
            ledger.make_private(thread_id)
            # A fact outlives the messages that it cites, and only its citations then tell their thread.
            items = ledger.within(GENERAL) if ledger.last_from_user(thread_id) else []
            citations = (citation for item in items if isinstance(item, Version) for citation in item.citations)
            cited = {citation.message for citation in citations if citation.thread_id == thread_id}
            withdraw(ledger, ledger.thread(thread_id, since=0, limit=None), cited)

    aget = twin(get)
    aset = twin(set)
    amake_private = twin(make_private)
