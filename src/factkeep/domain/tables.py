"""Lists of records that a notebook shows as tables."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from html import escape
from typing import TypeVar

from factkeep.domain.results import Fact, Hit, Revision

Record = TypeVar("Record", Hit, Fact, Revision)

_MOST_ROWS = 50
_LONGEST_CELL = 300
_COLUMNS: Mapping[type, tuple[str, ...]] = {
    Hit: ("score", "text", "kind", "author", "at", "valid_to", "thread_id", "space", "id"),
    Fact: ("text", "kind", "pinned", "author", "valid_from", "valid_to", "project_id", "id"),
    Revision: ("text", "retired", "valid_from", "valid_to", "author", "reason", "evidence"),
}


class Table(list[Record]):
    """An ordinary list, but for how a notebook shows it. Columns that are empty throughout are left out."""

    def _repr_html_(self) -> str | None:
        shown = self[:_MOST_ROWS]
        kinds = set(map(type, shown))
        if len(kinds) != 1 or not (names := _COLUMNS.get(kinds.pop())):
            return None
        columns = {name: cells for name in names if any(cells := [_text(getattr(r, name)) for r in shown])}
        rows = "".join(_row("td", cells) for cells in zip(*columns.values(), strict=True))
        rest = f"<p>{len(shown)} of {len(self):,} rows</p>" if len(self) > len(shown) else ""
        # The classes keep MathJax from reading "$5 or $6" as a formula.
        return (
            f'<table class="tex2jax_ignore mathjax_ignore"><thead>{_row("th", columns)}</thead>'
            f"<tbody>{rows}</tbody></table>{rest}"
        )


def _text(value: object) -> str:
    if isinstance(value, datetime):
        return value.date().isoformat()
    if isinstance(value, float):
        return f"{value:.2f}"
    if isinstance(value, tuple):
        value = " ".join(f"“{evidence.quote}”" for evidence in value)
    text = "yes" if value is True else str(value or "")
    return text if len(text) <= _LONGEST_CELL else f"{text[:_LONGEST_CELL]}…"


def _row(tag: str, cells: Iterable[str]) -> str:
    return "<tr>" + "".join(f'<{tag} style="text-align:left">{escape(cell)}</{tag}>' for cell in cells) + "</tr>"
