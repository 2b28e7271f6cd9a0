"""What a turn carries between its steps outside the state, which is checkpointed."""

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from uuid import uuid4

from langchain_core.messages import AnyMessage

from factkeep.domain.results import Context
from factkeep.nodes.state import MemoryState

# Only a run that failed or paused leaves its part behind, and one that outlives its part recalls again.
_MOST = 1024


@dataclass(slots=True)
class Held:
    context: Context | None = None
    """What was recalled."""
    unsaved: Sequence[AnyMessage] = ()
    """The messages that wait to be saved, as they were last seen."""
    saved: bool = False
    unanswered: bool = False
    """A model call has begun and has not succeeded. A middleware may be hiding its error."""
    user_id: str = ""


class Holder:
    def __init__(self) -> None:
        self._held: OrderedDict[str, Held] = OrderedDict()

    def put(self, held: Held, user_id: str) -> str:
        """Returns the ticket for the state."""
        ticket, held.user_id = uuid4().hex, user_id
        self._held[ticket] = held
        if len(self._held) > _MOST:
            self._held.popitem(last=False)
        return ticket

    def get(self, state: MemoryState) -> Held:
        """An empty one for a run that has resumed."""
        return self._held.get(state.get("memory_ticket", "")) or Held()

    def pop(self, state: MemoryState) -> Held:
        return self._held.pop(state.get("memory_ticket", ""), None) or Held()

    def drop(self, user_id: str) -> None:
        for ticket, held in list(self._held.items()):
            if held.user_id == user_id:
                self._held.pop(ticket, None)


def as_read(
    ids: Sequence[str], arrived: Sequence[AnyMessage], kept: Sequence[AnyMessage], sent: Sequence[AnyMessage]
) -> list[AnyMessage]:
    """The messages with these ids, after what the app's middleware did to the state (`kept`) and the call (`sent`).

    One that was rewritten stands as rewritten, and one that was only added to as it was. An earlier one that has
    gone was summarised or trimmed, and stands as it `arrived`; the latest was struck out.
    """
    found = {message.id: message for message in (*arrived[:-1], *kept)}
    # A middleware that rebuilds messages may drop their ids.
    places = zip(kept, sent, strict=True) if len(kept) == len(sent) else zip(sent, sent, strict=True)
    for place, message in places:
        said = found.get(place.id)
        if said and said is not message and said.type == message.type == "human" and said.text not in message.text:
            found[place.id] = said.model_copy(update={"content": message.content})
    return [found[id] for id in ids if id in found]
