"""Turns text into the vectors that the ledger keeps, with any LangChain `Embeddings`."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from hashlib import blake2b
from itertools import islice
from typing import TYPE_CHECKING, TypeAlias, TypeVar

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from factkeep.domain.errors import EmbeddingError
from factkeep.domain.forks import after_fork
from factkeep.domain.items import Item
from factkeep.models.deadlines import CircuitBreaker, in_background, result_within
from factkeep.models.minilm import MiniLM
from factkeep.models.passages import passage_texts, user_passage_texts
from factkeep.settings import EMBEDDING_TIMEOUT

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings

logger = logging.getLogger("factkeep")

Vectors: TypeAlias = NDArray[np.float32]
T = TypeVar("T")

_PROBE = "Memory keeps what was said, when it was said, and by whom."
_SAME_MODEL_SIMILARITY = 0.98
_CALIBRATION_TEXTS = (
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
# Recent vectors are cached, because the same text is embedded as a message, as a query and often as a fact.
_CACHE_SIZE = 512
# Bounds the memory that a batch takes, and the size of one request to a provider.
_MAX_BATCH_SIZE = 512
_SECONDS_PER_TEXT = 0.05
_BACKGROUND_TIMEOUT_FACTOR = 20


class Embedder:
    """Loads its model on first use, and is safe to share between threads.

    A model that fails, passes its deadline or does not answer with vectors raises `EmbeddingError`.
    """

    def __init__(self, embeddings: str | Embeddings | None, timeout: float = EMBEDDING_TIMEOUT) -> None:
        self._embeddings = embeddings
        self._timeout = timeout
        self._breaker = CircuitBreaker()
        self._model: Embeddings | MiniLM | None = None
        self._batch_size = _MAX_BATCH_SIZE
        self._calibration: tuple[bytes, Vectors] | None = None
        # Keyed by digest, so that the cache never holds the text of a deleted message.
        self._cache: LRUCache[bytes, bytes] = LRUCache(_CACHE_SIZE)
        self._make_locks()
        after_fork(self._make_locks)

    def _make_locks(self) -> None:
        self._loading = threading.Lock()
        self._cache_lock = threading.Lock()

    @property
    def name(self) -> str:
        """A name for error messages. Models are identified by `probe`, not by name."""
        if self._embeddings is None or isinstance(self._embeddings, str):
            return self._embeddings or "the default local model"
        return type(self._embeddings).__name__

    @property
    def is_local(self) -> bool:
        """Whether it is the default model, which runs in this process."""
        return self._embeddings is None

    @property
    def probe(self) -> bytes:
        """The packed vector of a fixed sentence. Its length is the model's width."""
        return (self._calibration or self._call_with_deadline(self._calibrate, len(_CALIBRATION_TEXTS)))[0]

    @property
    def centre(self) -> Vectors:
        """The mean vector of some everyday sentences. Subtracting it helps with models that embed all texts alike."""
        return (self._calibration or self._call_with_deadline(self._calibrate, len(_CALIBRATION_TEXTS)))[1]

    def matches(self, probe: bytes) -> bool:
        """Whether `probe` came from this model, give or take rounding on other hardware."""
        width = len(probe)
        if width != len(self.probe):
            return False
        return probe == self.probe or float(whole(probe, width) @ whole(self.probe, width)) > _SAME_MODEL_SIMILARITY

    def embed(self, items: Sequence[Item], *, background: bool = False) -> list[bytes]:
        """For each item, one packed row for each of its `passages`. Its visible text must not be empty.

        With `background`, nobody is waiting, so the call gets a longer deadline and is tried even during an outage.
        """
        groups = [passage_texts(item) for item in items]
        rows = iter(self._rows([text for group in groups for text in group], background=background))
        return [b"".join(islice(rows, len(group))) for group in groups]

    def expect(self, text: str) -> bool:
        """Starts embedding `text` in the background if the local model is loaded. Returns whether it did."""
        if not (text and isinstance(self._model, MiniLM)):
            return False
        self._model.prefetch([part for part in user_passage_texts(text) if _digest(part) not in self._cache])
        return True

    def query(self, text: str) -> Vectors:
        """The unit vector to search with."""
        if self.is_local:
            # The default model embeds queries and documents alike, so a message that was just saved is in the cache.
            return whole(b"".join(self._rows(user_passage_texts(text))), len(self.probe))
        key = _digest(text, b"query")
        with self._cache_lock:
            packed = self._cache.get(key)
        if packed is None:
            packed = self._call_with_deadline(partial(self._embed_query, text), 1)
            with self._cache_lock:
                self._cache[key] = packed
        return whole(packed, len(packed))

    def drop_cached(self) -> None:
        with self._cache_lock:
            self._cache.clear()
        if isinstance(self._model, MiniLM):
            self._model.drop_prefetched()

    def _rows(self, texts: Sequence[str], *, background: bool = False) -> list[bytes]:
        keys = {text: _digest(text) for text in texts}
        with self._cache_lock:
            known = {text: self._cache[key] for text, key in keys.items() if key in self._cache}
        new = [text for text in keys if text not in known]
        while new:
            part, new = new[: self._batch_size], new[self._batch_size :]
            rows = self._call_with_deadline(partial(self._embed_documents, part), len(part), background=background)
            known.update(zip(part, rows, strict=True))
        with self._cache_lock:
            self._cache.update((keys[text], known[text]) for text in texts[-_CACHE_SIZE:])
        return [known[text] for text in texts]

    def _call_with_deadline(self, call: Callable[[], T], texts: int, *, background: bool = False) -> T:
        """Runs a call to the model under its deadline. The default model needs none."""
        seconds = self._timeout + _SECONDS_PER_TEXT * texts
        try:
            self._get_model()
            if self.is_local:
                return call()
            if background:
                return result_within(self._breaker.start(call, seconds), _BACKGROUND_TIMEOUT_FACTOR * seconds)
            return self._breaker.call(call, seconds)
        except EmbeddingError:
            raise
        except Exception as error:  # A provider may raise anything.
            raise EmbeddingError(
                f"The embedder ({self.name}) failed: {error}. Check FACTKEEP_EMBEDDINGS and the connection."
            ) from error

    def _calibrate(self) -> tuple[bytes, Vectors]:
        if self._calibration is None:
            probe, *samples = (
                _default_calibration() if self.is_local else self._split_on_failure([_PROBE, *_CALIBRATION_TEXTS])
            )
            if not probe:
                raise self._malformed_error()
            self._calibration = probe, unpack(b"".join(filter(None, samples)) or probe, len(probe)).mean(axis=0)
        return self._calibration

    def _embed_query(self, text: str) -> bytes:
        # The first query also needs the calibration. Run the two calls concurrently, so that it waits only once.
        calibrating = None if self._calibration else in_background(self._calibrate)
        [row] = self._validate_and_pack([self._get_model().embed_query(text)], 1)
        if calibrating:
            calibrating.result()
        if not row:
            raise self._malformed_error()
        self._check_widths([row])
        return row

    def _embed_documents(self, texts: list[str]) -> list[bytes]:
        """A text that the model cannot embed gets zeros, and is found by keywords alone."""
        width = len(self._calibrate()[0])
        rows = self._split_on_failure(texts)
        self._check_widths(rows)
        if not all(rows):
            self._check_working()
            logger.warning("The embedder (%s) cannot embed a text, so only keywords find that one.", self.name)
        return [row or bytes(width) for row in rows]

    def _split_on_failure(self, texts: list[str]) -> list[bytes | None]:
        """Embeds a batch, halving it on failure to isolate a text that the model refuses or find its batch limit."""
        try:
            return self._validate_and_pack(self._get_model().embed_documents(texts), len(texts))
        except Exception as error:
            busy = isinstance(error, TimeoutError | ConnectionError) or getattr(error, "status_code", None) == 429
            if busy or texts == [_PROBE]:
                raise
        self._check_working()
        # Retry once, because the first failure may have been a brief outage.
        with suppress(Exception):
            return self._validate_and_pack(self._get_model().embed_documents(texts), len(texts))
        if len(texts) == 1:
            return [None]
        half = -(-len(texts) // 2)
        size, self._batch_size = self._batch_size, min(self._batch_size, half)
        rows: list[bytes | None] = []
        while len(rows) < len(texts):
            rows += self._split_on_failure(texts[len(rows) :][: min(half, self._batch_size)])
        if not all(rows):
            self._batch_size = size
        return rows

    def _check_widths(self, rows: Sequence[bytes | None]) -> None:
        if any(row and len(row) != len(self.probe) for row in rows):
            raise EmbeddingError(f"The embedder ({self.name}) gave vectors of two widths. Check or replace it.")

    def _check_working(self) -> None:
        if not self._split_on_failure([_PROBE])[0]:
            raise self._malformed_error()

    def _validate_and_pack(self, answer: object, count: int) -> list[bytes | None]:
        """The packed rows, with None for each that is not finite."""
        rows = np.asarray(answer, dtype=np.float32)
        if rows.ndim != 2 or len(rows) != count or not rows.size:
            raise self._malformed_error()
        finite = np.isfinite(np.abs(rows).max(axis=1))
        packed = iter(_pack(rows[finite]))
        return [next(packed) if usable else None for usable in finite]

    def _malformed_error(self) -> EmbeddingError:
        return EmbeddingError(
            f"The embedder ({self.name}) did not give one finite vector for each text. Check or replace it."
        )

    def _get_model(self) -> Embeddings | MiniLM:
        with self._loading:
            if self._model is None:
                self._model = _load(self._embeddings)
            return self._model


def _load(embeddings: str | Embeddings | None) -> Embeddings | MiniLM:
    if isinstance(embeddings, str):
        from langchain.embeddings import init_embeddings

        return init_embeddings(embeddings)
    return _default_model() if embeddings is None else embeddings


@cache
def _default_model() -> MiniLM:
    """One serves the whole process, since loading takes longer than anything else that a new `Memory` does."""
    return MiniLM()


@cache
def _default_calibration() -> list[bytes]:
    return _pack(_default_model().embed_documents([_PROBE, *_CALIBRATION_TEXTS]))


def _digest(text: str, use: bytes = b"") -> bytes:
    return blake2b(text.encode(errors="surrogatepass"), digest_size=16, person=use).digest()


def unpack(data: bytes, width: int) -> Vectors:
    """Packed rows as unit vectors."""
    return unit(np.frombuffer(data, dtype=np.int8).reshape(-1, width).astype(np.float32))


def whole(data: bytes, width: int) -> Vectors:
    """The one unit vector that stands for an item in the vector store."""
    return unit(unpack(data, width).sum(axis=0))


def unit(rows: Vectors) -> Vectors:
    """Normalises a vector, or each row, to length 1. Zero vectors stay zero."""
    divisors: Vectors = np.maximum(lengths(rows), 1e-9)[..., None]
    return rows / divisors


def lengths(rows: Vectors) -> Vectors:
    """The Euclidean length of a vector, or of each row."""
    found: Vectors = np.sqrt(np.einsum("...i,...i", rows, rows))
    return found


def _pack(rows: Vectors) -> list[bytes]:
    # Only direction matters, so each row is scaled to fill int8 and the scale is dropped.
    peak = np.maximum(np.abs(rows).max(axis=1, keepdims=True), 1e-9)
    return [row.tobytes() for row in np.rint(rows * (127 / peak)).astype(np.int8)]
