"""Turns the handles that a model sees into proposals on real facts."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime

from factkeep.domain.items import weight
from factkeep.domain.proposals import Proposal
from factkeep.domain.results import Fact
from factkeep.extraction.english.traits import is_about_health


class Changes:
    """The proposals for one window, in the order said. A target is a known fact or an earlier entry."""

    def __init__(self, known: Mapping[str, Fact]) -> None:
        self._known = {_key(name): fact for handle, fact in known.items() for name in (fact.text, handle[1:], handle)}
        self._made: list[Proposal | None] = []
        self._named: dict[str, tuple[int, datetime]] = {}

    @property
    def proposals(self) -> list[Proposal]:
        return [proposal for proposal in self._made if proposal]

    def record(self, action: str, draft: Proposal, *, target: str, handle: str, said: datetime) -> None:
        """Records `draft` as an add, update, retire or repeat. Later entries may target it as `handle`."""
        proposal: Proposal | None
        if action == "add":
            proposal = draft if draft.text else self._on_known("repeat", draft, target)
        elif _key(target) in self._named and _key(target) not in self._known:
            proposal = self._on_earlier(action, draft, *self._named[_key(target)], said)
        else:
            proposal = self._on_known(action, draft, target)
        if proposal:
            # "Floor 2, then 5, then 9" may name the first of the three each time.
            self._named |= {_key(name): (len(self._made), said) for name in (handle, target) if name}
            self._made.append(proposal)

    def _on_known(self, action: str, draft: Proposal, target: str) -> Proposal:
        fact = self._known.get(_key(target or draft.text))
        if action == "repeat":
            # The gate knows a repeat by its text.
            return replace(draft, text=fact.text, kind=fact.kind) if fact else draft
        # A target that was not shown goes through as it is, for the gate to refuse and count.
        return replace(draft, action="retire" if action == "retire" else "update", target=fact.id if fact else target)

    def _on_earlier(self, action: str, draft: Proposal, index: int, since: datetime, said: datetime) -> Proposal | None:
        earlier = self._made[index]
        if earlier is None:
            return None if action == "retire" else draft
        if action == "repeat":
            return replace(draft, text=earlier.text, kind=earlier.kind)
        if earlier.target:
            return replace(draft, action="retire" if action == "retire" else "update", target=earlier.target)
        # The earlier fact has no id yet, so it is given an end in place of a next version. That skips review,
        # which a fact that may be pinned, or that is firmer, must not do.
        guarded = earlier.category or is_about_health(earlier.text.lower())
        if not guarded and weight(draft.firmness) >= weight(earlier.firmness):
            self._made[index] = replace(earlier, expires=said) if said > (earlier.at or since) else None
        return None if action == "retire" else draft


def _key(name: str) -> str:
    return name.strip().casefold()
