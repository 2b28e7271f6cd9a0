"""The private names of LangGraph that factkeep uses. `pyproject.toml` has an upper bound because of them."""

from langgraph._internal._config import ensure_config, patch_configurable
from langgraph._internal._constants import CONFIG_KEY_SCRATCHPAD, CONFIG_KEY_TASK_ID

__all__ = ["CONFIG_KEY_SCRATCHPAD", "CONFIG_KEY_TASK_ID", "ensure_config", "patch_configurable"]
