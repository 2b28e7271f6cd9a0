"""Finding the list of entries in what a model wrote. A reply with no list is a failure, never "no facts"."""

import json
import re
from collections.abc import Iterator

from factkeep.domain.errors import ExtractionError
from factkeep.domain.reasoning import without_reasoning

_LIST_KEYS = ("facts", "memory", "memories", "changes", "proposals", "operations")
_ENTRY_KEYS = frozenset({"text", "fact", "action"})
_OPENING = re.compile(r"\{|\[(?=\s*(?:[\]{\"]|null|$))")
_STRUCTURE = re.compile(r'"(?:[^"\\]|\\.)*+"?|[\[\]{}]', re.DOTALL)
_ONLY_AN_EMPTY_LIST = re.compile(r"\A\s*\[\s*\]\s*\Z|```(?:json)?\s*+\[\s*\]\s*```")


def entries_in(reply: str) -> list[object]:
    """The entries of `{"facts": [...]}`, of a bare list or of a lone entry, among any prose or code fences."""
    answer = without_reasoning(reply)
    lists = [entries for value in _values(answer) if (entries := _entries(value)) is not None]
    if not lists and not _ONLY_AN_EMPTY_LIST.search(answer):
        # The reply is left out because errors are logged and stored, and it may repeat what the user said.
        raise ExtractionError(
            "The extraction model did not reply with a JSON list of facts. If this lasts, use a more capable "
            'model, or extractor="verbatim".'
        )
    return [entry for entries in lists for entry in entries if entry is not None]


def _values(text: str) -> Iterator[object]:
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
            # Repairing this would pass off the first few facts as all of them.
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


def _entries(value: object) -> list[object] | None:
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
