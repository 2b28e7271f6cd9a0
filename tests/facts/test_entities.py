import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from factkeep import InvalidInputError, NotFoundError
from factkeep.cli import app
from factkeep.domain.items import Entity
from factkeep.facts.entity_graph import Aliases
from factkeep.testing import HashEmbeddings
from tests.facts.talk import USER, Talk, add, update


@pytest.fixture
def memory(make_memory):
    return make_memory(embeddings=HashEmbeddings(), workers=0)


@pytest.fixture
def talk(make_memory, monkeypatch):
    return Talk(make_memory, monkeypatch, embeddings=HashEmbeddings())


def names(memory, **scope):
    return [node.name for node in memory.entities.list(**{"user_id": USER, **scope})]


def test_an_edge_carries_its_facts_dates_and_ends_with_it(talk):
    old, new = "Ines works at Brill", "Ines works at Tessel"
    talk.load(old, add(old, old, links=[["Ines", "works_at", "Brill"]]), day="2025-01-10")
    talk.load(new, update(old, new, new, links=[["Ines", "works at", "Tessel"]]), day="2025-03-10")

    [now], [then] = (talk.memory.entities.edges(user_id=USER, as_of=day) for day in (None, "2025-02-01"))

    assert (now.subject, now.relation, now.object, now.valid_to) == ("Ines", "works at", "Tessel", None)
    assert (then.relation, then.object, then.valid_to) == ("works at", "Brill", now.valid_from)
    assert now.fact_ids == then.fact_ids
    assert "Brill" not in names(talk.memory)


def test_the_graph_follows_another_process_and_the_date_from_one_call_to_the_next(make_memory, storage):
    memory, other = (make_memory(embeddings=HashEmbeddings(), workers=0, **storage) for _ in range(2))
    home = other.remember("Lives in Leeds", user_id=USER, at="2020-01-01")
    assert names(memory) == ["Leeds"]

    other.update(home.id, "Lives in Porto", user_id=USER, at="2022-01-01")
    other.remember("Works in Graz", user_id=USER, at="2023-01-01")
    days = ["2019-06-01", "2021-06-01", "2021-07-01", "2022-06-01", "2023-06-01", "2021-06-01"]
    expected = [[], ["Leeds"], ["Leeds"], ["Porto"], ["Graz", "Porto"], ["Leeds"]]
    assert [names(memory, as_of=day) for day in days] == expected

    assert names(memory) == ["Graz", "Porto"]
    other.forget(home.id, user_id=USER)
    assert names(memory) == ["Graz"]
    other.erase(user_id=USER)
    assert names(memory) == []


def test_two_people_who_share_a_first_name_stay_two(talk):
    for name in ("Anna Smith", "Anna Jones"):
        text = f"{name} is my colleague"
        entity = {"name": name, "aliases": ["Anna"]}
        talk.say(text, add(text, text, entities=[entity], links=[["Anna", "colleague of", "user"]]))

    assert [edge.subject for edge in talk.memory.entities.edges(user_id=USER)] == ["Anna Smith", "Anna Jones"]
    with pytest.raises(InvalidInputError, match="'Anna Jones' or 'Anna Smith'"):
        talk.memory.entities.get("Anna", user_id=USER)


def test_entities_keep_to_their_user_and_project(memory):
    memory.remember("The backend runs on Falcon", user_id=USER, project_id="A")
    memory.remember("The backend runs on Heron", user_id=USER, project_id="B")

    assert names(memory, project_id="A") == ["Falcon"]
    assert names(memory, user_id="bo") == []
    for scope in ({"user_id": "bo"}, {"user_id": USER, "project_id": "B"}):
        with pytest.raises(NotFoundError):
            memory.entities.merge("Falcon", "Hawk", **scope)


def test_a_merge_changes_no_fact_and_covers_later_ones(memory):
    first = memory.remember("Robert is my neighbour", user_id=USER)
    memory.entities.merge("Robert", "Bob", user_id=USER)
    memory.remember("Bob has a ladder", user_id=USER)

    profile = memory.entities.get("bob", user_id=USER)

    assert (profile.name, profile.aliases, len(profile.facts)) == ("Robert", ("Bob",), 2)
    assert len(memory.history(first.id, user_id=USER)) == 1
    assert memory.entities.merge("Robert", "Bob", user_id=USER).aliases == ("Bob",)


def test_a_merge_does_not_spread_an_alias_beyond_the_fact_that_gave_it(memory):
    fact = memory.remember("Zephyrine (aka Zee) is my cousin", user_id=USER)
    memory.remember("Zeph has a boat", user_id=USER)
    memory.entities.merge("Zephyrine", "Zeph", user_id=USER)

    memory.forget(fact.id, user_id=USER)

    assert memory.entities.get("Zeph", user_id=USER).aliases == ("Zeph",)


@pytest.mark.parametrize("given_names", [(), ("Robert",), ("Robert", " "), ("Robert", None), (["Robert", "Bob"],)])
def test_a_merge_of_anything_but_names_is_refused(memory, given_names):
    with pytest.raises(InvalidInputError):
        memory.entities.merge(*given_names, user_id=USER)


def test_the_graph_to_draw_is_bounded_and_can_centre_on_an_entity(memory):
    for number in range(30):
        memory.remember(f"Room {number} is next to Room {number + 1}", user_id=USER)

    whole, near = memory.entities.graph(user_id=USER, limit=5), memory.entities.graph("Room 9", user_id=USER)

    assert (len(whole.nodes), whole.total) == (5, 31)
    assert {end for edge in whole.edges for end in (edge.subject, edge.object)} <= {node.name for node in whole.nodes}
    assert {node.name for node in near.nodes} == {f"Room {number}" for number in range(7, 12)}
    assert [edge.relation for edge in near.edges] == ["named with"] * 4
    assert memory.entities.edges(user_id=USER) == []
    latest = [memory.entities.get("Room 9", user_id=USER, limit=limit).facts for limit in (0, 1)]
    assert [[fact.text for fact in facts] for facts in latest] == [[], ["Room 9 is next to Room 10"]]


@given(st.lists(st.tuples(st.sampled_from("abcdef"), st.sampled_from("abcdef")), max_size=8))
def test_an_alias_that_one_entity_claims_always_joins_it_and_unrelated_names_never_join(claims):
    aliases = Aliases(Entity(name, aliases=(alias,)) for name, alias in claims)

    for name, alias in claims:
        if {other for other, claimed in claims if claimed == alias} == {name}:
            assert aliases.identity(name) == aliases.identity(alias.upper())
        assert aliases.identity(name) != aliases.identity("z")


def test_the_command_lists_shows_and_merges(make_memory, tmp_path):
    with make_memory(workers=0) as memory:
        memory.remember("Robert is my neighbour", user_id="local")
        memory.remember("Bob has a ladder", user_id="local")

    def run(*arguments):
        return CliRunner().invoke(app, ["--data-dir", str(tmp_path / "data"), "entities", *arguments]).output

    assert [node["name"] for node in json.loads(run("--json"))] == ["Bob", "Robert"]
    assert "Bob has a ladder" in run("Robert", "--merge", "Bob")
    assert run().split() == ["facts", "entity", "2", "Robert,", "also", "Bob"]


@pytest.mark.parametrize(
    ("name", "typed"),
    [("İstanbul", "istanbul"), ("Diyarbakır", "DİYARBAKIR"), ("Αθήνα", "ΑΘΗΝΑ"), ("Gießen", "GIESSEN")],
)
def test_a_name_is_found_in_any_letter_case_of_any_script(ana, name, typed):
    ana.memory.remember(f"Has a flat in {name}", user_id="ana")
    assert ana.memory.entities.get(typed, user_id="ana").name == name


def test_a_part_of_a_name_or_a_slip_finds_the_names_like_it(ana):
    ana.memory.remember("Has met Greta Lind, Greta Öberg and Tom Lindqvist", user_id="ana")

    def like(typed):
        return [node.name for node in ana.memory.entities.list(like=typed, user_id="ana")]

    assert like("greta") == like("Gretta") == ["Greta Lind", "Greta Öberg"]
    assert (like("oberg"), like("Lind"), like("Zoe")) == (["Greta Öberg"], ["Greta Lind", "Tom Lindqvist"], [])
