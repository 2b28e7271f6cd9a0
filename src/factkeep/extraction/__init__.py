"""The extractors. Each reads a batch of messages and proposes facts; the gate decides."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from factkeep.domain.errors import ConfigurationError
from factkeep.extraction.llm import LLMExtractor
from factkeep.extraction.mem0 import Mem0Extractor
from factkeep.extraction.model import Model
from factkeep.extraction.verbatim import VerbatimExtractor

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

    from factkeep.domain.proposals import Extractor
    from factkeep.settings import Settings

__all__ = ["open_extractor"]


def open_extractor(
    name: Literal["llm", "verbatim", "mem0"], model: str | BaseChatModel | None, settings: Settings
) -> Extractor:
    """The named extractor. This is cheap: the model, and mem0, load on the first `extract`."""
    if name == "verbatim":
        return VerbatimExtractor()
    if name not in ("llm", "mem0"):
        raise ConfigurationError(f'There is no extractor {name!r}. Use "llm", "verbatim", "mem0" or your own.')
    if model is None:
        raise ConfigurationError(
            f'The {name} extractor needs a model. Pass model=, set FACTKEEP_MODEL or use "verbatim".'
        )
    return (LLMExtractor if name == "llm" else Mem0Extractor)(Model(model), settings)
