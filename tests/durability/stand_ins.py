import random


class Words:
    """An embedder that imports nothing, since these tests start many processes."""

    def embed_query(self, text):
        chance = random.Random(text)
        return [chance.gauss() for _ in range(32)]

    def embed_documents(self, texts):
        return [self.embed_query(text) for text in texts]
