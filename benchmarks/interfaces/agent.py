"""An agent with every tool, whose model answers at once."""

from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from factkeep import Memory, memory_tools, vault_tools
from factkeep.testing import ScriptedChatModel, tool_call

LOOK_UP = "Look this up: "


def agent_of(memory: Memory) -> dict[str, Any]:
    return {"model": ScriptedChatModel(_reply), "tools": [*memory_tools(memory), *vault_tools(memory)]}


def _reply(prompt: list[BaseMessage]) -> AIMessage | str:
    if prompt[-1].type == "human" and LOOK_UP in prompt[-1].text:
        return tool_call("recall_storage_search", query=prompt[-1].text.rpartition(LOOK_UP)[2][:80])
    return "Thanks for telling me."
