"""How large each model's context window is, and how it is shared out for one call."""

import math
from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain_core.language_models import BaseChatModel

from factkeep.domain.errors import ConfigurationError
from factkeep.models.chat import stated_limit, window_of
from factkeep.paging.budget import LARGEST_DEFAULT_WINDOW, Budget
from factkeep.paging.eviction import queue_of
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
        self._refused: dict[str, int] = {}

    def learn(self, model: BaseChatModel, overflow: Exception, message_tokens: int) -> None:
        """Keeps the size of the messages that a provider has refused, and any limit that it has stated."""
        self._refused[_name(model)] = message_tokens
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

    def room_for_messages(
        self, request: ModelRequest[Any], budget: Budget, stable_tokens: int, through: str | None
    ) -> int:
        """The default bounds are for history. A long document or tool result is still read whole, if the model can.

        `through` is the id of the last message that was evicted.
        """
        room, name = budget.queue(stable_tokens), _name(request.model)
        whole = self._limits.get(name) or window_of(request.model)
        if self._size or (whole and whole <= budget.window):
            return room
        # A step's results are kept together, and are cut if they take over half of the room.
        longest = results = 0
        for message in queue_of(request.messages, through):
            results = results + message_cost(message) if message.type == "tool" else 0
            longest = max(longest, message_cost(message) if message.type == "human" else results)
        wanted = 2 * longest
        if whole:
            return max(room, min(room + whole - budget.window, wanted))
        # Only the provider knows what a model with no profile can take.
        return max(room, wanted) if wanted < self._refused.get(name, math.inf) else room


def _name(model: BaseChatModel) -> str:
    return str(next(filter(None, (getattr(model, name, None) for name in ("model_name", "model", "model_id"))), ""))
