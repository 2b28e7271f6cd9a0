"""Divides a model's context window between the parts of a prompt."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple, Self

from factkeep.domain.errors import ConfigurationError
from factkeep.recall.context import CONTEXT_TOKENS

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

UNKNOWN_WINDOW = 16_000
"""The window assumed if the model does not report one, on top of instructions and tools. Few models have less."""
LARGEST_DEFAULT_WINDOW = 64_000
"""A larger window is used only up to this unless the app asks for more, since every call pays for all of it."""

_PRESSURE_WARNING_TOKENS = 60
_MIN_FREE_TOKENS = 300


class Budget(NamedTuple):
    """The token budget of each part of a prompt.

    The shares do not depend on their content, so the start of a prompt stays the same between turns.
    """

    window: int
    reply: int
    instructions: int
    tools: int

    @classmethod
    def of(cls, model: BaseChatModel | None, window: int | None, instructions: int = 0, tools: int = 0) -> Self:
        if model and not window:
            from factkeep.models.chat import window_of  # It loads LangChain's models, which `factkeep context` skips.

            window = min(window_of(model) or 0, LARGEST_DEFAULT_WINDOW + instructions + tools)
        window = window or UNKNOWN_WINDOW + instructions + tools
        max_tokens = getattr(model, "max_tokens", None)
        reply = max(min(window // 8, 16_000), min(max_tokens, window // 4) if isinstance(max_tokens, int) else 0)
        budget = cls(window, reply, instructions, tools)
        if budget.free < _MIN_FREE_TOKENS:
            raise ConfigurationError(
                f"The instructions ({instructions:,} tokens), tools ({tools:,}) and reply ({reply:,}) leave no room "
                f"for messages in a window of {window:,}. Raise context_window, or give the agent fewer tools."
            )
        return budget

    @property
    def free(self) -> int:
        return self.window - self.reply - self.instructions - self.tools

    @property
    def blocks(self) -> int:
        return self.free // 3

    @property
    def vault(self) -> int:
        return min(self.free // 8, 1500)

    @property
    def summary(self) -> int:
        return min(self.free // 8, 2000)

    @property
    def recalled(self) -> int:
        return min(self.free // 5, CONTEXT_TOKENS)

    def queue(self, blocks_and_vault: int) -> int:
        """The tokens left for messages, given how many the memory blocks and the vault have taken."""
        return self.free - blocks_and_vault - self.summary - self.recalled - _PRESSURE_WARNING_TOKENS
