"""Lists of records that a notebook shows as tables."""

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from html import escape
from typing import Any, TypeVar

from factkeep.domain.results import Fact, Hit, Revision

Record = TypeVar("Record", Hit, Fact, Revision)

_MOST_ROWS = 50
_LONGEST_CELL = 300
_COLUMNS: Mapping[type, Mapping[str, Callable[[Any], object]]] = {
    Hit: {
        "score": lambda hit: f"{hit.score:.2f}",
        "text": lambda hit: hit.text,
        "kind": lambda hit: hit.kind,
        "author": lambda hit: hit.author,
        "at": lambda hit: hit.at,
        "valid_to": lambda hit: hit.valid_to,
        "thread_id": lambda hit: hit.thread_id,
        "space": lambda hit: hit.space,
        "id": lambda hit: hit.id,
    },
    Fact: {
        "text": lambda fact: fact.text,
        "kind": lambda fact: fact.kind,
        "pinned": lambda fact: fact.pinned,
        "author": lambda fact: fact.author,
        "valid_from": lambda fact: fact.valid_from,
        "valid_to": lambda fact: fact.valid_to,
        "project_id": lambda fact: fact.project_id,
        "id": lambda fact: fact.id,
    },
    Revision: {
        "text": lambda step: step.text,
        "retired": lambda step: step.retired,
        "valid_from": lambda step: step.valid_from,
        "valid_to": lambda step: step.valid_to,
        "author": lambda step: step.author,
        "reason": lambda step: step.reason,
        "evidence": lambda step: " ".join(f"“{said.quote}”" for said in step.evidence),
    },
}


class Table(list[Record]):
    """An ordinary list, but for how a notebook shows it. Columns that are empty throughout are left out."""

    def _repr_html_(self) -> str | None:
        shown = self[:_MOST_ROWS]
        kinds = set(map(type, shown))
        if len(kinds) != 1 or not (readers := _COLUMNS.get(kinds.pop())):
            return None
        columns = {name: cells for name, read in readers.items() if any(cells := [_text(read(r)) for r in shown])}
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
    text = "yes" if value is True else str(value or "")
    return text if len(text) <= _LONGEST_CELL else f"{text[:_LONGEST_CELL]}…"


def _row(tag: str, cells: Iterable[str]) -> str:
    return "<tr>" + "".join(f'<{tag} style="text-align:left">{escape(cell)}</{tag}>' for cell in cells) + "</tr>"
