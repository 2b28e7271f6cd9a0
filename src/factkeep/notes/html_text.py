"""Turns HTML into plain text under its headings. Word documents and notebooks are read by way of HTML too."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from selectolax.lexbor import LexborHTMLParser, LexborNode

from factkeep.domain.errors import InvalidInputError
from factkeep.notes.passages import MAX_HEADING_CHARS

_NOT_CONTENT = "script, style, template, noscript, noembed, noframes, iframe, svg, nav, select, annotation, rp"
_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_BLOCKS = frozenset(
    {"p", "div", "section", "article", "main", "aside", "header", "footer", "blockquote", "figure", "figcaption"}
    | {"dl", "dt", "dd", "details", "summary", "address", "form", "fieldset", "legend", "center", "hr", "li"}
    | {"table", "caption", "td", "th", *_HEADINGS}
)
# Without their marks, 10³ would read as 103, and a price that was struck out as a current one.
_MARKED = {"sup": "^{}", "del": "~~{}~~", "s": "~~{}~~", "strike": "~~{}~~", "button": " {} "}
# A table is taken for the page's layout if a cell of this length has a heading or another table in it.
_LAYOUT_CELL_CHARS = 400
# Merged cells are written out in each row, so a small file could ask for any amount of text.
_MAX_MERGED_CHARS = 5_000_000

_TAG = re.compile(rb"<(script|style)\b.*?(?:</\1|\Z)|<!--.*?(?:-->|\Z)|<(/?)([a-z][\w:-]*+)[^<>]*+", re.DOTALL)
_NEEDS_NO_END = re.compile(
    rb"|a|p|li|d[td]|t[rdh]|t(?:head|body|foot)|option|[bh]r|wbr|img|input|meta|link|col|area|source"
    rb"|path|circle|rect|line|polyline|polygon|ellipse|use|stop"
)
_FORMATTING = re.compile(rb"[bisu]|big|code|em|font|small|strike|strong|tt")
# A step takes about 4 ns, and a copy of an element 200 bytes.
_MAX_PARSING_STEPS, _STEPS_PER_COPY = 10**9, 500

# While the text is put together, these two stand for the start of a heading and for a space that must stay.
_HEADING, _KEPT_SPACE = "\x01", "\x02"
_SPACE = re.compile(r"[\s\x01\x02]+")
_HEADING_LINE = re.compile(r"\x01([1-6])(.*)")
_NUMBER = re.compile(r"\s*(\d{1,9})")


def html_parts(html: str | bytes) -> Iterator[tuple[int, str, str]]:
    """Yields each heading's level and title, with the text up to the next. The first has level 0 and the page's title.

    A table becomes one line for each row, with "|" between the cells.
    """
    _check_nesting(html.encode(errors="replace") if isinstance(html, str) else html)
    page = LexborHTMLParser(html, encoding=True)
    title = page.css_first("head > title")
    for node in reversed(page.css(_NOT_CONTENT)):
        node.decompose()
    text = _Renderer().inside(page.body) if page.body else ""
    first, *rest = _HEADING_LINE.split(text)
    yield 0, _one_line(title.text())[:MAX_HEADING_CHARS] if title else "", _tidied(first)
    for level, heading, below in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        yield int(level), heading, _tidied(below)


def _check_nesting(html: bytes) -> None:
    """Refuses markup that would take the parser minutes or gigabytes, which a few hundred kilobytes can.

    At each tag, a parser that follows the standard may walk all open elements, and copy each different formatting tag
    that was left open.
    """
    unclosed: defaultdict[bytes, list[bytes]] = defaultdict(list)
    formatting: Counter[bytes] = Counter()
    depth = steps = 0
    # Without its NULs, UTF-16 has the same tags as any other encoding.
    for found in _TAG.finditer(html.replace(b"\0", b"").lower()):
        tag, closes, name = found[0], found[2], found[3] or b""
        if closes and unclosed[name]:
            depth, opening = depth - 1, unclosed[name].pop()
            formatting[opening] -= 1
            if formatting[opening] <= 0:
                del formatting[opening]
        elif not closes and not _NEEDS_NO_END.fullmatch(name):
            depth += 1
            unclosed[name].append(tag)
            formatting.update([tag] if _FORMATTING.fullmatch(name) else ())
        # One open tag is ordinary bold or italic text.
        steps += depth + _STEPS_PER_COPY * max(len(formatting) - 1, 0)
        if steps > _MAX_PARSING_STEPS:
            raise InvalidInputError("it is nested too deeply to be read, or leaves too many tags open")


class _Renderer:
    def __init__(self) -> None:
        self._merged_chars = 0

    def inside(self, node: LexborNode) -> str:
        return "".join(map(self._render, node.iter(include_text=True)))

    def _render(self, node: LexborNode) -> str:
        match tag := node.tag or "":
            case "-text":
                return _SPACE.sub(" ", node.text_content or "")
            case "br":
                return "\n"
            case "img":
                return f" {_one_line(node.attributes.get('alt') or '')} "
            case "math":
                return _one_line(node.attributes.get("alttext") or node.text(separator=" "))
            case "pre":
                for line_break in node.css("br"):
                    line_break.replace_with("\n")
                code = node.text().replace(_HEADING, " ").expandtabs(4)
                return f"\n\n{code.replace(' ', _KEPT_SPACE)}\n\n"
            case "ul" | "ol":
                return f"\n\n{''.join(self._items(node))}\n\n"
            case "table":
                return self._table(node)
        text = self.inside(node)
        if tag in _HEADINGS and 0 < len(title := _one_line(text).rstrip("¶ ")) <= MAX_HEADING_CHARS:
            return f"\n{_HEADING}{tag[1]}{title}\n"
        if tag in _MARKED and text.strip():
            return _MARKED[tag].format(text)
        return f"\n\n{text}\n\n" if tag in _BLOCKS else text

    def _items(self, items: LexborNode) -> Iterator[str]:
        number = _number(items, "start", 1)
        for item in items.iter(include_text=True):
            text = self._render(item).strip()
            if item.tag == "li":
                number = _number(item, "value", number)
                mark = "" if text[:1] in ("", _HEADING) else f"{number}. " if items.tag == "ol" else "- "
                lines = filter(None, map(str.strip, text.split("\n")))
                text, number = mark + f"\n{_KEPT_SPACE * len(mark)}".join(lines), number + 1
            yield f"{text}\n" if text else ""

    def _table(self, table: LexborNode) -> str:
        caption = "".join(self._render(child) for child in table.iter() if child.tag == "caption")
        groups = [
            [[(cell, self.inside(cell)) for cell in row.iter() if cell.tag in ("td", "th")] for row in group.iter()]
            for group in table.iter()
            if group.tag in ("thead", "tbody", "tfoot")
        ]
        cells = [cell for rows in groups for row in rows for cell in row]
        if len(cells) == 1 or any(
            len(text) > _LAYOUT_CELL_CHARS and (_HEADING in text or cell.css_first("table")) for cell, text in cells
        ):
            return caption + "".join(f"\n\n{text}\n\n" for _, text in cells)
        lines = (f"| {' | '.join(row)} |\n" for rows in groups for row in self._unmerged(rows) if any(row))
        return f"{caption}\n\n{''.join(lines)}\n"

    def _unmerged(self, rows: list[list[tuple[LexborNode, str]]]) -> Iterator[list[str]]:
        """Gives each row a value in every column, so that a merged cell does not shift the ones beside it."""
        from_above: list[dict[int, str]] = [{} for _ in rows]
        for number, cells in enumerate(rows):
            row, column = from_above[number], 0
            for cell, text in cells:
                while column in row:
                    column += 1
                text = _one_line(text).replace("|", r"\|")
                width = max(_number(cell, "colspan", 1), 1)
                covered = from_above[number : number + (_number(cell, "rowspan", 1) or len(rows))]
                self._count_merged((len(covered) * width - 1) * 3 + (len(covered) - 1) * (len(text) + column))
                for other in covered:
                    other |= dict.fromkeys(range(column, column + width), "") | {column: text}
            yield [row.get(column, "") for column in range(max(row, default=-1) + 1)]

    def _count_merged(self, chars: int) -> None:
        self._merged_chars += chars
        if self._merged_chars > _MAX_MERGED_CHARS:
            raise InvalidInputError(f"its merged table cells come to over {_MAX_MERGED_CHARS:,} characters; split it")


def _number(node: LexborNode, attribute: str, default: int) -> int:
    found = _NUMBER.match(node.attributes.get(attribute) or "")
    return int(found[1]) if found else default


def _one_line(text: str) -> str:
    return _SPACE.sub(" ", _HEADING_LINE.sub(r"\2", text)).strip()


def _tidied(text: str) -> str:
    lines = (" ".join(line.split()).replace(_KEPT_SPACE, " ").rstrip() for line in text.split("\n"))
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip("\n")
