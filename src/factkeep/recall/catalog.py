"""The columns, inverted index and aliases of one owner's items. It holds no text and no vectors."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import compress
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from factkeep.language import LANGUAGE
from factkeep.language.text import QUESTION_MARKS, terms
from factkeep.recall.arrays import Keys, Mask, ensure_length
from factkeep.stores.ledger.outlines import ItemOutline

T = TypeVar("T", bound=Hashable)

FOREVER = np.iinfo(np.int64).max
# After a gap of this many microseconds, a thread's next message starts a new session.
_SESSION_GAP_MICROS = 6 * 3600 * 10**6
# Roughly what a dict's entry and its small objects take.
_ENTRY_BYTES = 200

_KEY_BITS = np.uint64(32)
_KEY_MASK = np.uint64(2**32 - 1)
# New postings go into a small sorted array, which is merged into the main one when it grows past this.
_MAX_RECENT_POSTINGS = 4096

Names = tuple[str, ...]
"""The names of one entity."""

# Each variant of a question costs one more ranking pass.
_MAX_ALIAS_VARIANTS = 3
# Roughly what a name takes, with its place in the index.
_NAME_BYTES = 300


class LabelEncoder(Generic[T]):
    """Gives each distinct value an integer code, so that a predicate runs once per value rather than per item."""

    def __init__(self, first: T) -> None:
        self._codes = {first: 0}
        self.nbytes = 0

    def __iter__(self) -> Iterator[T]:
        return iter(self._codes)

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
    author: tuple[str, str | None]
    session: int
    turn: int


class Catalog:
    """The attributes that filtering and ranking need, as one NumPy array each, indexed by item key."""

    def __init__(self) -> None:
        self.postings = Postings()
        self.aliases = AliasIndex()
        self.places = LabelEncoder[tuple[str | None, ...]]((None, None))
        self.speakers = LabelEncoder[str | None](None)
        self.metadatas = LabelEncoder(b"{}")
        self.kinds = LabelEncoder("fact")
        self.labels = LabelEncoder[tuple[str, str | None]](("", None))
        self._last_messages: dict[int, _LastMessage] = {}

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
        self.stamp = np.zeros(1, np.int64)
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
        self.source_id = np.zeros(1, np.int64)
        """The `hash` of the caller's id."""
        self.text_hash = np.zeros(1, np.int64)
        """Equal for items in which one speaker says the same words."""
        self.session = np.zeros(1, np.int32)
        """The key of the first message of the session; 0 for a fact."""
        self.turn = np.zeros(1, np.int32)
        """How many messages of the session came before."""
        self.session_length = np.zeros(1, np.int32)
        """For the first message of a session, how many it has."""
        self.before = np.zeros(1, np.int32)
        self.after = np.zeros(1, np.int32)
        self._terms_hash = np.zeros(1, np.int64)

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
            vars(self).update(
                {name: ensure_length(column, outlines[-1].key + 1) for name, column in self._columns().items()}
            )
        columns: Any = ItemOutline._make(zip(*outlines, strict=True))
        keys, terms = np.array(columns.key), [packed or b"" for packed in columns.terms]
        self.kind[keys] = self.kinds.encode(columns.kind)
        self.is_fact[keys] = self.kinds.mask_where("fact".__eq__)[self.kind[keys]]
        self.is_reply[keys] = self.kinds.mask_where("assistant".__eq__)[self.kind[keys]]
        self.is_user_message[keys] = self.kinds.mask_where("user".__eq__)[self.kind[keys]]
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
        self.speaker[keys] = self.speakers.encode(columns.speaker)
        self.metadata[keys] = self.metadatas.encode(columns.metadata)
        self.length[keys] = [len(packed) // 4 for packed in terms]
        self.source_id[keys] = list(map(hash, columns.source_id))
        self.text_hash[keys] = list(map(hash, zip(columns.speaker, columns.text, strict=True)))

    def _update_postings(self, keys: Keys, terms: Sequence[bytes]) -> None:
        # Most changes, such as a vector's arrival, leave the terms alone. The hash of no terms is 0.
        known, self._terms_hash[keys] = self._terms_hash[keys], list(map(hash, terms))
        changed = known != self._terms_hash[keys]
        if outdated := keys[changed & (known != 0)].tolist():
            self.postings.remove(outdated)
        if changed.any():
            self.postings.add(keys[changed].tolist(), list(compress(terms, changed.tolist())))

    def _link_sessions(self, messages: Iterable[ItemOutline]) -> None:
        for message in messages:
            key, author, last = message.key, (message.kind, message.speaker), self._last_messages.get(message.thread)
            # Messages with no thread id form a conversation only if the author changes. Otherwise they are unrelated.
            if last and abs(message.at - last.at) < _SESSION_GAP_MICROS and (message.thread or author != last.author):
                session, turn = last.session, last.turn + 1
                self.before[key], self.after[last.key] = last.key, key
            else:
                session, turn = key, 0
            self.session[key], self.turn[key], self.session_length[session] = session, turn, turn + 1
            self._last_messages[message.thread] = _LastMessage(key, message.at, author, session, turn)

    def _columns(self) -> dict[str, np.ndarray]:
        return {name: column for name, column in vars(self).items() if isinstance(column, np.ndarray)}


class Postings:
    """An inverted index. Each (term hash, item key) pair is one 64-bit number, sorted so a term's items are a slice."""

    def __init__(self) -> None:
        self._main = self._recent = np.zeros(0, np.uint64)

    @property
    def nbytes(self) -> int:
        return self._main.nbytes + self._recent.nbytes

    def add(self, keys: Sequence[int], terms: Sequence[bytes]) -> None:
        """Adds items that are not here yet, each with its `packed_terms`."""
        hashes = np.frombuffer(b"".join(terms), "<u4").astype(np.uint64)
        item_keys = np.repeat(np.array(keys, np.uint64), [len(packed) // 4 for packed in terms])
        pairs = np.sort(hashes << _KEY_BITS | item_keys)
        distinct = np.concatenate([pairs[:1], pairs[1:][pairs[1:] != pairs[:-1]]])
        self._recent = _merged(self._recent, distinct)
        if len(self._recent) > _MAX_RECENT_POSTINGS:
            self._main, self._recent = _merged(self._main, self._recent), self._recent[:0].copy()

    def remove(self, keys: Sequence[int]) -> None:
        """Removes items. This scans all postings, but is needed only when an item is edited or deleted."""
        self._main, self._recent = (run[~np.isin(run & _KEY_MASK, keys)] for run in (self._main, self._recent))

    def items_with(self, hashes: Sequence[int]) -> list[Keys]:
        """For each term, the keys of the items that contain it."""
        slices = [
            [run[start:end] for start, end in zip(*_bounds(run, hashes).tolist(), strict=True)]
            for run in (self._main, self._recent)
        ]
        return [(np.concatenate(both) & _KEY_MASK).view(np.int64) for both in zip(*slices, strict=True)]

    def counts(self, hashes: Sequence[int]) -> NDArray[np.intp]:
        """For each term, how many items contain it."""
        starts, ends = _bounds(self._main, hashes) + _bounds(self._recent, hashes)
        counts: NDArray[np.intp] = ends - starts
        return counts


def _bounds(run: NDArray[np.uint64], hashes: Sequence[int]) -> NDArray[np.intp]:
    first = np.array(hashes, np.uint64) << _KEY_BITS
    return np.searchsorted(run, np.array([first, first | _KEY_MASK]))


def _merged(one: NDArray[np.uint64], other: NDArray[np.uint64]) -> NDArray[np.uint64]:
    # The stable sort merges two sorted runs in linear time.
    return np.sort(np.concatenate([one, other]), kind="stable")


class AliasIndex:
    """The entities that facts give several names to, indexed by the last term of each name."""

    def __init__(self) -> None:
        self._by_key: dict[int, Sequence[Names]] = {}
        self._by_term: defaultdict[str, dict[Names, set[int]]] = defaultdict(dict)
        self.nbytes = 0

    def put(self, key: int, entities: Sequence[Names]) -> None:
        for names in self._by_key.pop(key, ()):
            self.nbytes -= _NAME_BYTES * len(names)
            for term in _last_terms(names):
                self._by_term[term][names].discard(key)
                if not self._by_term[term][names]:
                    del self._by_term[term][names]
                if not self._by_term[term]:
                    del self._by_term[term]
        if entities:
            self._by_key[key] = list(dict.fromkeys(entities))
            for names in self._by_key[key]:
                self.nbytes += _NAME_BYTES * len(names)
                for term in _last_terms(names):
                    self._by_term[term].setdefault(names, set()).add(key)

    def __bool__(self) -> bool:
        return bool(self._by_key)

    def mentioned_in(self, text: str, is_true: Mask) -> Iterator[Names]:
        """The entities that `text` may name, counting only aliases from facts that `is_true` selects."""
        for term in dict.fromkeys(terms(text)):
            for names, keys in self._by_term.get(term, {}).items():
                if any(is_true[key] for key in keys):
                    yield names


def _last_terms(names: Names) -> set[str]:
    return {term for name in names for term in terms(name)[-1:]}


def alias_variants(question: str, entities: Iterable[Names]) -> list[str]:
    """Rewrites of the question, in which an entity's name is replaced by each of its other names."""
    found: dict[str, None] = {}
    for names in entities:
        # The longest first, so that "Ada Lovelace" is not read as "Ada".
        used = next(filter(None, (_find(name, question) for name in sorted(names, key=len, reverse=True))), None)
        for name in names:
            if used and name.casefold() != used[0].casefold():
                found[question[: used.start()] + name + question[used.end() :]] = None
    return list(found)[:_MAX_ALIAS_VARIANTS]


def _find(name: str, text: str) -> re.Match[str] | None:
    if name.casefold() not in text.casefold():
        return None
    # Names that are also common words, such as "US" and "Will", must match case.
    flags = re.NOFLAG if LANGUAGE.queries.SMALL_TALK.issuperset(terms(name)) else re.IGNORECASE
    return re.search(rf"(?<![A-Za-zÀ-ɏ\d]){re.escape(name)}(?![A-Za-zÀ-ɏ\d])", text, flags)
