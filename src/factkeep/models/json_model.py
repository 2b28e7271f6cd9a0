"""Asks a chat model for a JSON list, counts what that costs, and raises on every kind of failure."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from factkeep.domain.errors import ExtractionError
from factkeep.domain.proposals import Extraction, Proposal
from factkeep.models.deadlines import in_background, result_within
from factkeep.models.prompting import tokens_in
from factkeep.models.reasoning import without_reasoning

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel, LanguageModelInput
    from langchain_core.messages import AIMessage
    from langchain_core.runnables import Runnable

# A model that the app made may have no time-out, and some clients ignore theirs.
_TIMEOUT_SECONDS = 180
_STOP_FIELDS = ("finish_reason", "stop_reason", "stopReason", "done_reason")
_CUT_OFF = {"length", "max_tokens", "max_output_tokens", "model_context_window_exceeded"}
_REFUSED = {"refusal", "content_filter", "content_filtered", "guardrail_intervened", "safety", "recitation"}

_LIST_KEYS = ("facts", "memory", "memories", "changes", "proposals", "operations")
_ENTRY_KEYS = frozenset({"text", "fact", "action"})
_OPENING = re.compile(r"\{|\[(?=\s*(?:[\]{\"]|null|$))")
_STRUCTURE = re.compile(r'"(?:[^"\\]|\\.)*+"?|[\[\]{}]', re.DOTALL)
_ONLY_AN_EMPTY_LIST = re.compile(r"\A\s*\[\s*\]\s*\Z|```(?:json)?\s*+\[\s*\]\s*```")


class TooLongError(ExtractionError):
    """The prompt or the reply did not fit the model's limits. Fewer messages might."""


@dataclass(slots=True)
class Cost:
    """What the calls for one batch have used so far."""

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    malformed: int = 0

    def extraction(self, proposals: Sequence[Proposal] = ()) -> Extraction:
        return Extraction(proposals, **asdict(self))


@contextmanager
def metered() -> Iterator[Cost]:
    """A `Cost` for the calls in the block. If the block fails, the cost so far is attached to the error as `spent`."""
    cost = Cost()
    try:
        yield cost
    except ExtractionError as error:
        error.spent = cost.extraction()
        raise


class JsonModel:
    def __init__(self, model: str | BaseChatModel) -> None:
        self._model = model
        self._rejects_tools = False

    def entries(self, system: str, user: str, cost: Cost, tool: dict[str, Any] | None = None) -> list[object]:
        """The JSON list that the model replies with. `tool` is offered only to a model that is known to call tools."""
        return entries_in(self._reply(system, user, cost, tool))

    def _reply(self, system: str, user: str, cost: Cost, tool: dict[str, Any] | None) -> str:
        """The model's whole reply as text: the arguments of its tool call, if it made one."""
        from langchain_core.messages import HumanMessage, SystemMessage
        from langchain_core.messages.utils import count_tokens_approximately

        from factkeep.models.chat import is_overflow, window_of

        model, prompt = self._loaded, [SystemMessage(system), HumanMessage(user)]
        # Check the size first, because Ollama would silently truncate the prompt instead of refusing it.
        if (window := window_of(model)) and tokens_in(system + user) > window:
            raise TooLongError(
                f"The prompt does not fit the extraction model's {window:,} tokens. Give it a larger window "
                "(`num_ctx` on Ollama)."
            )
        try:
            reply = result_within(in_background(lambda: self._invoke(model, prompt, tool)), _TIMEOUT_SECONDS)
        except Exception as error:  # A provider may raise anything.
            if is_overflow(error):
                raise TooLongError(f"The messages do not fit the extraction model's context: {error}") from error
            raise ExtractionError(f"The extraction model failed: {type(error).__name__}: {error}") from error
        usage = reply.usage_metadata
        cost.calls += 1
        cost.input_tokens += usage["input_tokens"] if usage else count_tokens_approximately(prompt)
        cost.output_tokens += usage["output_tokens"] if usage else count_tokens_approximately([reply])
        _check_complete(reply)
        calls = [json.dumps(call["args"]) for call in reply.tool_calls]
        return "\n".join([*calls, *(call["args"] or "" for call in reply.invalid_tool_calls)]) or reply.text

    @cached_property
    def _loaded(self) -> BaseChatModel:
        from factkeep.models.chat import named_model

        return named_model(self._model) if isinstance(self._model, str) else self._model

    def _invoke(self, model: BaseChatModel, prompt: LanguageModelInput, tool: dict[str, Any] | None) -> AIMessage:
        from factkeep.models.chat import is_overflow

        profile = model.profile or {}
        if tool is None or self._rejects_tools or not profile.get("tool_calling"):
            return _invoke_without_streaming(model, prompt)
        # Anthropic refuses to force a call on a model that is thinking.
        forced = profile.get("tool_choice", True) and not getattr(model, "thinking", None)
        try:
            return _invoke_without_streaming(
                model.bind_tools([tool], tool_choice=tool["name"] if forced else None), prompt
            )
        except Exception as error:
            if is_overflow(error) or getattr(error, "is_retryable", False):
                raise
            # The profile may claim tool support that the model, client or gateway lacks, and each fails differently.
            reply = _invoke_without_streaming(model, prompt)
            self._rejects_tools = True
            return reply


def _invoke_without_streaming(model: Runnable[LanguageModelInput, AIMessage], prompt: LanguageModelInput) -> AIMessage:
    # The tag keeps the reply out of the token stream of a graph that is running around this call.
    return model.invoke(prompt, {"tags": ["nostream"], "run_name": "factkeep.extract"})


def _check_complete(reply: AIMessage) -> None:
    """Raises if the reply was cut off or refused. It might still parse, but with some facts missing."""
    metadata = reply.response_metadata
    reasons = [*map(metadata.get, _STOP_FIELDS), (metadata.get("incomplete_details") or {}).get("reason")]
    stops = {str(reason).lower() for reason in reasons}
    if stops & _CUT_OFF:
        raise TooLongError("The extraction model's reply was cut off. Raise its max_tokens.")
    refusal = any(isinstance(block, dict) and block.get("type") == "refusal" for block in reply.content)
    if refusal or stops & _REFUSED or reply.additional_kwargs.get("refusal"):
        raise ExtractionError("The extraction model refused to read these messages. Try another model.")


def entries_in(reply: str) -> list[object]:
    """The entries of `{"facts": [...]}`, of a bare list or of a lone entry, among any prose or code fences."""
    answer = without_reasoning(reply)
    lists = [entries for value in _json_values(answer) if (entries := _entry_list(value)) is not None]
    if not lists and not _ONLY_AN_EMPTY_LIST.search(answer):
        # The reply is left out because errors are logged and stored, and it may repeat what the user said.
        raise ExtractionError(
            "The extraction model did not reply with a JSON list of facts. If this lasts, use a more capable "
            'model, or extractor="verbatim".'
        )
    return [entry for entries in lists for entry in entries if entry is not None]


def _json_values(text: str) -> Iterator[object]:
    """Each outermost JSON object or list."""
    end = 0
    while opening := _OPENING.search(text, end):
        depth = 0
        for token in _STRUCTURE.finditer(text, opening.start()):
            depth += (token[0] in "[{") - (token[0] in "]}")
            if depth == 0:
                end = token.end()
                break
        else:
            # Do not repair truncated JSON: the first few facts would be taken for the whole list.
            raise ExtractionError("The extraction model's reply ends in the middle of its JSON. Raise its max_tokens.")
        yield _parsed(text[opening.start() : end])


def _parsed(source: str) -> object:
    try:
        return json.loads(source, strict=False)
    except (ValueError, RecursionError):
        import json_repair

    try:
        return json_repair.loads(source, skip_json_loads=True)
    except (ValueError, RecursionError):
        return None


def _entry_list(value: object) -> list[object] | None:
    if isinstance(value, list):
        return value if any(isinstance(entry, dict) for entry in value) else None
    if not isinstance(value, dict):
        return None
    for key in _LIST_KEYS:
        # Models at times send a tool's list as a string of JSON.
        inner = _parsed(value[key]) if isinstance(value.get(key), str) else value.get(key)
        if isinstance(inner, list):
            return inner
    return [value] if _ENTRY_KEYS & value.keys() else None
