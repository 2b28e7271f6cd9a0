"""Reads and writes the YAML front matter of a Markdown file, tolerating the mistakes that people make in it."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

_HEAD = re.compile(r"\ufeff?---[ \t]*(?:\r\n?|\n)(|.{1,16384}?[\r\n])(?:---|\.\.\.)[ \t]*(?:\r\n?|\n|\Z)", re.DOTALL)
_FIELD = re.compile(r"^([\w-]+):[ \t]*(.*)$", re.MULTILINE)


def split(text: str) -> tuple[str, str]:
    """The front matter with its fences, and the body. Joined, they are `text` again."""
    end = found.end() if (found := _HEAD.match(text)) else int(text.startswith("\ufeff"))
    return text[:end], text[end:]


def fields(text: str) -> dict[str, Any]:
    """What the front matter says. Broken YAML, such as a title with a colon in it, is read a line at a time."""
    if not (found := _HEAD.match(text)):
        return {}
    if isinstance(whole := _loaded(found[1]), dict):
        return {str(key): value for key, value in whole.items()}
    lines = _FIELD.findall("\n".join(found[1].splitlines()))
    return {key: one if isinstance(one := _loaded(raw), str | int) else raw.strip() for key, raw in lines}


def texts(given: Mapping[str, object], names: Iterable[str]) -> list[str]:
    """The values of these fields, each of which may be one word or number, or a list of them."""
    values = (one for value in map(given.get, names) for one in (value if isinstance(value, list) else [value]))
    return [str(value) for value in values if type(value) in (str, int)]


def joined(head: Mapping[str, object], body: str) -> str:
    """A file with these fields in front of `body`."""
    import yaml

    listed = yaml.safe_dump(dict(head), allow_unicode=True, sort_keys=False, width=2**16) if head else ""
    return f"---\n{listed}---\n{body}"


def _loaded(source: str) -> object:
    import yaml

    try:
        return yaml.safe_load(source)
    except (yaml.YAMLError, ValueError, RecursionError):
        return None
