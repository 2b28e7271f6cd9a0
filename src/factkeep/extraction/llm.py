"""The extractor that asks a model."""

import json

from factkeep.domain.errors import ExtractionError
from factkeep.domain.proposals import Batch, Extraction, Proposal, Quote
from factkeep.extraction.model import Model
from factkeep.settings import Settings


class LLMExtractor:
    name = "llm"

    def __init__(self, model: Model, settings: Settings) -> None:
        self._model = model

    def extract(self, batch: Batch) -> Extraction:
        said = "\n".join(f"{m.origin}: {json.dumps(m.visible)}" for m in batch.messages)
        handles = {f"F{n}": fact for n, fact in enumerate(batch.related(said, 20), 1)}
        reply = self._model.ask('Reply {"facts": [{"text": ..., "quote": ...}]}', said)
        try:
            entries = json.loads(reply[reply.index("{") : reply.rindex("}") + 1])["facts"]
        except (ValueError, KeyError) as error:
            raise ExtractionError("The model's reply was not a list of facts.") from error
        proposals = []
        for entry in entries:
            words = entry.get("quote", "")
            key = next((m.key for m in batch.messages if words in m.visible), batch.messages[0].key)
            target = handles[entry["target"]].id if entry.get("target") in handles else entry.get("target")
            proposals.append(
                Proposal(entry.get("action", "add"), entry.get("text", ""), (Quote(key, words),), target)
            )
        return Extraction(proposals, calls=1)
