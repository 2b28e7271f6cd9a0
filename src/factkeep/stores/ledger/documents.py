"""What apps keep in the LangGraph store: JSON under a namespace and a key."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, TypeAlias

import orjson
from sqlalchemy import ColumnElement, and_, delete, select, true

from factkeep.domain.errors import InvalidInputError
from factkeep.stores.ledger import Ledger, rows
from factkeep.stores.ledger.schema import documents

Namespace: TypeAlias = tuple[str, ...]

# Under SQLite's limit on the parameters of one statement.
_PATHS_PER_QUERY = 500


@dataclass(frozen=True, slots=True)
class Document:
    namespace: Namespace
    key: str
    value: dict[str, Any]
    created_at: datetime
    updated_at: datetime
    fact_id: str | None = None
    """If set, the document has no value of its own: its key is a name for this fact."""


class Documents:
    def __init__(self, ledger: Ledger) -> None:
        self._db, self._codec = ledger.db, ledger.codec

    def get(self, namespace: Namespace, key: str) -> Document | None:
        return next(iter(self._select(self._matches_address(namespace, key))), None)

    def within(self, namespace: Namespace) -> list[Document]:
        """The documents in exactly this namespace."""
        return self._select(documents.c.path == self._path(namespace))

    def under(self, prefix: Namespace) -> list[Document]:
        """The documents in this namespace or below it."""
        paths = [self._path(namespace) for namespace in self.namespaces(prefix)]
        groups = (paths[start : start + _PATHS_PER_QUERY] for start in range(0, len(paths), _PATHS_PER_QUERY))
        return [document for group in groups for document in self._select(documents.c.path.in_(group))]

    def of_user(self, user_id: str) -> list[Document]:
        """The documents that erasing the user would delete, sorted by namespace and key."""
        found = self._select(documents.c.user == self._codec.digest("user", user_id))
        return sorted(found, key=lambda document: (document.namespace, document.key))

    def unowned_addresses(self) -> list[Namespace]:
        """The namespace, followed by the key, of each document that erasing no user would delete."""
        with self._db.read() as connection:
            addresses = connection.scalars(select(documents.c.address).where(documents.c.user.is_(None)))
            return [tuple(rows.decode_json(address, self._codec)) for address in addresses]

    def namespaces(self, prefix: Namespace = ()) -> set[Namespace]:
        rooted = documents.c.root == self._path(prefix[:1]) if prefix else true()
        with self._db.read() as connection:
            addresses = dict(connection.execute(select(documents.c.path, documents.c.address).where(rooted)).all())
        found = (tuple(rows.decode_json(address, self._codec)[:-1]) for address in addresses.values())
        return {namespace for namespace in found if namespace[: len(prefix)] == prefix}

    def put(
        self,
        namespace: Namespace,
        key: str,
        value: Mapping[str, Any],
        *,
        user_id: str | None,
        fact_id: str | None = None,
    ) -> None:
        """Creates or replaces a document. It is deleted if `user_id` is erased."""
        now = datetime.now(UTC)
        self.store(Document(namespace, key, dict(value), now, now, fact_id), user_id)

    def store(self, document: Document, user_id: str | None) -> None:
        """Like `put`, but with the document's own timestamps. Replacing a document keeps the old `created_at`."""
        changed = {
            "user": None if user_id is None else self._codec.digest("user", user_id),
            "updated_at": rows.micros(document.updated_at),
            "body": self._encode([document.value, document.fact_id]),
        }
        new = self._db.insert(documents).values(
            path=self._path(document.namespace),
            name=self._codec.digest("key", document.key),
            root=self._path(document.namespace[:1]),
            created_at=rows.micros(document.created_at),
            address=self._encode([*document.namespace, document.key]),
            **changed,
        )
        with self._db.write() as connection:
            connection.execute(new.on_conflict_do_update(index_elements=["path", "name"], set_=changed))

    def delete(self, namespace: Namespace, key: str) -> None:
        with self._db.write() as connection:
            connection.execute(delete(documents).where(self._matches_address(namespace, key)))

    def _select(self, where: ColumnElement[bool]) -> list[Document]:
        with self._db.read() as connection:
            stored = connection.execute(select(documents).where(where)).all()
        found = []
        for row in stored:
            *namespace, key = rows.decode_json(row.address, self._codec)
            value, fact_id = rows.decode_json(row.body, self._codec)
            times = rows.from_micros(row.created_at), rows.from_micros(row.updated_at)
            found.append(Document(tuple(namespace), key, value, *times, fact_id))
        return found

    def _matches_address(self, namespace: Namespace, key: str) -> ColumnElement[bool]:
        return and_(documents.c.path == self._path(namespace), documents.c.name == self._codec.digest("key", key))

    def _path(self, namespace: Namespace) -> bytes:
        return self._codec.digest("namespace", *namespace)

    def _encode(self, value: object) -> bytes:
        try:
            return self._codec.encrypt(orjson.dumps(value, option=orjson.OPT_NON_STR_KEYS))
        except orjson.JSONEncodeError as error:
            raise InvalidInputError(f"The store keeps only JSON: {error}. Convert the value first.") from error
