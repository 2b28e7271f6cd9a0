"""Encryption for checkpoints, including the parts that savers write past their serializer."""

import json
import sqlite3
from base64 import b64decode, b64encode
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, Protocol

from langgraph.checkpoint.serde.base import CipherProtocol
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from sqlalchemy import Connection

SEALED = "factkeep:sealed"
# LangGraph's bookkeeping, which the savers' SQL reads.
_STRUCTURAL = frozenset(
    {"source", "step", "parents", "run_id", "counters_since_delta_snapshot", "delta_writes_versioned"}
)

_PLAIN = "type NOT LIKE '%+factkeep' AND type != 'empty'"
_SUFFIX = "+factkeep"


class Cipher(Protocol):
    """The part of the ledger's codec that a checkpointer needs."""

    @property
    def encrypts(self) -> bool: ...

    def encrypt(self, data: bytes, /) -> bytes: ...

    def decrypt(self, data: bytes, /) -> bytes: ...


class Sealer(CipherProtocol):
    """Seals state and metadata. What was saved before there was a key still opens."""

    def __init__(self, codec: Cipher) -> None:
        self._codec = codec
        self.serializer = EncryptedSerializer(self, JsonPlusSerializer())

    def encrypt(self, plaintext: bytes) -> tuple[str, bytes]:
        return "factkeep", self._codec.encrypt(plaintext)

    def decrypt(self, ciphername: str, ciphertext: bytes) -> bytes:
        return self._codec.decrypt(ciphertext)

    def seal_metadata(self, metadata: Mapping[str, Any]) -> dict[str, Any]:
        """Metadata holds whatever the caller put in `configurable`, the user's id above all."""
        plain = {key: value for key, value in metadata.items() if key in _STRUCTURAL}
        return plain | {SEALED: self._seal({key: metadata[key] for key in metadata.keys() - plain})}

    def open_metadata(self, metadata: Mapping[str, Any]) -> dict[str, Any]:
        opened = dict(metadata)
        return opened | self._open(sealed) if (sealed := opened.pop(SEALED, None)) else opened

    def seal_values(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """`PostgresSaver` keeps state values that are strings or numbers inline, as JSON."""
        return {
            key: SEALED + self._seal(value) if isinstance(value, str | int | float) else value
            for key, value in values.items()
        }

    def open_values(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {
            key: self._open(value.removeprefix(SEALED))
            if isinstance(value, str) and value.startswith(SEALED)
            else value
            for key, value in values.items()
        }

    def _seal(self, value: object) -> str:
        return b64encode(self._codec.encrypt(json.dumps(value).encode())).decode()

    def _open(self, sealed: str) -> Any:
        return json.loads(self._codec.decrypt(b64decode(sealed)))


def seal_sqlite(path: Path, codec: Cipher) -> None:
    sealer = Sealer(codec)
    with closing(sqlite3.connect(path, timeout=60)) as connection:
        connection.create_function("seal", 1, lambda data: codec.encrypt(data or b""))
        connection.create_function(
            "seal_metadata", 1, lambda data: json.dumps(sealer.seal_metadata(json.loads(data or "{}"))).encode()
        )
        connection.executescript(f"""
            BEGIN IMMEDIATE;
            UPDATE checkpoints SET type = type || '{_SUFFIX}', checkpoint = seal(checkpoint),
                metadata = seal_metadata(metadata) WHERE {_PLAIN};
            UPDATE writes SET type = type || '{_SUFFIX}', value = seal(value) WHERE {_PLAIN};
            COMMIT;
            VACUUM;
            PRAGMA wal_checkpoint(TRUNCATE);
        """)


def seal_postgres(connection: Connection, codec: Cipher) -> None:
    """`connection` is in a transaction."""
    sealer = Sealer(codec)
    driver: Any = connection.connection.driver_connection
    for table in ("checkpoint_blobs", "checkpoint_writes"):
        with driver.cursor("plain") as rows:
            for row, blob in rows.execute(f"SELECT ctid, blob FROM {table} WHERE {_PLAIN}"):
                change = f"UPDATE {table} SET type = type || '{_SUFFIX}', blob = %s WHERE ctid = %s"
                driver.execute(change, [codec.encrypt(blob or b""), row])
    with driver.cursor("plain") as rows:
        plain = f"SELECT ctid, checkpoint, metadata FROM checkpoints WHERE NOT metadata ? '{SEALED}'"
        for row, checkpoint, metadata in rows.execute(plain):
            inline = checkpoint.get("channel_values", {})
            # True only notes that a blob holds the value.
            inline |= sealer.seal_values({name: value for name, value in inline.items() if value is not True})
            change = "UPDATE checkpoints SET checkpoint = %s, metadata = %s WHERE ctid = %s"
            driver.execute(change, [json.dumps(checkpoint), json.dumps(sealer.seal_metadata(metadata)), row])
