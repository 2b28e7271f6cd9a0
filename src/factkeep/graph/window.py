"""How large each model's context window is, and how it is shared out for one call."""

from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain_core.language_models import BaseChatModel

from factkeep.domain.errors import ConfigurationError
from factkeep.models.chat import stated_limit, window_of
from factkeep.paging.budget import LARGEST_DEFAULT_WINDOW, Budget
from factkeep.paging.messages import message_cost, messages_cost, schemas_cost

_SMALLEST_WINDOW = 1000


class ContextWindow:
    """`size` is what the app has set, in tokens. Without it, each model's own profile decides."""

    def __init__(self, size: int | None) -> None:
        if size is not None and not (isinstance(size, int) and size >= _SMALLEST_WINDOW):
            raise ConfigurationError(f"context_window is in tokens, from {_SMALLEST_WINDOW}, not {size!r}.")
        self._size = size
        # An app may switch between models, so what providers have said is kept by the model's name.
        self._limits: dict[str, int] = {}

    def learn(self, model: BaseChatModel, overflow: Exception) -> None:
        """Keeps the limit that a provider has stated in refusing a prompt."""
        if limit := stated_limit(overflow):
            self._limits[_name(model)] = limit

    def budget(self, request: ModelRequest[Any]) -> Budget:
        instructions = messages_cost([request.system_message] if request.system_message else [])
        tools = schemas_cost(request.tools, request.response_format)
        # A hand-built graph need not say which model it calls, and its own model may well have a large window.
        size = self._size or (None if request.model else LARGEST_DEFAULT_WINDOW)
        budget = Budget.of(request.model, size, instructions, tools)
        limit = self._limits.get(_name(request.model))
        return Budget.of(request.model, limit, instructions, tools) if limit and limit < budget.window else budget

    def room_for_messages(self, request: ModelRequest[Any], budget: Budget, stable_tokens: int) -> int:
        """The default bound on a large window is for history. A long document from the user is still read whole."""
        room = budget.queue(stable_tokens)
        whole = 0 if self._size else self._limits.get(_name(request.model)) or window_of(request.model) or 0
        if whole <= budget.window:
            return room
        longest = max((message_cost(message) for message in request.messages if message.type == "human"), default=0)
        return max(room, min(room + whole - budget.window, 2 * longest))


def _name(model: BaseChatModel) -> str:
    return str(next(filter(None, (getattr(model, name, None) for name in ("model_name", "model", "model_id"))), ""))
