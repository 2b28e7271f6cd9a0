"""An embedder with no model behind it."""

import math
import re
from hashlib import blake2b

from langchain_core.embeddings import Embeddings

_WORD = re.compile(r"\w+")


class HashEmbeddings(Embeddings):
    """A hashed bag of words: texts are as close as the words they share, the same in every process.

    Another `seed` gives unrelated vectors of the same width, as another model would.
    """

    def __init__(self, size: int = 256, *, seed: int = 0) -> None:
        self.size = size
        self.seed = seed

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return [self.embed_query(text) for text in texts]

    def embed_query(self, text: str) -> list[float]:
        vector = [0.0] * self.size
        for word in _WORD.findall(text.casefold()) or [text]:
            digest = blake2b(f"{self.seed}:{word}".encode(errors="replace"), digest_size=16).digest()
            # Four places a word, so that one collision does not make two words the same.
            for start in range(0, 16, 4):
                place, sign = divmod(int.from_bytes(digest[start : start + 4]), 2)
                vector[place % self.size] += 1 if sign else -1
        length = math.hypot(*vector) or 1.0
        return [value / length for value in vector]
