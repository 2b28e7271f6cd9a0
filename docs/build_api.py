"""Builds the API reference from the docstrings, as HTML: python docs/build_api.py [FOLDER]"""

import sys
import warnings
from importlib import import_module
from pathlib import Path

from pdoc import doc, render

# The modules that users import from, with the names to show. None shows the module's `__all__`.
PAGES = {
    "factkeep": None,
    "factkeep.graph": ["MemoryContext", "MemoryStore", "dev_user", "facts_namespace", "guard_threads"],
    "factkeep.graph.auth": ["build_auth"],
    "factkeep.interchange": None,
    "factkeep.mcp": None,
    "factkeep.memory.maintenance": None,
    "factkeep.server": None,
    "factkeep.testing": ["HashEmbeddings", "ScriptedChatModel", "tool_call"],
    # The attributes of a `Memory`, and the records that they return.
    "factkeep.domain.explanations": ["Explanation", "Given"],
    "factkeep.domain.results": ["Event", "Evidence", "Receipt", "ReviewItem", "Status"],
    "factkeep.domain.consolidation": ["Consolidation", "ConsolidationChange"],
    "factkeep.domain.notes": ["Delete", "Move", "Note", "Write"],
    "factkeep.domain.operations": ["ApiKey", "FailedJobs", "Health", "NewApiKey", "Retried", "Usage", "UserSummary"],
    "factkeep.facts.entity_graph": ["Edge", "EntityGraph", "Node", "Profile"],
    "factkeep.facts.entities": ["Entities"],
    "factkeep.memory.operator": ["Operator"],
    "factkeep.memory.threads": ["Threads"],
    "factkeep.notes.archive": ["Archive", "Ingested"],
    "factkeep.notes.blocks": ["Blocks"],
    "factkeep.notes.notes": ["Notes"],
    "factkeep.notes.vault.vault": ["Vault"],
    "factkeep.privacy.audit": ["Audit"],
    "factkeep.privacy.consent": ["Consents"],
    "factkeep.privacy.keys": ["Keys"],
    "factkeep.privacy.review": ["Review"],
    "factkeep.privacy.spaces": ["PublicSpaces", "Spaces"],
    "factkeep.recall.browse": ["Browse"],
}
# Members that only the package's other modules call.
INTERNAL = {
    *("archivable", "indexer", "ledger", "of", "place", "prompt_for", "recall", "save_tool_results"),
    *("shared_turn", "shown", "stable_parts", "state_schema", "before_agent", "after_agent"),
}
# The classes that users create. The others are records, or are reached through a `Memory`.
CREATED = {
    *("ConsentMiddleware", "Memory", "MemoryMiddleware", "MemoryNodes", "MemoryStore"),
    *("Extraction", "HashEmbeddings", "Proposal", "ScriptedChatModel"),
}


def is_shown(member: doc.Doc, owner: doc.Class) -> bool:
    """Shows a class's own documented methods and its fields. Async versions are left out, since each repeats one."""
    if member.name == "__init__":
        return owner.name in CREATED
    if member.is_inherited and member.taken_from[0] != owner.obj.__module__:
        return False
    if member.name in INTERNAL or (member.name.startswith("a") and member.name[1:] in owner.members):
        return False
    return bool(member.docstring) or member.name in getattr(owner.obj, "__annotations__", ())


def page(name: str, names: list[str] | None) -> doc.Module:
    module = import_module(name)
    names = names or module.__all__
    # `factkeep` imports its names on first use, and pdoc looks for them in the module's dictionary.
    vars(module).update({one: getattr(module, one) for one in names})
    result = doc.Module(module)
    result.members = {one: result.members[one] for one in names}
    result.submodules = []
    for owner in result.members.values():
        if isinstance(owner, doc.Class):
            owner.members = {key: member for key, member in owner.members.items() if is_shown(member, owner)}
    return result


def build(folder: Path) -> Path:
    render.configure(docformat="google", show_source=False, search=False)
    pages = {name: page(name, names) for name, names in PAGES.items()}
    for name, module in pages.items():
        file = folder / f"{name.replace('.', '/')}.html"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(render.html_module(module, pages), "utf-8")
    (folder / "index.html").write_text(render.html_index(pages), "utf-8")
    return folder / "index.html"


if __name__ == "__main__":
    # pdoc warns of the names that are imported only for type checking, and shows them as they are written.
    warnings.filterwarnings("ignore", module="pdoc")
    print(build(Path(sys.argv[1] if len(sys.argv) > 1 else "build/api")))
