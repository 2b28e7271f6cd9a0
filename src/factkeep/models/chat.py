"""Loads a chat model by name, and reads its context window, tool support and overflow errors."""

import re

from langchain_core.exceptions import ContextOverflowError
from langchain_core.language_models import BaseChatModel

from factkeep.domain.errors import ConfigurationError
from factkeep.models.local_chat import LocalChatModel
from factkeep.settings import Settings

# LangChain's clients wait for ever by default.
_TIMEOUT_SECONDS = 300
_LOCAL_WINDOW = 2_400
_OLLAMA_WINDOW = 4_096

_SIZE = r"context[ _-]?(?:length|window|size|limit)|(?:input|prompt)(?: token count| tokens| length)?"
_TOO_LONG = re.compile(
    rf"(?:{_SIZE})\W.{{0,20}}?(?:exceed|too l(?:ong|arge))|context[ _]?(?:length|window)[ _]?exceeded"
    r"|(?:exceed\w*|greater than|longer than|overflows?|maximum) .{0,30}?(?:context|model)[ _-]?(?:len|window|size)"
    r"|too large for model|too many input tokens|max input tokens|reduce the length of the messages"
    r"|`inputs` (?:tokens|must have less)",
    re.IGNORECASE,
)
# An error message also gives the sizes of the prompt and the reply, so the limit is found by the words around it.
_LIMIT = re.compile(
    r"(?:maximum (?:context|model) length|context (?:size|length|window)|configured limit|tokens allowed|n_ctx"
    r"|max input tokens|must be <=|must have less than)(?: is| of| only|[ :=(])*(\d[\d,]{3,})"
    r"|(\d[\d,]{3,}) (?:tokens )?maximum",
    re.IGNORECASE,
)


def chat_model(settings: Settings) -> BaseChatModel:
    """The model that `FACTKEEP_MODEL` names, else the small local one, which loads on its first reply."""
    return named_model(settings.model) if settings.model else LocalChatModel()


def named_model(name: str) -> BaseChatModel:
    from langchain.chat_models import init_chat_model

    try:
        model: BaseChatModel = init_chat_model(name, timeout=_TIMEOUT_SECONDS)
    except Exception as error:  # Each provider has its own error for a missing package or key.
        raise ConfigurationError(
            f"Cannot start the model {name}: {str(error).strip().rstrip('.')}. Name it as provider:model, in code or "
            "in FACTKEEP_MODEL, install the provider's package, and set its API key in the environment."
        ) from error
    return model


def window_of(model: BaseChatModel) -> int | None:
    """How many tokens the model takes, if that is known."""
    if isinstance(model, LocalChatModel):
        return _LOCAL_WINDOW
    # Ollama silently truncates a prompt to `num_ctx`, or to its own default, whatever the model supports.
    if hasattr(model, "num_ctx"):
        return model.num_ctx or _OLLAMA_WINDOW
    return (getattr(model, "profile", None) or {}).get("max_input_tokens")


def calls_tools(model: BaseChatModel) -> bool:
    """Whether the model can call tools. Assumes that it can if its profile does not say."""
    return not isinstance(model, LocalChatModel) and (model.profile or {}).get("tool_calling", True)


def is_overflow(error: BaseException) -> bool:
    if isinstance(error, ContextOverflowError):
        return True
    # A rate-limit error (429) may mention input tokens too.
    return getattr(error, "status_code", None) != 429 and bool(_TOO_LONG.search(str(error)[:4000]))


def stated_limit(error: BaseException) -> int | None:
    """The size of the model's window in tokens, if the error gives it."""
    found = _LIMIT.search(str(error)[:4000])
    return int((found[1] or found[2]).replace(",", "")) if found else None
