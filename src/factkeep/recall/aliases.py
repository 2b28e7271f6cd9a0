"""The other names of what a query names, and the query as it reads under each."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from factkeep.domain.text import terms
from factkeep.recall import english
from factkeep.recall.arrays import Mask

Names = tuple[str, ...]
"""The names of one entity."""

# Each is one more ranking.
_MOST_VARIANTS = 3
# Roughly what a name takes, with its place in the index.
_NAME_BYTES = 300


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
    flags = re.NOFLAG if english.SMALL_TALK.issuperset(terms(name)) else re.IGNORECASE
    return re.search(rf"(?<![A-Za-zÀ-ɏ\d]){re.escape(name)}(?![A-Za-zÀ-ɏ\d])", text, flags)
