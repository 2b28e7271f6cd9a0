"""The model behind `factkeep chat`, Studio and the ready-made graph."""

from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel

from factkeep.domain.errors import ConfigurationError
from factkeep.models.local_chat import LocalChatModel
from factkeep.settings import Settings


def chat_model(settings: Settings) -> BaseChatModel:
    """The model that `FACTKEEP_MODEL` names, else the small local one, which loads on its first reply."""
    if not settings.model:
        return LocalChatModel()
    try:
        model: BaseChatModel = init_chat_model(settings.model)
    except Exception as error:  # Each provider has its own error for a missing package or key.
        raise ConfigurationError(
            f"Cannot start FACTKEEP_MODEL={settings.model}: {str(error).strip().rstrip('.')}. Name it as "
            "provider:model, install the provider's package, and set its API key in the environment."
        ) from error
    return model


def calls_tools(model: BaseChatModel) -> bool:
    """Whether the model can be given tools. One whose profile does not say is taken to."""
    return not isinstance(model, LocalChatModel) and (model.profile or {}).get("tool_calling", True)
