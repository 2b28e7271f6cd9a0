import pytest

from factkeep.extraction import open_extractor
from factkeep.settings import Settings


@pytest.fixture
def opened(tmp_path):
    """Opens an extractor by name, on a model and any settings."""
    return lambda name, model=None, **settings: open_extractor(name, model, Settings(data_dir=tmp_path, **settings))
