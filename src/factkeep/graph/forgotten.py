"""Leaves forgotten words out of a thread's prompts. Its transcript, in the checkpointer, stays as it was."""

from collections.abc import Callable, Sequence
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage

from factkeep.domain.spans import GAP, blank, readable
from factkeep.facts.forgotten_words import ForgottenWords
from factkeep.facts.speech import last_user_index
from factkeep.language import LANGUAGE
from factkeep.stores.ledger.reader import Reader


class PromptRedactor:
    def __init__(self, reader: Reader, thread_id: str | None) -> None:
        self._words = ForgottenWords(reader, thread_id)
        self._cut = self._words.cut_messages() if self._words else {}

    def summary(self, text: str) -> str:
        return readable(self._words.redact(text)) if self._words else text

    def messages(self, messages: Sequence[AnyMessage]) -> Sequence[AnyMessage]:
        """The messages as the model may see them. The turn under way stays whole, so that it can be answered."""
        if not self._words:
            return messages
        current, question, shown = last_user_index(messages) or 0, "", []
        for message in messages[:current]:
            if message.type == "human":
                question = self._question(message)
                shown.append(_with_text(message, question))
            else:
                shown.append(self._reply(message, question))
        return [*shown, *messages[current:]]

    def _question(self, message: AnyMessage) -> str:
        """What the user has said since a forget is theirs to say, but the request itself names what went."""
        if message.id in self._cut:
            return self._cut[message.id]
        request = LANGUAGE.forgetting.parse_forget_request(message.text)
        return blank(message.text, [request.span]) if request and request.kind == "topic" else message.text

    def _reply(self, message: AnyMessage, question: str) -> AnyMessage:
        def redact(text: str) -> str:
            return self._words.redact(text, question)

        if isinstance(message, AIMessage) and message.tool_calls:
            calls = [{**call, "args": _in_strings(call["args"], redact)} for call in message.tool_calls]
            if calls != message.tool_calls:
                # Providers' own blocks repeat the arguments, and are rebuilt from `tool_calls` when they are missing.
                message = AIMessage(message.text, tool_calls=calls, id=message.id, name=message.name)
        if message.type == "system":
            return message
        return _with_text(message, redact(self._cut.get(message.id or "", message.text)))


def _with_text(message: AnyMessage, text: str) -> AnyMessage:
    return message if text == message.text else message.model_copy(update={"content": readable(text) or GAP})


def _in_strings(value: Any, redact: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return value if (text := redact(value)) == value else readable(text) or GAP
    if isinstance(value, dict):
        return {name: _in_strings(inner, redact) for name, inner in value.items()}
    return [_in_strings(inner, redact) for inner in value] if isinstance(value, list) else value
