"""Turns text into the vectors that the ledger keeps, with any LangChain `Embeddings`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import NDArray

from factkeep.domain.errors import EmbeddingError
from factkeep.domain.items import Item
from factkeep.domain.text import sentences
from factkeep.models.minilm import MiniLM

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings

Vectors: TypeAlias = NDArray[np.float32]

_PROBE = "Memory keeps what was said, when it was said, and by whom."


class Embedder:
    """Loads its model on first use. Any failure of the model is an `EmbeddingError`."""

    def __init__(self, embeddings: str | Embeddings | None) -> None:
        self._embeddings = embeddings

    @property
    def name(self) -> str:
        """For messages to people. Identity is the probe's business."""
        if self._embeddings is None or isinstance(self._embeddings, str):
            return self._embeddings or "the default local model"
        return type(self._embeddings).__name__

    @cached_property
    def probe(self) -> bytes:
        """The packed vector of a fixed sentence. Its length is the model's width."""
        return _pack(self._vectors([_PROBE]))

    def matches(self, probe: bytes) -> bool:
        """Whether `probe` came from this model, give or take rounding on other hardware."""
        width = len(probe)
        return width == len(self.probe) and float(unpack(probe, width)[0] @ unpack(self.probe, width)[0]) > 0.98

    def embed(self, items: Sequence[Item]) -> list[bytes]:
        """For each item, one or more packed rows that cover its visible text, which must not be empty."""
        parts = [[item.visible[start:end] for start, end in sentences(item.visible)] for item in items]
        rows = self._vectors([part for group in parts for part in group])
        ends = np.cumsum([len(group) for group in parts])
        return [_pack(group) for group in np.split(rows, ends[:-1])]

    @cached_property
    def _model(self) -> Embeddings | MiniLM:
        if isinstance(self._embeddings, str):
            from langchain.embeddings import init_embeddings

            return init_embeddings(self._embeddings)
        return self._embeddings or MiniLM()

    def _vectors(self, texts: list[str]) -> Vectors:
        try:
            return np.asarray(self._model.embed_documents(texts), dtype=np.float32)
        except Exception as error:  # A provider may raise anything.
            raise EmbeddingError(f"The embedder ({self.name}) failed: {error}") from error


def unpack(data: bytes, width: int) -> Vectors:
    """Packed rows as unit vectors."""
    return _unit(np.frombuffer(data, dtype=np.int8).reshape(-1, width).astype(np.float32))


def whole(data: bytes, width: int) -> Vectors:
    """The one unit vector that stands for an item in the vector store."""
    return _unit(unpack(data, width).mean(axis=0))


def _unit(rows: Vectors) -> Vectors:
    unit: Vectors = rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-9)
    return unit


def _pack(rows: Vectors) -> bytes:
    # Only direction matters, so each row is scaled to fill int8 and the scale is dropped.
    peak = np.maximum(np.abs(rows).max(axis=1, keepdims=True), 1e-9)
    return bytes(np.rint(rows * (127 / peak)).astype(np.int8).tobytes())
