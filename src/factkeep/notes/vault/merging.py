"""A three-way merge of texts, line by line."""

from collections import defaultdict
from difflib import SequenceMatcher
from typing import NamedTuple


class MergeResult(NamedTuple):
    text: str
    clean: bool
    """False if the other side had changed a line that this change also touches. `text` then has both wordings."""


class _Edit(NamedTuple):
    start: int
    end: int
    lines: list[str]


def replay(before: str, after: str, onto: str) -> MergeResult:
    """Applies the change from `before` to `after` to the text `onto`. No line that either side wrote is dropped."""
    if onto in (before, after):
        return MergeResult(after, True)
    old, new, theirs = (text.removesuffix("\n").split("\n") if text else [] for text in (before, after, onto))
    their_edits = _edits(old, theirs)
    positions, starts = _line_positions(len(old), their_edits)
    theirs_at = {edit.start: edit for edit in their_edits}
    removed: set[int] = set()
    added: defaultdict[int, list[str]] = defaultdict(list)
    clean = True
    for edit in _edits(old, new):
        same_place = theirs_at.get(edit.start)
        if same_place and same_place.end == edit.end and _already_applied(same_place.lines, edit.lines):
            continue
        kept = [positions[line] for line in range(edit.start, edit.end) if line in positions]
        clean &= len(kept) == edit.end - edit.start
        removed.update(kept)
        added[kept[0] if kept else starts[edit.end]] += edit.lines
    lines = [
        line
        for position in range(len(theirs) + 1)
        for line in (*added.get(position, ()), *(() if position in removed else theirs[position : position + 1]))
    ]
    return MergeResult("".join(f"{line}\n" for line in lines), clean)


def _already_applied(lines: list[str], part: list[str]) -> bool:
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


def _line_positions(count: int, edits: list[_Edit]) -> tuple[dict[int, int], list[int]]:
    """Maps the old text's line numbers to the edited text's.

    Returns the new position of each line that was kept and, for every old line, the position at which to insert text
    that belongs before it.
    """
    positions: dict[int, int] = {}
    starts: list[int] = []
    shift = 0
    for edit in (*edits, _Edit(count + 1, count + 1, [])):
        for line in range(len(starts), edit.start):
            positions[line] = line + shift
            starts.append(line + shift)
        shift += len(edit.lines) - (edit.end - edit.start)
        starts += [edit.end + shift] * (edit.end - edit.start)
    return positions, starts
