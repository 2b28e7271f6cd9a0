"""Reads projects and areas from the notes. Each is a single note, or a folder of notes, under Projects or Areas."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import PurePosixPath

from factkeep.domain.notes import Note, Role, role_of
from factkeep.language import LANGUAGE
from factkeep.notes import front_matter
from factkeep.notes.passages import without_fences
from factkeep.notes.vault.naming import folded, loosely

_END_FIELDS = ("due", "duedate", "deadline", "end", "enddate", "ends", "target", "targetdate")
# "MOC" is Obsidian users' "map of content".
_INDEX_WORDS = frozenset({"readme", "index", "overview", "moc", "project", "projects", "area", "areas"})
_MAIN_WORDS = _INDEX_WORDS | {"main", "home", "about", "summary"}
_TEMPLATE_WORDS = frozenset({"template", "templates"})
_PLACEHOLDER = re.compile(r"\{\{|<%")
_HEADING = re.compile(r"^# .{1,200}", re.MULTILINE)
_CHECKBOX = re.compile(r"^[ \t]*+[-*+] \[(.)\]", re.MULTILINE)
_BULLET = re.compile(r"^[\s>*+-]*+(?:\[.\] )?")
_DESCRIPTION_CHARS = 100


@dataclass(frozen=True)
class Project:
    """A project or an area."""

    name: str
    note: Note
    """The main note, which has the project's front matter."""
    notes: tuple[Note, ...]

    @cached_property
    def fields(self) -> dict[str, object]:
        return {slug(key): value for key, value in front_matter.fields(self.note.text).items()}

    @property
    def description(self) -> str:
        return description(self.note)

    @property
    def revision(self) -> int:
        return max(note.revision for note in self.notes)

    @property
    def status(self) -> str:
        return _field_text(self.fields.get("status")).casefold()

    @property
    def stated_end(self) -> str:
        """The end date that its front matter or its title gives, as written."""
        stated = next(filter(None, (_field_text(self.fields.get(key)) for key in _END_FIELDS)), "").strip("[] ")
        return stated or LANGUAGE.dates.date_in_title(f"{self.name}\n{_field_text(self.fields.get('title'))}")

    @property
    def end(self) -> str:
        """`stated_end`, else a deadline in its text, or the occasion that its heading or description names."""
        if stated := self.stated_end:
            return stated
        heading = _HEADING.search(_opening(self.note))
        goal = f"{heading[0] if heading else ''}\n{self.description}"
        return LANGUAGE.dates.deadline_in(self.note.text, goal)

    @property
    def due(self) -> date | None:
        """The end date, if it is written in ISO 8601 and so is unambiguous."""
        with suppress(ValueError):
            return date.fromisoformat(self.end[:10])
        return None

    @property
    def is_finished(self) -> bool:
        return self.status in LANGUAGE.statements.FINISHED or any(
            self.fields.get(key) is True for key in ("done", "completed")
        )

    @property
    def is_ticked_off(self) -> bool:
        marks = [mark for note in self.notes for mark in _CHECKBOX.findall(without_fences(note.text))]
        return len(marks) > 1 and all(mark in "xX-" for mark in marks)

    def is_called(self, name: str) -> bool:
        """Whether `name`, such as a run's `project_id`, is its name, title, id or alias in any case and spacing."""
        others = front_matter.texts(self.fields, ("projectid", "id", "title", "aliases"))
        return slug(name) in map(slug, [self.name, *others])


def projects_in(notes: Iterable[Note], role: Role = "projects") -> list[Project]:
    grouped: defaultdict[str, list[Note]] = defaultdict(list)
    names: dict[str, str] = {}
    for note in notes:
        if role_of(note.path) == role:
            top, name, *below = note.path.split("/")
            name = name if below else PurePosixPath(name).stem
            words = _words(name)
            # An index such as Projects/README.md is not a project, and nor is a template or a folder of them.
            is_index = not below and words and words <= _INDEX_WORDS | _words(top)
            if not is_index and not _is_template(words, "" if below else note.text):
                grouped[names.setdefault(loosely(name), name)].append(note)
    return [Project(name, _main_note(name, group), tuple(group)) for name, group in grouped.items()]


def named(projects: Sequence[Project], name: str) -> Project | None:
    by_name = (project for project in projects if project.name == name)
    return next(by_name, None) or next((project for project in projects if project.is_called(name)), None)


def active_project(projects: Sequence[Project], project_id: str | None) -> Project | None:
    """The project that a run names. If it names none, the one marked active, or else the last one to change."""
    if project_id is not None:
        return named(projects, project_id)
    unfinished = (project for project in projects if not project.is_finished)
    return max(
        unfinished, key=lambda p: (p.fields.get("active") is True, p.status == "active", p.revision), default=None
    )


def description(note: Note) -> str:
    """One line: what the front matter says, else the first line of prose."""
    fields = {key.casefold(): value for key, value in front_matter.fields(note.text).items()}
    lines = (_BULLET.sub("", line) for line in _opening(note).splitlines())
    first = next((line for line in lines if line[:1].isalnum()), "")
    whole = " ".join((_field_text(fields.get("description")) or _field_text(fields.get("summary")) or first).split())
    return whole if len(whole) <= _DESCRIPTION_CHARS else f"{whole[:_DESCRIPTION_CHARS].rstrip()}…"


def slug(name: str) -> str:
    return "".join(filter(str.isalnum, folded(name))) or name


def _main_note(name: str, notes: Sequence[Note]) -> Note:
    """Of the shallowest notes, the one that is named most like the project or like a README."""

    def order(note: Note) -> tuple[object, ...]:
        stem = PurePosixPath(note.path).stem
        words = _words(stem)
        return (
            _is_template(words, note.text),
            note.path.count("/"),
            loosely(stem) != loosely(name),
            not (words and words <= _MAIN_WORDS | _words(name)),
            "readme" not in words,
            words.isdisjoint(_INDEX_WORDS),
            not words >= _words(name),
            note.path,
        )

    return min(notes, key=order)


def _words(name: str) -> frozenset[str]:
    """The words of a file's name, without a number that was put in front to sort it."""
    return frozenset(re.findall(r"[^\W_]+", re.sub(r"^[\W\d_]+", "", folded(name))))


def _is_template(words: frozenset[str], text: str) -> bool:
    """A name such as "Email template redesign" is a real project's, unless the note has blanks to fill in."""
    if words.isdisjoint(_TEMPLATE_WORDS):
        return False
    return words <= _TEMPLATE_WORDS | _INDEX_WORDS | {"new", "note"} or bool(_PLACEHOLDER.search(text))


def _opening(note: Note) -> str:
    return without_fences(front_matter.split(note.text)[1][:2000])


def _field_text(value: object) -> str:
    """A field's value as text. YAML reads an unquoted [[link]] as a list in a list."""
    for _ in range(2):
        value = value[0] if isinstance(value, list) and len(value) == 1 else value
    return str(value).strip() if isinstance(value, str | int | date) and not isinstance(value, bool) else ""
