"""Shortens a message that is too long for the prompt. The thread keeps it whole."""

from langchain_core.messages import AIMessage, AnyMessage

from factkeep.paging.tokens import block_text, head, json_cost, message_cost, text_of
from factkeep.prompts import paging as prompts
from factkeep.recall.packing import tokens_in


def clipped(message: AnyMessage, tokens: int, *, readable: bool) -> AnyMessage:
    """The message itself if it fits. With `readable`, the cut tells the model how to read on."""
    if (excess := message_cost(message) - tokens) <= 0:
        return message
    if isinstance(message, AIMessage) and message.tool_calls:
        share = tokens // (2 * len(message.tool_calls))
        calls = [call | {"args": _arguments(call["args"], share)} for call in message.tool_calls]
        message = message.model_copy(update={"tool_calls": calls})
        excess = message_cost(message) - tokens
    text = text_of(message)
    id = message.id if readable else None
    # Pictures cannot be cut, and must not squeeze out the words that ask about them.
    room = max(tokens_in(text) - excess, tokens // 3) - tokens_in(prompts.cut(len(text), len(text), id))
    # The question about a pasted document often comes after it.
    end = head(text[::-1], room // 4)[::-1] if message.type == "human" else ""
    start = head(text, room - tokens_in(end))
    short = start + prompts.cut(len(start), len(text), id) + end
    if len(short) >= len(text):
        return message
    if isinstance(message.content, str):
        return message.model_copy(update={"content": short})
    # The first text block keeps its place and its id, by which OpenAI pairs it with the reasoning before it.
    first = next(block for block in message.content if block_text(block) is not None)
    fields = first if isinstance(first, dict) and first["type"] == "text" else {"type": "text"}
    kept = (block for block in message.content if block is first or block_text(block) is None)
    return message.model_copy(update={"content": [fields | {"text": short} if b is first else b for b in kept]})


def _arguments(arguments: dict[str, object], tokens: int) -> dict[str, object]:
    share = tokens // max(len(arguments), 1)
    return {
        name: value if json_cost(value) <= max(share, 30) else f"{head(str(value), share)}[…]"
        for name, value in arguments.items()
    }
