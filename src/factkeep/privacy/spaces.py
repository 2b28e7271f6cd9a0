"""`memory.spaces`: memory that a team shares. `Memory`'s calls reach a space through `space=`."""

from dataclasses import replace
from typing import get_args

from factkeep.domain.async_methods import async_method
from factkeep.domain.errors import ConflictError, InvalidInputError, NotFoundError
from factkeep.domain.inputs import checked_id
from factkeep.domain.items import NEW, Access, Version, current_version
from factkeep.domain.results import Fact
from factkeep.domain.scope import GENERAL, OPERATOR, Scope
from factkeep.facts.facts import FactWriter
from factkeep.stores.ledger.reader import Reader, set_grant, set_public
from factkeep.stores.storage import Storage, check_access


class Spaces:
    """Creates shared spaces and manages their members.

    A member is a user id, so an agent that joins a team needs a user id of its own. To anyone who is not a member, a
    space looks as if it did not exist, unless an operator has made it public.
    """

    def __init__(self, storage: Storage, facts: FactWriter) -> None:
        self._storage = storage
        self._facts = facts

    def create(self, space: str, *, user_id: str) -> None:
        """Creates a space. If the user is already its admin, the space stays as it is.

        Args:
            space: The space's name, which is unique across all users.
            user_id: The user who becomes its admin.

        Raises:
            ConflictError: The name is taken.
        """
        scope = Scope(user_id, space=checked_id(space, "space"))
        member = _key_of(self._storage, user_id)
        with self._storage.ledger.write(scope.owner) as tx:
            members = _members(tx, scope)
            if (members or space in tx.public_spaces()) and members.get(user_id) != "admin":
                raise ConflictError(f"The space name {space!r} is taken. Choose another.")
            set_grant(tx.connection, tx.owner.key, member, "admin")
            tx.log(user_id, "grant admin", user_id)

    def grant(self, space: str, member: str, access: Access = "write", *, user_id: str) -> None:
        """Adds a member to a space, or changes their access.

        Args:
            space: The space's name.
            member: The user id to give access to.
            access: "read", "write" or "admin".
            user_id: The admin who grants it.

        Raises:
            NotFoundError: `user_id` is not a member of the space.
            NotAllowedError: `user_id` is not an admin.
            InvalidInputError: The space would be left without an admin.
        """
        if access not in get_args(Access):
            raise InvalidInputError(f"access must be one of {', '.join(get_args(Access))}, not {access!r:.40}.")
        if member == "*":
            raise InvalidInputError('"*" does not stand for everyone. Grant each user, or publish the space.')
        self._set_access(Scope(user_id, space=checked_id(space, "space")), member, access)

    def revoke(self, space: str, member: str, *, user_id: str) -> None:
        """Removes a member's access. It takes effect at their next call, in every process.

        Args:
            space: The space's name.
            member: The user id to remove.
            user_id: An admin, or the member who is leaving.

        Raises:
            NotFoundError: `user_id` is not a member of the space, or `member` never was.
            NotAllowedError: `user_id` is neither an admin nor `member`.
            InvalidInputError: The space would be left without an admin.
        """
        self._set_access(Scope(user_id, space=checked_id(space, "space")), member, None)

    def members(self, space: str, *, user_id: str) -> dict[str, Access]:
        """Lists a space's members. Only an admin may ask, since a user id is often an e-mail address.

        Args:
            space: The space's name.
            user_id: The admin who asks.

        Returns:
            Each member's access, by user id.

        Raises:
            NotFoundError: `user_id` is not a member of the space.
            NotAllowedError: `user_id` is not an admin.
        """
        scope = Scope(user_id, space=checked_id(space, "space"))
        with self._storage.reading(scope, "admin") as reader:
            return {member: granted for member, granted in _members(reader, scope).items() if granted}

    def joined(self, *, user_id: str) -> dict[str, Access]:
        """Returns the user's access to each space that they are a member of or that is public, by its name."""
        with self._storage.reading(Scope(user_id)) as reader:
            return reader.access(user_id)

    def share(self, fact_id: str, space: str, *, user_id: str) -> Fact:
        """Copies the text of one of the user's facts into a space. Its quotes, history and metadata stay private.

        Args:
            fact_id: A fact in the user's own memory.
            space: The space to copy it to.
            user_id: The user who shares it.

        Returns:
            The copy, which has an id of its own.

        Raises:
            NotFoundError: The user has no such fact, or is not a member of the space.
            NotAllowedError: The user cannot write in the space.
        """
        with self._storage.reading(Scope(user_id)) as reader:
            original = current_version(reader.history_in(GENERAL, checked_id(fact_id, "fact_id")), reader.owner.now)
        copy = Version(
            NEW, NEW, original.text, original.at, original.at, kind=original.kind, category=original.category
        )
        # The copy keeps the end date, so that a temporary fact does not become permanent in the space.
        copy = replace(copy, expires=original.until)
        return self._facts.remember(Scope(user_id, space=checked_id(space, "space")), copy, dated=True)

    acreate = async_method(create)
    agrant = async_method(grant)
    arevoke = async_method(revoke)
    amembers = async_method(members)
    ajoined = async_method(joined)
    ashare = async_method(share)

    def _set_access(self, scope: Scope, member: str, granted: Access | None) -> None:
        needed: Access = "read" if member == scope.user_id and granted is None else "admin"
        # Access is also checked here, because `_key_of` creates a row for the member and an outsider must not cause
        # that.
        with self._storage.reading(scope, needed):
            pass
        key = _key_of(self._storage, checked_id(member, "member"))
        with self._storage.ledger.write(scope.owner, create=False) as tx:
            check_access(tx, scope, needed)
            members = _members(tx, scope)
            if granted is None and member not in members:
                raise NotFoundError("member", member)
            if "admin" not in (members | {member: granted}).values():
                raise InvalidInputError("A space needs an admin. Make another member one first.")
            set_grant(tx.connection, tx.owner.key, key, granted)
            tx.log(scope.user_id, f"grant {granted}" if granted else "revoke", member)


class PublicSpaces:
    """`memory.operator.spaces`: spaces that every user can read, such as a company's knowledge base.

    Their text reaches every user's prompt, so only an operator can make one. Writing there still takes a grant.
    """

    def __init__(self, storage: Storage) -> None:
        self._storage = storage

    def publish(self, space: str, *, user_id: str) -> None:
        """Lets every user read a space, including users who come later. It creates the space if need be.

        Args:
            space: The space's name.
            user_id: Its admin, who writes to it and grants others the right to. Naming them keeps you from publishing
                a space that someone else made under the same name.

        Raises:
            ConflictError: The space exists, and `user_id` is not an admin of it. A public space whose admins have all
                been erased takes any user.
        """
        scope = Scope(user_id, space=checked_id(space, "space"))
        member = _key_of(self._storage, user_id)
        with self._storage.ledger.write(scope.owner) as tx:
            members = _members(tx, scope)
            vacant = not members or (space in tx.public_spaces() and "admin" not in members.values())
            if not vacant and members.get(user_id) != "admin":
                raise ConflictError(
                    f"The space {space!r} exists, and {user_id!r} is not its admin. Name its admin, or another space."
                )
            set_grant(tx.connection, tx.owner.key, member, "admin")
            set_public(tx.connection, tx.owner.key, True)
            tx.log(OPERATOR, "publish", user_id)

    def unpublish(self, space: str) -> None:
        """Leaves a space to its members. It takes effect at everyone's next call, and deletes nothing.

        Args:
            space: The space's name.

        Raises:
            NotFoundError: No public space has this name.
            InvalidInputError: Its admins have all been erased, so nobody would be able to reach it.
        """
        scope = Scope(OPERATOR, space=checked_id(space, "space"))
        with self._storage.ledger.write(scope.owner, create=False) as tx:
            if space not in tx.public_spaces():
                raise NotFoundError("public space", space)
            if "admin" not in _members(tx, scope).values():
                raise InvalidInputError("A space needs an admin. Publish it again with a user, who becomes one.")
            set_public(tx.connection, tx.owner.key, False)
            tx.log(OPERATOR, "unpublish")

    def list(self) -> list[str]:
        """Returns the names of the public spaces."""
        with self._storage.reading(Scope(OPERATOR)) as reader:
            return reader.public_spaces()

    apublish = async_method(publish)
    aunpublish = async_method(unpublish)
    alist = async_method(list)


def _key_of(storage: Storage, user_id: str) -> int:
    with storage.ledger.write(user_id) as tx:
        return tx.owner.key


def _members(reader: Reader, scope: Scope) -> dict[str, Access | None]:
    return {grant.member: grant.access for grant in reader.grants(scope.owner)}
