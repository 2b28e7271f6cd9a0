"""What every vector store must do."""

import secrets
from contextlib import ExitStack, closing

import numpy as np
import pytest

from factkeep.models.embedder import unit
from factkeep.stores.vectors import lancedb, postgres
from factkeep.stores.vectors.generations import backend_for, make_index
from factkeep.stores.vectors.protocol import IndexEntry, IndexLostError, Partition

# Both fall into one of Chroma's collections.
ANA, BEN = 2**47 + 1, 65


def random_vectors(count, width=32, seed=0):
    return unit(np.random.default_rng(seed).standard_normal((count, width), dtype=np.float32))


def entries(owner, vectors):
    return [IndexEntry(owner, key, vector) for key, vector in enumerate(vectors)]


def keys(index, owner, vector, limit=100, size=100):
    return [match.key for match in index.nearest(Partition(owner, size), vector, limit)]


@pytest.fixture
def make_unopened(harness):
    """Makes another handle on one generation with each call."""
    settings = harness.settings
    folder = settings.data_dir / "index" / secrets.token_hex(8)
    backend = backend_for(settings.store, settings)
    with ExitStack() as stack:
        yield lambda width=32: stack.enter_context(
            closing(make_index(backend, folder, width, settings, harness.ledger.db))
        )


@pytest.fixture
def index(make_unopened):
    index = make_unopened()
    assert index.open(create=True)
    return index


def test_matches_come_best_first_with_their_cosines(index):
    vectors = random_vectors(50)
    index.write(entries(ANA, vectors))

    matches = index.nearest(Partition(ANA, 50), vectors[7], 5)

    cosines = vectors @ vectors[7]
    assert [match.key for match in matches] == list(np.argsort(-cosines)[:5])
    assert [match.score for match in matches] == pytest.approx(sorted(cosines)[:-6:-1], abs=0.002)


def test_an_owner_finds_all_their_own_vectors_and_nobody_elses(index):
    crowd = random_vectors(300)
    index.write(entries(BEN, crowd) + entries(ANA, -crowd[:3]))

    assert sorted(keys(index, ANA, crowd[0], limit=10)) == [0, 1, 2]
    assert sorted(keys(index, ANA, crowd[0], limit=10, size=1_000_000)) == [0, 1, 2]
    assert keys(index, 12345, crowd[0]) == []


def test_entries_replace_and_remove_and_can_be_repeated(index):
    old, new = random_vectors(3), random_vectors(1, seed=1)[0]
    index.write(entries(ANA, old) + entries(BEN, old))

    for _ in range(2):
        index.write([IndexEntry(ANA, 0, None), IndexEntry(ANA, 1, new), IndexEntry(ANA, 99, None)])

    assert keys(index, ANA, new) == [1, 2]
    assert index.nearest(Partition(ANA, 3), new, 1)[0].score == pytest.approx(1, abs=0.002)
    assert sorted(keys(index, BEN, new)) == [0, 1, 2]


def test_a_purge_removes_only_that_owners_vectors(index):
    vectors = random_vectors(3)
    index.write(entries(ANA, vectors) + entries(BEN, vectors))

    index.purge(ANA)
    index.purge(12345)

    assert keys(index, ANA, vectors[0]) == []
    assert len(keys(index, BEN, vectors[0])) == 3


def test_what_was_written_is_there_after_reopening(index, make_unopened):
    vectors = random_vectors(250)
    index.write(entries(ANA, vectors))
    index.close()

    again = make_unopened()

    assert again.open(create=False)
    assert keys(again, ANA, vectors[249], limit=1) == [249]


def test_opening_a_dropped_index_raises_index_lost(index, make_unopened):
    index.write(entries(ANA, random_vectors(3)))
    index.close()

    for _ in range(2):
        make_unopened().drop()

    with pytest.raises(IndexLostError):
        make_unopened().open(create=False)


@pytest.fixture
def low_ann_threshold(monkeypatch):
    monkeypatch.setattr(lancedb, "QUANTISE_MIN_ITEMS", 300)
    monkeypatch.setattr(postgres, "HNSW_MIN_ITEMS", 300)


def test_a_large_owner_written_in_one_call_is_searched_well(make_unopened, low_ann_threshold):
    index = make_unopened(width=12)
    index.open(create=True)
    vectors, queries = random_vectors(5_600, width=12), random_vectors(20, width=12, seed=1)
    index.write(entries(ANA, vectors) + entries(BEN, queries))
    index.maintain([Partition(ANA, len(vectors)), Partition(BEN, len(queries))])
    index.write([IndexEntry(ANA, 9_999, queries[0])])

    found = [keys(index, ANA, query, size=len(vectors)) for query in queries]

    exact = np.argsort(-queries @ vectors.T)[:, :10]
    assert np.mean([np.isin(best, got).mean() for best, got in zip(exact, found, strict=True)]) >= 0.98
    assert {len(got) for got in found} == {100}
    assert found[0][0] == 9_999
    assert len(keys(index, BEN, queries[0])) == len(queries)


@pytest.mark.parametrize("width", [3_072, 4_096])
def test_wide_vectors_work(make_unopened, low_ann_threshold, width):
    index = make_unopened(width)
    index.open(create=True)
    vectors = random_vectors(300, width)
    index.write(entries(ANA, vectors))
    index.maintain([Partition(ANA, 300)])

    assert keys(index, ANA, vectors[4], limit=1, size=300) == [4]
