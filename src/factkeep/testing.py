"""A fake chat model and fake embeddings, for testing an agent against a real `Memory` quickly and at no cost."""

import json
import math
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from hashlib import blake2b
from typing import Any, TypeAlias
from uuid import uuid4

from langchain_core.embeddings import Embeddings
from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import Runnable
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import PrivateAttr

__all__ = ["HashEmbeddings", "Reply", "ScriptedChatModel", "tool_call"]

Reply: TypeAlias = str | AIMessage | BaseException | Callable[[list[BaseMessage]], str | AIMessage]

_TOKEN = re.compile(r"\s*\S+|\s+")

_WORD = re.compile(r"\w+")


def tool_call(name: str, /, **args: Any) -> AIMessage:
    """Builds a reply for `ScriptedChatModel` that calls one tool.

    Args:
        name: The tool's name. For structured output, it is the name of the schema.
        **args: The tool's arguments.

    Returns:
        A message with no text and one tool call.
    """
    return AIMessage("", tool_calls=[{"name": name, "args": args, "id": None}])


class ScriptedChatModel(BaseChatModel):
    """A chat model that gives scripted replies in order, and then repeats the last. It can stream and call tools.

    Args:
        replies: One reply or a list of them. A reply is a string, an `AIMessage`, an exception to raise, or a function
            that takes the prompt's messages and returns a string or an `AIMessage`.
        **fields: Any field of `BaseChatModel`.

    Raises:
        ValueError: The list of replies is empty.
    """

    _replies: list[Reply] = PrivateAttr()
    _prompts: list[list[BaseMessage]] = PrivateAttr(default_factory=list)
    _lock: threading.Lock = PrivateAttr(default_factory=threading.Lock)

    def __init__(self, replies: Reply | Sequence[Reply] = "OK.", **fields: Any) -> None:
        super().__init__(**fields)
        several = isinstance(replies, Sequence) and not isinstance(replies, str)
        self._replies = list(replies) if several else [replies]  # type: ignore[arg-type, list-item]
        if not self._replies:
            raise ValueError("Give ScriptedChatModel at least one reply.")

    @property
    def prompts(self) -> list[list[BaseMessage]]:
        """The messages of every call so far."""
        return self._prompts

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Sequence[Any], **kwargs: Any) -> Runnable[LanguageModelInput, AIMessage]:
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools], **kwargs)

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=self._answer(messages))])

    def _stream(self, messages: list[BaseMessage], *_: Any, **__: Any) -> Iterator[ChatGenerationChunk]:
        reply = self._answer(messages)
        for piece in _TOKEN.findall(reply.content) if isinstance(reply.content, str) else [reply.content]:
            yield ChatGenerationChunk(message=AIMessageChunk(content=piece, id=reply.id))
        calls = [
            tool_call_chunk(name=call["name"], args=json.dumps(call["args"]), id=call["id"], index=index)
            for index, call in enumerate(reply.tool_calls)
        ]
        last = AIMessageChunk(
            content="",
            id=reply.id,
            tool_call_chunks=calls,
            additional_kwargs=reply.additional_kwargs,
            response_metadata=reply.response_metadata,
            usage_metadata=reply.usage_metadata,
            chunk_position="last",
        )
        yield ChatGenerationChunk(message=last)

    def _answer(self, messages: list[BaseMessage]) -> AIMessage:
        with self._lock:
            reply = self._replies[min(len(self._prompts), len(self._replies) - 1)]
            self._prompts.append(list(messages))
        if isinstance(reply, BaseException):
            raise reply
        if callable(reply):
            reply = reply(messages)
        # The reply is copied because LangChain writes an id on it, and a repeated id would replace the earlier reply.
        answer = AIMessage(reply) if isinstance(reply, str) else reply.model_copy(deep=True)
        for call in answer.tool_calls:
            call["id"] = call["id"] or f"call_{uuid4().hex[:24]}"
        return answer


class HashEmbeddings(Embeddings):
    """Embeddings that hash each word, so texts are similar if they share words. Every process gets the same vectors.

    Args:
        size: The number of dimensions.
        seed: Another seed gives unrelated vectors of the same size, as another model would.
    """

    def __init__(self, size: int = 256, *, seed: int = 0) -> None:
        self.size = size
        self.seed = seed

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return [self.embed_query(text) for text in texts]

    def embed_query(self, text: str) -> list[float]:
        vector = [0.0] * self.size
        for word in _WORD.findall(text.casefold()) or [text]:
            digest = blake2b(f"{self.seed}:{word}".encode(errors="replace"), digest_size=16).digest()
            # Each word sets four dimensions, so that one hash collision does not make two words the same.
            for start in range(0, 16, 4):
                position, sign = divmod(int.from_bytes(digest[start : start + 4]), 2)
                vector[position % self.size] += 1 if sign else -1
        length = math.hypot(*vector) or 1.0
        return [value / length for value in vector]
