"""The default embedder: all-MiniLM-L6-v2 in int8, on ONNX Runtime."""

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from tokenizers import Tokenizer, Truncation

_REPOSITORY = "Xenova/all-MiniLM-L6-v2"


class MiniLM:
    def __init__(self) -> None:
        tokenizer = Tokenizer.from_file(_file("tokenizer.json"))
        tokenizer.padding = None
        tokenizer.truncation = Truncation(max_length=256)
        self._tokenizer = tokenizer.compile()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(_file("onnx/model_quantized.onnx"), options)

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return [self.embed_query(text) for text in texts]

    def embed_query(self, text: str) -> list[float]:
        # One text a run: the model quantises over its whole input, so a batch would change each vector.
        ids = np.array([self._tokenizer.encode(text).ids])
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        vector: list[float] = self._session.run(None, inputs)[0][0].mean(axis=0).tolist()
        return vector


def _file(name: str) -> str:
    cached = try_to_load_from_cache(_REPOSITORY, name)
    return cached if isinstance(cached, str) else hf_hub_download(_REPOSITORY, name)
