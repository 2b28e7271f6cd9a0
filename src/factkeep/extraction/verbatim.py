"""The extractor that needs no model: it keeps the user's own durable statements, word for word."""

import re

from factkeep.domain.proposals import Batch, Extraction, Proposal, Quote
from factkeep.domain.text import sentences

_OWN = re.compile(r"\b(?:i|my|we|our|remember|always)\b", re.IGNORECASE)


class VerbatimExtractor:
    name = "verbatim"

    def extract(self, batch: Batch) -> Extraction:
        said = [
            (message.key, text[start:end])
            for message in batch.messages
            if message.origin == "user" and (text := message.visible)
            for start, end in sentences(text)
        ]
        return Extraction(
            [
                Proposal("add", text, (Quote(key, text),), general=True)
                for key, text in said
                if _OWN.search(text) and not text.endswith("?")
            ]
        )
