"""The agent's tools for the user's notes. Every word of a docstring here is paid for in each prompt."""

from langchain_core.tools import BaseTool

from factkeep.domain.secrets import masked
from factkeep.memory import Memory, vault_agency
from factkeep.prompts.quoting import sealed
from factkeep.tools.binding import bound
from factkeep.tools.definition import Call, Tool
from factkeep.tools.pages import HITS_A_PAGE, page_of_hits, page_of_text
from factkeep.vault.outline import project_lines


def vault_tools(memory: Memory) -> list[BaseTool]:
    """Tools with which an agent reads, searches and changes the user's notes."""
    return bound(VAULT_TOOLS, memory)


def list_projects(call: Call) -> str:
    """List projects."""
    return "\n".join(project_lines(call.memory.vault.projects(user_id=call.scope.user_id), call.room)) or "None yet."


def read_project(call: Call, name: str) -> str:
    """Read a project."""
    project = call.memory.vault.project(name, user_id=call.scope.user_id)
    others = ", ".join(sealed(note.path) for note in project.notes if note is not project.note)
    label = f"{sealed(project.note.path)}{f' (also: {others:.600})' if others else ''}\n"
    return label + page_of_text(masked(project.note.text), 0, call.room - len(label) // 2)


def search_resource(call: Call, query: str, archived: bool = False) -> str:
    """Search notes."""
    hits = call.memory.vault.search(query, user_id=call.scope.user_id, limit=HITS_A_PAGE, archived=archived)
    return page_of_hits(hits, query, 1, call.room)


def read_note(call: Call, path: str, start: int = 0) -> str:
    """Read a note or skill."""
    return page_of_text(masked(vault_agency.read(call.memory, call.occasion, path).text), start, call.room)


def write_note(call: Call, path: str, text: str, reason: str = "") -> str:
    """Make a note in Projects/, Areas/ or Resources/."""
    return f"Saved {vault_agency.write(call.memory, call.occasion, path, text, reason).path}."


def edit_note(call: Call, path: str, new: str, old: str = "", reason: str = "") -> str:
    """Replace old, or append."""
    return f"Saved {vault_agency.edit(call.memory, call.occasion, path, old, new, reason)}."


def move_note(call: Call, path: str, to: str, reason: str = "") -> str:
    """Move a note."""
    return f"Moved to {vault_agency.move(call.memory, call.occasion, path, to, reason).path}."


def archive_note(call: Call, path: str, reason: str = "") -> str:
    """Archive a note or project."""
    first, *rest = vault_agency.archive(call.memory, call.occasion, path, reason)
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
