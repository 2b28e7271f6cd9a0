"""Runs mem0, finds the evidence for what it adds, and works out what that supersedes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations

from factkeep.domain.items import Message
from factkeep.domain.names import entities_in
from factkeep.domain.proposals import Batch, Extraction, Proposal, Quote
from factkeep.domain.results import Fact
from factkeep.domain.text import terms
from factkeep.extraction import verbatim
from factkeep.extraction.changes import Changes
from factkeep.extraction.entries import Entry, readable
from factkeep.extraction.mem0.evidence import content_terms, supporters
from factkeep.extraction.mem0.pipeline import Run
from factkeep.extraction.model import Cost, Model
from factkeep.extraction.windows import Window, read_windows
from factkeep.prompts import reconciliation
from factkeep.settings import Settings


class Mem0Extractor:
    name = "mem0"

    def __init__(self, model: Model, settings: Settings) -> None:
        self._model = model
        self._settings = settings

    def extract(self, batch: Batch) -> Extraction:
        return read_windows(batch, self._read)

    def _read(self, window: Window, cost: Cost) -> list[Proposal]:
        added = Run(window, self._model, cost).statements(self._settings)
        cited = [(entry.text, supporters(window, entry.text, entry.attributed_to)) for entry in added]
        cited.sort(key=lambda pair: pair[1][-1].key)
        drafts = {f"N{number}": _draft(text, messages) for number, (text, messages) in enumerate(cited, 1)}

        known = window.nearest(text for text, _ in cited)
        verdicts = self._verdicts(known, drafts, cost) if known or _may_conflict(list(drafts.values())) else {}
        changes = Changes(known)
        for handle, draft in drafts.items():
            verdict = verdicts.get(handle, Entry())
            changes.record(verdict.action, draft, target=verdict.target, handle=handle)
        return changes.proposals

    def _verdicts(self, known: Mapping[str, Fact], drafts: Mapping[str, Proposal], cost: Cost) -> dict[str, Entry]:
        """What each statement does to an older one. One with no usable verdict stays an add."""
        prompt = reconciliation.user_prompt(
            {handle: fact.text for handle, fact in known.items()},
            {handle: draft.text for handle, draft in drafts.items()},
        )
        entries = readable(self._model.entries(reconciliation.SYSTEM_PROMPT, prompt, cost), cost)
        handles = [*known, *drafts]
        return {
            entry.id: entry
            for entry in entries
            if entry.id in drafts and entry.target in handles[: handles.index(entry.id)] and entry.action != "nothing"
        }


def _may_conflict(drafts: Sequence[Proposal]) -> bool:
    """Whether statements from different messages have a word in common."""
    said = [(draft.quotes, content_terms(draft.text)) for draft in drafts]
    return any(one[0] != other[0] and one[1] & other[1] for one, other in combinations(said, 2))


def _draft(text: str, messages: Sequence[Message]) -> Proposal:
    """mem0 gives only a text. Kind, firmness, reach and dates are those of the user's closest sentence."""
    wanted = content_terms(text)
    own = [p for message in messages if message.origin == "user" for p in verbatim.statements(message)]
    alike = [p for p in own if wanted.intersection(terms(p.text))]
    closest = max(alike, key=lambda p: len(wanted.intersection(terms(p.text))), default=Proposal("add"))
    return replace(closest, text=text, quotes=tuple(Quote(m.key) for m in messages), entities=entities_in(text))
