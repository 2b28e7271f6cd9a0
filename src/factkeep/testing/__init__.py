"""Stand-ins for the paid and the slow parts, for testing an agent against a real `Memory`."""

from factkeep.testing.chat import Reply, ScriptedChatModel, tool_call
from factkeep.testing.embeddings import HashEmbeddings

__all__ = ["HashEmbeddings", "Reply", "ScriptedChatModel", "tool_call"]
