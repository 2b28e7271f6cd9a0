"""Encrypts and hashes values for the ledger. All text, metadata and search terms reach SQL through the codec."""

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


def is_encrypted(stored: bytes) -> bool:
    """Whether the secrets that `Codec.to_stored` returned are encrypted, and so need a key."""
    return len(stored) != _SECRET_BYTES


class Codec:
    """Encrypts values that must be read back, and hashes those that only need to be looked up.

    With no encryption key, `encrypt` and `decrypt` return their input unchanged.

    The salt and the data key are random. The user's key encrypts only those two, so changing it rewrites one row.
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
    def from_stored(cls, stored: bytes, key: bytes | None) -> Self:
        """The inverse of `to_stored`. Raises `ConfigurationError` if `key` is wrong, missing or not expected."""
        if not is_encrypted(stored):
            if key:
                raise ConfigurationError("This data is not encrypted. Run `factkeep rekey` to encrypt it.")
            return cls(stored, None)
        if not key:
            raise ConfigurationError("This data is encrypted. Set encryption_key or FACTKEEP_ENCRYPTION_KEY.")
        try:
            secrets = cls(b"", key).decrypt(stored)
        except StorageError:
            raise ConfigurationError("Wrong encryption_key. Set the key that this data was written with.") from None
        return cls(secrets[:_SECRET_BYTES], secrets[_SECRET_BYTES:])

    def to_stored(self, key: bytes | None) -> bytes:
        return Codec(b"", key).encrypt(self._salt + (self._data_key or b""))

    @property
    def encrypts(self) -> bool:
        return self._cipher is not None

    def encrypt(self, data: bytes) -> bytes:
        if self._cipher is None:
            return data
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, data, None)

    def decrypt(self, ciphertext: bytes) -> bytes:
        if self._cipher is None:
            return ciphertext
        from cryptography.exceptions import InvalidTag

        try:
            return self._cipher.decrypt(ciphertext[:_NONCE_BYTES], ciphertext[_NONCE_BYTES:], None)
        except InvalidTag:
            raise StorageError("Stored data was altered and fails to decrypt. Restore a backup.") from None

    def digest(self, *parts: str) -> bytes:
        """A keyed hash of the parts. It is stable within one ledger, and reveals nothing without the salt."""
        framed = "".join(f"{len(part)}:{part}" for part in parts)
        return blake2b(framed.encode(errors="surrogatepass"), key=self._salt, digest_size=16).digest()

    def short(self, name: str | None) -> int:
        """A digest that fits an integer column; 0 for None."""
        return 0 if name is None else int.from_bytes(self.digest(name)[:8], signed=True)
