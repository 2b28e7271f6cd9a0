"""Tests a set against many others without comparing it with each."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Set
from typing import TypeVar

T = TypeVar("T", bound=Hashable)


def has_all_of_one(wanted: Iterable[Iterable[T]]) -> Callable[[Set[T]], bool]:
    """A test of whether a set has every member of at least one of `wanted`, none of which may be empty."""
    distinct = set(map(frozenset, wanted))
    counts = Counter(member for one in distinct for member in one)
    by_rarest = defaultdict(list)
    for one in distinct:
        by_rarest[min(one, key=counts.__getitem__)].append(one)
    return lambda given: any(one <= given for member in by_rarest.keys() & given for one in by_rarest[member])
