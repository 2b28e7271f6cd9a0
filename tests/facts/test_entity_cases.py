"""Names, aliases and links, said to the graph."""

import json
from concurrent.futures import ThreadPoolExecutor
from itertools import islice, product

import pytest

from factkeep import NotFoundError, build_graph
from factkeep.testing import HashEmbeddings, ScriptedChatModel
from tests.facts.talk import USER, Talk, add

WAYS = ["remember", "verbatim", "llm"]


@pytest.fixture
def talk(make_memory, monkeypatch):
    return Talk(make_memory, monkeypatch, embeddings=HashEmbeddings())


def state(talk, way, text, **details):
    if way == "remember":
        talk.memory.remember(text, user_id=USER)
    else:
        talk.say(text, add(text, text, **details))


def crowd(memory, count):
    """Other facts, many of which are as like the questions as the answers are."""
    owners = ["Clara", "Dev", "Elif", "Femi", "Goran", "Hana", "Ivo", "Jun", "Kofi", "Lena"]
    things = ["toy", "book", "mug", "scarf", "game", "chair", "lamp", "pen", "hat", "song"]
    forms = [
        "{0}'s favourite {1} is number {2}.",
        "{0} keeps a spare {1} in cupboard {2}.",
        "{0} bought a red {1} for {2} euros.",
        "{0} left the old {1} on shelf {2}.",
        "{0} has the minimum number of {1}s, which is {2}.",
    ]
    texts = (form.format(owner, thing, n) for n, form, owner, thing in product((3, 4), forms, owners, things))
    for text in islice(texts, 0, None, 1000 // count):
        memory.remember(text, user_id=USER)


def texts(talk, name):
    return [fact.text for fact in talk.memory.entities.get(name, user_id=USER).facts]


@pytest.mark.parametrize(("way", "others"), [("remember", 1000), ("verbatim", 100), ("llm", 100)])
def test_recall_follows_a_link_from_the_toy_to_where_it_is(make_memory, monkeypatch, way, others):
    talk = Talk(make_memory, monkeypatch, scripted=way == "llm", store="lancedb")
    link = {"subject": "Bruno", "relation": "favourite toy", "object": "red ball"}
    state(talk, way, "Bruno's favourite toy is a red ball.", entities=["Bruno", "red ball"], links=[link])
    crowd(talk.memory, others)
    state(talk, way, "The red ball is in the garage.", entities=["red ball", "garage"])

    recalled = talk.recalled("Where is Bruno's favourite toy?")

    assert "favourite toy is a red ball" in recalled and "in the garage" in recalled


@pytest.mark.parametrize("way", WAYS)
def test_an_abbreviation_recalls_what_was_said_under_the_full_name(make_memory, monkeypatch, way):
    talk = Talk(make_memory, monkeypatch, scripted=way == "llm")
    entity = {"name": "Minimum Remaining Values", "type": "heuristic"}
    definition = "Our solver uses MRV (Minimum Remaining Values)."
    state(talk, way, definition, entities=[{**entity, "aliases": ["MRV"]}])
    crowd(talk.memory, 50)
    state(talk, way, "Minimum Remaining Values halved our running time.", entities=[entity])

    recalled = talk.recalled("What do we know about MRV?")

    assert "Our solver uses MRV" in recalled and "halved our running time" in recalled


@pytest.mark.parametrize("supplied", [True, False])
def test_lockers_with_different_numbers_are_different_entities(talk, supplied):
    for name, thing in (("Locker 21", "skis"), ("Locker 22", "tent")):
        state(talk, "llm", f"{name} holds the {thing}", entities=[name] * supplied)

    assert texts(talk, "Locker 21") == ["Locker 21 holds the skis"]
    assert texts(talk, "locker 22") == ["Locker 22 holds the tent"]


def test_roman_is_not_oman(talk):
    for number in range(10):
        state(talk, "llm", f"I spent day {number} of my trip in Oman", entities=[{"name": "Oman", "type": "place"}])
    state(talk, "llm", "Roman is my accountant", entities=[{"name": "Roman", "type": "person"}])

    listed = talk.memory.entities.list(user_id=USER)

    assert [(node.name, node.type, node.fact_count) for node in listed] == [
        ("Oman", "place", 10),
        ("Roman", "person", 1),
    ]
    assert texts(talk, "Roman") == ["Roman is my accountant"]


def test_any_of_three_declared_names_gives_all_the_facts(make_memory, monkeypatch):
    talk = Talk(make_memory, monkeypatch, scripted=False)
    names = ["Dr. Wilhelmina Achterberg", "Wilhelmina", "Mina"]
    said = [f"{names[0]} is my supervisor.", f"{names[1]} is allotted room 12.", f"{names[2]} has a pet tortoise."]
    for text in said:
        talk.say(text)
    crowd(talk.memory, 50)

    talk.memory.entities.merge(*names, user_id=USER)

    for name in names:
        assert texts(talk, name) == said
        recalled = talk.recalled(f"What do you know about {name}?")
        assert all(text in recalled for text in said)


def test_two_turns_at_once_that_state_one_triple_make_one_edge(make_memory):
    said = {"t1": "Pavel coaches the Otters", "t2": "The Otters are coached by Pavel"}

    def extract(prompt):
        text = next(text for text in said.values() if text in prompt[-1].text.partition("New messages")[2])
        link = ["Pavel", "coaches", "the Otters" if text.startswith("Pavel") else "Otters"]
        return json.dumps({"facts": [add(text, text, links=[link])]})

    memory = make_memory(model=ScriptedChatModel(extract), embeddings=HashEmbeddings())
    graph = build_graph(ScriptedChatModel(), memory=memory)

    def turn(id):
        message = {"role": "user", "content": said[id], "id": id}
        graph.invoke({"messages": [message]}, {"configurable": {"thread_id": id, "user_id": USER}})
        memory.flush()

    with ThreadPoolExecutor() as pool:
        list(pool.map(turn, said))

    [edge] = memory.entities.edges(user_id=USER)
    assert (edge.subject, edge.relation, sorted(edge.source_ids)) == ("Pavel", "coaches", ["t1", "t2"])


def test_nothing_of_an_entity_outlives_the_only_fact_that_names_it(talk):
    cousin = {"name": "Zephyrine", "aliases": ["Zee"]}
    state(talk, "llm", "I studied in Graz", entities=["Graz"])
    state(
        talk, "llm", "My cousin Zephyrine lives in Graz", entities=[cousin], links=[["Zephyrine", "lives in", "Graz"]]
    )

    talk.memory.forget(talk.memory.entities.get("Zee", user_id=USER).facts[0].id, user_id=USER)

    assert [node.name for node in talk.memory.entities.list(user_id=USER)] == ["Graz"]
    assert talk.memory.entities.edges(user_id=USER) == []
    for name in ("Zephyrine", "Zee"):
        with pytest.raises(NotFoundError):
            talk.memory.entities.get(name, user_id=USER)
        assert "lives in Graz" not in talk.recalled(f"Who is {name}?")
