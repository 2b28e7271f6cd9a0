"""The columns, inverted index and aliases of one owner's items. It holds no text and no vectors.

It is derived from the ledger's items. A copy is stored too, so that a process need not read every item to build it.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import compress
from typing import Any, Generic, NamedTuple, Self, TypeVar
from zlib import crc32

import numpy as np

from factkeep.language.text import QUESTION_MARKS
from factkeep.recall.aliases import AliasIndex
from factkeep.recall.arrays import Keys, Mask, ensure_length, pack_arrays, unpack_arrays
from factkeep.recall.postings import Postings, TermLists
from factkeep.stores.ledger.outlines import ItemOutline

T = TypeVar("T", bound=Hashable)

FOREVER = np.iinfo(np.int64).max
# After a gap of this many microseconds, a thread's next message starts a new session.
_SESSION_GAP_MICROS = 6 * 3600 * 10**6
# Roughly what a dict's entry and its small objects take.
_ENTRY_BYTES = 200

# Raise it when a column comes to mean something else. A stored catalog of another layout is replaced.
_LAYOUT = 2


class LabelEncoder(Generic[T]):
    """Gives each distinct value an integer code, so that a predicate runs once per value rather than per item."""

    def __init__(self, first: T) -> None:
        self._codes = {first: 0}
        self.nbytes = 0

    def __iter__(self) -> Iterator[T]:
        return iter(self._codes)

    def restore(self, values: Sequence[T]) -> None:
        """Takes these values in place of its own. Each one's code is its position."""
        self._codes = dict(zip(values, range(len(values)), strict=True))
        self.nbytes = _ENTRY_BYTES * len(values) + sum(len(value) for value in values if isinstance(value, str))

    def encode(self, values: Sequence[T]) -> list[int]:
        for value in dict.fromkeys(values):
            if value not in self._codes:
                self._codes[value] = len(self._codes)
                self.nbytes += _ENTRY_BYTES + len(str(value))
        return list(map(self._codes.__getitem__, values))

    def mask_where(self, test: Callable[[T], bool]) -> Mask:
        """Whether each value passes `test`, indexed by its code."""
        return np.fromiter(map(test, self._codes), np.bool_, len(self._codes))


class _LastMessage(NamedTuple):
    """The last message of a thread."""

    key: int
    at: int
    author: tuple[int, int]
    """The codes of its kind and speaker."""
    session: int
    turn: int


class Catalog:
    """The attributes that filtering and ranking need, as one NumPy array each, indexed by item key."""

    def __init__(self) -> None:
        self.postings = Postings()
        self.aliases = AliasIndex()
        self.places = LabelEncoder[tuple[str | None, ...]]((None, None))
        self.speakers = LabelEncoder[str | None](None)
        self.metadatas = LabelEncoder("{}")
        self.kinds = LabelEncoder("fact")
        self.labels = LabelEncoder[tuple[str, str | None]](("", None))
        self._last_messages: dict[int, _LastMessage] = {}
        self._stored_length = 0
        """How many items came from a stored copy. `_last_messages` learns of their threads on first need."""

        self.visible = np.zeros(1, np.bool_)
        self.is_fact = np.zeros(1, np.bool_)
        self.is_reply = np.zeros(1, np.bool_)
        self.is_user_message = np.zeros(1, np.bool_)
        self.pinned = np.zeros(1, np.bool_)
        self.safety = np.zeros(1, np.int8)
        self.instruction = np.zeros(1, np.bool_)
        self.archived = np.zeros(1, np.bool_)
        self.on_demand = np.zeros(1, np.bool_)
        self.ends_in_question = np.zeros(1, np.bool_)
        self.stamp = np.zeros(1, np.uint32)
        self.at = np.zeros(1, np.int64)
        self.until = np.zeros(1, np.int64)
        self.thread = np.zeros(1, np.int64)
        self.kind = np.zeros(1, np.int8)
        self.place = np.zeros(1, np.int32)
        self.label = np.zeros(1, np.int32)
        self.speaker = np.zeros(1, np.int32)
        self.metadata = np.zeros(1, np.int32)
        self.length = np.zeros(1, np.int32)
        """The number of terms."""
        self.source = np.zeros(1, np.intp)
        self.source_id = np.zeros(1, np.uint32)
        """The `checksum` of the caller's id."""
        self.text_hash = np.zeros(1, np.uint32)
        """Equal for items in which one speaker says the same words."""
        self.session = np.zeros(1, np.int32)
        """The key of the first message of the session; 0 for a fact."""
        self.turn = np.zeros(1, np.int32)
        """How many messages of the session came before."""
        self.session_length = np.zeros(1, np.int32)
        """For the first message of a session, how many it has."""
        self.before = np.zeros(1, np.int32)
        self.after = np.zeros(1, np.int32)
        self._terms_hash = np.zeros(1, np.uint32)

    def __len__(self) -> int:
        return len(self.visible)

    @property
    def nbytes(self) -> int:
        columns = sum(column.nbytes for column in self._columns().values())
        labels = self.places.nbytes + self.speakers.nbytes + self.metadatas.nbytes + self.aliases.nbytes
        return columns + labels + self.postings.nbytes + _ENTRY_BYTES * len(self._last_messages)

    def is_statement(self, keys: Keys) -> Mask:
        """Which of the items are facts, or the user's own words."""
        return self.kinds.mask_where(("fact", "user", "note").__contains__)[self.kind[keys]]

    def update(self, outlines: Sequence[ItemOutline]) -> None:
        """Applies new and changed items, which must be in key order. Applying an item twice changes nothing."""
        if outlines[-1].key >= len(self):
            self._reserve(outlines[-1].key + 1)
        columns: Any = ItemOutline._make(zip(*outlines, strict=True))
        keys, terms = np.array(columns.key), [packed or b"" for packed in columns.terms]
        self.kind[keys] = self.kinds.encode(columns.kind)
        self.is_fact[keys] = self.kinds.mask_where("fact".__eq__)[self.kind[keys]]
        self.is_reply[keys] = self.kinds.mask_where("assistant".__eq__)[self.kind[keys]]
        self.is_user_message[keys] = self.kinds.mask_where("user".__eq__)[self.kind[keys]]
        self.speaker[keys] = self.speakers.encode(columns.speaker)
        self._link_sessions(compress(outlines, ((self.stamp[keys] == 0) & ~self.is_fact[keys]).tolist()))
        self._update_postings(keys, terms)
        for key, aliases in zip(columns.key, columns.aliases, strict=True):
            if aliases or self.aliases:
                self.aliases.put(key, aliases)
        for name in ("pinned", "safety", "instruction", "archived", "on_demand", "stamp", "at", "thread", "source"):
            getattr(self, name)[keys] = getattr(columns, name)
        self.visible[keys] = [packed is not None for packed in columns.terms]
        self.ends_in_question[keys] = [text.endswith(QUESTION_MARKS) for text in columns.text]
        self.until[keys] = [FOREVER if until is None else until for until in columns.until]
        self.place[keys] = self.places.encode(columns.place)
        self.label[keys] = self.labels.encode(columns.labels)
        self.metadata[keys] = self.metadatas.encode(columns.metadata)
        self.length[keys] = [len(packed) // 4 for packed in terms]
        self.source_id[keys] = list(map(checksum, columns.source_id))
        self.text_hash[keys] = [checksum(f"{one.speaker}:{one.text}") for one in outlines]

    def to_bytes(self) -> bytes:
        length = int(np.flatnonzero(self.stamp).max(initial=0)) + 1
        columns = {name: column[:length] for name, column in self._columns().items()}
        labels = {}
        for name, encoder in self._encoders().items():
            # An encoder still has the values of items that have been forgotten.
            used, codes = np.unique(columns[name], return_inverse=True)
            columns[name], values = codes, list(encoder)
            labels[name] = [values[code] for code in used.tolist()]
        header = {"layout": _LAYOUT, "length": length, "labels": labels, "aliases": list(self.aliases.by_key.items())}
        return pack_arrays(header, columns, self.postings.compacted()._asdict())

    @classmethod
    def from_bytes(cls, data: bytes) -> Self | None:
        """None if another version of factkeep stored it in another layout."""
        header, arrays = unpack_arrays(data)
        catalog = cls()
        if header["layout"] != _LAYOUT or arrays.keys() != {*catalog._columns(), *TermLists._fields}:
            return None
        catalog.postings = Postings(TermLists._make(arrays[name].astype(np.uint32) for name in TermLists._fields))
        catalog._stored_length = length = header["length"]
        catalog._reserve(length + 1)
        for name, column in catalog._columns().items():
            column[:length] = arrays[name]
        for name, encoder in catalog._encoders().items():
            encoder.restore([tuple(value) if isinstance(value, list) else value for value in header["labels"][name]])
        for key, entities in header["aliases"]:
            catalog.aliases.put(key, list(map(tuple, entities)))
        return catalog

    def _reserve(self, length: int) -> None:
        vars(self).update({name: ensure_length(column, length) for name, column in self._columns().items()})

    def _update_postings(self, keys: Keys, terms: Sequence[bytes]) -> None:
        # Most changes, such as a vector's arrival, leave the terms alone. The hash of no terms is 0.
        known, self._terms_hash[keys] = self._terms_hash[keys], list(map(crc32, terms))
        changed = known != self._terms_hash[keys]
        if outdated := keys[changed & (known != 0)].tolist():
            self.postings.remove(outdated)
        if changed.any():
            self.postings.add(keys[changed].tolist(), list(compress(terms, changed.tolist())))

    def _link_sessions(self, messages: Iterable[ItemOutline]) -> None:
        for message in messages:
            key, author, last = message.key, self._author_of(message.key), self._last_of(message.thread)
            # Messages with no thread id form a conversation only if the author changes. Otherwise they are unrelated.
            if last and abs(message.at - last.at) < _SESSION_GAP_MICROS and (message.thread or author != last.author):
                session, turn = last.session, last.turn + 1
                self.before[key], self.after[last.key] = last.key, key
            else:
                session, turn = key, 0
            self.session[key], self.turn[key], self.session_length[session] = session, turn, turn + 1
            self._last_messages[message.thread] = _LastMessage(key, message.at, author, session, turn)

    def _last_of(self, thread: int) -> _LastMessage | None:
        if thread not in self._last_messages and (length := self._stored_length):
            in_thread = (self.thread[:length] == thread) & (self.session[:length] > 0)
            if key := int(np.flatnonzero(in_thread).max(initial=0)):
                author = self._author_of(key)
                return _LastMessage(key, self.at.item(key), author, self.session.item(key), self.turn.item(key))
        return self._last_messages.get(thread)

    def _author_of(self, key: int) -> tuple[int, int]:
        return self.kind.item(key), self.speaker.item(key)

    def _encoders(self) -> dict[str, LabelEncoder[Any]]:
        """By the name of the column that has their codes."""
        return {
            "place": self.places,
            "speaker": self.speakers,
            "metadata": self.metadatas,
            "kind": self.kinds,
            "label": self.labels,
        }

    def _columns(self) -> dict[str, np.ndarray]:
        return {name: column for name, column in vars(self).items() if isinstance(column, np.ndarray)}


def checksum(text: str | None) -> int:
    """Unlike `hash`, it is the same in every process."""
    return crc32((text or "").encode(errors="surrogatepass"))
