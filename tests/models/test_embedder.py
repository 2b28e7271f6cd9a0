import socket
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import numpy as np
import pytest

from factkeep import EmbeddingError
from factkeep.domain.items import Message
from factkeep.models.embedder import Embedder, unpack, whole
from factkeep.testing import HashEmbeddings
from tests.recall.embedders import RecordingEmbeddings

WIDTH = 384


def message_of(text, origin="user"):
    return Message(1, text, datetime(2025, 1, 1, tzinfo=UTC), origin, "m")


@pytest.fixture(scope="module")
def local():
    return Embedder(None)


def test_the_local_model_puts_a_question_near_its_answer(local):
    dog, tax = (
        whole(data, WIDTH) for data in local.embed([message_of("My beagle is nine."), message_of("Tax is due in May.")])
    )
    question = local.query("How old is my dog?")
    assert question @ dog > question @ tax + 0.3


def test_a_text_has_the_same_vector_alone_in_bulk_and_in_threads(local):
    messages = [message_of(f"Parcel number {n} arrived{' late' * n}.") for n in range(24)]
    fresh = Embedder(None)
    with ThreadPoolExecutor(4) as pool:
        alone = list(pool.map(lambda message: fresh.embed([message])[0], messages))
    assert local.embed(messages) == alone


def test_a_cached_model_loads_with_no_network(local, monkeypatch):
    probe, attempts = local.probe, []
    monkeypatch.setattr(socket.socket, "connect", lambda _, address: attempts.append(address))
    assert Embedder(None).matches(probe)
    assert attempts == []


def test_each_sentence_gets_a_unit_row_and_a_short_one_is_merged_with_the_next():
    [data] = Embedder(HashEmbeddings(64)).embed(
        [message_of("Hi! I keep three hives of bees. My sister lives in Graz.")]
    )
    assert np.linalg.norm(unpack(data, 64), axis=1) == pytest.approx([1, 1])


def recording_embedder():
    """A model and its embedder, with the calibration sentences already sent and cleared from the record."""
    embedder = Embedder(model := RecordingEmbeddings())
    assert embedder.probe
    model.texts.clear()
    return model, embedder


def test_a_text_that_was_just_embedded_is_not_embedded_again():
    model, embedder = recording_embedder()
    embedder.embed([message_of("I keep three hives of bees. My sister lives in Graz.")])
    embedder.embed([message_of("My sister lives in Graz.")] * 2)
    assert model.texts == ["I keep three hives of bees.", "My sister lives in Graz."]


@pytest.mark.parametrize(("origin", "most_characters"), [("user", 128_000), ("assistant", 720)])
def test_the_work_for_a_huge_message_is_bounded(origin, most_characters):
    model, embedder = recording_embedder()
    embedder.embed([message_of(" ".join(f"This is sentence {n}." for n in range(40_000)), origin)])
    assert 0 < sum(map(len, model.texts)) <= most_characters


def test_the_probe_tells_two_models_of_one_width_apart():
    probe = Embedder(HashEmbeddings(seed=1)).probe
    assert Embedder(HashEmbeddings(seed=1)).matches(probe)
    assert not Embedder(HashEmbeddings(seed=2)).matches(probe)
    assert not Embedder(HashEmbeddings(128, seed=1)).matches(probe)


@pytest.mark.parametrize("answer", [[], [[]], [[float("nan"), 1.0]], [[1.0], [2.0]], [1.0], None, "busy"])
def test_an_answer_that_is_not_one_finite_vector_per_text_is_an_error(answer):
    model = HashEmbeddings()
    model.embed_documents = lambda texts: answer
    with pytest.raises(EmbeddingError, match="HashEmbeddings"):
        Embedder(model).embed([message_of("I keep bees.")])


def test_a_query_vector_of_another_width_is_an_error():
    model = HashEmbeddings(64)
    embedder = Embedder(model)
    embedder.embed([message_of("I keep bees.")])
    model.size = 32
    with pytest.raises(EmbeddingError, match="two widths"):
        embedder.query("bees")


def test_an_unknown_provider_fails_on_first_use_and_is_named():
    embedder = Embedder("nonesuch:model")
    with pytest.raises(EmbeddingError, match="nonesuch:model"):
        embedder.query("bees")


def test_prefetching_and_concurrent_calls_give_the_same_vectors():
    texts = [
        f"I planted {n} oaks by the river. The first {n + 1} were eaten by deer. Will any last?" for n in range(12)
    ]
    alone, prefetching = Embedder(None), Embedder(None)
    assert not prefetching.expect(texts[0])
    assert prefetching.probe

    def embed(text):
        assert prefetching.expect(text)
        return prefetching.embed([message_of(text)])[0]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(embed, texts * 2)) == alone.embed(list(map(message_of, texts))) * 2
