"""The agent's tools for its own memory. Every word of a docstring here is paid for in each prompt."""

from factkeep.domain.blocks import Block
from factkeep.domain.errors import InvalidInputError, NotFoundError
from factkeep.domain.inputs import moment
from factkeep.domain.results import Fact
from factkeep.tools.definition import Call, Tool, hit_anywhere
from factkeep.tools.pages import MOST_HITS, page_of_hits, page_of_text


def core_memory_append(call: Call, label: str, content: str) -> str:
    """Add a line to a block in your prompt."""
    return _saved(call.memory.agency.append_to_block(call.occasion, label, content))


def core_memory_replace(call: Call, label: str, old_content: str, new_content: str) -> str:
    """Replace exact text in a block."""
    return _saved(call.memory.agency.replace_in_block(call.occasion, label, old_content, new_content))


def archival_memory_insert(call: Call, content: str) -> str:
    """Archive text for later."""
    call.memory.agency.archive(call.occasion, content)
    return "Archived."


def archival_memory_search(call: Call, query: str, page: int = 1) -> str:
    """Search archived text and old tool results."""
    return page_of_hits(call.memory.archive.search(_query(query), limit=MOST_HITS, **call.ids), query, page, call.room)


def archival_memory_read(call: Call, id: str, start: int = 0) -> str:
    """Read a shortened message or hit in full."""
    try:
        return page_of_text(hit_anywhere(call.memory, call.scope, id).text, start, call.room)
    except NotFoundError:
        if (text := call.message(id)) is None:
            raise
    return page_of_text(text, start, call.room)


def recall_storage_search(call: Call, query: str, page: int = 1, start: str = "", end: str = "") -> str:
    """Search past chats and facts. Dates are ISO."""
    between = moment(start or None, "start"), moment(end or None, "end", end_of_day=True)
    hits = call.memory.agency.recollect(call.occasion, _query(query), limit=MOST_HITS, between=between)
    earlier = [hit for hit in hits if hit.kind == "fact" or hit.source_ids != (call.asked,)]
    return page_of_hits(earlier, query, page, call.room)


def remember_fact(call: Call, text: str) -> str:
    """Save a lasting fact in the user's words."""
    return _stored(call.memory.agency.remember(call.occasion, text))


def correct_fact(call: Call, id: str, text: str) -> str:
    """Replace a fact that the user corrected."""
    return _stored(call.memory.agency.correct(call.occasion, id, text))


def forget_fact(call: Call, id: str) -> str:
    """Delete a fact or message, only if the user asks."""
    return " ".join(["Forgotten.", *call.memory.agency.forget(call.occasion, id).remains])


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


def _stored(outcome: Fact | str) -> str:
    return outcome if isinstance(outcome, str) else f"Saved as {outcome.id}."
