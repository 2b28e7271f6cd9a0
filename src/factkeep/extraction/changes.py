"""Turns the handles that a model sees into proposals on real facts."""

from collections.abc import Mapping
from dataclasses import replace

from factkeep.domain.proposals import Proposal
from factkeep.domain.results import Fact


class Changes:
    """The proposals for one window, in the order said. A target is a known fact or an earlier entry."""

    def __init__(self, known: Mapping[str, Fact]) -> None:
        self._known = {_key(name): fact for handle, fact in known.items() for name in (fact.text, handle[1:], handle)}
        self._named: dict[str, Proposal] = {}
        self.proposals: list[Proposal] = []

    def record(self, action: str, draft: Proposal, *, target: str, handle: str) -> None:
        """Records `draft` as an add, update, retire or repeat. Later entries may target it as `handle`."""
        earlier = None if _key(target) in self._known else self._named.get(_key(target))
        if action == "add":
            proposal = draft if draft.text else self._on_known("repeat", draft, target)
        elif earlier and action == "repeat":
            proposal = replace(draft, text=earlier.text, kind=earlier.kind)
        elif earlier:
            proposal = replace(draft, action="retire" if action == "retire" else "update", follows=earlier)
        else:
            proposal = self._on_known(action, draft, target)
        self._named |= {_key(name): proposal for name in (handle, target) if name}
        self.proposals.append(proposal)

    def _on_known(self, action: str, draft: Proposal, target: str) -> Proposal:
        fact = self._known.get(_key(target or draft.text))
        if action == "repeat":
            # The gate knows a repeat by its text.
            return replace(draft, text=fact.text, kind=fact.kind) if fact else draft
        # A target that was not shown goes through as it is, for the gate to refuse and count.
        return replace(draft, action="retire" if action == "retire" else "update", target=fact.id if fact else target)


def _key(name: str) -> str:
    return name.strip().casefold()
