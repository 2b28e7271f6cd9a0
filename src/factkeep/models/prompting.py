"""Putting text into a prompt: quoting it as data, estimating its tokens, and cutting it to fit."""

import json
import math
import re
import string
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

# JSON leaves these as they are, and a model may read each as a line break.
_LINE_BREAKS = re.compile("[\x85\u2028\u2029]")
# factkeep's own tags, chat templates' special tokens, and the names that apps give theirs, such as <system-reminder>.
_PROMPT_TAG = re.compile(
    r"<(?=[|!?｜]|(?:\\[nrt]|\W){0,8}(?:memor|summary|vault|block|profile|system|user|assistant|human|instruction|tool"
    r"|[a-z]+[_-][a-z]))",
    re.IGNORECASE,
)
_JSON = json.JSONEncoder(ensure_ascii=False)

# Deleting these bytes (ASCII letters, spaces and UTF-8 continuation bytes) leaves one for each other character.
_UNCOUNTED = (string.ascii_letters + " ").encode() + bytes(range(0x80, 0xC0))

_MAX_CHARS_PER_TOKEN = 4

_T = TypeVar("_T")
_BREAKS = (("\n", ". ", "! ", "? ", "。"), (", ", "; ", "，"), (" ",))


def quoted(text: str) -> str:
    """`text` as a JSON string on one line, so that nothing in it can pass for the prompt's own structure."""
    return _LINE_BREAKS.sub(r"\\n", _JSON.encode(text))


def shortened(text: str, limit: int) -> str:
    """`text`, or its start and its end if it has more than `limit` characters."""
    return text if len(text) <= limit else f"{text[: limit * 2 // 3]} […] {text[-limit // 3 :]}"


def quoted_for_tags(text: str) -> str:
    """`text` quoted so that it can neither close a tag nor open one of a prompt's. `Vec<String>` stays readable."""
    return _PROMPT_TAG.sub(r"\\u003c", quoted(text)).replace("</", "<\\/") if "<" in text else quoted(text)


def tokens_in(text: str) -> int:
    """An estimate that errs high: four letters a token, and a token for most other characters."""
    data = text.encode(errors="replace")
    others, extra_bytes = len(data.translate(None, _UNCOUNTED)), len(data) - len(text)
    return math.ceil((len(text) - others) / 4 + others * 0.6 + extra_bytes * 0.3)


def truncate(text: str, tokens: int, count: Callable[[str], int] = tokens_in) -> str:
    """A prefix of `text` that takes close to `tokens` tokens and no more. It has at least one character."""
    text = text[: max(tokens, 1) * _MAX_CHARS_PER_TOKEN]
    overhead = count("")
    while len(text) > 1 and (spent := count(text)) > tokens:
        text = text[: max(len(text) * (tokens - overhead) // max(spent - overhead, 1), 1)]
    return text


def fair_share(costs: Sequence[int], room: int) -> int:
    """A cap on the tokens of each text, such that all fit in `room`. Long texts get what short ones do not use."""
    for done, tokens in enumerate(sorted(costs)):
        if tokens > (share := room // (len(costs) - done)):
            return share
        room -= tokens
    return max(costs, default=room)


def split_text(text: str, limit: int) -> Iterator[str]:
    """`text` in parts of at most `limit` characters, cut after a sentence, else a clause or a word."""
    start = 0
    while start < len(text):
        end = start + limit
        if end < len(text):
            cuts = (max(text.rfind(mark, start + limit // 2, end) for mark in marks) + 1 for marks in _BREAKS)
            end = next(filter(None, cuts), end)
        if part := text[start:end].strip():
            yield part
        start = end


def group_by_size(items: Iterable[_T], size: Callable[[_T], int], limit: int) -> list[list[_T]]:
    """Splits the items, in order, into groups whose total size is within `limit`. A larger item gets its own group."""
    found: list[list[_T]] = []
    left = 0
    for item in items:
        if (needed := size(item)) > left or not found:
            found.append([])
            left = limit
        found[-1].append(item)
        left -= needed
    return found
