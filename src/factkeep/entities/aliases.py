"""Which names stand for the same entity. Names match whole, never by likeness: Oman is not Roman."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable

from factkeep.domain.items import Entity


def folded(name: str) -> str:
    """A name without its case, its spacing or a leading "the"."""
    plain = name if name.isascii() else unicodedata.normalize("NFKC", name).replace("’", "'")
    return " ".join(plain.casefold().split()).removeprefix("the ")


class Aliases:
    """An alias joins the entities that go by it, unless several claim it: two Annas stay two people."""

    def __init__(self, entities: Iterable[Entity]) -> None:
        self._parent: dict[str, str] = {}
        self._claims: defaultdict[str, set[str]] = defaultdict(set)
        for entity in entities:
            for alias in entity.aliases:
                self._claims[folded(alias)].add(folded(entity.name))
        # Joining the plain cases first can show that an alias's several claimants are one.
        for alias, names in sorted(self._claims.items(), key=lambda claim: len(claim[1])):
            others = {self._root(name) for name in names} - {self._root(alias)}
            if len(others) == 1:
                self._parent[self._root(alias)] = others.pop()

    def identity(self, name: str) -> str:
        """The same string for each name of one entity."""
        return self._root(folded(name))

    def claimants(self, alias: str) -> set[str]:
        """The identities of the entities that are also called this."""
        return {self._root(name) for name in self._claims.get(folded(alias), ())}

    def _root(self, name: str) -> str:
        path = []
        while name in self._parent:
            path.append(name)
            name = self._parent[name]
        self._parent.update(dict.fromkeys(path, name))
        return name
