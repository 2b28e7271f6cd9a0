"""Sorts a thread into what the user said and what only passed through it."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, BaseMessage

from factkeep.domain.inputs import clean_text
from factkeep.domain.items import Message
from factkeep.domain.results import Hit
from factkeep.facts.speech import is_from_user, is_speech, last_question, messages_after
from factkeep.facts.support import ConversationText, Source, is_other_person, split_by_author
from factkeep.graph.run import MemoryState
from factkeep.language.pastes import pasted
from factkeep.models.prompting import shortened

OWN = "factkeep:own"
"""The `artifact` of a tool result that holds no outside text."""
COPY = "factkeep:copy"
"""The `artifact` of a tool result that may, but only repeats what memory has already."""

# The last results of a long turn tell how it came out, and the reply tells the rest.
_MOST_TOOL_RESULTS = 6
_TOOL_RESULT_CHARS = 1_400


def has_outside_text(messages: Sequence[BaseMessage], since: str | None = None) -> bool:
    """Whether the thread has several voices, or a message after `since` may hold words that are nobody's in it."""
    return _has_several_voices(messages) or any(map(_is_untrusted, messages_after(messages, since)))


def _has_several_voices(messages: Sequence[BaseMessage]) -> bool:
    return len({message.name for message in messages if is_from_user(message)}) > 1


def _is_untrusted(message: BaseMessage) -> bool:
    if message.type == "tool":
        return not is_marked(message, OWN)
    if message.type == "human" and (not is_speech(message) or pasted(message.text)):
        return True
    # An attachment, or the result of a tool that the provider ran.
    kinds = (block.get("type", "") for block in message.content if isinstance(block, dict))
    return any(
        kind != "text" if message.type == "human" else kind.endswith(("_result", "search_call")) for kind in kinds
    )


def is_marked(message: BaseMessage, *marks: str) -> bool:
    artifact = getattr(message, "artifact", None)
    return isinstance(artifact, str) and artifact in marks


def is_untrusted_hit(hit: Hit) -> bool:
    said_by_others = hit.kind in ("passage", "note") or hit.author not in ("user", "assistant") or hit.space is not None
    if hit.author == "assistant":
        return said_by_others or hit.kind == "fact"
    return said_by_others or (hit.kind == "message" and bool(pasted(hit.text)))


def by_user(
    messages: Sequence[BaseMessage], user_id: str, seen: str | None = None, briefs: Collection[str] = ()
) -> list[bool]:
    """For each message, whether the user wrote it. A thread's only voice is theirs, whatever its name.

    What follows `seen` came during the turn, so a tool or a middleware wrote it. In earlier turns, the sign of
    that is that it follows a tool's result, or is among the `briefs`.
    """
    several = _has_several_voices(messages)
    given = len(messages) - len(messages_after(messages, seen)) or len(messages)
    opening = max((index for index in range(given) if messages[index].type != "human"), default=0)
    own, after_tool = [], False
    for index, message in enumerate(messages):
        after_tool = message.type == "tool" or (after_tool and message.type == "human")
        added = index >= given or message.id in briefs or (after_tool and index < opening)
        own.append(is_from_user(message) and not added and not (several and is_other_person(message.name, user_id)))
    return own


def users_own(state: Mapping[str, Any], user_id: str) -> list[bool]:
    """`by_user`, for the messages of a state."""
    return by_user(state["messages"], user_id, state.get("memory_seen"), set(state.get("memory_briefs", ())))


def words_in(messages: Sequence[BaseMessage], own: Sequence[bool], also_read: Sequence[str] = ()) -> ConversationText:
    spoken: list[tuple[Source, str]] = [
        ("user" if is_own else "reply" if message.type == "ai" else "outside", str(message.text))
        for message, is_own in zip(messages, own, strict=True)
        if message.type != "system" and not is_marked(message, OWN)
    ]
    # What a picture or a file says cannot be read here, so the outside text is never left empty.
    return split_by_author([("outside", "\n".join(["…", *also_read])), *spoken])


def as_read(
    ids: Sequence[str], arrived: Sequence[AnyMessage], kept: Sequence[AnyMessage], sent: Sequence[AnyMessage]
) -> list[AnyMessage]:
    """The messages with these ids, after what the app's middleware did to the state (`kept`) and the call (`sent`).

    One that was rewritten stands as rewritten, and one that was only added to as it was. An earlier one that has
    gone was summarised or trimmed, and stands as it `arrived`; the latest was struck out.
    """
    found = {message.id: message for message in (*arrived[:-1], *kept)}
    # A middleware that rebuilds messages may drop their ids.
    places = zip(kept, sent, strict=True) if len(kept) == len(sent) else zip(sent, sent, strict=True)
    for place, message in places:
        said = found.get(place.id)
        if said and said is not message and said.type == message.type == "human" and said.text not in message.text:
            found[place.id] = said.model_copy(update={"content": message.content})
    return [found[id] for id in ids if id in found]


def with_structured_reply(state: MemoryState) -> Sequence[AnyMessage]:
    """The messages, with a structured response that was given as a tool call spelled out as the reply."""
    messages = state["messages"]
    call = messages[-2] if len(messages) > 1 and messages[-1].type == "tool" else None
    if state.get("structured_response") is None or not isinstance(call, AIMessage) or call.text or not call.tool_calls:
        return messages
    return [*messages, AIMessage(json.dumps(call.tool_calls[-1]["args"], ensure_ascii=False), id=call.id)]


def with_tool_results(drafts: Sequence[Message], turn: Sequence[AnyMessage]) -> list[Message]:
    """A turn's drafts with its last tool results among them, cut short and withheld from all but the extractor."""
    results = [m for m in turn if m.type == "tool" and m.id and not is_marked(m, OWN, COPY)][-_MOST_TOOL_RESULTS:]
    blank = replace(drafts[-1], origin="tool", speaker=None, withheld=True, tainted=False, given=None)
    tools = [
        replace(blank, text=text, source_id=str(result.id))
        for result in results
        if (text := clean_text(shortened(result.text, _TOOL_RESULT_CHARS)))
    ]
    order = {message.id: position for position, message in enumerate(turn)}
    return sorted([*drafts, *tools], key=lambda draft: order.get(draft.source_id, -1))


def input_length(messages: Sequence[BaseMessage], seen: str | None) -> int:
    """How many of the messages were there when the turn began. `seen` is the id of the last of those."""
    return len(messages) - len(messages_after(messages, seen)) or last_question(messages)[1]
