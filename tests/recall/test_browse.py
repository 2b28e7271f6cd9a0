import pytest

from factkeep import InvalidInputError, NotFoundError
from factkeep.recall.browse import Labels

ANA = {"user_id": "ana"}


@pytest.fixture
def memory(open_memory):
    return open_memory()


def listed(memory, **filters):
    return [hit.text for hit in memory.browse.items(**ANA, **filters)]


def test_each_filter_lists_exactly_what_it_names(memory):
    memory.remember("Rows", at="2022-01-01", category="sport", pinned=True, **ANA)
    memory.remember("Uses Falcon", at="2020-01-01", project_id="shop", **ANA)
    memory.remember("Answer briefly", at="2021-01-01", agent_id="coach", kind="procedure", **ANA)
    memory.remember("Works in Oslo", at="2090-01-01", **ANA)
    memory.retire(memory.remember("Smokes", at="2001-01-01", **ANA).id, at="2005-01-01", **ANA)
    memory.correct(memory.remember("Was born in Hul", at="1990-01-01", **ANA).id, "Was born in Hull", **ANA)
    memory.add("Hello there", **ANA)

    assert listed(memory) == ["Rows", "Answer briefly", "Uses Falcon", "Was born in Hull"]
    assert listed(memory, limit=1, offset=2) == listed(memory, project_id="shop") == ["Uses Falcon"]
    assert listed(memory, agent_id="coach") == listed(memory, kind="procedure") == ["Answer briefly"]
    assert listed(memory, category="sport") == listed(memory, state="pinned") == ["Rows"]
    assert listed(memory, state="upcoming") == ["Works in Oslo"]
    assert listed(memory, state="ended") == ["Smokes"]
    assert listed(memory, as_of="2003-01-01") == ["Smokes", "Was born in Hull"]
    assert listed(memory, kind="message") == ["Hello there"]
    with pytest.raises(InvalidInputError, match="state must be one of"):
        listed(memory, state="old")


def test_a_bare_date_counts_from_that_day_on_the_readers_calendar(memory):
    memory.remember("Rows", at="2024-03-05", **ANA)
    assert listed(memory, as_of="2024-03-04T23:59:59.999999-12:00") == []
    assert listed(memory, as_of="2024-03-05T23:59:59.999999-12:00") == ["Rows"]


def test_a_name_is_offered_as_a_filter_only_while_something_is_stored_under_it(memory):
    assert (memory.browse.labels(**ANA), listed(memory), memory.browse.threads(**ANA)) == (Labels(), [], [])
    fact = memory.remember("Uses Falcon", project_id="shop", agent_id="coder", category="tools", **ANA)
    assert memory.browse.labels(**ANA) == Labels(("coder",), ("shop",), ("tools",))
    memory.forget(fact.id, **ANA)
    assert memory.browse.labels(**ANA) == Labels()


def test_a_space_is_listed_for_its_members_alone(memory):
    memory.spaces.create("team", user_id="bo")
    memory.remember("Standup is at nine", user_id="bo", space="team")
    with pytest.raises(NotFoundError):
        listed(memory, space="team")
    memory.spaces.grant("team", "ana", "read", user_id="bo")
    assert (listed(memory, space="team"), listed(memory)) == (["Standup is at nine"], [])


def test_threads_come_latest_first_with_their_digests(memory):
    memory.add("Help me plan the garden beds", thread_id="garden", at="2024-01-01", **ANA)
    memory.add("Help me file my tax return", thread_id="tax", at="2024-02-01", **ANA)
    memory.add("Where should the beans grow?", thread_id="garden", at="2024-03-01", **ANA)
    garden, tax = memory.browse.threads(**ANA)
    assert (garden.thread_id, garden.messages, garden.at.month) == ("garden", 2, 3)
    assert list(garden.digest) == memory.threads.digest("garden", **ANA)
    assert memory.browse.threads(offset=1, **ANA) == [tax]
    assert listed(memory, kind="message", thread_id="tax") == ["Help me file my tax return"]
