"""An outline of one owner's items, as arrays indexed by key. It holds no text and no vectors."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import compress
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from factkeep.language import LANGUAGE
from factkeep.language.text import QUESTION_MARKS, terms
from factkeep.recall.arrays import Keys, Mask, grown
from factkeep.stores.ledger.entries import ItemOutline

T = TypeVar("T", bound=Hashable)

FOREVER = np.iinfo(np.int64).max
# A thread that falls silent for this many microseconds resumes as a new session.
_PAUSE = 6 * 3600 * 10**6
# Roughly what a dict's entry and its small objects take.
_ENTRY_BYTES = 200

_KEY_BITS = np.uint64(32)
_KEY = np.uint64(2**32 - 1)
# New postings are sorted among themselves, and join the rest once there are this many.
_MOST_RECENT = 4096

Names = tuple[str, ...]
"""The names of one entity."""

# Each is one more ranking.
_MOST_VARIANTS = 3
# Roughly what a name takes, with its place in the index.
_NAME_BYTES = 300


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

    def update(self, entries: Sequence[ItemOutline]) -> None:
        """Takes in new and changed items, in key order. An item that is given again changes nothing."""
        if entries[-1].key >= len(self):
            vars(self).update({name: grown(column, entries[-1].key + 1) for name, column in self._columns().items()})
        columns: Any = ItemOutline._make(zip(*entries, strict=True))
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

    def _link(self, messages: Iterable[ItemOutline]) -> None:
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


class Postings:
    """Pairs of a term's hash and an item's key, as sorted 64-bit numbers, so that a term's items are one slice."""

    def __init__(self) -> None:
        self._settled = self._recent = np.zeros(0, np.uint64)

    @property
    def nbytes(self) -> int:
        return self._settled.nbytes + self._recent.nbytes

    def add(self, keys: Sequence[int], terms: Sequence[bytes]) -> None:
        """Adds items that are not here yet, each with its `packed_terms`."""
        hashes = np.frombuffer(b"".join(terms), "<u4").astype(np.uint64)
        holders = np.repeat(np.array(keys, np.uint64), [len(packed) // 4 for packed in terms])
        pairs = np.sort(hashes << _KEY_BITS | holders)
        distinct = np.concatenate([pairs[:1], pairs[1:][pairs[1:] != pairs[:-1]]])
        self._recent = _merged(self._recent, distinct)
        if len(self._recent) > _MOST_RECENT:
            self._settled, self._recent = _merged(self._settled, self._recent), self._recent[:0].copy()

    def remove(self, keys: Sequence[int]) -> None:
        """Takes one pass over all postings, which only an edit or a removal calls for."""
        self._settled, self._recent = (run[~np.isin(run & _KEY, keys)] for run in (self._settled, self._recent))

    def holders(self, hashes: Sequence[int]) -> list[Keys]:
        """For each term, the items that hold it."""
        slices = [
            [run[start:end] for start, end in zip(*_bounds(run, hashes).tolist(), strict=True)]
            for run in (self._settled, self._recent)
        ]
        return [(np.concatenate(both) & _KEY).view(np.int64) for both in zip(*slices, strict=True)]

    def counts(self, hashes: Sequence[int]) -> NDArray[np.intp]:
        """For each term, how many items hold it."""
        starts, ends = _bounds(self._settled, hashes) + _bounds(self._recent, hashes)
        counts: NDArray[np.intp] = ends - starts
        return counts


def _bounds(run: NDArray[np.uint64], hashes: Sequence[int]) -> NDArray[np.intp]:
    first = np.array(hashes, np.uint64) << _KEY_BITS
    return np.searchsorted(run, np.array([first, first | _KEY]))


def _merged(one: NDArray[np.uint64], other: NDArray[np.uint64]) -> NDArray[np.uint64]:
    # The stable sort merges two sorted runs in linear time.
    return np.sort(np.concatenate([one, other]), kind="stable")


class AliasIndex:
    """Which facts give an entity several names, by the last term of each name."""

    def __init__(self) -> None:
        self._given: dict[int, Sequence[Names]] = {}
        self._by_term: defaultdict[str, dict[Names, set[int]]] = defaultdict(dict)
        self.nbytes = 0

    def put(self, key: int, given: Sequence[Names]) -> None:
        for names in self._given.pop(key, ()):
            self.nbytes -= _NAME_BYTES * len(names)
            for term in _last_terms(names):
                self._by_term[term][names].discard(key)
                if not self._by_term[term][names]:
                    del self._by_term[term][names]
                if not self._by_term[term]:
                    del self._by_term[term]
        if given:
            self._given[key] = list(dict.fromkeys(given))
            for names in self._given[key]:
                self.nbytes += _NAME_BYTES * len(names)
                for term in _last_terms(names):
                    self._by_term[term].setdefault(names, set()).add(key)

    def __bool__(self) -> bool:
        return bool(self._given)

    def near(self, text: str, true: Mask) -> Iterator[Names]:
        """The entities that `text` may name, according to the facts that are `true`."""
        for term in dict.fromkeys(terms(text)):
            for names, keys in self._by_term.get(term, {}).items():
                if any(true[key] for key in keys):
                    yield names


def _last_terms(names: Names) -> set[str]:
    return {term for name in names for term in terms(name)[-1:]}


def variants(question: str, entities: Iterable[Names]) -> list[str]:
    """The question with each other name in place of one that it uses."""
    found: dict[str, None] = {}
    for names in entities:
        # The longest first, so that "Ada Lovelace" is not read as "Ada".
        used = next(filter(None, (_find(name, question) for name in sorted(names, key=len, reverse=True))), None)
        for name in names:
            if used and name.casefold() != used[0].casefold():
                found[question[: used.start()] + name + question[used.end() :]] = None
    return list(found)[:_MOST_VARIANTS]


def _find(name: str, text: str) -> re.Match[str] | None:
    if name.casefold() not in text.casefold():
        return None
    # "US" and "Will" are names only as they were written.
    flags = re.NOFLAG if LANGUAGE.queries.SMALL_TALK.issuperset(terms(name)) else re.IGNORECASE
    return re.search(rf"(?<![A-Za-zÀ-ɏ\d]){re.escape(name)}(?![A-Za-zÀ-ɏ\d])", text, flags)
