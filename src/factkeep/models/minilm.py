"""The default embedder: all-MiniLM-L6-v2 in int8, on ONNX Runtime."""

import json
import os
import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from factkeep.domain.forks import after_fork

_REPOSITORY = "Xenova/all-MiniLM-L6-v2"
# Stored vectors can be compared only with those of the same weights.
_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
_TELEMETRY_SWITCH = "ORT_DISABLE_TELEMETRY"
_MAX_TOKENS = 256
_MAX_THREADS = 8
# Prefetched vectors that nobody asked for are dropped when there are this many.
_MAX_PREFETCHED = 1024


class MiniLM:
    """Safe to share between threads. The first use on a machine downloads 23 MB; later ones need no network."""

    def __init__(self) -> None:
        onnxruntime = _import_without_telemetry()
        self._tokenizer = _tokenizer()
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        # One sentence is too little work to split between cores, so each core embeds whole sentences instead.
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(
            _file("onnx/model_quantized.onnx"), options, providers=["CPUExecutionProvider"]
        )
        self._make_pool()
        after_fork(self._make_pool)

    def _make_pool(self) -> None:
        self._pool = ThreadPoolExecutor(max(min(os.cpu_count() or 1, _MAX_THREADS) - 1, 1), "factkeep-embed")
        self._prefetched: dict[str, Future[NDArray[np.float32]]] = {}

    def prefetch(self, texts: Sequence[str]) -> None:
        """Starts embedding, on the other cores, texts that are about to be asked for."""
        # A thread pool refuses work once the main thread has ended, as when a memory is closed at exit.
        if threading.main_thread().is_alive():
            if len(self._prefetched) > _MAX_PREFETCHED:
                self.drop_prefetched()
            prefetched = self._prefetched
            prefetched.update(
                {text: self._pool.submit(self.embed_query, text) for text in texts if text not in prefetched}
            )

    def drop_prefetched(self) -> None:
        self._prefetched = {}

    def embed_documents(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """One row for each text, not normalised."""
        self.prefetch(texts[:-1])
        prefetched = {text: future for text in texts if (future := self._prefetched.pop(text, None))}
        # The pool works from the front and this thread from the back, so it never waits behind others' work.
        embedded_here = {
            text: self.embed_query(text)
            for text in reversed(texts)
            if text not in prefetched or prefetched[text].cancel()
        }
        return np.array([embedded_here[text] if text in embedded_here else prefetched[text].result() for text in texts])

    def embed_query(self, text: str) -> NDArray[np.float32]:
        # Run one text at a time: the model quantises over its whole input, so batching would change each vector.
        ids = np.array([self._tokenizer.encode(text).ids], dtype=np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        vector: NDArray[np.float32] = self._session.run(None, inputs)[0][0].mean(axis=0)
        return vector


def _import_without_telemetry() -> ModuleType:
    """ONNX Runtime starts its telemetry, and writes a device id, as it is imported.

    Only an environment variable can stop that, so one is set for the length of the import.
    """
    if _TELEMETRY_SWITCH in os.environ:
        return import_module("onnxruntime")
    os.environ[_TELEMETRY_SWITCH] = "1"
    try:
        return import_module("onnxruntime")
    finally:
        os.environ.pop(_TELEMETRY_SWITCH, None)


def _tokenizer() -> Any:
    from tokenizers import Tokenizer

    # The calls that set padding and truncation changed in tokenizers 1.0, and the file's format did not.
    definition = json.loads(Path(_file("tokenizer.json")).read_bytes())
    definition["padding"] = None
    definition["truncation"]["max_length"] = _MAX_TOKENS
    tokenizer = Tokenizer.from_str(json.dumps(definition))
    # Before 1.0 there is no step of compiling.
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


def _file(name: str) -> str:
    from huggingface_hub import try_to_load_from_cache

    cached = try_to_load_from_cache(_REPOSITORY, name, revision=_REVISION)
    if isinstance(cached, str):
        return cached
    from huggingface_hub import hf_hub_download

    # The hub's client draws a progress bar on standard error.
    return hf_hub_download(_REPOSITORY, name, revision=_REVISION)
