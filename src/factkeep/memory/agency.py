"""`memory.agency`: what a model may do to memory through its tools.

A model repeats what it reads. So once it has read other people's text, a change goes through only as far as the
user's own words bear it out. A fact that they do not is held for review, and any other change is refused.
Each refusal is worded for the model.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from factkeep.domain.blocks import Block
from factkeep.domain.errors import InvalidInputError, NotAllowedError
from factkeep.domain.inputs import checked_id, clean_text, statement
from factkeep.domain.items import Message, Version
from factkeep.domain.proposals import Proposal
from factkeep.domain.results import Fact, Hit, Receipt
from factkeep.domain.scope import Scope
from factkeep.gate import consent, requests
from factkeep.gate.trust import Words, mostly_vouched, vouched
from factkeep.gate.wishes import asks_to_forget, asks_to_replace
from factkeep.memory.archive import Archive
from factkeep.memory.blocks import Blocks
from factkeep.memory.forgetting import forget
from factkeep.memory.parts import Parts

_ASK = "Ask the user, in a question that states it and that they can answer with yes. Then call again."
_UNSAID = "The user did not say it in these words, and has not confirmed it."
_UNASKED = "The user did not ask for this change."


@dataclass(frozen=True)
class Occasion:
    """Whom a tool acts for, and what was said before it was called."""

    scope: Scope
    thread_id: str | None = None
    words: Words | None = None
    """The conversation's, if the model has read foreign text in it."""
    latest: str = ""
    """The user's own words in this turn."""
    private: bool = False
    space: str | None = None
    """A shared space whose blocks are in the prompt beside the user's own."""
    ask: Callable[[str, str], None] | None = None
    """Where no conversation can be checked, as over MCP: it gets the old and the new text before an instruction
    changes or anything is deleted for good, and raises unless the user agrees."""


class Agency:
    def __init__(self, parts: Callable[[], Parts]) -> None:
        self._parts = parts
        self._blocks = Blocks(parts)
        self._archive = Archive(parts)

    def recollect(
        self, on: Occasion, query: str, *, limit: int, between: tuple[datetime | None, datetime | None]
    ) -> list[Hit]:
        """Current facts and what was said in any thread, best first."""
        parts, scope = self._parts(), on.scope
        return parts.recall.search(
            parts.gate.scope(scope.user_id, *scope.place, space=scope.space),
            clean_text(query, "query"),
            limit=limit,
            archived=True,
            origins=("fact", "user", "assistant"),
            between=between,
        )

    def append_to_block(self, on: Occasion, label: str, text: str) -> Block:
        self.check_consent(on, text)
        check_change(on, "", text)
        label, space = self._block(on, label)
        return self._blocks.append(label, text, user_id=on.scope.user_id, space=space, writer="agent")

    def replace_in_block(self, on: Occasion, label: str, old: str, new: str) -> Block:
        self.check_consent(on, new)
        check_change(on, old, new)
        label, space = self._block(on, label)
        return self._blocks.replace(label, old, new, user_id=on.scope.user_id, space=space, writer="agent")

    def archive(self, on: Occasion, text: str) -> list[str]:
        """Foreign text is welcome here, since a passage is never taken for the user's word."""
        self.check_consent(on, text)
        return self._archive.insert(text, **on.scope.ids, space=on.scope.space, thread_id=on.thread_id)

    def remember(self, on: Occasion, text: str) -> Fact | str:
        """The fact, or why it is not stored yet."""
        return self._propose(on, "", Proposal("add", statement(text)))

    def correct(self, on: Occasion, id: str, text: str) -> Fact | str:
        with self._parts().gate.reading(on.scope) as reader:
            old = reader.history_in(on.scope.place, checked_id(id, "id"))[-1]
        # A plain fact is quoted data and keeps its history, so the user is not asked about it.
        if old.kind == "procedure":
            check_change(on, old.text, text)
        return self._propose(on, old.text, Proposal("update", statement(text), target=id, kind=old.kind))

    def forget(self, on: Occasion, id: str) -> Receipt:
        with self._parts().gate.reading(on.scope) as reader:
            item = reader.behind(on.scope.place, checked_id(id, "id"))[-1]
            going = [item, *reader.resting_on([item.fact if isinstance(item, Version) else item.key])]
        if isinstance(item, Message) and item.origin == "note":
            raise NotAllowedError("That is part of a note. Edit the note instead.")
        for fact in going:
            if isinstance(fact, Version) and fact.pinned and not asks_to_forget(on.latest, fact.text):
                cure = "Only the user can remove it, in memory's own settings."
                if on.latest:
                    cure = "Ask the user whether to forget it, in a question that quotes it. After a yes, call again."
                raise NotAllowedError(f"Nothing changed: {fact.text!r} is pinned. {cure}")
        check_change(on, item.text, "")
        return forget(self._parts(), on.scope, id)

    def check_consent(self, on: Occasion, text: str) -> None:
        """Refuses to keep `text` anywhere that has no review queue, unless the user's policy needs no review."""
        _check_wanted(on)
        now = datetime.now().astimezone()
        draft = Version(0, 0, clean_text(text), now, now)
        with self._parts().gate.reading(Scope(on.scope.user_id)) as reader:
            if not reader.keeps(on.thread_id):
                raise NotAllowedError(consent.MEMORY_OFF)
            if draft.text and (why := consent.question(reader.owner.consent, draft)):
                raise NotAllowedError(f"{why} Use remember_fact, which asks them.")
            if reader.was_rejected(draft):
                raise NotAllowedError("The user has rejected this before, so it is not stored.")

    def _block(self, on: Occasion, label: str) -> tuple[str, str | None]:
        """The label and the space of the block that the prompt shows under `label`."""
        labels = [block.label for block in self._blocks.shown(on.scope, on.space)]
        if label.strip().casefold() not in map(str.casefold, labels):
            raise InvalidInputError(f"There is no block {label!r:.60}. There are: {', '.join(labels):.400}.")
        if on.space and label.startswith(f"{on.space}:"):
            return label.removeprefix(f"{on.space}:"), on.space
        return label, on.scope.space

    def _propose(self, on: Occasion, old: str, proposal: Proposal) -> Fact | str:
        _check_wanted(on)
        doubt = None
        # A plain fact may be reworded as freely as an extractor's.
        if on.words and not mostly_vouched(proposal.text, on.words, known=old):
            doubt = _UNSAID
        elif on.words and old and not asks_to_replace(on.latest, old, proposal.text):
            doubt = _UNASKED
        outcome = self._parts().gate.propose(on.scope, proposal, thread_id=on.thread_id, words=on.latest, doubt=doubt)
        return f"{outcome} {_ASK}" if doubt and isinstance(outcome, str) else outcome


def check_change(on: Occasion, old: str, new: str) -> None:
    """Refuses to turn `old` into `new`, of which either may be empty, if foreign text may be what asks for it."""
    if on.ask:
        on.ask(old, new)
    if on.words and new.strip() and not vouched(new, f"{on.words.own}\n{old}", on.words.foreign):
        raise NotAllowedError(f"Nothing changed. {_UNSAID} {_ASK}")
    if on.words and old and not asks_to_replace(on.latest, old, new):
        raise NotAllowedError(f"Nothing changed. {_UNASKED} {_ASK}")


def _check_wanted(on: Occasion) -> None:
    if on.private or requests.declines(on.latest):
        raise NotAllowedError("Nothing is stored: the user asked that this not be remembered.")
