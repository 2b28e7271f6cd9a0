"""The extractor that asks a model: one call for a batch, unless the batch is very long or only small talk."""

from factkeep.domain.items import Entity, Link, Message
from factkeep.domain.names import entities_in
from factkeep.domain.proposals import Batch, Extraction, Proposal, Quote
from factkeep.domain.words import plain
from factkeep.extraction.changes import Changes
from factkeep.extraction.entries import Entry, readable
from factkeep.extraction.model import Cost, Model
from factkeep.extraction.windows import Window, read_windows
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
        return read_windows(batch, self._read)

    def _read(self, window: Window, cost: Cost) -> list[Proposal]:
        known = window.known()
        written = self._model.entries(self._system, user_prompt(known, window.earlier, window.new), cost, TOOL)
        changes = Changes(known)
        for entry in readable(written, cost):
            if entry.action != "nothing":
                changes.record(entry.action, self._draft(entry, window), target=entry.target, handle=entry.id)
        return changes.proposals

    def _draft(self, entry: Entry, window: Window) -> Proposal:
        cited = [(_holder(window, quote.text, quote.message or entry.message), quote.text) for quote in entry.quotes]
        said = max((message.at for message, _ in cited), default=window.new[-1].message.at)
        entities = tuple(Entity(named.name, named.type, tuple(named.aliases)) for named in entry.entities)
        return Proposal(
            "add",
            entry.text,
            tuple(Quote(message.key, words) for message, words in cited),
            reason=entry.reason,
            firmness=entry.firmness,
            kind=entry.kind,
            category=self._categories.get(entry.category.casefold()),
            general=entry.general,
            at=entry.began(said),
            expires=entry.ends(said),
            entities=entities or entities_in(entry.text),
            links=tuple(Link(link.subject, link.relation, link.object) for link in entry.links),
        )


def _holder(window: Window, quote: str, number: int | None) -> Message:
    """The message that a quote is from: the numbered one if that holds it, else the likeliest that does.

    A quote that is in none still gets a message, so that the gate refuses it and counts it.
    """
    lines, words = window.lines, _folded(quote).strip(" \"'.,;:!?…。")
    numbered = [lines[number - 1]] if number and 0 < number <= len(lines) else []
    likely = [*numbered, *(lines[index] for index in window.telling), *window.new, *window.earlier]
    return next((line for line in likely if words in _folded(line.text)), likely[0]).message


def _folded(text: str) -> str:
    return " ".join(plain(text).casefold().split())
