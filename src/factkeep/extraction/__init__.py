"""The extractors. Each reads a batch of messages and only proposes facts, which `facts/validate.py` checks."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from factkeep.domain.errors import ConfigurationError

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

    from factkeep.domain.profile import ProfileSchema
    from factkeep.domain.proposals import Extractor
    from factkeep.settings import Settings


def open_extractor(
    name: Literal["llm", "verbatim", "mem0"],
    model: str | BaseChatModel | None,
    settings: Settings,
    schema: ProfileSchema | None = None,
) -> Extractor:
    """The named extractor. Only that one is imported; its model, and mem0, load on the first `extract`."""
    if name == "verbatim":
        from factkeep.extraction.verbatim import VerbatimExtractor

        return VerbatimExtractor()
    if model is None:
        raise ConfigurationError(
            f'The {name} extractor needs a model. Pass model=, set FACTKEEP_MODEL or use "verbatim".'
        )
    from factkeep.models.json_model import JsonModel

    if name == "llm":
        from factkeep.extraction.llm import LLMExtractor

        return LLMExtractor(JsonModel(model), settings, schema)
    from factkeep.extraction.mem0 import Mem0Extractor

    return Mem0Extractor(JsonModel(model), settings)
