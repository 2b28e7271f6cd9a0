"""`memory.threads`: a thread's whole transcript, and what of it the model sees."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

from factkeep.domain.blocks import DEFAULT_BLOCKS
from factkeep.domain.errors import NotFoundError
from factkeep.domain.inputs import MAX_TEXT_CHARS, checked_id, clean_text
from factkeep.domain.items import Message
from factkeep.domain.scope import Scope
from factkeep.domain.sections import sections
from factkeep.memory.blocks import Blocks
from factkeep.memory.parts import Parts
from factkeep.memory.turns import Turns
from factkeep.memory.twins import twin
from factkeep.stores.ledger import accounts

if TYPE_CHECKING:
    from langchain_core.messages import AnyMessage

    from factkeep.paging.budget import Budget
    from factkeep.stores.checkpointers.pages import Pages


@dataclass(frozen=True, slots=True)
class Part:
    """One part of a prompt."""

    name: str
    tokens: int
    text: str = ""
    """Empty for the app's instructions and tools, of which a thread keeps only the size."""


@dataclass(frozen=True, slots=True)
class Prompt:
    window: int
    parts: tuple[Part, ...]

    @property
    def tokens(self) -> int:
        return sum(part.tokens for part in self.parts)


class Threads:
    def __init__(self, parts: Callable[[], Parts], turns: Turns, window: int | None) -> None:
        self._parts = parts
        self._turns = turns
        self._blocks = Blocks(parts)
        self._window = window

    def ids(self, *, user_id: str) -> list[str]:
        """The threads that the user has run a turn on."""
        return sorted(accounts.thread_ids(self._parts().ledger, Scope(user_id).user_id))

    def transcript(self, thread_id: str, *, user_id: str, state: Mapping[str, Any] | None = None) -> list[AnyMessage]:
        """Every message of a thread as it was said, the evicted ones included.

        It ends at the latest checkpoint, or at the `state` given, such as the `values` of an earlier snapshot.
        """
        from factkeep.paging.pager import transcript

        latest, pages = self._saved(thread_id, user_id)
        state = latest if state is None else state
        return transcript(state.get("messages", []), state.get("memory_paging", {}), pages)

    def prompt(
        self,
        message: str = "",
        *,
        user_id: str,
        agent_id: str | None = None,
        project_id: str | None = None,
        space: str | None = None,
        thread_id: str | None = None,
    ) -> Prompt:
        """What the model would see if `message` came next, part by part. It changes nothing and calls no model."""
        from langchain_core.messages import HumanMessage, get_buffer_string

        from factkeep.paging.budget import Budget
        from factkeep.paging.eviction import plan, queue_of
        from factkeep.prompts.paging import summary
        from factkeep.recall.packing import tokens_in

        scope = Scope(user_id, agent_id, project_id)
        state = {} if thread_id is None else self._saved(thread_id, user_id)[0]
        paging = state.get("memory_paging", {})
        budget = Budget(*paging["budget"]) if "budget" in paging else Budget.of(None, self._window)
        self._parts().vaults.sync(scope.owner)
        standing = self.standing(scope, budget, space=space, editable=bool(budget.tools))
        messages = [*state.get("messages", []), *([HumanMessage(message)] if clean_text(message, "message") else [])]
        queue = queue_of(messages, paging.get("through"))
        room = budget.queue(sum(map(tokens_in, standing.values())))
        shown, tokens, _ = plan(queue, room, readable=bool(budget.tools))
        recalled = self._turns.recall(scope, thread_id, shown, budget.recalled)
        texts = {**standing, "summary": summary(paging.get("summary", ""))}
        parts = (
            Part("instructions", budget.instructions),
            Part("tools", budget.tools),
            *(Part(name, tokens_in(text), text) for name, text in texts.items()),
            Part("messages", tokens, get_buffer_string(shown, "user", "assistant")),
            Part("recalled", recalled.tokens, recalled.text),
        )
        return Prompt(budget.window, parts)

    def standing(self, scope: Scope, budget: Budget, *, space: str | None, editable: bool) -> dict[str, str]:
        """By name, the parts of the prompt that follow the app's instructions and seldom change."""
        from factkeep.paging.standing import blocks_text

        parts = self._parts()
        # Recall has just caught up with the vault, and a tool that writes a note does so itself.
        with parts.ledger.read(scope.owner) as reader:
            owner = reader.owner
        blocks = self._blocks.shown(scope, space) if space or owner.revision else DEFAULT_BLOCKS
        return {
            "blocks": blocks_text([block for block in blocks if block.text or editable], budget.blocks),
            "vault": parts.vaults.outline(scope.owner, owner, scope.project_id, budget.vault),
        }

    def shelve(self, scope: Scope, thread_id: str | None, results: Sequence[AnyMessage]) -> None:
        """Archives tool results that the prompt has no room for. Only a search of the archive finds them."""
        gate, now = self._parts().gate, datetime.now().astimezone()
        drafts = [
            Message(0, part.text, now, "tool", f"{result.id}#{n}", thread_id, place=scope.place, archived=True)
            for result in results
            for n, part in enumerate(sections(gate.masked_text(clean_text(result.text[:MAX_TEXT_CHARS]))))
        ]
        # Nobody reviews a tool result, and it is no explicit act of sharing.
        if drafts and scope.space is None:
            with gate.reading(scope) as reader:
                automatic = reader.owner.consent == "automatic"
            if automatic:
                gate.save(scope, drafts, dated=False, embed=False, create=False)

    aids = twin(ids)
    atranscript = twin(transcript)
    aprompt = twin(prompt)

    def _saved(self, thread_id: str, user_id: str) -> tuple[Mapping[str, Any], Pages]:
        """The thread's latest state and its pages, from whichever checkpointer has it."""
        from factkeep.stores.checkpointers.pages import Pages

        if self._turns.user_of(checked_id(thread_id, "thread_id")) == Scope(user_id).user_id:
            for saver in self._turns.savers():
                if saved := saver.get_tuple({"configurable": {"thread_id": thread_id, "checkpoint_ns": ""}}):
                    return saved.checkpoint["channel_values"], Pages(saver, thread_id)
        raise NotFoundError("thread", thread_id)
