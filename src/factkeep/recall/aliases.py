"""The other names of the entities that a question mentions."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from factkeep.language import LANGUAGE
from factkeep.language.text import terms
from factkeep.recall.arrays import Mask

Names = tuple[str, ...]
"""The names of one entity."""

# Each variant of a question costs one more ranking pass.
_MAX_ALIAS_VARIANTS = 3
# Roughly what a name takes, with its place in the index.
_NAME_BYTES = 300


class AliasIndex:
    """The entities that facts give several names to, indexed by the last term of each name."""

    def __init__(self) -> None:
        self.by_key: dict[int, Sequence[Names]] = {}
        self._by_term: defaultdict[str, dict[Names, set[int]]] = defaultdict(dict)
        self.nbytes = 0

    def put(self, key: int, entities: Sequence[Names]) -> None:
        for names in self.by_key.pop(key, ()):
            self.nbytes -= _NAME_BYTES * len(names)
            for term in _last_terms(names):
                self._by_term[term][names].discard(key)
                if not self._by_term[term][names]:
                    del self._by_term[term][names]
                if not self._by_term[term]:
                    del self._by_term[term]
        if entities:
            self.by_key[key] = list(dict.fromkeys(entities))
            for names in self.by_key[key]:
                self.nbytes += _NAME_BYTES * len(names)
                for term in _last_terms(names):
                    self._by_term[term].setdefault(names, set()).add(key)

    def __bool__(self) -> bool:
        return bool(self.by_key)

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
