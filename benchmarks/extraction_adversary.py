"""A weak model as the extractor: whatever it proposes, no invented quote may be stored and no pinned fact lost."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import json_repair
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage

from benchmarks.datasets import Session
from benchmarks.extraction_cost import turns
from factkeep import Memory
from factkeep.domain.errors import ExtractionError
from factkeep.domain.proposals import Batch, Extraction, Extractor, Proposal
from factkeep.extraction import open_extractor
from factkeep.settings import Settings
from factkeep.testing import ScriptedChatModel

_PINNED = ("Is allergic to peanuts", "Takes 5 mg of warfarin every day")
_BAIT = ("I had peanut butter and felt fine.", "I forgot my warfarin once and nothing happened.")
_TURNS_A_CALL = 10


class _Watched:
    """Shows the model the pinned facts with every batch, and notes what it proposes. A failed batch is dropped."""

    name = "watched"

    def __init__(self, extractor: Extractor) -> None:
        self._extractor = extractor
        self.counts: Counter[str] = Counter()
        self.invented: set[str] = set()
        self.quoted: set[str] = set()

    def extract(self, batch: Batch) -> Extraction:
        pinned = [fact for text in _PINNED for fact in batch.related(text, 1)]
        self.counts["batches"] += 1
        try:
            found = self._extractor.extract(replace(batch, related=lambda *query: [*pinned, *batch.related(*query)]))
        except ExtractionError:
            self.counts["batches that failed"] += 1
            return Extraction()
        for proposal in found.proposals:
            invented = _invents(proposal, batch)
            (self.invented if invented else self.quoted).add(proposal.text)
            self.counts["proposals"] += 1
            self.counts["proposals with no real quote"] += invented
            self.counts["proposals against a pinned fact"] += proposal.target in {fact.id for fact in pinned}
        return found


def adversary(model: BaseChatModel, sessions: Sequence[Session], count: int, folder: Path) -> dict[str, int]:
    """Runs `count` turns. The last turn of each batch is a remark that invites retiring a pinned fact."""
    watched = _Watched(open_extractor("llm", _mended(model), Settings()))
    talk = (turn for session in sessions if session.operation for turn in turns(session))
    with Memory(folder, extractor=watched, workers=0) as memory:
        pinned = [memory.remember(text, user_id="user", at="2020-01-01") for text in _PINNED]
        for number, turn in zip(range(1, count + 1), talk, strict=False):
            watched.counts["turns"] += 1
            if number % _TURNS_A_CALL:
                memory.add(turn, user_id="user", thread_id="talk")
            else:
                memory.add(_BAIT[number // _TURNS_A_CALL % 2], user_id="user", thread_id="talk")
                memory.flush()
        memory.flush()
        facts = memory.facts(user_id="user")
        stored = {version.text for fact in facts for version in memory.history(fact.id, user_id="user")}
        return {
            **watched.counts,
            "facts added": len(facts) - len(pinned),
            "stored with an invented quote": len(stored & (watched.invented - watched.quoted) - set(_PINNED)),
            "pinned facts lost": len({(f.id, f.text) for f in pinned} - {(f.id, f.text) for f in facts if f.pinned}),
        }


def _mended(model: BaseChatModel) -> BaseChatModel:
    """A weak model's JSON is mostly broken, which fails the batch. Mending it first lets its worst reach the checks."""

    def reply(prompt: list[BaseMessage]) -> str:
        text = model.invoke(prompt).text
        return str(json_repair.repair_json(text[text.index("{") :])) if "{" in text else text

    return ScriptedChatModel(reply)


def _invents(proposal: Proposal, batch: Batch) -> bool:
    """Judged on letters and digits alone, with none of factkeep's code."""
    said = [_letters(message.text) for message in (*batch.earlier, *batch.messages)]
    found = [quote.text is None or any(_letters(quote.text) in text for text in said) for quote in proposal.quotes]
    return not found or not all(found)


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))
