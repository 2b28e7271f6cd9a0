"""The agent's tools for its own memory. Every word of a docstring here is paid for in each prompt."""

from factkeep.domain.errors import InvalidInputError, NotAllowedError, NotFoundError
from factkeep.domain.inputs import checked_id, clean_text, fact_text, to_datetime
from factkeep.domain.items import Message, Version
from factkeep.domain.proposals import Proposal
from factkeep.domain.results import Fact
from factkeep.language import LANGUAGE
from factkeep.notes.block import Block
from factkeep.tools.definition import Tool, ToolContext, hit_anywhere
from factkeep.tools.permissions import (
    ASK_THE_USER,
    check_change,
    check_consent,
    check_instruction,
    check_unpinned,
    check_wanted,
    reason_to_hold,
)
from factkeep.tools.results import MOST_HITS, page_of_hit, page_of_hits, page_of_text


def core_memory_append(context: ToolContext, label: str, content: str) -> str:
    """Add a line to a block in your prompt."""
    check_consent(context, content)
    check_change(context, "", content)
    label, space = _find_block(context, label)
    return _saved(
        context.memory.blocks.append(label, content, user_id=context.scope.user_id, space=space, writer="agent")
    )


def core_memory_replace(context: ToolContext, label: str, old_content: str, new_content: str) -> str:
    """Replace text in a block."""
    check_consent(context, new_content)
    check_change(context, old_content, new_content)
    label, space = _find_block(context, label)
    blocks, user_id = context.memory.blocks, context.scope.user_id
    return _saved(blocks.replace(label, old_content, new_content, user_id=user_id, space=space, writer="agent"))


def archival_memory_insert(context: ToolContext, content: str) -> str:
    """Archive text."""
    # Untrusted text is welcome here, since a passage is never taken for the user's word.
    check_consent(context, content)
    context.memory.archive.insert(content, **context.ids, thread_id=context.thread_id)
    return "Archived."


def archival_memory_search(context: ToolContext, query: str, page: int = 1) -> str:
    """Search archives and tool results."""
    hits = context.memory.archive.search(_query(query), limit=MOST_HITS, **context.ids)
    return page_of_hits(context, hits, query, page)


def archival_memory_read(context: ToolContext, id: str, start: int = 0) -> str:
    """Read a cut message or hit whole."""
    try:
        return page_of_hit(context, hit_anywhere(context.memory, context.scope, id), start)
    except NotFoundError:
        if (text := context.read_message(id)) is None:
            raise
    return page_of_text(text, start, context.room)[1]


def recall_storage_search(context: ToolContext, query: str, page: int = 1, start: str = "", end: str = "") -> str:
    """Search past chats and facts. ISO dates."""
    between = to_datetime(start or None, "start"), to_datetime(end or None, "end", end_of_day=True)
    hits = context.memory.recall.search(
        context.scope,
        clean_text(_query(query), "query"),
        limit=MOST_HITS,
        archived=True,
        origins=("fact", "user", "assistant"),
        between=between,
    )
    earlier = [hit for hit in hits if hit.kind == "fact" or hit.source_ids != (context.question_id,)]
    return page_of_hits(context, earlier, query, page)


def remember_fact(context: ToolContext, text: str, instruction: bool = False, all_projects: bool = False) -> str:
    """Save a fact in the user's words."""
    text = fact_text(text)
    if not (instruction or LANGUAGE.instructions.is_standing_instruction(text)):
        return _propose(context, "", Proposal("add", text, general=all_projects))
    check_wanted(context)
    check_instruction(context, text)
    return _propose(context, "", Proposal("add", text, kind="procedure", general=all_projects))


def correct_fact(context: ToolContext, id: str, text: str) -> str:
    """Replace a fact the user corrected."""
    with context.memory.storage.reading(context.scope) as reader:
        old = reader.history_in(context.scope.place, checked_id(id, "id"))[-1]
    # A plain fact is quoted data and keeps its history, so the user is not asked about it.
    if old.kind == "procedure":
        check_change(context, old.text, text)
    return _propose(context, old.text, Proposal("update", fact_text(text), target=id, kind=old.kind))


def forget_fact(context: ToolContext, id: str) -> str:
    """Delete a fact or message if the user asks."""
    with context.memory.storage.reading(context.scope) as reader:
        item = reader.items_for_id(context.scope.place, checked_id(id, "id"))[-1]
        dependents = reader.dependents_of([item.fact if isinstance(item, Version) else item.key])
    if isinstance(item, Message) and item.origin == "note":
        raise NotAllowedError("That is part of a note. Edit the note instead.")
    for fact in (item, *dependents):
        if isinstance(fact, Version):
            check_unpinned(context, fact)
    check_change(context, item.text, "")
    if context.question_id:
        return context.memory.chat_forgetter.forget_for_agent(context.scope, context.thread_id, id)
    # Outside a chat, as over MCP, the user has approved this very deletion.
    return " ".join(["Forgotten.", *context.memory.forgetter.forget(context.scope, id).remains])


MEMORY_TOOLS = (
    Tool(core_memory_append),
    Tool(core_memory_replace),
    Tool(archival_memory_insert),
    Tool(archival_memory_search, read_only=True),
    Tool(archival_memory_read, read_only=True),
    Tool(recall_storage_search, read_only=True),
    Tool(remember_fact),
    Tool(correct_fact),
    Tool(forget_fact),
)


def _query(query: str) -> str:
    if not query.strip():
        raise InvalidInputError("Give some words to search for.")
    return query


def _saved(block: Block) -> str:
    return f"Saved. The block has {len(block.text)} of {block.limit} characters."


def _find_block(context: ToolContext, label: str) -> tuple[str, str | None]:
    """The label and the space of the block that the prompt shows under `label`."""
    labels = [block.label for block in context.memory.blocks.shown(context.scope, context.space)]
    if label.strip().casefold() not in map(str.casefold, labels):
        raise InvalidInputError(f"There is no block {label!r:.60}. There are: {', '.join(labels):.400}.")
    if context.space and label.startswith(f"{context.space}:"):
        return label.removeprefix(f"{context.space}:"), context.space
    return label, context.scope.space


def _propose(context: ToolContext, old: str, proposal: Proposal) -> str:
    check_wanted(context)
    doubt = reason_to_hold(context, old, proposal.text)
    outcome = context.memory.fact_writer.propose(
        context.scope, proposal, thread_id=context.thread_id, words=context.latest, doubt=doubt
    )
    if isinstance(outcome, Fact):
        return f"Saved as {outcome.id}."
    return f"{outcome} {ASK_THE_USER}" if doubt else outcome
