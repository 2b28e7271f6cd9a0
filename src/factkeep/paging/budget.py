"""How a window is shared out."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple, Self

from factkeep.domain.errors import ConfigurationError

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

UNKNOWN_WINDOW = 16_000
"""For a model that does not tell its window, beside the app's instructions and tools. Few have less."""
LARGEST_DEFAULT_WINDOW = 64_000
"""The most that is used of a larger window unless the app asks for more, since every call pays for all of it."""

_WARNING = 60
_LEAST_FREE = 300


class Budget(NamedTuple):
    """In tokens. The shares do not depend on what fills them, so a prompt's start stays the same between turns."""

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
        asked = getattr(model, "max_tokens", None)
        reply = max(min(window // 8, 16_000), min(asked, window // 4) if isinstance(asked, int) else 0)
        budget = cls(window, reply, instructions, tools)
        if budget.free < _LEAST_FREE:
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
        return min(self.free // 5, 800)

    def queue(self, standing: int) -> int:
        """What is left for messages, once the blocks and the vault have taken `standing`."""
        return self.free - standing - self.summary - self.recalled - _WARNING
