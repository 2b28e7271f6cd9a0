"""Checks a user's grant on a shared space. A space that they cannot read does not exist."""

from typing import get_args

from factkeep.domain.errors import NotAllowedError, NotFoundError
from factkeep.domain.items import Access
from factkeep.domain.scope import Scope
from factkeep.stores.ledger.reader import Reader


def check(reader: Reader, scope: Scope, needed: Access) -> None:
    """Inside a transaction on the space this holds until the commit, since revoking takes the same lock."""
    if scope.space is None:
        return
    held = {grant.space: grant.access for grant in reader.grants(scope.user_id)}
    if (access := held.get(scope.space)) is None:
        raise NotFoundError("space", scope.space)
    if get_args(Access).index(access) < get_args(Access).index(needed):
        raise NotAllowedError(f"This needs {needed} access to the space {scope.space!r}. Ask its admin for a grant.")
