"""Tools as LangChain has them. Whose memory a call touches comes from the run, never from the model."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import chain
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, StructuredTool
from langgraph.prebuilt import ToolRuntime

from factkeep.domain.errors import NotFoundError
from factkeep.domain.scope import Scope
from factkeep.memory import Memory
from factkeep.memory.agency import Occasion
from factkeep.memory.hearing import COPY, OWN, by_user, is_foreign, is_foreign_hit, words_in
from factkeep.nodes.caller import thread_of
from factkeep.nodes.underway import pages_of, turn_scope
from factkeep.paging.speech import question_at
from factkeep.paging.tokens import text_of
from factkeep.tools.definition import PAGE_TOKENS, Call, Result, Tool, hit_anywhere
from factkeep.tools.memory import MEMORY_TOOLS


def memory_tools(memory: Memory) -> list[BaseTool]:
    """Tools with which an agent edits its core blocks, searches its archive and its past, and keeps facts."""
    return bound(MEMORY_TOOLS, memory)


def bound(tools: Iterable[Tool], memory: Memory) -> list[BaseTool]:
    return [_bound(tool, memory) for tool in tools]


def _bound(tool: Tool, memory: Memory) -> BaseTool:
    def run(runtime: ToolRuntime[Any, Any], **arguments: Any) -> ToolMessage:
        text, failed = _run(tool, memory, runtime, arguments)
        return ToolMessage(
            text,
            name=tool.name,
            tool_call_id=runtime.tool_call_id,
            status="error" if failed else "success",
            artifact=COPY if tool.read_only and not failed else OWN,
        )

    return StructuredTool(name=tool.name, description=tool.description, args_schema=tool.schema, func=run)


def _run(tool: Tool, memory: Memory, runtime: ToolRuntime[Any, Any], arguments: Mapping[str, Any]) -> Result:
    state, configurable = runtime.state, runtime.config["configurable"]
    saved = state.get("memory_scope")
    scope, thread_id = turn_scope(configurable, runtime.context, saved), thread_of(configurable)
    if not saved or saved["user_id"] != scope.user_id:
        memory.turns.claim(scope, thread_id)
    elif thread_id is not None and not tool.read_only and not memory.turns.is_claimed(thread_id):
        return Result("Nothing is stored: this conversation was erased while it was under way.", failed=True)
    messages, paging = state["messages"], state.get("memory_paging", {})
    asked = question_at(messages)

    def whole(id: str) -> str | None:
        pages = pages_of(memory, configurable, runtime.server_info)
        evicted = (page.messages for page in pages.back_from(paging.get("page"))) if pages else ()
        return next((text_of(one) for some in chain([messages], evicted) for one in some if one.id == id), None)

    call = Call(
        memory,
        Occasion(scope, thread_id) if tool.read_only else _occasion(memory, scope, thread_id, state),
        room=min(paging["room"] * 2 // 5, PAGE_TOKENS) if "room" in paging else PAGE_TOKENS,
        asked=None if asked is None else messages[asked].id,
        message=whole,
    )
    return tool.run(call, arguments)


def _occasion(memory: Memory, scope: Scope, thread_id: str | None, state: Mapping[str, Any]) -> Occasion:
    """What the user has said, and what else the model has read, for a change to be checked against."""
    messages, asked = state["messages"], question_at(state["messages"])
    words, own = None, by_user(messages, scope.user_id, state.get("memory_seen"))
    if state.get("memory_tainted") or any(map(is_foreign, messages)):
        summary = state.get("memory_paging", {}).get("summary", "")
        read = [summary, memory.vault.prompt(user_id=scope.user_id, project_id=scope.project_id)]
        for id in state.get("memory_ids", []):
            with suppress(NotFoundError):
                hit = hit_anywhere(memory, Scope(scope.user_id, space=scope.space), id)
                read += [hit.text] if is_foreign_hit(hit) or hit.author == "assistant" else []
        words = words_in(messages, own, read)
    exchange = slice(0) if asked is None else slice(max(asked - 1, 0), asked + 1)
    latest = words_in(messages[exchange], own[exchange]).own
    return Occasion(scope, thread_id, words, latest, **state.get("memory_options", {}))
