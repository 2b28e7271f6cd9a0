"""The agent's tools for the user's notes. Every word of a docstring here is paid for in each prompt.

A core block or a skill is an instruction, so it changes only as far as the user's own words support it. Any other note
is shown to the model as quoted data, and may hold what the model has read elsewhere.
"""

from factkeep.domain.errors import InvalidInputError, NotAllowedError, NotFoundError
from factkeep.domain.notes import Note, role_of
from factkeep.domain.references import Reference
from factkeep.models.prompting import quoted_for_tags
from factkeep.notes.block import DEFAULT_LIMIT, Block
from factkeep.notes.vault.naming import is_read_only
from factkeep.notes.vault.outline import project_lines
from factkeep.tools.definition import Tool, ToolContext
from factkeep.tools.permissions import check_change, check_consent
from factkeep.tools.results import HITS_A_PAGE, page_of_hits, page_of_note

_WRITER = "agent"


def list_projects(context: ToolContext) -> str:
    """List projects."""
    projects = context.memory.vault.projects(user_id=context.scope.user_id)
    lines = project_lines(projects, context.room)
    for project, line in zip(projects, lines, strict=False):
        if line.startswith(quoted_for_tags(project.note.path)):
            context.given.append(Reference("", "project", key=project.note.revision))
    return "\n".join(lines) or "None yet."


def read_project(context: ToolContext, name: str) -> str:
    """Read a project."""
    project = context.memory.vault.project(name, user_id=context.scope.user_id)
    others = ", ".join(quoted_for_tags(note.path) for note in project.notes if note is not project.note)
    label = f"{quoted_for_tags(project.note.path)}{f' (also: {others:.600})' if others else ''}\n"
    return label + page_of_note(context, project.note, 0, context.room - len(label) // 2)


def search_resource(context: ToolContext, query: str, archived: bool = False) -> str:
    """Search notes."""
    hits = context.memory.vault.search(query, user_id=context.scope.user_id, limit=HITS_A_PAGE, archived=archived)
    return page_of_hits(context, hits, query, 1)


def read_note(context: ToolContext, path: str, start: int = 0) -> str:
    """Read a note or skill."""
    note, space = _read(context, path)
    return page_of_note(context, note, start, context.room, space)


def write_note(context: ToolContext, path: str, text: str, reason: str = "") -> str:
    """Make a note in Projects/, Areas/ or Resources/."""
    vault, user_id = context.memory.vault, context.scope.user_id
    target = vault.place(path, user_id=user_id)
    check_consent(context, f"{text}\n{reason}")
    if _instructs(target):
        check_change(context, "", f"{_label(target)}\n{text}")
    if role_of(target) == "system" and (is_read_only(target, text) or len(text) > DEFAULT_LIMIT):
        raise InvalidInputError(f"A block of yours is not read-only, and has at most {DEFAULT_LIMIT:,} characters.")
    return f"Saved {vault.write(path, text, user_id=user_id, reason=reason, writer=_WRITER).path}."


def edit_note(context: ToolContext, path: str, new: str, old: str = "", reason: str = "") -> str:
    """Replace old, or append."""
    memory, user_id = context.memory, context.scope.user_id
    note = _changeable(memory.vault.read(path, user_id=user_id))
    check_consent(context, f"{new}\n{reason}")
    if _instructs(note.path):
        check_change(context, old, new)
    if role_of(note.path) != "system":
        memory.vault.edit(note.path, old, new, user_id=user_id, reason=reason, writer=_WRITER)
    elif old:
        # As a block, so that its limit holds and its front matter is out of reach.
        memory.blocks.replace(Block.of(note).label, old, new, user_id=user_id, writer=_WRITER)
    else:
        memory.blocks.append(Block.of(note).label, new, user_id=user_id, writer=_WRITER)
    return f"Saved {note.path}."


def move_note(context: ToolContext, path: str, to: str, reason: str = "") -> str:
    """Move a note."""
    vault, user_id = context.memory.vault, context.scope.user_id
    note = vault.read(path, user_id=user_id)
    target = vault.place(to, user_id=user_id, moving=note.path)
    check_consent(context, reason)
    _check_moving(context, note, target)
    return f"Moved to {vault.move(note.path, target, user_id=user_id, reason=reason, writer=_WRITER).path}."


def archive_note(context: ToolContext, path: str, reason: str = "") -> str:
    """Archive a note or project."""
    vault, user_id = context.memory.vault, context.scope.user_id
    for note in vault.archivable(path, user_id=user_id):
        _check_moving(context, note, f"Archives/{note.path}")
    check_consent(context, reason)
    first, *rest = vault.archive(path, user_id=user_id, reason=reason, writer=_WRITER)
    return f"Moved to {first.path}{f', with {len(rest)} more' if rest else ''}."


VAULT_TOOLS = (
    Tool(list_projects, read_only=True),
    Tool(read_project, read_only=True),
    Tool(search_resource, read_only=True),
    Tool(read_note, read_only=True),
    Tool(write_note),
    Tool(edit_note),
    Tool(move_note),
    Tool(archive_note),
)


def _read(context: ToolContext, name: str) -> tuple[Note, str | None]:
    """The user's note, else the one at this path in a space of theirs, which a search finds too, and that space."""
    memory, user_id = context.memory, context.scope.user_id
    try:
        return memory.vault.read(name, user_id=user_id), None
    except NotFoundError:
        for space in memory.spaces.joined(user_id=user_id):
            if note := memory.notes.find(name, user_id=user_id, space=space):
                return note, space
        raise


def _check_moving(context: ToolContext, note: Note, target: str) -> None:
    if "system" in (role_of(_changeable(note).path), role_of(target)):
        raise NotAllowedError("Only the user moves notes into or out of system/.")
    if _instructs(note.path):
        check_change(context, f"{_label(note.path)} {note.text}", "")
    if _instructs(target):
        check_change(context, "", f"{_label(target)}\n{note.text}")


def _changeable(note: Note) -> Note:
    if is_read_only(note.path, note.text):
        raise NotAllowedError(f"{note.path!r} is read-only. Only the user changes it.")
    return note


def _instructs(path: str) -> bool:
    return role_of(path) in ("system", "skills")


def _label(path: str) -> str:
    """The words of a path that the model chose, which the prompt shows too."""
    return path.partition("/")[2].rpartition(".")[0].removesuffix("/SKILL").replace("/", " ").replace("-", " ")
