"""Putting other people's words into a prompt as data."""

import json
import re

# JSON leaves these as they are, and a model may read each as a line break.
_LINE_BREAKS = re.compile("[\x85\u2028\u2029]")
_JSON = json.JSONEncoder(ensure_ascii=False)


def quoted(text: str) -> str:
    """`text` as a JSON string on one line, so that nothing in it can pass for the prompt's own structure."""
    return _LINE_BREAKS.sub(r"\\n", _JSON.encode(text))


def shortened(text: str, limit: int) -> str:
    """`text`, or its start and its end if it has more than `limit` characters."""
    return text if len(text) <= limit else f"{text[: limit * 2 // 3]} […] {text[-limit // 3 :]}"


def sealed(text: str) -> str:
    """`text` quoted so that it can also neither close nor open a tag around it."""
    return quoted(text).replace("<", "\\u003c")
