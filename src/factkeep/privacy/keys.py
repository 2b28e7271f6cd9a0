"""`memory.operator.keys`: users' API keys, which the server checks on every request.

A key reads `fk_OWNER-NUMBER_SECRET`. It names the bookmark that holds its hash, so checking it takes one query, and
erasing its user deletes it with their other bookmarks.
"""

import re
import secrets
from datetime import datetime
from hashlib import sha256
from typing import Any

from factkeep.domain.async_methods import async_method
from factkeep.domain.errors import NotFoundError
from factkeep.domain.inputs import checked_id
from factkeep.domain.operations import ApiKey, NewApiKey
from factkeep.domain.scope import OPERATOR, Scope
from factkeep.stores.ledger import accounts
from factkeep.stores.storage import Storage

_BOOKMARK = "key:"
_KEY_OR_ID = re.compile(r"(?:fk_)?(?P<id>(?P<owner>[0-9a-f]{12})-k[0-9]{1,18})(?:_[0-9a-f]+)?")


class Keys:
    """Makes and revokes users' API keys. A change counts from the next request, in every process."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage

    def create(self, *, user_id: str, name: str | None = None) -> NewApiKey:
        """Makes a key that opens one user's memory, until it is revoked or they are erased.

        Args:
            user_id: The user, who need not have stored anything yet.
            name: A label to tell it from their other keys, such as "laptop".

        Returns:
            The record, with the `key` itself. Only its hash is stored, so this is the one time that it is shown.
        """
        name = None if name is None else checked_id(name, "name")
        with self._storage.ledger.write(Scope(user_id).owner) as tx:
            id = f"{tx.owner.key:012x}-k{tx.new_key()}"
            key = f"fk_{id}_{secrets.token_hex(24)}"
            tx.set_bookmark(_BOOKMARK + id, {"hash": _hash(key), "name": name, "at": tx.owner.now})
            tx.log(OPERATOR, "create key", id)
        return NewApiKey(id, user_id, name, tx.owner.now, key)

    def list(self, *, user_id: str) -> list[ApiKey]:
        """Lists a user's keys, oldest first, without their secrets."""
        with self._storage.reading(Scope(user_id)) as reader:
            stored = reader.bookmarks_under(_BOOKMARK)
        keys = (
            ApiKey(name.removeprefix(_BOOKMARK), user_id, key["name"], datetime.fromisoformat(key["at"]))
            for name, key in stored.items()
        )
        return sorted(keys, key=lambda key: key.created_at)

    def revoke(self, id: str) -> None:
        """Ends a key.

        Args:
            id: The key's `id`, or the key itself.

        Raises:
            NotFoundError: There is no such key.
        """
        if not (found := self._find(checked_id(id, "id").strip())):
            # What was given may be a mistyped key, so the error leaves out its secret.
            raise NotFoundError("key", id.removeprefix("fk_").partition("_")[0][:32])
        id, user_id, _ = found
        with self._storage.writing(Scope(user_id)) as tx:
            tx.set_bookmark(_BOOKMARK + id, None)
            tx.log(OPERATOR, "revoke key", id)

    def user_of(self, key: str) -> str | None:
        """Returns the user whose key this is, or None if it is no valid key."""
        if not (found := self._find(key)):
            return None
        _, user_id, stored = found
        return user_id if secrets.compare_digest(stored["hash"], _hash(key)) else None

    acreate = async_method(create)
    alist = async_method(list)
    arevoke = async_method(revoke)
    auser_of = async_method(user_of)

    def _find(self, key_or_id: str) -> tuple[str, str, Any] | None:
        """The id, user and stored record of the key that this names. It does not check the secret."""
        if not (parts := _KEY_OR_ID.fullmatch(key_or_id)):
            return None
        found = accounts.bookmark_of(self._storage.ledger, int(parts["owner"], 16), _BOOKMARK + parts["id"])
        return (parts["id"], *found) if found else None


def _hash(key: str) -> str:
    # The secret is 192 random bits, so a slow hash would add nothing.
    return sha256(key.encode()).hexdigest()
