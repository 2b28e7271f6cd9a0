"""The private names of LangGraph that factkeep uses. `pyproject.toml` has an upper bound because of them."""

from langgraph._internal._config import ensure_config, patch_configurable
from langgraph._internal._constants import (
    CONFIG_KEY_READ,
    CONFIG_KEY_REPLAY_STATE,
    CONFIG_KEY_RESUMING,
    CONFIG_KEY_RUNTIME,
    CONFIG_KEY_SCRATCHPAD,
    CONFIG_KEY_SEND,
    CONFIG_KEY_TASK_ID,
    TASKS,
)

__all__ = [
    "CONFIG_KEY_READ",
    "CONFIG_KEY_REPLAY_STATE",
    "CONFIG_KEY_RESUMING",
    "CONFIG_KEY_RUNTIME",
    "CONFIG_KEY_SCRATCHPAD",
    "CONFIG_KEY_SEND",
    "CONFIG_KEY_TASK_ID",
    "TASKS",
    "ensure_config",
    "patch_configurable",
]
