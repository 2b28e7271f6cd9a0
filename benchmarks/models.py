"""The model that a benchmark's `--model` names."""

from langchain_core.language_models import BaseChatModel

from factkeep.models.chat import chat_model
from factkeep.settings import Settings

HELP = 'provider:model, or "local" for the small model of the `local` extra'


def named_model(name: str) -> BaseChatModel:
    return chat_model(Settings(model=None if name == "local" else name))
