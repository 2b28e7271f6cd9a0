"""The one way that text, metadata and search terms get into SQL."""

import base64
import os
from hashlib import blake2b
from typing import Self

from factkeep.domain.errors import ConfigurationError, StorageError

_SECRET_BYTES = 32
_NONCE_BYTES = 12


def decoded_key(key: str) -> bytes:
    try:
        raw = base64.b64decode(key.strip().rstrip("=") + "=", altchars="-_", validate=True)
    except ValueError:
        raw = b""
    if len(raw) != 32:
        raise ConfigurationError(
            "encryption_key must be 32 bytes in URL-safe base64. Make one with: "
            'python -c "import secrets; print(secrets.token_urlsafe(32))"'
        )
    return raw


def is_locked(stored: bytes) -> bool:
    """Whether what `Codec.locked` returned needs a key to open."""
    return len(stored) != _SECRET_BYTES


class Codec:
    """Seals what must be read back, and digests what only needs to be matched.

    Both of its secrets are random. The user's key only locks them away, so changing that key rewrites one row.
    """

    def __init__(self, salt: bytes, data_key: bytes | None) -> None:
        self._salt = salt
        self._data_key = data_key
        self._cipher = None
        if data_key:
            from cryptography.hazmat.primitives.ciphers.aead import AESGCM

            self._cipher = AESGCM(data_key)

    @classmethod
    def new(cls, *, encrypts: bool, salt: bytes | None = None) -> Self:
        return cls(salt or os.urandom(_SECRET_BYTES), os.urandom(_SECRET_BYTES) if encrypts else None)

    @classmethod
    def unlock(cls, stored: bytes, key: bytes | None) -> Self:
        """The codec that `locked` stored. Refuses any key but the one that it was given."""
        if not is_locked(stored):
            if key:
                raise ConfigurationError("This data is not encrypted. Run `factkeep rekey` to encrypt it.")
            return cls(stored, None)
        if not key:
            raise ConfigurationError("This data is encrypted. Set encryption_key or FACTKEEP_ENCRYPTION_KEY.")
        try:
            secrets = cls(b"", key).open(stored)
        except StorageError:
            raise ConfigurationError("Wrong encryption_key. Set the key that this data was written with.") from None
        return cls(secrets[:_SECRET_BYTES], secrets[_SECRET_BYTES:])

    def locked(self, key: bytes | None) -> bytes:
        return Codec(b"", key).seal(self._salt + (self._data_key or b""))

    @property
    def encrypts(self) -> bool:
        return self._cipher is not None

    def seal(self, data: bytes) -> bytes:
        if self._cipher is None:
            return data
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, data, None)

    def open(self, sealed: bytes) -> bytes:
        if self._cipher is None:
            return sealed
        from cryptography.exceptions import InvalidTag

        try:
            return self._cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], None)
        except InvalidTag:
            raise StorageError("Stored data was altered and fails to decrypt. Restore a backup.") from None

    def digest(self, *parts: str) -> bytes:
        """Equal for equal parts within one ledger, and no clue to them without the key."""
        framed = "".join(f"{len(part)}:{part}" for part in parts)
        return blake2b(framed.encode(errors="surrogatepass"), key=self._salt, digest_size=16).digest()

    def short(self, name: str | None) -> int:
        """A digest that fits an integer column; 0 for None."""
        return 0 if name is None else int.from_bytes(self.digest(name)[:8], signed=True)
