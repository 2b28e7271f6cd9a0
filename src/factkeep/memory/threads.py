"""`memory.threads`: a thread's whole transcript, and what of it the model sees."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from factkeep.domain.async_methods import async_method
from factkeep.domain.errors import NotFoundError
from factkeep.domain.inputs import checked_id, clean_text
from factkeep.domain.items import Owner
from factkeep.domain.references import BLOCKS, VAULT, Reference
from factkeep.domain.results import Context, Hit, Table
from factkeep.domain.scope import Scope
from factkeep.domain.spans import locate
from factkeep.facts.speech import last_question, thread_drafts
from factkeep.models.tracing import trace_recall
from factkeep.notes.block import DEFAULT_BLOCKS, Block, blocks_text, fitted_blocks
from factkeep.notes.blocks import Blocks
from factkeep.notes.vault.sync import VaultSync
from factkeep.recall import Recall
from factkeep.recall.context import CONTEXT_TOKENS
from factkeep.stores.threads import ThreadRegistry

if TYPE_CHECKING:
    from langchain_core.messages import AnyMessage, BaseMessage

    from factkeep.paging.budget import Budget
    from factkeep.stores.checkpointers.pages import Pages

_HISTORY_MESSAGES = 4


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
    def __init__(self, registry: ThreadRegistry, blocks: Blocks, vaults: VaultSync, recall: Recall) -> None:
        self._registry = registry
        self._blocks = blocks
        self._vaults = vaults
        self._recall = recall

    def ids(self, *, user_id: str) -> list[str]:
        """The threads that the user has run a turn on."""
        return sorted(self._registry.owned_by(Scope(user_id).user_id))

    def transcript(self, thread_id: str, *, user_id: str, state: Mapping[str, Any] | None = None) -> list[AnyMessage]:
        """Every message of a thread as it was said, the evicted ones included.

        It ends at the latest checkpoint, or at the `state` given, such as the `values` of an earlier snapshot.
        """
        from factkeep.paging.pager import transcript

        latest, pages = self._saved(thread_id, user_id)
        state = latest if state is None else state
        return transcript(state.get("messages", []), state.get("memory_paging", {}), pages)

    def digest(self, thread_id: str, *, user_id: str) -> list[Hit]:
        """A thread in brief: how it opened, the facts that were drawn from it, some other messages and the last reply.

        Args:
            thread_id: Any thread that has left messages in long-term memory.
            user_id: The user whose memory this is.

        Returns:
            Up to 13 dated hits, in the order said. None if the user has no such thread.
        """
        return Table(self._recall.digest(Scope(user_id), checked_id(thread_id, "thread_id")))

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

        from factkeep.models.prompting import tokens_in
        from factkeep.paging.budget import Budget
        from factkeep.paging.eviction import plan, queue_of
        from factkeep.paging.summary import summary_text

        scope = Scope(user_id, agent_id, project_id)
        state = {} if thread_id is None else self._saved(thread_id, user_id)[0]
        paging = state.get("memory_paging", {})
        budget = (
            Budget(*paging["budget"])
            if "budget" in paging
            else Budget.of(None, self._vaults.storage.settings.context_window)
        )
        self._vaults.sync(scope.owner)
        with self._vaults.ledger.read(scope.owner) as reader:
            owner = reader.owner
        stable_parts, _ = self.stable_parts(scope, owner, budget, space=space, editable=bool(budget.tools))
        messages = [*state.get("messages", []), *([HumanMessage(message)] if clean_text(message, "message") else [])]
        queue = queue_of(messages, paging.get("through"))
        room = budget.queue(sum(map(tokens_in, stable_parts.values())))
        shown, tokens, _ = plan(queue, room, readable=bool(budget.tools))
        recalled = self.recall(scope, thread_id, shown, budget.recalled)
        texts = {**stable_parts, "profile": recalled.profile, "summary": summary_text(paging.get("summary", ""))}
        parts = (
            Part("instructions", budget.instructions),
            Part("tools", budget.tools),
            *(Part(name, tokens_in(text), text) for name, text in texts.items()),
            Part("messages", tokens, get_buffer_string(shown, "user", "assistant")),
            Part("recalled", tokens_in(recalled.recalled), recalled.recalled),
        )
        return Prompt(budget.window, parts)

    def stable_parts(
        self, scope: Scope, owner: Owner, budget: Budget, *, space: str | None, editable: bool
    ) -> tuple[dict[str, str], list[Reference]]:
        """By name, the parts of the prompt that follow the app's instructions and seldom change, and their sources."""
        blocks = self._blocks.shown(scope, space) if space or owner.revision else DEFAULT_BLOCKS
        blocks = [block for block in blocks if block.text or editable]
        fitted = fitted_blocks(blocks, budget.blocks)
        parts = {
            BLOCKS: blocks_text(blocks, budget.blocks),
            VAULT: self._vaults.outline(scope.owner, owner, scope.project_id, budget.vault),
        }
        references = [
            _reference(whole, shown, space) for whole, shown in zip(blocks, fitted, strict=False) if whole.text
        ]
        if parts[VAULT]:
            references.append(Reference(VAULT, "outline", key=owner.revision, size=budget.vault))
        return parts, references

    def recall(
        self,
        scope: Scope,
        thread_id: str | None,
        messages: Sequence[BaseMessage],
        tokens: int = CONTEXT_TOKENS,
        abandoned: Collection[str] = (),
        *,
        ids: bool = False,
        owner: Owner | None = None,
    ) -> Context:
        """What bears on the user's last words, less what `messages` hold and the ids that a fork has `abandoned`."""
        start, end = last_question(messages)
        earlier = messages[max(start - _HISTORY_MESSAGES, 0) : start]
        recall = partial(
            self._recall.context,
            scope,
            "\n".join(draft.text for draft in thread_drafts(scope, thread_id, messages[start:end])),
            max_tokens=tokens,
            now=None,
            history=[draft.text for draft in thread_drafts(scope, thread_id, earlier)],
            thread_id=thread_id,
            window={message.id for message in messages if message.id},
            abandoned=abandoned,
            ids=ids,
            owner=owner,
            shown={message.content for message in messages[:start] if isinstance(message.content, str)},
        )
        return trace_recall(recall)

    aids = async_method(ids)
    atranscript = async_method(transcript)
    adigest = async_method(digest)
    aprompt = async_method(prompt)

    def _saved(self, thread_id: str, user_id: str) -> tuple[Mapping[str, Any], Pages]:
        """The thread's latest state and its pages, from whichever checkpointer has it."""
        from factkeep.stores.checkpointers.pages import Pages

        if self._registry.owner_of(checked_id(thread_id, "thread_id")) == Scope(user_id).user_id:
            for saver in self._registry.savers():
                if saved := saver.get_tuple({"configurable": {"thread_id": thread_id, "checkpoint_ns": ""}}):
                    return saved.checkpoint["channel_values"], Pages(saver, thread_id)
        raise NotFoundError("thread", thread_id)


def _reference(whole: Block, shown: Block, space: str | None) -> Reference:
    # A shared block's label has the space's name in front, and its path does not.
    is_own = whole.path.partition("/")[2].startswith(whole.label)
    spans = locate(shown.text, whole.text)
    size = len(whole.text) if spans else 0
    return Reference(BLOCKS, "block", None if is_own else space, key=whole.revision, size=size, spans=spans)
