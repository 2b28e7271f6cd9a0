"""The one way that text, metadata and search terms get into SQL."""

import base64
import os
from hashlib import blake2b
from typing import Self

from factkeep.domain.errors import ConfigurationError, StorageError

SALT_BYTES = 32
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


class Codec:
    """Seals what must be read back, and digests what only needs to be matched."""

    def __init__(self, salt: bytes, key: bytes | None) -> None:
        self.salt = salt
        self._cipher = None
        if key:
            from cryptography.hazmat.primitives.ciphers.aead import AESGCM

            self._cipher = AESGCM(key)

    @classmethod
    def unlock(cls, stored_salt: bytes, key: bytes | None) -> Self:
        """The codec of the ledger that has this sealed salt. Refuses any key but the ledger's own."""
        if len(stored_salt) == SALT_BYTES:
            if key:
                raise ConfigurationError("This data is not encrypted. Run `factkeep rekey` to encrypt it.")
            return cls(stored_salt, None)
        if not key:
            raise ConfigurationError("This data is encrypted. Set encryption_key or FACTKEEP_ENCRYPTION_KEY.")
        try:
            return cls(cls(b"", key).open(stored_salt), key)
        except StorageError:
            raise ConfigurationError("Wrong encryption_key. Set the key that this data was written with.") from None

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
        return blake2b(framed.encode(errors="surrogatepass"), key=self.salt, digest_size=16).digest()

    def short(self, name: str | None) -> int:
        """A digest that fits an integer column; 0 for None."""
        return 0 if name is None else int.from_bytes(self.digest(name)[:8], signed=True)
