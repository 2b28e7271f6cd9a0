"""Encryption for checkpoints, including the parts that savers write without using their serializer."""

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

ENCRYPTED_MARKER = "factkeep:sealed"
# These metadata keys stay unencrypted, because the savers' SQL reads them.
_PLAINTEXT_KEYS = frozenset(
    {"source", "step", "parents", "run_id", "counters_since_delta_snapshot", "delta_writes_versioned"}
)

_UNENCRYPTED = "type NOT LIKE '%+factkeep' AND type != 'empty'"
_SUFFIX = "+factkeep"


class Cipher(Protocol):
    """The part of the ledger's codec that a checkpointer needs."""

    @property
    def encrypts(self) -> bool: ...

    def encrypt(self, data: bytes, /) -> bytes: ...

    def decrypt(self, data: bytes, /) -> bytes: ...


class CheckpointCipher(CipherProtocol):
    """Encrypts checkpoint state and metadata. Data saved before there was a key can still be read."""

    def __init__(self, codec: Cipher) -> None:
        self._codec = codec
        self.serializer = EncryptedSerializer(self, JsonPlusSerializer())

    def encrypt(self, plaintext: bytes) -> tuple[str, bytes]:
        return "factkeep", self._codec.encrypt(plaintext)

    def decrypt(self, ciphername: str, ciphertext: bytes) -> bytes:
        return self._codec.decrypt(ciphertext)

    def encrypt_metadata(self, metadata: Mapping[str, Any]) -> dict[str, Any]:
        """Encrypts the metadata, which holds whatever the caller put in `configurable`, such as the user's id."""
        plain = {key: value for key, value in metadata.items() if key in _PLAINTEXT_KEYS}
        return plain | {ENCRYPTED_MARKER: self._encrypt_json({key: metadata[key] for key in metadata.keys() - plain})}

    def decrypt_metadata(self, metadata: Mapping[str, Any]) -> dict[str, Any]:
        decrypted = dict(metadata)
        return (
            decrypted | self._decrypt_json(ciphertext)
            if (ciphertext := decrypted.pop(ENCRYPTED_MARKER, None))
            else decrypted
        )

    def encrypt_values(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Encrypts string and number values, which `PostgresSaver` stores inline as JSON without serializing them."""
        return {
            key: ENCRYPTED_MARKER + self._encrypt_json(value) if isinstance(value, str | int | float) else value
            for key, value in values.items()
        }

    def decrypt_values(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {
            key: self._decrypt_json(value.removeprefix(ENCRYPTED_MARKER))
            if isinstance(value, str) and value.startswith(ENCRYPTED_MARKER)
            else value
            for key, value in values.items()
        }

    def _encrypt_json(self, value: object) -> str:
        return b64encode(self._codec.encrypt(json.dumps(value).encode())).decode()

    def _decrypt_json(self, ciphertext: str) -> Any:
        return json.loads(self._codec.decrypt(b64decode(ciphertext)))


def seal_sqlite(path: Path, codec: Cipher) -> None:
    cipher = CheckpointCipher(codec)
    with closing(sqlite3.connect(path, timeout=60)) as connection:
        connection.create_function("encrypt", 1, lambda data: codec.encrypt(data or b""))
        connection.create_function(
            "encrypt_metadata", 1, lambda data: json.dumps(cipher.encrypt_metadata(json.loads(data or "{}"))).encode()
        )
        connection.executescript(f"""
            PRAGMA secure_delete=ON;
            BEGIN IMMEDIATE;
            UPDATE checkpoints SET type = type || '{_SUFFIX}', checkpoint = encrypt(checkpoint),
                metadata = encrypt_metadata(metadata) WHERE {_UNENCRYPTED};
            UPDATE writes SET type = type || '{_SUFFIX}', value = encrypt(value) WHERE {_UNENCRYPTED};
            COMMIT;
            VACUUM;
            PRAGMA wal_checkpoint(TRUNCATE);
        """)


def seal_postgres(connection: Connection, codec: Cipher) -> None:
    """Encrypts the existing checkpoints in Postgres. `connection` must be in a transaction."""
    cipher = CheckpointCipher(codec)
    driver: Any = connection.connection.driver_connection
    for table in ("checkpoint_blobs", "checkpoint_writes"):
        with driver.cursor("plain") as rows:
            for row, blob in rows.execute(f"SELECT ctid, blob FROM {table} WHERE {_UNENCRYPTED}"):
                change = f"UPDATE {table} SET type = type || '{_SUFFIX}', blob = %s WHERE ctid = %s"
                driver.execute(change, [codec.encrypt(blob or b""), row])
    with driver.cursor("plain") as rows:
        plain = f"SELECT ctid, checkpoint, metadata FROM checkpoints WHERE NOT metadata ? '{ENCRYPTED_MARKER}'"
        for row, checkpoint, metadata in rows.execute(plain):
            inline = checkpoint.get("channel_values", {})
            # A value of True is only a placeholder for one that is stored as a blob.
            inline |= cipher.encrypt_values({name: value for name, value in inline.items() if value is not True})
            change = "UPDATE checkpoints SET checkpoint = %s, metadata = %s WHERE ctid = %s"
            driver.execute(change, [json.dumps(checkpoint), json.dumps(cipher.encrypt_metadata(metadata)), row])
