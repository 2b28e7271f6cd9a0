"""`where` filters in LangGraph's store syntax, evaluated in Python so that every store answers alike."""

import operator
from collections.abc import Callable, Mapping
from datetime import date
from typing import Any, TypeAlias, get_args
from uuid import UUID

from factkeep.domain.errors import InvalidInputError
from factkeep.domain.inputs import MAX_METADATA_DEPTH, Metadata
from factkeep.domain.items import FactKind, Version

_ORIGINS = {"fact": ("fact",), "message": ("user", "assistant", "tool"), "passage": ("document",), "note": ("note",)}

_Predicate: TypeAlias = Callable[[Any], bool]

_ORDERINGS: Mapping[str, Callable[[Any, Any], bool]] = {
    "$gt": operator.gt,
    "$gte": operator.ge,
    "$lt": operator.lt,
    "$lte": operator.le,
}
_OPERATORS = ("$eq", "$ne", *_ORDERINGS, "$in", "$nin", "$and", "$or")


def matcher(where: Mapping[str, Any] | None) -> Callable[[Metadata], bool]:
    """Compiles `where` into a predicate on metadata. A malformed filter raises here, before anything is tested.

    A missing field reads as None. Numbers are ordered with numbers and strings with strings; any other pair fails an
    ordering. True is not 1.
    """
    if where is None:
        return lambda _: True
    if not isinstance(where, Mapping):
        raise InvalidInputError(f"where must be a dict such as {{'topic': 'food'}}, not {where!r:.60}.")
    return _pattern(where, 2 * MAX_METADATA_DEPTH)


def _pattern(wanted: object, depth: int) -> _Predicate:
    """Compiles one level of a filter. A dict matches if all its operators and fields do; other fields are ignored."""
    if depth < 0:
        raise InvalidInputError("where is nested too deeply. Flatten it.")
    if isinstance(wanted, Mapping):
        tests = [_clause(key, inner, depth - 1) for key, inner in wanted.items()]
        return lambda value: all(test(value) for test in tests) if tests else isinstance(value, Mapping)
    if isinstance(wanted, list | tuple):
        tests = [_pattern(inner, depth - 1) for inner in wanted]
        return lambda value: (
            isinstance(value, list | tuple)
            and len(value) == len(tests)
            and all(test(inner) for test, inner in zip(tests, value, strict=True))
        )
    return _equals(wanted)


def _clause(key: object, operand: object, depth: int) -> _Predicate:
    if not isinstance(key, str):
        raise InvalidInputError(f"The keys of where must be strings, not {key!r:.60}.")
    if not key.startswith("$"):
        field = _pattern(operand, depth)
        return lambda value: isinstance(value, Mapping) and field(value.get(key))
    if key in _ORDERINGS:
        return _ordering(key, _as_stored(operand))
    if key in ("$eq", "$ne"):
        equals = _equals(operand)
        return equals if key == "$eq" else lambda value: not equals(value)
    if key not in _OPERATORS:
        raise InvalidInputError(f"where has no operator {key!r:.60}. Use one of {', '.join(_OPERATORS)}.")
    if not isinstance(operand, list | tuple | set | frozenset):
        raise InvalidInputError(f"{key} takes a list, not {operand!r:.60}.")
    tests = [_equals(one) if key in ("$in", "$nin") else _pattern(one, depth) for one in operand]
    if key == "$and":
        return lambda value: all(test(value) for test in tests)
    return lambda value: any(test(value) for test in tests) != (key == "$nin")


def _equals(operand: object) -> _Predicate:
    wanted = _as_stored(operand)
    return lambda value: value == wanted and isinstance(value, bool) == isinstance(wanted, bool)


def _ordering(key: str, bound: object) -> _Predicate:
    compare = _ORDERINGS[key]
    if isinstance(bound, str):
        return lambda value: isinstance(value, str) and compare(value, bound)
    if _is_number(bound):
        return lambda value: _is_number(value) and compare(value, bound)
    raise InvalidInputError(f"{key} takes a number, a string or a date, not {bound!r:.60}.")


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _as_stored(operand: object) -> object:
    """Metadata reads back as JSON, so an operand is compared in that form."""
    if isinstance(operand, date):
        return operand.isoformat()
    if isinstance(operand, UUID):
        return str(operand)
    return list(operand) if isinstance(operand, tuple) else operand


def kind_filter(kind: str | None) -> dict[str, Any]:
    """The arguments of `Recall.search` that keep to one kind of hit, or one kind of fact."""
    if kind is None:
        return {}
    if kind in get_args(FactKind):
        return {"fact_kind": kind}
    if not isinstance(kind, str) or kind not in _ORIGINS:
        raise InvalidInputError(f"kind must be one of {', '.join([*_ORIGINS, *get_args(FactKind)])}, not {kind!r:.40}.")
    return {"origins": _ORIGINS[kind]}


def fact_filter(
    author: str | None, kind: str | None, category: str | None, where: Mapping[str, Any] | None
) -> Callable[[Version], bool] | None:
    """A test for the facts that pass all of the filters, or None if none is given."""
    if kind not in (None, *get_args(FactKind)):
        raise InvalidInputError(f"kind must be one of {', '.join(get_args(FactKind))}, not {kind!r:.40}.")
    matches = matcher(where) if where not in (None, {}) else None

    def passes(fact: Version) -> bool:
        by_author = not author or author in (fact.author, fact.creator)
        return (
            by_author
            and kind in (None, fact.kind)
            and category in (None, fact.category)
            and (not matches or matches(fact.metadata))
        )

    return passes if author or kind or category or matches else None
