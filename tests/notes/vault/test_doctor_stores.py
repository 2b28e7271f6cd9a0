"""What `doctor` says of the stores."""

import pytest

from factkeep.domain.errors import EmbeddingError
from factkeep.testing import HashEmbeddings


class FlakyEmbeddings(HashEmbeddings):
    unreachable = False

    def embed_documents(self, texts):
        if self.unreachable:
            raise ConnectionError("unreachable")
        return super().embed_documents(texts)


def test_items_that_wait_for_the_embedder_are_a_problem_only_once_it_has_failed(make_memory, monkeypatch):
    monkeypatch.setattr("factkeep.memory.worker.Worker._maintain", lambda self: None)
    embeddings = FlakyEmbeddings()
    memory = make_memory(embeddings=embeddings, policy="on_request")
    embeddings.unreachable = True
    memory.remember("I keep bees", user_id="ana")
    assert memory.status().unembedded == 1
    assert not memory.vault.doctor(user_id="ana").findings

    with pytest.raises(EmbeddingError):
        memory.flush()
    [finding] = memory.vault.doctor(user_id="ana").findings
    assert "The embedder failed" in finding.message

    embeddings.unreachable = False
    assert [finding.fixed for finding in memory.vault.doctor(user_id="ana", fix=True).findings] == [True]
    assert not memory.vault.doctor(user_id="ana").findings
