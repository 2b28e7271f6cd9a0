"""Finds and mends the [[links]] in a note. What the Markdown parser takes for code is not a link."""

import re
from functools import cache
from typing import TYPE_CHECKING

from factkeep.notes import front_matter

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

_LINK = re.compile(r"\[\[([^\[\]|#^\n]{1,300}+)[^\[\]\n]{0,300}+\]\]")
_MAY_HAVE_CODE = re.compile("`|~~~|\t|    ")
_MARK = re.compile("\ue000([0-9]{1,9})\ue001")


def links_in(text: str) -> list[str]:
    """The names that `text` links to, without their headings and display texts."""
    return list(dict.fromkeys(filter(None, map(_name, _links(text)))))


def relinked(text: str, name: str, target: str) -> str:
    """`text` with its links to `name` leading to `target`."""
    starts = {link.start() for link in _links(text) if _name(link) == name}
    return _LINK.sub(lambda link: link[0].replace(name, target, 1) if link.start() in starts else link[0], text)


def _name(link: re.Match[str]) -> str:
    # In a table, the bar before a display text is escaped.
    return link[1].strip(" \\")


def _links(text: str) -> list[re.Match[str]]:
    links = list(_LINK.finditer(text))
    if not links or not _MAY_HAVE_CODE.search(text):
        return links
    # The parser does not say where inline code is, so each link is marked with its position first.
    head, body = front_matter.split(text)
    blocks = _parser().parse(_LINK.sub(lambda link: f"\ue000{len(head) + link.start()}\ue001{link[0]}", body))
    tokens = (token for block in blocks for token in block.children or [block])
    code = (token.content for token in tokens if token.type in ("fence", "code_block", "code_inline"))
    in_code = {int(start) for content in code for start in _MARK.findall(content)}
    return [link for link in links if link.start() not in in_code]


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    blocks = ["code", "fence", "blockquote", "hr", "list", "heading", "lheading", "table"]
    return MarkdownIt("zero").enable([*blocks, "backticks", "escape"])
