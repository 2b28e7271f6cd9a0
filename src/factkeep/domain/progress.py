"""How a long task says how far it has got."""

from collections.abc import Callable
from typing import TypeAlias

Progress: TypeAlias = Callable[[str, int, int], None]
"""Called with the step's name, how much of it is done, and how much there is."""


def unreported(step: str, done: int, total: int) -> None:
    """The `Progress` of a task that nobody watches."""
