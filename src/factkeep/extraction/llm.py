"""The extractor that asks a model: one call for a batch, unless the batch is very long or only small talk."""

from dataclasses import asdict

from factkeep.domain.items import Entity, Link
from factkeep.domain.names import entities_in
from factkeep.domain.proposals import Batch, Extraction, Proposal, Quote
from factkeep.extraction import dates
from factkeep.extraction.changes import Changes
from factkeep.extraction.entries import Entry, readable
from factkeep.extraction.evidence import Sources
from factkeep.extraction.model import Cost, Model
from factkeep.extraction.replies import entries_in
from factkeep.extraction.windows import Findings, Window, read_windows
from factkeep.prompts.extraction import TOOL, system_prompt, user_prompt
from factkeep.settings import Settings


class LLMExtractor:
    name = "llm"

    def __init__(self, model: Model, settings: Settings) -> None:
        self._model = model
        self._system = system_prompt(settings.categories, settings.instructions)
        declared = ("allergy", "medication", *settings.pinned_categories, *settings.categories)
        self._categories = {category.casefold(): category for category in declared}

    def extract(self, batch: Batch) -> Extraction:
        cost = Cost()
        return Extraction(*read_windows(batch, lambda window: self._read(window, batch, cost)), **asdict(cost))

    def _read(self, window: Window, batch: Batch, cost: Cost) -> Findings:
        known = window.known(batch)
        reply = self._model.ask(self._system, user_prompt(known, window.earlier, window.new), cost, TOOL)
        written = entries_in(reply)
        entries = readable(written)
        changes, sources = Changes(known), Sources(window)
        for entry in entries:
            if entry.action != "nothing":
                self._record(entry, changes, sources, window)
        return Findings(changes.proposals, malformed=len(written) - len(entries))

    def _record(self, entry: Entry, changes: Changes, sources: Sources, window: Window) -> None:
        cited = [(sources.holder(quote.text, quote.message or entry.message), quote.text) for quote in entry.quotes]
        said = max((message.at for message, _ in cited), default=window.new[-1].message.at)
        entities = tuple(Entity(named.name, named.type, tuple(named.aliases)) for named in entry.entities)
        draft = Proposal(
            "add",
            entry.text,
            tuple(Quote(message.key, words) for message, words in cited),
            reason=entry.reason,
            firmness=entry.firmness,
            kind=entry.kind,
            category=self._categories.get(entry.category.casefold()),
            general=entry.general,
            at=dates.began(entry.at, said),
            expires=dates.ends(entry.expires, said),
            entities=entities or entities_in(entry.text),
            links=tuple(Link(link.subject, link.relation, link.object) for link in entry.links),
        )
        changes.record(entry.action, draft, target=entry.target, handle=entry.id)
