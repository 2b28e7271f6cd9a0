"""Turns text into the vectors that the ledger keeps, with any LangChain `Embeddings`."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import NDArray

from factkeep.domain.errors import EmbeddingError
from factkeep.domain.items import Item
from factkeep.models.minilm import MiniLM
from factkeep.models.passages import passage_texts, spoken_passage_texts

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings

Vectors: TypeAlias = NDArray[np.float32]

_PROBE = "Memory keeps what was said, when it was said, and by whom."
_SAME_MODEL = 0.98
_EVERYDAY = (
    "Thanks, that is really helpful!",
    "Wow, that sounds amazing!",
    "Hi, how are you doing?",
    "Can you give me some tips?",
    "What do you think about it?",
    "It is so important to stay positive.",
    "Please explain how this works.",
    "Here are a few options to consider.",
    "I bought a new one last week.",
    "We went out with some friends on Saturday.",
    "I have been busy with a few things lately.",
    "She said that it would be ready soon.",
    "The results are shown in the table below.",
    "There was a small house at the end of the road.",
)
# A turn's text is embedded to be saved, to be the query and to become a fact, all within a few turns.
_RECENT_TEXTS = 512
# Bounds the floats in flight, and the size of one request to a provider.
_TEXTS_A_CALL = 512


class Embedder:
    """Loads its model on first use, and is safe to share between threads.

    Any failure of the model, or an answer that is not one finite vector for each text, is an `EmbeddingError`.
    """

    def __init__(self, embeddings: str | Embeddings | None) -> None:
        self._embeddings = embeddings
        self._model: Embeddings | MiniLM | None = None
        self._width = 0
        self._loading = threading.Lock()
        self._recent: OrderedDict[str, bytes] = OrderedDict()
        self._recent_lock = threading.Lock()

    @property
    def name(self) -> str:
        """For messages to people. Identity is the probe's business."""
        if self._embeddings is None or isinstance(self._embeddings, str):
            return self._embeddings or "the default local model"
        return type(self._embeddings).__name__

    @property
    def is_local(self) -> bool:
        """Whether it is the default model, which runs in this process."""
        return self._embeddings is None

    @cached_property
    def probe(self) -> bytes:
        """The packed vector of a fixed sentence. Its length is the model's width."""
        return self._rows([_PROBE])[0]

    @cached_property
    def centre(self) -> Vectors:
        """Where this model puts everyday talk on average. Some models put all texts near one point."""
        mean: Vectors = unpack(b"".join(self._rows(_EVERYDAY)), len(self.probe)).mean(axis=0)
        return mean

    def matches(self, probe: bytes) -> bool:
        """Whether `probe` came from this model, give or take rounding on other hardware."""
        width = len(probe)
        if width != len(self.probe):
            return False
        return probe == self.probe or float(whole(probe, width) @ whole(self.probe, width)) > _SAME_MODEL

    def embed(self, items: Sequence[Item]) -> list[bytes]:
        """For each item, one packed row for each of its `passages`. Its visible text must not be empty."""
        groups = [passage_texts(item) for item in items]
        rows = iter(self._rows([text for group in groups for text in group]))
        return [b"".join(islice(rows, len(group))) for group in groups]

    def expect(self, text: str) -> bool:
        """Starts on a message or a query, if that is free, while the caller does other work. Says whether it has."""
        if not (text and isinstance(self._model, MiniLM)):
            return False
        self._model.begin([part for part in spoken_passage_texts(text) if part not in self._recent])
        return True

    def queries(self, texts: Sequence[str]) -> Vectors:
        """For each text, the unit vector to search with."""
        if self.is_local:
            # The default model reads questions and documents alike, so a message just saved costs nothing.
            packed = [b"".join(self._rows(spoken_passage_texts(text))) for text in texts]
        else:
            packed = self._checked(lambda model: [model.embed_query(text) for text in texts], len(texts))
        return np.array([whole(data, len(self.probe)) for data in packed])

    def _rows(self, texts: Sequence[str]) -> list[bytes]:
        with self._recent_lock:
            known = {text: self._recent[text] for text in texts if text in self._recent}
        new = [text for text in dict.fromkeys(texts) if text not in known]
        for start in range(0, len(new), _TEXTS_A_CALL):
            part = new[start : start + _TEXTS_A_CALL]
            known.update(zip(part, self._documents(part), strict=True))
        with self._recent_lock:
            for text in texts[-_RECENT_TEXTS:]:
                self._recent[text] = known[text]
                self._recent.move_to_end(text)
            while len(self._recent) > _RECENT_TEXTS:
                self._recent.popitem(last=False)
        return [known[text] for text in texts]

    def _documents(self, texts: list[str]) -> list[bytes]:
        return self._checked(lambda model: model.embed_documents(texts), len(texts))

    def _checked(self, call: Callable[[Embeddings | MiniLM], object], count: int) -> list[bytes]:
        try:
            rows = np.asarray(call(self._loaded()), dtype=np.float32)
        except Exception as error:  # A provider may raise anything.
            raise EmbeddingError(
                f"The embedder ({self.name}) failed: {error}. Check FACTKEEP_EMBEDDINGS and the connection."
            ) from error
        if rows.ndim != 2 or len(rows) != count or not rows.size or not np.isfinite(rows).all():
            raise EmbeddingError(
                f"The embedder ({self.name}) did not give one finite vector for each text. Check or replace it."
            )
        self._width = self._width or rows.shape[1]
        if rows.shape[1] != self._width:
            raise EmbeddingError(f"The embedder ({self.name}) gave vectors of two widths. Check or replace it.")
        return _pack(rows)

    def _loaded(self) -> Embeddings | MiniLM:
        with self._loading:
            if self._model is None:
                self._model = _load(self._embeddings)
            return self._model


def _load(embeddings: str | Embeddings | None) -> Embeddings | MiniLM:
    if isinstance(embeddings, str):
        from langchain.embeddings import init_embeddings

        return init_embeddings(embeddings)
    return MiniLM() if embeddings is None else embeddings


def unpack(data: bytes, width: int) -> Vectors:
    """Packed rows as unit vectors."""
    return unit(np.frombuffer(data, dtype=np.int8).reshape(-1, width).astype(np.float32))


def whole(data: bytes, width: int) -> Vectors:
    """The one unit vector that stands for an item in the vector store."""
    return unit(unpack(data, width).sum(axis=0))


def unit(rows: Vectors) -> Vectors:
    """A vector, or each row, at length 1. Zeros stay zeros."""
    divisors: Vectors = np.maximum(lengths(rows), 1e-9)[..., None]
    return rows / divisors


def lengths(rows: Vectors) -> Vectors:
    """Of a vector, or of each row."""
    found: Vectors = np.sqrt(np.einsum("...i,...i", rows, rows))
    return found


def _pack(rows: Vectors) -> list[bytes]:
    # Only direction matters, so each row is scaled to fill int8 and the scale is dropped.
    peak = np.maximum(np.abs(rows).max(axis=1, keepdims=True), 1e-9)
    return [row.tobytes() for row in np.rint(rows * (127 / peak)).astype(np.int8)]
