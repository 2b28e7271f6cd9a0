"""What memory adds to an agent's state: ids and the running summary, and never recalled text."""

from typing import Annotated, Any, NotRequired

from langchain.agents.middleware.types import AgentState, OmitFromInput, PrivateStateAttr
from langgraph.channels import UntrackedValue

from factkeep.paging.pager import Paging


class MemoryState(AgentState[Any]):
    memory_ids: NotRequired[Annotated[list[str], OmitFromInput]]
    """The hits that were recalled for the latest turn, best first."""
    memory_scope: NotRequired[Annotated[dict[str, str | None], PrivateStateAttr]]
    """Whose turn it is, for a run that resumes without its context."""
    memory_seen: NotRequired[Annotated[str | None, PrivateStateAttr]]
    """The id of the last message that memory has dealt with."""
    memory_unsaved: NotRequired[Annotated[list[str] | None, PrivateStateAttr]]
    """The ids of the new messages until the model has answered them, and then none. None if nothing is kept."""
    memory_left: NotRequired[Annotated[list[str], PrivateStateAttr]]
    """The ids of the messages on branches that the thread has left."""
    memory_options: NotRequired[Annotated[dict[str, Any], PrivateStateAttr]]
    """The turn's `private` and `space`, where the run gave them."""
    memory_tainted: NotRequired[Annotated[bool, PrivateStateAttr]]
    """Whether the model has read text in this thread that was neither the user's nor its own."""
    memory_paging: NotRequired[Annotated[Paging, PrivateStateAttr]]
    memory_ticket: NotRequired[Annotated[str, UntrackedValue, PrivateStateAttr]]
    """Names what this process holds for the turn. It is not saved, so a resumed run recalls afresh."""
