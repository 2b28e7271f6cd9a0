"""Evicted messages, stored with their thread's checkpoints so that they are encrypted, moved and deleted with it.

A page is a checkpoint in a namespace of its own. It names the page before it, so each fork has its own transcript.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from langchain_core.messages import AnyMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, ChannelVersions, empty_checkpoint

NAMESPACE = "factkeep.pages"


class Page(NamedTuple):
    id: str
    messages: list[AnyMessage]
    summary: str
    """The summary of this page and all the pages before it."""
    before: str | None


class Pages:
    def __init__(self, saver: BaseCheckpointSaver[Any], thread_id: str) -> None:
        self._saver = saver
        self._thread_id = thread_id

    def add(self, messages: Sequence[AnyMessage], summary: str, before: str | None) -> str:
        """Stores a page, and returns its id."""
        checkpoint = empty_checkpoint()
        checkpoint["channel_values"] = {"page": {"messages": list(messages), "summary": summary, "before": before}}
        versions: ChannelVersions = {"page": checkpoint["id"]}
        checkpoint["channel_versions"] = versions
        self._saver.put(self._address(None), checkpoint, {"source": "update", "step": 0, "parents": {}}, versions)
        return checkpoint["id"]

    def get(self, id: str | None = None) -> Page | None:
        """One page, or the last that was stored."""
        saved = self._saver.get_tuple(self._address(id))
        return Page(saved.checkpoint["id"], **saved.checkpoint["channel_values"]["page"]) if saved else None

    def back_from(self, id: str | None) -> Iterator[Page]:
        """That page and those before it, newest first."""
        while id and (page := self.get(id)):
            yield page
            id = page.before

    def _address(self, id: str | None) -> RunnableConfig:
        address = {"thread_id": self._thread_id, "checkpoint_ns": NAMESPACE}
        return {"configurable": address | {"checkpoint_id": id} if id else address}
