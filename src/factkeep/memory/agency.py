"""`memory.agency`: what a model may do to memory through its tools.

A model repeats what it reads. So once it has read other people's text, a change goes through only as far as the
user's own words bear it out. Each refusal is worded for the model.
"""

import re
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
from factkeep.domain.text import sentences, terms
from factkeep.gate import consent
from factkeep.gate.trust import Words, vouched
from factkeep.memory.archive import MEMORY_OFF, Archive
from factkeep.memory.blocks import Blocks
from factkeep.memory.parts import Parts

_ASK = "Ask the user first: state it in a question that they can answer with yes."
_DROPS = re.compile(
    r"\b(?:forget|delete|remove|erase|drop|wipe|clear|no longer|any ?more|wrong|not true"
    r"|oubli|supprim|effac|vergiss|lösch|olvid|borr|elimin|esque[cç]|apag|dimentic|cancell|забуд|удал)|忘|删|削除",
    re.IGNORECASE,
)
_INQUIRES = re.compile(r"\W*(?:what|how|why|when|where|which|who|is|are|was|does|did)\b.*\?", re.IGNORECASE)
_FILLER = frozenset(terms("user he she his her him them not no about"))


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
        scope = on.scope
        return self._archive.insert(
            text, user_id=scope.user_id, **scope.place._asdict(), space=scope.space, thread_id=on.thread_id
        )

    def remember(self, on: Occasion, text: str) -> Fact | str:
        """The fact, or why it is not stored yet."""
        _check_words(on, "", text)
        return self._propose(on, Proposal("add", statement(text)))

    def correct(self, on: Occasion, id: str, text: str) -> Fact | str:
        with self._parts().gate.reading(on.scope) as reader:
            old = reader.history_in(on.scope.place, checked_id(id, "id"))[-1]
        # A plain fact is quoted data and keeps its history, so the user is not asked about it.
        check = check_change if old.kind == "procedure" else _check_words
        check(on, old.text, text)
        return self._propose(on, Proposal("update", statement(text), target=id, kind=old.kind))

    def forget(self, on: Occasion, id: str) -> Receipt:
        gate = self._parts().gate
        with gate.reading(on.scope) as reader:
            item = reader.behind(on.scope.place, checked_id(id, "id"))[-1]
            going = [item, *reader.resting_on([item.fact if isinstance(item, Version) else item.key])]
        if isinstance(item, Message) and item.origin == "note":
            raise NotAllowedError("That is part of a note. Edit the note instead.")
        if any(isinstance(one, Version) and one.pinned for one in going):
            raise NotAllowedError("That is pinned. Tell the user to remove it themselves, with `factkeep forget`.")
        check_change(on, item.text, "")
        return gate.forget(on.scope, id)

    def check_consent(self, on: Occasion, text: str) -> None:
        """Refuses to keep `text` anywhere that has no review queue, unless the user's policy needs no review."""
        _check_wanted(on)
        now = datetime.now().astimezone()
        draft = Version(0, 0, clean_text(text), now, now)
        with self._parts().gate.reading(Scope(on.scope.user_id)) as reader:
            if not reader.keeps(on.thread_id):
                raise NotAllowedError(MEMORY_OFF)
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

    def _propose(self, on: Occasion, proposal: Proposal) -> Fact | str:
        _check_wanted(on)
        return self._parts().gate.propose(on.scope, proposal, thread_id=on.thread_id, words=on.latest)


def check_change(on: Occasion, old: str, new: str) -> None:
    """Refuses to turn `old` into `new`, of which either may be empty, if foreign text may be what asks for it."""
    if on.ask:
        on.ask(old, new)
    _check_words(on, old, new)


def _check_words(on: Occasion, old: str, new: str) -> None:
    if on.words is None:
        return
    before, after, said = (set(terms(text)) - _FILLER for text in (old, new, on.latest))
    added, dropped = after - before, before - after
    if new.strip() and not vouched(new, f"{on.words.own}\n{old}", on.words.foreign):
        raise NotAllowedError(f"Not stored: the user did not say this. Use their own words. Otherwise: {_ASK}")
    # "I moved to Lisbon" asks for "Porto" to go, though it does not say so. It does not ask for a page to go.
    superseded = bool(added & said) and len(dropped) <= 2 * len(added) + 1
    # Nor does "What is wrong with my dentist's page?" ask for the dentist to go.
    told = (on.latest[start:end] for start, end in sentences(on.latest))
    unwanted = any(_DROPS.search(one) and not _INQUIRES.match(one) for one in told) and bool(said & (dropped or before))
    if old and not (superseded or unwanted):
        raise NotAllowedError(f"Nothing changed: the user did not ask for this. {_ASK}")


def _check_wanted(on: Occasion) -> None:
    if on.private or consent.declines(on.latest):
        raise NotAllowedError("Nothing is stored: the user asked that this not be remembered.")
