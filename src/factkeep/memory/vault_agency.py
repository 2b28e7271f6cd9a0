"""What a model may do to notes through its tools, by the rules of `memory.agency`.

A core block or a skill is an instruction, so it changes only as far as the user's own words bear out. Any other
note is shown to the model as quoted data, and may hold what the model has read elsewhere.
"""

from factkeep.domain.blocks import DEFAULT_LIMIT, Block
from factkeep.domain.errors import InvalidInputError, NotAllowedError, NotFoundError
from factkeep.domain.layout import role_of
from factkeep.domain.notes import Note
from factkeep.memory import Memory
from factkeep.memory.agency import Occasion, check_change
from factkeep.vault.naming import is_read_only

_WRITER = "agent"


def read(memory: Memory, on: Occasion, name: str) -> Note:
    """The user's note, else the one at this path in a space of theirs, since a search finds those too."""
    user_id = on.scope.user_id
    try:
        return memory.vault.read(name, user_id=user_id)
    except NotFoundError:
        for space in memory.spaces.joined(user_id=user_id):
            if note := memory.notes.find(name, user_id=user_id, space=space):
                return note
        raise


def write(memory: Memory, on: Occasion, name: str, text: str, reason: str) -> Note:
    path = memory.vault.place(name, user_id=on.scope.user_id)
    memory.agency.check_consent(on, f"{text}\n{reason}")
    if _instructs(path):
        check_change(on, "", f"{_label(path)} {text}")
    if role_of(path) == "system" and (is_read_only(path, text) or len(text) > DEFAULT_LIMIT):
        raise InvalidInputError(f"A block of yours is not read-only, and has at most {DEFAULT_LIMIT:,} characters.")
    return memory.vault.write(name, text, user_id=on.scope.user_id, reason=reason, writer=_WRITER)


def edit(memory: Memory, on: Occasion, name: str, old: str, new: str, reason: str) -> str:
    """Returns the note's path."""
    note = _changeable(memory.vault.read(name, user_id=on.scope.user_id))
    memory.agency.check_consent(on, f"{new}\n{reason}")
    if _instructs(note.path):
        check_change(on, old, new)
    if role_of(note.path) != "system":
        return memory.vault.edit(note.path, old, new, user_id=on.scope.user_id, reason=reason, writer=_WRITER).path
    # As a block, so that its limit holds and its front matter is out of reach.
    label, user_id = Block.of(note).label, on.scope.user_id
    if old:
        return memory.blocks.replace(label, old, new, user_id=user_id, writer=_WRITER).path
    return memory.blocks.append(label, new, user_id=user_id, writer=_WRITER).path


def move(memory: Memory, on: Occasion, name: str, to: str, reason: str) -> Note:
    user_id = on.scope.user_id
    note = memory.vault.read(name, user_id=user_id)
    target = memory.vault.place(to, user_id=user_id, moving=note.path)
    memory.agency.check_consent(on, reason)
    _check_moving(on, note, target)
    return memory.vault.move(note.path, target, user_id=user_id, reason=reason, writer=_WRITER)


def archive(memory: Memory, on: Occasion, name: str, reason: str) -> list[Note]:
    for note in memory.vault.archivable(name, user_id=on.scope.user_id):
        _check_moving(on, note, f"Archives/{note.path}")
    memory.agency.check_consent(on, reason)
    return memory.vault.archive(name, user_id=on.scope.user_id, reason=reason, writer=_WRITER)


def _check_moving(on: Occasion, note: Note, target: str) -> None:
    if "system" in (role_of(_changeable(note).path), role_of(target)):
        raise NotAllowedError("Only the user moves notes into or out of system/.")
    if _instructs(note.path):
        check_change(on, f"{_label(note.path)} {note.text}", "")
    if _instructs(target):
        check_change(on, "", f"{_label(target)} {note.text}")


def _changeable(note: Note) -> Note:
    if is_read_only(note.path, note.text):
        raise NotAllowedError(f"{note.path!r} is read-only. Only the user changes it.")
    return note


def _instructs(path: str) -> bool:
    return role_of(path) in ("system", "skills")


def _label(path: str) -> str:
    """The words of a path that the model chose, which the prompt shows too."""
    return path.partition("/")[2].rpartition(".")[0].removesuffix("/SKILL").replace("/", " ").replace("-", " ")
