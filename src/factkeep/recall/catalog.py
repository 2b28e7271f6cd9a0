"""An outline of one owner's items, as arrays indexed by key. It holds no text and no vectors."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import compress
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from factkeep.recall.aliases import AliasIndex
from factkeep.recall.arrays import Keys, Mask, grown
from factkeep.recall.english import QUESTION_MARKS
from factkeep.recall.postings import Postings
from factkeep.stores.ledger.entries import Entry

T = TypeVar("T", bound=Hashable)

FOREVER = np.iinfo(np.int64).max
# A thread that falls silent for this many microseconds resumes as a new session.
_PAUSE = 6 * 3600 * 10**6
# Roughly what a dict's entry and its small objects take.
_ENTRY_BYTES = 200


class Labels(Generic[T]):
    """Numbers each distinct value, so that a test is run once a value and not once an item."""

    def __init__(self, first: T) -> None:
        self._numbers = {first: 0}
        self.nbytes = 0

    def __iter__(self) -> Iterator[T]:
        return iter(self._numbers)

    def number(self, values: Sequence[T]) -> list[int]:
        for value in dict.fromkeys(values):
            if value not in self._numbers:
                self._numbers[value] = len(self._numbers)
                self.nbytes += _ENTRY_BYTES + len(str(value))
        return list(map(self._numbers.__getitem__, values))

    def passing(self, test: Callable[[T], bool]) -> Mask:
        """By number, whether each value passes."""
        return np.fromiter(map(test, self._numbers), np.bool_, len(self._numbers))


class _Latest(NamedTuple):
    """The last message of a thread."""

    key: int
    at: int
    voice: tuple[str, str | None]
    session: int
    turn: int


class Catalog:
    def __init__(self) -> None:
        self.postings = Postings()
        self.aliases = AliasIndex()
        self.places = Labels[tuple[str | None, ...]]((None, None))
        self.speakers = Labels[str | None](None)
        self.metadatas = Labels(b"{}")
        self.kinds = Labels("fact")
        self._latest: dict[int, _Latest] = {}

        self.visible = np.zeros(1, np.bool_)
        self.is_fact = np.zeros(1, np.bool_)
        self.is_reply = np.zeros(1, np.bool_)
        self.pinned = np.zeros(1, np.bool_)
        self.safety = np.zeros(1, np.int8)
        self.instruction = np.zeros(1, np.bool_)
        self.archived = np.zeros(1, np.bool_)
        self.on_demand = np.zeros(1, np.bool_)
        self.asks = np.zeros(1, np.bool_)
        """The text ends in a question."""
        self.stamp = np.zeros(1, np.int64)
        self.at = np.zeros(1, np.int64)
        self.until = np.zeros(1, np.int64)
        self.thread = np.zeros(1, np.int64)
        self.kind = np.zeros(1, np.int8)
        self.place = np.zeros(1, np.int32)
        self.speaker = np.zeros(1, np.int32)
        self.metadata = np.zeros(1, np.int32)
        self.length = np.zeros(1, np.int32)
        """In terms."""
        self.source = np.zeros(1, np.intp)
        self.source_id = np.zeros(1, np.int64)
        """The `hash` of the caller's id."""
        self.wording = np.zeros(1, np.int64)
        """Equal for items in which one speaker says the same words."""
        self.session = np.zeros(1, np.int32)
        """The key of the first message of the session; 0 for a fact."""
        self.turn = np.zeros(1, np.int32)
        """How many messages of the session came before."""
        self.before = np.zeros(1, np.int32)
        self.after = np.zeros(1, np.int32)
        self._terms = np.zeros(1, np.int64)

    def __len__(self) -> int:
        return len(self.visible)

    @property
    def nbytes(self) -> int:
        columns = sum(column.nbytes for column in self._columns().values())
        labels = self.places.nbytes + self.speakers.nbytes + self.metadatas.nbytes + self.aliases.nbytes
        return columns + labels + self.postings.nbytes + _ENTRY_BYTES * len(self._latest)

    def is_statement(self, keys: Keys) -> Mask:
        """Which of the items are facts, or the user's own words."""
        return self.kinds.passing(("fact", "user", "note").__contains__)[self.kind[keys]]

    def update(self, entries: Sequence[Entry]) -> None:
        """Takes in new and changed items, in key order. An item that is given again changes nothing."""
        if entries[-1].key >= len(self):
            vars(self).update({name: grown(column, entries[-1].key + 1) for name, column in self._columns().items()})
        columns: Any = Entry._make(zip(*entries, strict=True))
        keys, terms = np.array(columns.key), [packed or b"" for packed in columns.terms]
        self.kind[keys] = self.kinds.number(columns.kind)
        self.is_fact[keys] = self.kinds.passing("fact".__eq__)[self.kind[keys]]
        self.is_reply[keys] = self.kinds.passing("assistant".__eq__)[self.kind[keys]]
        self._link(compress(entries, ((self.stamp[keys] == 0) & ~self.is_fact[keys]).tolist()))
        self._post(keys, terms)
        for key, aliases in zip(columns.key, columns.aliases, strict=True):
            if aliases or self.aliases:
                self.aliases.put(key, aliases)
        for name in ("pinned", "safety", "instruction", "archived", "on_demand", "stamp", "at", "thread", "source"):
            getattr(self, name)[keys] = getattr(columns, name)
        self.visible[keys] = [packed is not None for packed in columns.terms]
        self.asks[keys] = [text.endswith(QUESTION_MARKS) for text in columns.text]
        self.until[keys] = [FOREVER if until is None else until for until in columns.until]
        self.place[keys] = self.places.number(columns.place)
        self.speaker[keys] = self.speakers.number(columns.speaker)
        self.metadata[keys] = self.metadatas.number(columns.metadata)
        self.length[keys] = [len(packed) // 4 for packed in terms]
        self.source_id[keys] = list(map(hash, columns.source_id))
        self.wording[keys] = list(map(hash, zip(columns.speaker, columns.text, strict=True)))

    def _post(self, keys: Keys, terms: Sequence[bytes]) -> None:
        # Most changes, such as a vector's arrival, leave the terms alone. The hash of no terms is 0.
        known, self._terms[keys] = self._terms[keys], list(map(hash, terms))
        changed = known != self._terms[keys]
        if outdated := keys[changed & (known != 0)].tolist():
            self.postings.remove(outdated)
        if changed.any():
            self.postings.add(keys[changed].tolist(), list(compress(terms, changed.tolist())))

    def _link(self, messages: Iterable[Entry]) -> None:
        for message in messages:
            key, voice, last = message.key, (message.kind, message.speaker), self._latest.get(message.thread)
            # With no thread named, only a change of voice tells a conversation from a run of separate notes.
            if last and abs(message.at - last.at) < _PAUSE and (message.thread or voice != last.voice):
                session, turn = last.session, last.turn + 1
                self.before[key], self.after[last.key] = last.key, key
            else:
                session, turn = key, 0
            self.session[key], self.turn[key] = session, turn
            self._latest[message.thread] = _Latest(key, message.at, voice, session, turn)

    def _columns(self) -> dict[str, np.ndarray]:
        return {name: column for name, column in vars(self).items() if isinstance(column, np.ndarray)}
