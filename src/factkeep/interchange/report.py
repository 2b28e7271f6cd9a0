"""What an import did, or in a dry run would do."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from factkeep.domain.items import Item, Message

_CHARS_PER_TOKEN = 4
# These approximate how the worker and the `llm` extractor divide a thread, and what they send with each part.
_MESSAGES_PER_CALL = 40
_CHARS_PER_CALL = 16_000
_REPLY_CHARS = 1_000
_PROMPT_TOKENS = 1_500


@dataclass(slots=True)
class Skips:
    """The files or records that were skipped for one reason."""

    count: int = 0
    examples: list[str] = field(default_factory=list)
    """Where they are in the source. Neighbours in one place, such as a conversation, share an entry."""


@dataclass(slots=True)
class Cost:
    """An estimate of the model and embedding costs, from the length of the text."""

    messages: int = 0
    """The source's messages that no model has been allowed to extract from, whichever run imported them."""
    calls: int = 0
    input_tokens: int = 0
    embedding_tokens: int = 0
    """An upper bound. The default embedder runs locally, and costs only time."""

    def add_extraction(self, thread: Sequence[Message]) -> None:
        chars = sum(len(m.text) if m.origin == "user" else min(len(m.text), _REPLY_CHARS) for m in thread)
        calls = min(len(thread), math.ceil(max(len(thread) / _MESSAGES_PER_CALL, chars / _CHARS_PER_CALL)))
        self.messages += len(thread)
        self.calls += calls
        self.input_tokens += calls * _PROMPT_TOKENS + chars // _CHARS_PER_TOKEN

    def add_embedding(self, items: Sequence[Item]) -> None:
        self.embedding_tokens += sum(len(item.text) for item in items) // _CHARS_PER_TOKEN


@dataclass(slots=True)
class ImportReport:
    """The result of an import.

    Each file is in `files` or in `skipped`. Each record is counted once: as new, as `history`, as `known` or in
    `skipped`.
    """

    format: str = ""
    files: list[str] = field(default_factory=list)
    """The files that were read."""
    messages: int = 0
    passages: int = 0
    facts: int = 0
    reviews: int = 0
    """Facts that wait for the user's approval."""
    notes: int = 0
    blocks: int = 0
    items: int = 0
    """Items in the LangGraph store."""
    history: int = 0
    """The other versions of facts and notes and, from a factkeep export, its audit trail, filings and marks."""
    known: int = 0
    """Records that are there already, repeat another, or were imported before and changed or forgotten since."""
    skipped: dict[str, Skips] = field(default_factory=dict)
    """By reason."""
    warnings: list[str] = field(default_factory=list)
    cost: Cost = field(default_factory=Cost)

    @property
    def new(self) -> int:
        return self.messages + self.passages + self.facts + self.reviews + self.notes + self.blocks + self.items

    def skip(self, why: str, where: str, count: int = 1) -> None:
        if count:
            skips = self.skipped.setdefault(why, Skips())
            skips.count += count
            skips.examples += [] if skips.examples[-1:] == [where] else [where]
