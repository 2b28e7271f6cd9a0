"""Carries a change over to a text that has meanwhile gone its own way."""

from collections import defaultdict
from difflib import SequenceMatcher
from typing import NamedTuple


class Replayed(NamedTuple):
    text: str
    clean: bool
    """False if the other side had changed a line that this change also touches. `text` then has both wordings."""


class _Edit(NamedTuple):
    start: int
    end: int
    lines: list[str]


def replay(before: str, after: str, onto: str) -> Replayed:
    """`onto` with what was done to `before` to make `after`. No line that either side wrote is dropped."""
    if onto in (before, after):
        return Replayed(after, True)
    old, new, theirs = (text.removesuffix("\n").split("\n") if text else [] for text in (before, after, onto))
    their_edits = _edits(old, theirs)
    places, starts = _places(len(old), their_edits)
    theirs_at = {edit.start: edit for edit in their_edits}
    removed: set[int] = set()
    added: defaultdict[int, list[str]] = defaultdict(list)
    clean = True
    for edit in _edits(old, new):
        same_place = theirs_at.get(edit.start)
        if same_place and same_place.end == edit.end and _holds(same_place.lines, edit.lines):
            continue
        kept = [places[line] for line in range(edit.start, edit.end) if line in places]
        clean &= len(kept) == edit.end - edit.start
        removed.update(kept)
        added[kept[0] if kept else starts[edit.end]] += edit.lines
    lines = [
        line
        for position in range(len(theirs) + 1)
        for line in (*added.get(position, ()), *(() if position in removed else theirs[position : position + 1]))
    ]
    return Replayed("".join(f"{line}\n" for line in lines), clean)


def _holds(lines: list[str], part: list[str]) -> bool:
    """Whether the other side has made the same change already, maybe among others."""
    return "\n".join(["", *part, ""]) in "\n".join(["", *lines, ""]) if part else not lines


def _edits(old: list[str], new: list[str]) -> list[_Edit]:
    # The matcher can take quadratic time, so it is given only the part that differs.
    head = next((i for i, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))
    old, new = old[head:], new[head:]
    ends = enumerate(zip(reversed(old), reversed(new), strict=False))
    tail = next((i for i, (a, b) in ends if a != b), min(len(old), len(new)))
    steps = SequenceMatcher(None, old[: len(old) - tail], new[: len(new) - tail]).get_opcodes()
    return [_Edit(head + i, head + j, new[k:m]) for step, i, j, k, m in steps if step != "equal"]


def _places(count: int, edits: list[_Edit]) -> tuple[dict[int, int], list[int]]:
    """Where each line that the edits keep ends up, and for every line, the first place after what came before it."""
    places: dict[int, int] = {}
    starts: list[int] = []
    shift = 0
    for edit in (*edits, _Edit(count + 1, count + 1, [])):
        for line in range(len(starts), edit.start):
            places[line] = line + shift
            starts.append(line + shift)
        shift += len(edit.lines) - (edit.end - edit.start)
        starts += [edit.end + shift] * (edit.end - edit.start)
    return places, starts
