"""A small chat model that runs on this machine, so that factkeep can reply without an API key."""

import json
import logging
import re
import threading
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, TypeAlias

import numpy as np
from langchain_core.callbacks import CallbackManagerForLLMRun
from langchain_core.language_models import BaseChatModel
from langchain_core.language_models.chat_models import generate_from_stream
from langchain_core.messages import AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGenerationChunk, ChatResult

from factkeep.domain.errors import ConfigurationError
from factkeep.language import LANGUAGE
from factkeep.language.interface import Need
from factkeep.language.text import sentences
from factkeep.models.minilm import MiniLM

logger = logging.getLogger(__name__)

_REPOSITORY = "HuggingFaceTB/SmolLM2-360M-Instruct"
_REVISION = "a10cc1512eabd3dde888204e902eca88bddb4951"
DOWNLOAD_SIZE = "730 MB"
_FILES = ("config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
_SET_MODEL_ADVICE = "set FACTKEEP_MODEL to a provider:model (.env.example has examples)"
_REPLY_TOKENS = 200
_loading = threading.Lock()

# Well inside the model's 8,192 tokens, since reading a prompt on a CPU is slow.
_MAX_CHARS = 6_000
# Given all that it knows, the model answers from the wrong statement. These limits, the wording and the examples
# were tuned with benchmarks/first_chat.py.
_MAX_STATEMENTS = 3
_SHARE_OF_BEST_SIMILARITY = 0.5
_SAME_SUBJECT_SIMILARITY = 0.35
_SYSTEM = "You are a helpful assistant. Reply to the user briefly and kindly."
# The model does not follow a rule such as "the later statement is true", but it does follow examples of one.
# With more than one that ends in "You haven't told me that", it also gives that answer about things that it was told.
_RECALL_EXAMPLES = (
    (
        ["My desk is on the first floor.", "My boss is called Ed.", "They put me on the third floor."],
        "Where is my desk?",
        "Your desk is on the third floor.",
    ),
    (["My neighbour is called Ida.", "I collect stamps."], "What is my uncle called?", "You haven't told me that."),
    (["I collect stamps.", "My shoe size is 41."], "What's my shoe size?", "Your shoe size is 41."),
    (
        ["I bank with Monzo.", "I closed that account and went over to Barclays."],
        "which bank do I use?",
        "You use Barclays.",
    ),
)
# Without these it repeats the user's news as its own.
_NEWS_EXAMPLES = (
    ("I'm painting my kitchen", "Got it, you're painting your kitchen."),
    ("My neighbour keeps bees.", "Got it, your neighbour keeps bees."),
)

_BLOCK = re.compile(r"^<(profile|standing_instructions|memories)>\n(.*?)\n</\1>\s*", re.DOTALL | re.MULTILINE)
_PRESSURE_WARNING = re.compile(r"<memory_pressure>[^<]*</memory_pressure>\s*")
_QUESTION = re.compile(r"\?$|\b(?:what|which|who|where|when|how)\b", re.IGNORECASE)
_QUOTE = r'"(?:[^"\\\n]|\\["\\/bfnrt]|\\u[\da-f]{4})*"'
# A line of a block, as `recall.context` writes it: a date or an indent, a label if it has one, and the quoted text.
_DAY = r"(?P<day>[\d-]{10})(?: [A-Z][a-z]{2}\b)?"
_LINE = re.compile(rf'^(?:{_DAY}| ) (?:(?P<label>(?:[^":\n]|{_QUOTE})+): )?(?P<text>{_QUOTE})', re.M)
_USERS_LABEL = re.compile(r"(?:user|fact)(?: \((?!.*(?:no longer true|reported)).*\))?")


_Turn: TypeAlias = dict[str, str]


class _Statement(NamedTuple):
    text: str
    day: str = ""
    pinned: bool = False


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
            f"Could not download {_REPOSITORY} ({DOWNLOAD_SIZE}): {error}. "
            f"Check the connection, or {_SET_MODEL_ADVICE}."
        ) from error
    return Path(path).parent


def simplify_prompt(messages: Sequence[BaseMessage]) -> list[_Turn]:
    """Rewrites a prompt for a model that copies or discusses memory's blocks if it is shown them.

    A question or a request comes after the few things that the user has said about its subject, in the order said.
    Before it are examples of good replies or, if it may refer to them, as many of the earlier messages as fit.
    """
    blocks: dict[str, str] = {}
    system, turns = [], []
    for message in messages:
        text = _PRESSURE_WARNING.sub("", message.text)
        if message.type != "ai":
            for name, block in _BLOCK.findall(text):
                blocks[name] = f"{blocks.get(name, '')}{block}\n"
            text = _BLOCK.sub("", text)
        if message.type == "system":
            system.append(text.strip())
        elif text.strip() or message.type == "ai":
            turns.append(_turn("assistant" if message.type == "ai" else "user", _shortened(text)))
    instructions = [_unquoted(line) for line in _LINE.finditer(blocks.get("standing_instructions", ""))]
    opening = " ".join(["\n".join(filter(None, system)) or _SYSTEM, *instructions])

    if not turns or turns[-1]["role"] != "user":
        return [_turn("system", opening), *_latest_that_fit(turns)]
    remembered = _merged(_statements(blocks.get("profile", "")), _statements(blocks.get("memories", "")))
    return _prompt_for(opening, remembered, turns[:-1], turns[-1]["content"])


def _prompt_for(system: str, remembered: list[_Statement], earlier: list[_Turn], message: str) -> list[_Turn]:
    """The prompt that the model answers best for this kind of message: news, a question about the user, or other."""
    queries = LANGUAGE.queries
    cues, need = queries.cues_in(message), queries.need_of(message)
    refers_back = cues.asks_reply or cues.asks_conversation or queries.is_follow_up(message)
    is_personal = queries.is_first_person(message) and not cues.asks_advice
    requests = list(filter(queries.is_request, _sentences(message)))
    if is_personal and not requests and not refers_back:
        return [_turn("system", system), *_exchanges(_NEWS_EXAMPLES), _turn("user", message)]

    # What was said in this thread may change what is remembered, so it has to follow it.
    in_thread = [_Statement(turn["content"]) for turn in earlier if turn["role"] == "user"]
    known = [one for one in remembered + in_thread if _tells(one.text)]
    if is_personal and need >= Need.LIKELY and any(map(_QUESTION.search, requests)) and not refers_back:
        examples = [(_after_statements(told, asked), answer) for told, asked, answer in _RECALL_EXAMPLES]
        question = _shortened(_after_statements(_closest(message, known), message))
        return [_turn("system", system), *_exchanges(examples), _turn("user", question)]

    if said := _closest(message, known, at_least=_SAME_SUBJECT_SIMILARITY):
        statements = " ".join(text if text.endswith((".", "!", "?")) else f"{text}." for text in said)
        # Given only once, they are often ignored.
        system = f"{system} The user has told you: {_shortened(statements)}"
        message = _shortened(f"{statements} Based on this, {message}")
    # The model copies its earlier replies, so it is shown them only when the message may need them.
    stands_alone = cues.asks_advice and not refers_back
    return [_turn("system", system), *_latest_that_fit([*([] if stands_alone else earlier), _turn("user", message)])]


def _latest_that_fit(turns: list[_Turn]) -> list[_Turn]:
    lengths = accumulate(len(turn["content"]) for turn in reversed(turns))
    return turns[len(turns) - sum(length <= _MAX_CHARS for length in lengths) :]


def _exchanges(pairs: Sequence[tuple[str, str]]) -> list[_Turn]:
    return [turn for message, reply in pairs for turn in (_turn("user", message), _turn("assistant", reply))]


def _turn(role: str, content: str) -> _Turn:
    return {"role": role, "content": content}


def _shortened(text: str) -> str:
    return text if len(text) <= _MAX_CHARS else f"{text[: _MAX_CHARS // 2]}…{text[1 - _MAX_CHARS // 2 :]}"


def _after_statements(statements: Sequence[str], message: str) -> str:
    lines = (f'{"Later" if number else "First"} I said: "{text}"\n' for number, text in enumerate(statements))
    return f"{''.join(lines)}\n{message}" if statements else message


def _unquoted(line: re.Match[str]) -> str:
    return str(json.loads(line["text"], strict=False))


def _statements(block: str) -> list[_Statement]:
    """The user's lines that are not marked as ended. Old replies and other people's words mislead the model."""
    statements, day = [], ""
    for line in _LINE.finditer(block):
        day, label = line["day"] or day, line["label"] or ""
        if _USERS_LABEL.fullmatch(label):
            statements.append(_Statement(_unquoted(line), day, "pinned" in label))
    return statements


def _sentences(text: str) -> list[str]:
    return [text[start:end] for start, end in sentences(text)]


def _tells(text: str) -> bool:
    return not all(map(LANGUAGE.queries.is_request, _sentences(text)))


def _merged(profile: list[_Statement], recalled: list[_Statement]) -> list[_Statement]:
    """Both lists as one, oldest first.

    Lines have no time of day, so within a day the lines that both lists have fix the order. Between those, a recalled
    line goes first: the profile favours the newest facts, so one that it lacks is likely to be older.
    """
    places = {one: place for place, one in enumerate(profile)}
    merged, taken = [], 0
    for one in recalled:
        if one in places:
            merged += profile[taken : places[one] + 1]
            taken = max(taken, places[one] + 1)
        else:
            merged.append(one)
    return sorted(merged + profile[taken:], key=lambda one: one.day)


def _closest(message: str, statements: Sequence[_Statement], at_least: float = 0) -> list[str]:
    """The statements that are nearest in meaning to the message, and the pinned ones, in their order."""
    if not statements:
        return []
    vectors = _embedder().embed_documents([message, *(one.text for one in statements)])
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    similarity = vectors[1:] @ vectors[0]
    floor = max(similarity.max() * _SHARE_OF_BEST_SIMILARITY, at_least)
    nearest = {int(number) for number in np.argsort(-similarity)[:_MAX_STATEMENTS] if similarity[number] >= floor}
    # A change often has more in common with what it changes than with a question about it.
    best = int(similarity.argmax())
    to_best = vectors[best + 2 :] @ vectors[best + 1]
    if nearest and len(to_best) and to_best.max() >= _SAME_SUBJECT_SIMILARITY:
        nearest.add(best + 1 + int(to_best.argmax()))
    return [one.text for number, one in enumerate(statements) if one.pinned or number in nearest]


@cache
def _embedder() -> MiniLM:
    return MiniLM()
