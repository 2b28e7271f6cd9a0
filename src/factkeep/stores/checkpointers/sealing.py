"""Encryption for checkpoints, including the parts that savers write past their serializer."""

import json
from base64 import b64decode, b64encode
from collections.abc import Mapping
from typing import Any, Protocol

from langgraph.checkpoint.serde.base import CipherProtocol
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

SEALED = "factkeep:sealed"
# LangGraph's bookkeeping, which the savers' SQL reads.
_STRUCTURAL = frozenset(
    {"source", "step", "parents", "run_id", "counters_since_delta_snapshot", "delta_writes_versioned"}
)


class Cipher(Protocol):
    """The part of the ledger's codec that a checkpointer needs."""

    @property
    def encrypts(self) -> bool: ...

    def seal(self, data: bytes, /) -> bytes: ...

    def open(self, data: bytes, /) -> bytes: ...


class Sealer(CipherProtocol):
    """Seals state and metadata. What was saved before there was a key still opens."""

    def __init__(self, codec: Cipher) -> None:
        self._codec = codec
        self.serializer = EncryptedSerializer(self, JsonPlusSerializer())

    def encrypt(self, plaintext: bytes) -> tuple[str, bytes]:
        return "factkeep", self._codec.seal(plaintext)

    def decrypt(self, ciphername: str, ciphertext: bytes) -> bytes:
        return self._codec.open(ciphertext)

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
        return b64encode(self._codec.seal(json.dumps(value).encode())).decode()

    def _open(self, sealed: str) -> Any:
        return json.loads(self._codec.open(b64decode(sealed)))
