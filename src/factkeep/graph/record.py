"""Notes what memory gives the model during a turn, to be saved with the turn's replies."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from langchain_core.messages import BaseMessage

from factkeep.domain.items import Message
from factkeep.domain.references import PROFILE, RECALLED, Reference, pack, unpack
from factkeep.domain.results import Context
from factkeep.facts.speech import last_user_index

METADATA_KEY = "factkeep_given"
"""In the `response_metadata` of a memory tool's result, its packed references. No provider is sent that."""


class TurnRecord:
    """A reply's record has all that was given in the turn up to the call that wrote it."""

    def __init__(self) -> None:
        self._given: list[Reference] | None = None
        self._next_call: list[Reference] = []
        self._counts: dict[str | None, int] = {}

    def prepare(self, stable: Sequence[Reference], context: Context, shown: Sequence[BaseMessage]) -> None:
        """Notes what a prompt holds. It counts only once the model has answered, since a retry may hold less."""
        hits = (Reference.to_hit(PROFILE if hit.id in context.profile_ids else RECALLED, hit) for hit in context.hits)
        self._next_call = [*hits, *stable, *_from_tools(shown)]

    def answered(self, replies: Iterable[BaseMessage]) -> None:
        self._given = list(dict.fromkeys([*(self._given or ()), *self._next_call]))
        self._counts |= {reply.id: len(self._given) for reply in replies}

    def include(self, other: "TurnRecord") -> None:
        """Adds what a sub-agent was given."""
        self._given = list(dict.fromkeys([*(self._given or ()), *(other._given or ())]))

    def attach(self, drafts: Sequence[Message]) -> list[Message]:
        """The drafts, each reply with its record. One that was written before the run resumed gets none."""
        if self._given is None or not drafts:
            return list(drafts)
        # A middleware may have put a message of its own in place of the last reply.
        counts = {drafts[-1].source_id: len(self._given), **self._counts}
        return [
            replace(draft, given=pack(self._given[: counts[draft.source_id]]))
            if draft.origin == "assistant" and draft.source_id in counts
            else draft
            for draft in drafts
        ]


def _from_tools(messages: Sequence[BaseMessage]) -> Iterator[Reference]:
    question = last_user_index(messages) or 0
    for position, message in enumerate(messages):
        if message.type == "tool" and (packed := message.response_metadata.get(METADATA_KEY)):
            yield from (reference._replace(earlier=position < question) for reference in unpack(packed))
