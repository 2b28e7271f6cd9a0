from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langgraph.store.memory import InMemoryStore

from factkeep import InvalidInputError
from factkeep.recall.filters import matcher

METADATA = {"topic": "food", "priority": 10, "done": True, "due": "2025-03-01", "by": {"name": "Ana"}, "tags": ["a"]}


@pytest.mark.parametrize(
    ("where", "matches"),
    [
        (None, True),
        ({}, True),
        ({"topic": "food", "priority": 10.0}, True),
        ({"topic": "food", "priority": 9}, False),
        ({"priority": {"$gt": 9, "$lte": 10}}, True),
        ({"priority": {"$lt": 9}}, False),
        ({"topic": {"$gte": 5}}, False),
        ({"done": 1}, False),
        ({"missing": {"$ne": "x"}}, True),
        ({"missing": {"$gt": 0}}, False),
        ({"missing": None}, True),
        ({"due": {"$gte": date(2025, 2, 28)}}, True),
        ({"by": {"name": {"$in": ["Ana", "Teo"]}}}, True),
        ({"topic": {"name": "food"}}, False),
        ({"topic": {"$nin": ["food"]}}, False),
        ({"tags": ["a"]}, True),
        ({"tags": ["a", "b"]}, False),
        ({"$or": [{"topic": "pets"}, {"priority": {"$gte": 10}}]}, True),
        ({"$and": [{"topic": "pets"}, {"priority": 10}]}, False),
    ],
)
def test_a_filter_matches_as_written(where, matches):
    assert matcher(where)(METADATA) is matches


@pytest.mark.parametrize(
    "where", ["topic", {1: 2}, {"a": {"$regex": "x"}}, {"a": {"$in": "abc"}}, {"a": {"$gt": None}}, {"$or": {"a": 1}}]
)
def test_a_malformed_filter_is_refused_before_anything_is_tested(where):
    with pytest.raises(InvalidInputError):
        matcher(where)


def test_a_filter_that_contains_itself_is_refused():
    where = {}
    where["a"] = where
    with pytest.raises(InvalidInputError, match="nested"):
        matcher(where)


NUMBERS = st.integers(2, 5)
TESTS = NUMBERS | st.dictionaries(st.sampled_from(["$eq", "$ne", "$gt", "$gte", "$lt", "$lte"]), NUMBERS, min_size=1)


@given(NUMBERS, NUMBERS, st.fixed_dictionaries({}, optional={"a": TESTS, "b": st.fixed_dictionaries({"c": TESTS})}))
def test_filters_agree_with_langgraphs_own_store(a, c, where):
    store, value = InMemoryStore(), {"a": a, "b": {"c": c}}
    store.put(("n",), "key", value)
    assert matcher(where)(value) == bool(store.search(("n",), filter=where))
