"""A small chat model that runs on this machine, so that there is a real reply with no key."""

import logging
import os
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
from factkeep.models.local_prompt import simplified

_REPOSITORY = "HuggingFaceTB/SmolLM2-360M-Instruct"
_REVISION = "a10cc1512eabd3dde888204e902eca88bddb4951"
_FILES = ("config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
_CHOOSE = "set FACTKEEP_MODEL to a provider:model (.env.example has examples)"
_REPLY_TOKENS = 200

logger = logging.getLogger(__name__)
_loading = threading.Lock()


class LocalChatModel(BaseChatModel):
    """SmolLM2-360M on mistral.rs. It replies and streams; it is too small to call tools or to extract facts."""

    @property
    def _llm_type(self) -> str:
        return "factkeep-local"

    def bind_tools(self, tools: Sequence[Any], **kwargs: Any) -> NoReturn:
        raise ConfigurationError(f"The small local model cannot call tools. To use them, {_CHOOSE}.")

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
            simplified(messages), "default", max_tokens=_REPLY_TOKENS, temperature=0, stop_seqs=stop, stream=True
        )
        for chunk in runner.send_chat_completion_request(request):
            yield ChatGenerationChunk(message=AIMessageChunk(content=chunk.choices[0].delta.content or ""))


@cache
def _runner() -> Any:
    os.environ.setdefault("RUST_LOG", "error")
    try:
        import mistralrs
    except ImportError as error:
        raise ConfigurationError(
            f'No chat model is set. For a small local one, run `pip install ".[local]"` in your clone of factkeep, '
            f"or {_CHOOSE}."
        ) from error
    logger.warning("Replying with a small local model (SmolLM2-360M). For better replies, %s.", _CHOOSE)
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
            f"Could not download {_REPOSITORY} (730 MB): {error}. Check the connection, or {_CHOOSE}."
        ) from error
    return Path(path).parent
