"""Embedders that misbehave in one way each."""

import numpy as np

from factkeep.testing import HashEmbeddings


class ConstantEmbeddings(HashEmbeddings):
    def embed_query(self, text):
        return [1.0] * self.size


class NarrowEmbeddings(HashEmbeddings):
    """Every cosine is above 0.9, as with models that put all texts near one point."""

    def embed_query(self, text):
        return (np.array(super().embed_query(text)) + 0.25).tolist()


class RecordingEmbeddings(HashEmbeddings):
    """Lists the texts that it is given, and fails while it is `down`."""

    def __init__(self):
        super().__init__()
        self.texts = []
        self.down = False

    def embed_query(self, text):
        if self.down:
            raise ConnectionError(f"could not embed {text!r}")
        self.texts.append(text)
        return super().embed_query(text)
