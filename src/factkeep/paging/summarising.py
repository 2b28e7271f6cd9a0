"""Folds evicted messages into the running summary."""

import logging
from collections.abc import Callable, Sequence

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AnyMessage, convert_to_messages
from langgraph.constants import TAG_NOSTREAM

from factkeep.models.local_chat import LocalChatModel
from factkeep.paging.budget import Budget
from factkeep.paging.tokens import cost, head
from factkeep.prompts import paging, summary
from factkeep.prompts.portions import portions
from factkeep.prompts.quoting import shortened
from factkeep.recall.packing import tokens_in

logger = logging.getLogger("factkeep")

# Only a long history that arrives all at once needs more calls than this. Its start is left to search.
_MOST_CALLS = 8
_LONGEST_RESULT = 4000
_LONGEST_QUOTE = 160
_ROLES = {"human": "user", "ai": "assistant"}


def folded(old: str, evicted: Sequence[AnyMessage], model: Callable[[], BaseChatModel], budget: Budget) -> str:
    """A summary of `old` and the messages that fits its share. If the model fails, it quotes the user instead."""
    try:
        new = _written(old, evicted, model(), budget)
    except Exception as error:  # noqa: BLE001 - A provider may raise anything, and the turn must go on.
        logger.warning("Summarising failed with %s. The messages stay in the transcript.", type(error).__name__)
        new = ""
    return fitted(new or _quoted(old, evicted, budget), budget)


def fitted(text: str, budget: Budget) -> str:
    if tokens_in(paging.summary(text)) <= budget.summary:
        return text
    return head(text, budget.summary, lambda start: tokens_in(paging.summary(start)))


def _written(text: str, evicted: Sequence[AnyMessage], model: BaseChatModel, budget: Budget) -> str:
    # The small local model only replies.
    if isinstance(model, LocalChatModel):
        return ""
    words = max(budget.summary // 2 - 20, 20)
    frame = cost(convert_to_messages(summary.request("", [], words)))
    # The summariser's own window may be smaller than the agent's.
    room = min(budget.window - budget.reply, Budget.of(model, None).free) - frame - budget.summary
    said = (_line(message, room) for message in evicted)
    for lines in portions(said, lambda line: tokens_in(line) + 1, room)[-_MOST_CALLS:]:
        reply = model.invoke(summary.request(text, lines, words), {"tags": [TAG_NOSTREAM], "run_name": "summarise"})
        if not (text := fitted(reply.text.strip(), budget)):
            break
    return text


def _line(message: AnyMessage, room: int) -> str:
    text = shortened(message.text, _LONGEST_RESULT if message.type == "tool" else 2 * room)
    if isinstance(message, AIMessage):
        text += "".join(shortened(f" [calls {c['name']} {c['args']}]", _LONGEST_QUOTE) for c in message.tool_calls)
    line = summary.line(_ROLES.get(message.type, message.type), text)
    return line if tokens_in(line) < room else head(line, room - 2) + '"'


def _quoted(old: str, evicted: Sequence[AnyMessage], budget: Budget) -> str:
    """The start of the old summary, and the last of the user's words that fit after it."""
    start, quotes = head(old, budget.summary // 2), ""
    for message in reversed(evicted):
        if message.type == "human":
            more = f"\nThe user said: {shortened(' '.join(message.text.split()), _LONGEST_QUOTE)}{quotes}"
            if tokens_in(paging.summary(start + more)) > budget.summary:
                break
            quotes = more
    return (start + quotes).strip() if quotes else old
