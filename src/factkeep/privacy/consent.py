"""`memory.consent`: each user's consent policy, and private threads."""

from typing import get_args

from factkeep.domain.async_methods import async_method
from factkeep.domain.errors import InvalidInputError
from factkeep.domain.inputs import checked_thread_id
from factkeep.domain.items import Consent, Version
from factkeep.domain.scope import Scope
from factkeep.privacy.forget import Forgetter, withdraw
from factkeep.stores.ledger import accounts
from factkeep.stores.storage import Storage


class Consents:
    """Controls how much each user allows to be remembered."""

    def __init__(self, storage: Storage, forgetter: Forgetter) -> None:
        self._storage = storage
        self._forgetter = forgetter

    def get(self, *, user_id: str) -> Consent:
        """Returns the user's policy, which is "automatic" until it is set."""
        with self._storage.reading(Scope(user_id)) as reader:
            return reader.owner.consent

    def set(self, policy: Consent, *, user_id: str) -> None:
        """Sets the user's policy from now on. What is already stored stays until it is forgotten or erased.

        Args:
            policy: "automatic" stores facts without asking. "ask_sensitive" holds sensitive facts in `memory.review`
                for approval, and "ask_always" holds all of them. "off" saves neither facts nor messages.
            user_id: The user whose policy this is.
        """
        if policy not in get_args(Consent):
            raise InvalidInputError(f"The policy must be one of {', '.join(get_args(Consent))}, not {policy!r:.40}.")
        with self._storage.writing(Scope(user_id), create=True) as tx:
            tx.set_consent(policy)
            tx.log(user_id, "consent", policy)

    def make_private(self, thread_id: str, *, user_id: str) -> None:
        """Permanently keeps a thread out of long-term memory, and forgets what was saved from it so far.

        Args:
            thread_id: The thread, which need not have started yet.
            user_id: The user whose thread it is.

        Raises:
            NotFoundError: The thread belongs to another user.
        """
        scope, thread_id = Scope(user_id), checked_thread_id(thread_id)
        if accounts.claim_thread(self._storage.ledger, user_id, thread_id):
            return
        with self._forgetter.removing(scope, "private", thread_id) as (tx, _):
            tx.make_private(thread_id)
            # A fact can outlive its messages, and then only its citations show which thread it came from.
            items = tx.items_in() if tx.last_from_user(thread_id) else []
            citations = (citation for item in items if isinstance(item, Version) for citation in item.citations)
            cited = {citation.message for citation in citations if citation.thread_id == thread_id}
            withdraw(tx, tx.thread(thread_id, since=0, limit=None), cited)

    aget = async_method(get)
    aset = async_method(set)
    amake_private = async_method(make_private)
