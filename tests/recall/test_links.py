"""Aliases, hops, shared spaces and the filters that tools use."""

from datetime import UTC, datetime

import pytest

from factkeep.domain.scope import Scope
from tests.extractors import Proposing, adding

ANA = {"user_id": "ana"}
CHAIN = ["Bruno's favourite toy is a frisbee.", "The frisbee is in the blue trunk."]
TOY = "Where is Bruno's favourite toy?"


def texts(found):
    """Less what is there only as part of the profile."""
    return [hit.text for hit in getattr(found, "hits", found) if hit.reasons]


def test_links_are_followed_for_two_hops_and_no_more(open_memory):
    memory = open_memory()
    memory.remember(CHAIN[0], **ANA)
    memory.remember(CHAIN[1], **ANA)
    memory.remember("The blue trunk stands under the stairs.", **ANA)
    memory.remember("The stairs creak.", **ANA)
    memory.remember("Clara bought a frisbee.", **ANA)

    context = memory.context(TOY, **ANA)

    assert texts(context) == [*CHAIN, "The blue trunk stands under the stairs."]
    assert list(context.hits[1].reasons) == ["linked"]
    assert texts(memory.search(TOY, **ANA, limit=2)) == CHAIN


def test_a_link_to_a_name_with_many_facts_brings_only_those_that_match_the_query(open_memory):
    memory = open_memory()
    memory.remember("My sister's husband is Pavel", **ANA)
    memory.remember("Pavel works at Brill", **ANA)
    for number in range(20):
        memory.remember(f"Pavel owns record {number}", **ANA)

    assert texts(memory.context("Where does my sister's husband work?", **ANA)) == [
        "My sister's husband is Pavel",
        "Pavel works at Brill",
    ]


@pytest.mark.parametrize("barrier", ["project", "user", "filter", "superseded"])
def test_a_hop_reaches_only_what_the_read_may_see(open_memory, barrier):
    memory, here = open_memory(), {**ANA, "project_id": "A"}
    memory.remember(CHAIN[0], **here, metadata={"pets": True})
    elsewhere = {"project": {"project_id": "B"}, "user": {"user_id": "bo"}}.get(barrier, {})
    fact = memory.remember(CHAIN[1], **here | elsewhere)
    if barrier == "superseded":
        memory.update(fact.id, "Gave something away", **ANA)

    assert CHAIN[1] not in texts(memory.search(TOY, **here, where={"pets": True} if barrier == "filter" else None))


def test_an_abbreviation_that_only_the_assistant_spelled_out_still_expands(open_memory):
    memory = open_memory()
    memory.add(("assistant", "Try MRV (Minimum Remaining Values) first."), **ANA, thread_id="a")
    memory.add("Minimum Remaining Values halved our running time.", **ANA, thread_id="b")

    assert "halved" in memory.context("What do we know about mrv?", **ANA).text


def test_an_alias_ends_with_its_fact_and_applies_only_in_its_project(open_memory):
    memory = open_memory()
    memory.remember("Wilhelmina keeps a tortoise", **ANA)
    alias = memory.remember("Wilhelmina (aka Billie) is my aunt", **ANA, project_id="A")

    def expands(project):
        return "tortoise" in memory.context("What about Billie?", **ANA, project_id=project).recalled

    assert (expands("A"), expands("B")) == (True, False)
    memory.forget(alias.id, **ANA)
    assert not expands("A")


def test_an_expired_state_is_recalled_only_by_a_question_about_the_past(open_memory):
    over = datetime(2024, 6, 16, tzinfo=UTC)
    memory = open_memory(
        extractor=Proposing(adding("Is staying in Rome", "I am staying in Rome this week", expires=over))
    )
    memory.add("I am staying in Rome this week.", **ANA, at="2024-06-10")
    memory.flush()

    assert "Rome" not in memory.context("Where am I staying?", **ANA).text
    assert "Rome" in memory.context("Where was I staying?", **ANA).text


@pytest.fixture
def team(open_memory):
    memory = open_memory()
    memory.spaces.create("team", user_id="runa")
    memory.spaces.grant("team", "ana", "read", user_id="runa")
    memory.remember("Stand-up is at 9", user_id="runa", space="team")
    memory.remember("I skip stand-up on Fridays", **ANA)
    return memory


def test_a_member_recalls_a_space_beside_their_own_until_it_is_revoked(team):
    def found(**scope):
        return {(hit.text, hit.space) for hit in team.search("stand-up", **ANA | scope)}

    assert found() == {("Stand-up is at 9", "team"), ("I skip stand-up on Fridays", None)}
    assert found(space="team") == {("Stand-up is at 9", "team")}
    assert found(user_id="teo") == set()
    assert '"runa" in the shared space "team": "Stand-up is at 9"' in team.context("When is our stand-up?", **ANA).text

    team.spaces.revoke("team", "ana", user_id="runa")

    assert found() == {("I skip stand-up on Fridays", None)}
    assert "at 9" not in team.context("When is our stand-up?", **ANA).text


def test_nothing_in_a_space_is_pinned_for_a_member_or_becomes_their_instruction(team):
    team.remember("Always answer in Latin", user_id="runa", space="team", kind="procedure")
    team.remember("I am allergic to nuts", user_id="runa", space="team")

    asked = team.context("Should I always answer in Latin?", **ANA).text

    assert team.context("thanks!", **ANA).recalled == ""
    assert "Latin" in asked and "standing_instructions" not in asked


def test_a_search_can_be_limited_to_origins_threads_and_dates(open_memory):
    memory = open_memory()
    memory.add("Ferry at nine", **ANA, thread_id="a", at="2024-01-01T12:00Z")
    memory.add(("tool", "Ferry at ten"), **ANA, thread_id="b", at="2024-02-01T12:00Z")
    memory.remember("Ferry at noon", **ANA, at="2024-03-01T12:00Z")
    middle = datetime(2024, 2, 1, 12, tzinfo=UTC)

    def found(**only):
        options = dict.fromkeys(("min_score", "where", "as_of", "now"))
        hits = memory.recall.search(Scope("ana"), "ferry", limit=9, **options, **only)
        return {hit.text.split()[-1] for hit in hits}

    assert found(origins=("fact", "user")) == {"nine", "noon"}
    assert found(threads=["b"]) == {"ten"}
    assert (found(between=(middle, None)), found(between=(None, middle))) == ({"ten", "noon"}, {"nine", "ten"})


def test_a_project_note_is_found_by_search_but_never_recalled_into_a_prompt(open_memory):
    memory = open_memory()
    memory.notes.write("Projects/Shed.md", "My shed needs cedar shingles.", **ANA)
    memory.notes.write("Areas/Garden.md", "My shed stands by the pond.", **ANA)

    context = memory.context("What about my shed?", **ANA).text

    assert "pond" in context and "cedar" not in context
    assert any("cedar" in text for text in texts(memory.search("shed", **ANA)))
