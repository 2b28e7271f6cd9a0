"""Sorts a thread into what the user said and what only passed through it."""

import json
from collections.abc import Sequence

from langchain_core.messages import AIMessage, AnyMessage, BaseMessage

from factkeep.domain.results import Hit
from factkeep.facts.speech import is_from_user, is_speech, last_question, messages_after
from factkeep.facts.support import ConversationText, is_other_person, split_by_author
from factkeep.graph.run import MemoryState
from factkeep.language.pastes import pasted

OWN = "factkeep:own"
"""The `artifact` of a tool result that holds no foreign text."""
COPY = "factkeep:copy"
"""The `artifact` of a tool result that may, but only repeats what memory has already."""


def is_untrusted(message: BaseMessage) -> bool:
    """Whether the message may hold words that are neither the user's nor the assistant's."""
    if message.type == "tool":
        return not is_marked(message, OWN)
    if message.type == "human" and (message.name or not is_speech(message) or pasted(message.text)):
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
    return said_by_others or (hit.kind == "message" and hit.author != "assistant" and bool(pasted(hit.text)))


def by_user(messages: Sequence[BaseMessage], user_id: str, seen: str | None = None) -> list[bool]:
    """For each message, whether the user wrote it. A thread's only voice is theirs, whatever its name.

    What follows `seen` came during the turn, so a tool or a middleware wrote it. In earlier turns, the sign of
    that is that it follows a tool's result.
    """
    several = len({message.name for message in messages if is_from_user(message)}) > 1
    given = len(messages) - len(messages_after(messages, seen)) or len(messages)
    opening = max((index for index in range(given) if messages[index].type != "human"), default=0)
    own, after_tool = [], False
    for index, message in enumerate(messages):
        after_tool = message.type == "tool" or (after_tool and message.type == "human")
        added = index >= given or (after_tool and index < opening)
        own.append(is_from_user(message) and not added and not (several and is_other_person(message.name, user_id)))
    return own


def words_in(messages: Sequence[BaseMessage], own: Sequence[bool], also_read: Sequence[str] = ()) -> ConversationText:
    spoken = [
        (is_own, str(message.text))
        for message, is_own in zip(messages, own, strict=True)
        if message.type != "system" and not is_marked(message, OWN)
    ]
    # What a picture or a file says cannot be read here, so the foreign side is never left empty.
    return split_by_author([(False, "\n".join(["…", *also_read])), *spoken])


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


def input_length(messages: Sequence[BaseMessage], seen: str | None) -> int:
    """How many of the messages were there when the turn began. `seen` is the id of the last of those."""
    return len(messages) - len(messages_after(messages, seen)) or last_question(messages)[1]
