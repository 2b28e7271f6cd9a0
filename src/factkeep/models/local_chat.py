"""A small chat model that runs on this machine, so that factkeep can reply without an API key."""

import json
import logging
import re
import threading
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NoReturn

from langchain_core.callbacks import CallbackManagerForLLMRun
from langchain_core.language_models import BaseChatModel
from langchain_core.language_models.chat_models import generate_from_stream
from langchain_core.messages import AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGenerationChunk, ChatResult

from factkeep.domain.errors import ConfigurationError

logger = logging.getLogger(__name__)

_REPOSITORY = "HuggingFaceTB/SmolLM2-360M-Instruct"
_REVISION = "a10cc1512eabd3dde888204e902eca88bddb4951"
_FILES = ("config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
_SET_MODEL_ADVICE = "set FACTKEEP_MODEL to a provider:model (.env.example has examples)"
_REPLY_TOKENS = 200
_loading = threading.Lock()

# Well inside the model's 8,192 tokens, since reading a prompt on a CPU is slow.
_MAX_CHARS = 6_000
_SYSTEM = "You are a helpful assistant. Reply to the user briefly and kindly."
_MEMORIES_BLOCK = re.compile(r"<memories>\n(.*?)\n</memories>\s*", re.DOTALL)
_PRESSURE_WARNING = re.compile(r"<memory_pressure>[^<]*</memory_pressure>\s*")
_USER_MEMORY_LINE = re.compile(
    r'^[\d-]{10} user(?: \(true until [\d-]+\))?: ("(?:[^"\\\n]|\\["\\nrt]|\\u[\da-f]{4})*")$', re.M
)


class LocalChatModel(BaseChatModel):
    """SmolLM2-360M on mistral.rs. It replies and streams; it is too small to call tools or to extract facts."""

    @property
    def _llm_type(self) -> str:
        return "factkeep-local"

    def bind_tools(self, tools: Sequence[Any], **kwargs: Any) -> NoReturn:
        raise ConfigurationError(f"The small local model cannot call tools. To use them, {_SET_MODEL_ADVICE}.")

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: CallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> ChatResult:
        return generate_from_stream(self._stream(messages, stop))

    def _stream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: CallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> Iterator[ChatGenerationChunk]:
        with _loading:
            runner = _runner()
        from mistralrs import ChatCompletionRequest

        request = ChatCompletionRequest(
            simplify_prompt(messages), "default", max_tokens=_REPLY_TOKENS, temperature=0, stop_seqs=stop, stream=True
        )
        for chunk in runner.send_chat_completion_request(request):
            yield ChatGenerationChunk(message=AIMessageChunk(content=chunk.choices[0].delta.content or ""))


@cache
def _runner() -> Any:
    try:
        import mistralrs
    except ImportError as error:
        raise ConfigurationError(
            f'No chat model is set. For a small local one, run `pip install ".[local]"` in your clone of factkeep, '
            f"or {_SET_MODEL_ADVICE}."
        ) from error
    logger.warning("Replying with a small local model (SmolLM2-360M). For better replies, %s.", _SET_MODEL_ADVICE)
    weights: Any = mistralrs.Which.Plain(model_id=str(_download()), dtype=mistralrs.ModelDType.F32)
    return mistralrs.Runner(weights)


def _download() -> Path:
    """The model's folder in the Hugging Face cache. Only a missing file is fetched, with a progress bar."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        for name in _FILES:
            cached = try_to_load_from_cache(_REPOSITORY, name, revision=_REVISION)
            path = cached if isinstance(cached, str) else hf_hub_download(_REPOSITORY, name, revision=_REVISION)
    except Exception as error:  # The hub's client raises its HTTP library's errors as well as its own.
        raise ConfigurationError(
            f"Could not download {_REPOSITORY} (730 MB): {error}. Check the connection, or {_SET_MODEL_ADVICE}."
        ) from error
    return Path(path).parent


def simplify_prompt(messages: Sequence[BaseMessage]) -> list[dict[str, str]]:
    """The system prompt and as many of the latest messages as fit, with recalled memories as plain sentences."""
    system = "\n".join(message.text for message in messages if message.type == "system") or _SYSTEM
    turns: list[dict[str, str]] = []
    room = _MAX_CHARS
    for message in reversed([message for message in messages if message.type != "system"]):
        text = _PRESSURE_WARNING.sub("", message.text)
        if message.type == "human" and (block := _MEMORIES_BLOCK.search(text)):
            text = text.replace(block[0], "")
            # Shown the block itself, the model often copies or discusses it. Of the formats tried on seven recall
            # questions, only this one, which gives the statements twice, got all of them answered.
            if statements := _statements(block[1]):
                system, text = f"{system} The user has told you: {statements}", f"{statements} Based on this, {text}"
        if len(text) > _MAX_CHARS:
            text = f"{text[: _MAX_CHARS // 2]}…{text[1 - _MAX_CHARS // 2 :]}"
        if (room := room - len(text)) < 0:
            break
        turns.append({"role": "assistant" if message.type == "ai" else "user", "content": text})
    return [{"role": "system", "content": system}, *reversed(turns)]


def _statements(block: str) -> str:
    """What the user said that still holds. Old questions and replies only distract the model."""
    said = (json.loads(quote, strict=False) for quote in reversed(_USER_MEMORY_LINE.findall(block)))
    return " ".join(text if text.endswith((".", "!")) else f"{text}." for text in said if not text.endswith("?"))
