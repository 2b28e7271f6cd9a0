"""Tools as LangChain has them. Whose memory a call touches comes from the run, never from the model."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, StructuredTool
from langgraph.prebuilt import ToolRuntime

from factkeep.domain.errors import NotFoundError
from factkeep.domain.references import pack
from factkeep.domain.scope import Scope
from factkeep.facts.speech import last_user_index
from factkeep.graph.claim import enclosing_turn
from factkeep.graph.provenance import COPY, OWN, has_outside_text, is_untrusted_hit, users_own, words_in
from factkeep.graph.record import METADATA_KEY
from factkeep.graph.run import pages_of, thread_of, turn_scope
from factkeep.memory import Memory
from factkeep.paging.messages import text_of
from factkeep.tools.definition import PAGE_TOKENS, Result, Tool, ToolContext, hit_anywhere
from factkeep.tools.memory import MEMORY_TOOLS
from factkeep.tools.vault import VAULT_TOOLS


def memory_tools(memory: Memory) -> list[BaseTool]:
    """Tools with which an agent edits its core blocks, searches its archive and its past, and keeps facts."""
    return bound(MEMORY_TOOLS, memory)


def bound(tools: Iterable[Tool], memory: Memory) -> list[BaseTool]:
    return [_bound(tool, memory) for tool in tools]


def _bound(tool: Tool, memory: Memory) -> BaseTool:
    def run(runtime: ToolRuntime[Any, Any], **arguments: Any) -> ToolMessage:
        text, failed, given = _run(tool, memory, runtime, arguments)
        return ToolMessage(
            text,
            name=tool.name,
            tool_call_id=runtime.tool_call_id,
            status="error" if failed else "success",
            artifact=COPY if tool.read_only and not failed else OWN,
            response_metadata={METADATA_KEY: pack(given)} if given else {},
        )

    return StructuredTool(name=tool.name, description=tool.description, args_schema=tool.schema, func=run)


def _run(tool: Tool, memory: Memory, runtime: ToolRuntime[Any, Any], arguments: Mapping[str, Any]) -> Result:
    configurable = runtime.config["configurable"]
    state = _state_of(runtime.state, configurable)
    saved = state.get("memory_scope")
    scope, thread_id = turn_scope(configurable, runtime.context, saved), thread_of(configurable)
    if not saved or saved["user_id"] != scope.user_id:
        memory.thread_registry.claim(scope.user_id, thread_id)
    elif thread_id is not None and not tool.read_only and not memory.thread_registry.owner_of(thread_id):
        return Result("Nothing is stored: this conversation was erased while it was under way.", failed=True)
    messages, paging = state["messages"], state.get("memory_paging", {})
    asked = last_user_index(messages)

    def whole(id: str) -> str | None:
        pages = pages_of(memory, configurable, runtime.server_info)
        evicted = (page.messages for page in pages.back_from(paging.get("page"))) if pages else ()
        return next((text_of(one) for some in chain([messages], evicted) for one in some if one.id == id), None)

    context = ToolContext(
        memory,
        scope,
        thread_id,
        room=min(paging["room"] * 2 // 5, PAGE_TOKENS) if "room" in paging else PAGE_TOKENS,
        question_id=None if asked is None else messages[asked].id,
        read_message=whole,
    )
    return tool.run(context if tool.read_only else _with_conversation(context, state), arguments)


def _state_of(given: Any, configurable: Mapping[str, Any]) -> Mapping[str, Any]:
    """In a hand-built graph the tool node's state is the app's own, of any type, and memory's keys are kept apart."""
    state = given if isinstance(given, Mapping) else {"messages": given if isinstance(given, list) else given.messages}
    outer = None if "memory_scope" in state else enclosing_turn(configurable)
    return outer.state_for(state["messages"]) if outer else state


def _with_conversation(context: ToolContext, state: Mapping[str, Any]) -> ToolContext:
    """What the user has said, and what else the model has read, for a change to be checked against."""
    memory, scope = context.memory, context.scope
    messages, asked = state["messages"], last_user_index(state["messages"])
    words, own = None, users_own(state, scope.user_id)
    if state.get("memory_tainted") or has_outside_text(messages):
        summary = state.get("memory_paging", {}).get("summary", "")
        read = [summary, memory.vault.prompt(user_id=scope.user_id, project_id=scope.project_id)]
        for id in state.get("memory_ids", []):
            with suppress(NotFoundError):
                hit = hit_anywhere(memory, Scope(scope.user_id, space=scope.space), id)
                read += [hit.text] if is_untrusted_hit(hit) or hit.author == "assistant" else []
        words = words_in(messages, own, read)
    exchange = slice(0) if asked is None else slice(max(asked - 1, 0), asked + 1)
    latest = words_in(messages[exchange], own[exchange]).own
    return replace(context, conversation=words, latest=latest, **state.get("memory_options", {}))


def vault_tools(memory: Memory) -> list[BaseTool]:
    """Tools with which an agent reads, searches and changes the user's notes."""
    return bound(VAULT_TOOLS, memory)
