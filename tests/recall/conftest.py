import tomllib
from pathlib import Path

import pytest

from factkeep import Memory
from factkeep.testing import HashEmbeddings
from tests.extractors import Proposing

EVERYDAY = Path(__file__).parents[2] / "benchmarks" / "everyday.toml"


@pytest.fixture
def open_memory(make_memory):
    """Opens a memory that extracts no facts from messages, has no model to load, and works only when flushed."""
    return lambda **options: make_memory(
        **{"embeddings": HashEmbeddings(), "extractor": Proposing(), "workers": 0, **options}
    )


@pytest.fixture(scope="session")
def ana(tmp_path_factory):
    """The default embedder, and 200 facts about "ana". Tests only read it."""
    statements = [entry[0] for entry in tomllib.loads(EVERYDAY.read_text(encoding="utf-8"))["needs_memory"]]
    things = ["scarf", "kettle", "lamp", "wallet", "umbrella", "drill", "blanket", "vase", "ladder", "teapot", "mirror"]
    places = ["attic", "shed", "hall", "cellar", "porch", "study", "garage", "pantry", "loft", "wardrobe", "van"]
    places += ["spare room", "blue trunk", "top drawer", "office", "caravan"]
    statements += [f"I keep a {thing} in the {place}." for thing in things for place in places]
    with Memory(tmp_path_factory.mktemp("ana"), extractor=Proposing(), workers=0) as memory:
        for statement in statements[:200]:
            memory.remember(statement, user_id="ana")
        yield memory
