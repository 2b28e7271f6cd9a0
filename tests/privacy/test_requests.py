import pytest

from factkeep import build_graph
from factkeep.domain.scope import Scope
from factkeep.language.english.forgetting import parse_forget_request
from factkeep.testing import HashEmbeddings, ScriptedChatModel
from tests.ana import Ana
from tests.extractors import Proposing, adding, every_statement
from tests.graph.runs import at, last_prompt
from tests.scan import files_holding


@pytest.fixture
def ana(make_memory):
    """With no time to undo, what a request removes is off the disk at once."""
    return Ana(make_memory(extractor=Proposing(), workers=0, undo_hours=0))


def asks(ana, text, thread_id="t", **place):
    """What the model is told when the user says this in the chat."""
    request = parse_forget_request(text)
    return request and ana.memory.chat_forgetter.handle_request(Scope("ana", **place), thread_id, request)


@pytest.mark.parametrize(
    "words",
    [
        "Please forget what I said about my sister.",
        "Forget everything about Ines",
        "Forget about my sister.",
        "Forget that I have a sister",
    ],
)
def test_forget_what_i_said_about_a_topic_removes_that_and_no_more(ana, words):
    ana.says(
        "My sister Ines is ill. I keep bees.", adding("Ines is unwell", "My sister Ines is ill"), reply="Poor Ines."
    )
    ana.says("What do you know about my sister Ines?", thread_id="now")
    assert asks(ana, "I always forget what I said about Ines") is None
    assert "facts 1, messages 3" in asks(ana, words, "now")
    assert files_holding(ana.memory, "Ines") == []
    assert "I keep bees" in ana.recalls("bees")


def test_a_topic_is_not_every_use_of_its_word(ana):
    theirs = ["I work at Arden.", "Work is dreadful.", "I cycle to work.", "My job badge is green."]
    others = [
        "That works for me.",
        "How does DNS work?",
        "The printer doesn't work.",
        "I can't get it to work.",
        "I work out on Mondays.",
        "I take my insulin at work.",
    ]
    for number, text in enumerate(theirs + others):
        ana.says(text, every_statement, thread_id=str(number))
    ana.says("I'm vegetarian and I work nights.", adding("Is vegetarian", "I'm vegetarian"), thread_id="food")
    ana.says("Who was Escher?", reply="An artist. His work is in The Hague.", thread_id="art")
    asks(ana, "Forget what I said about work")
    assert ana.facts() == [*others, "Is vegetarian"]
    assert files_holding(ana.memory, "Arden", "dreadful", "cycle", "badge", "nights") == []
    assert ana.memory.history(ana.id_of("Is vegetarian"), user_id="ana")[0].evidence[0].quote == "I'm vegetarian"
    assert "His work is in The Hague" in ana.recalls("Escher Hague")


def test_a_change_of_mind_keeps_to_its_thread_and_a_pinned_fact_goes_only_by_name(ana):
    older = ["I take warfarin after dinner.", "I have dinner with Mum on Sundays."]
    ana.says([("user", text) for text in older], every_statement, thread_id="older")
    ana.says("Book dinner for 7pm.")
    assert "facts 0, messages 1. Tell the user that 4 more" in asks(
        ana, "Forget what I said about dinner. Lunch, then."
    )
    assert ana.facts() == older
    assert "1 more on it were kept" in asks(ana, "Forget what I said about dinner.")
    assert ana.facts() == older[:1]
    asks(ana, "Forget that I take warfarin")
    assert ana.facts() == []


def test_the_other_facts_of_a_sentence_keep_their_quotes(ana):
    def three(batch):
        facts = {"Lives in Leeds": "I live in Leeds", "Has a sibling": "my sister Mira", "Has a cat": "with a cat"}
        return [proposal for fact in facts.items() for proposal in adding(*fact)(batch)]

    ana.says("I live in Leeds near my sister Mira with a cat.", three)
    asks(ana, "Forget what I said about my sister.")
    assert (ana.facts(), files_holding(ana.memory, "Mira")) == (["Lives in Leeds", "Has a cat"], [])
    assert ana.memory.history(ana.id_of("Has a cat"), user_id="ana")[0].evidence[0].quote == "with a cat"


def test_forgetting_a_topic_that_only_an_old_version_names_keeps_the_current_one(ana):
    fact = ana.memory.remember("Lives in Leeds", user_id="ana")
    ana.memory.update(fact.id, "Lives in York", user_id="ana")
    asks(ana, "Forget what I said about Leeds.")
    assert (ana.facts(), files_holding(ana.memory, "Leeds")) == (["Lives in York"], [])


@pytest.mark.parametrize(
    "words",
    [
        "Forget everything about me",
        "Could you please delete everything you know about me? Thanks",
        "erase all your memories of me.",
    ],
)
def test_forget_everything_about_me_leaves_only_the_users_own_notes_and_other_projects(ana, words):
    ana.says("My cousin Zephyrine keeps bees.", every_statement, reply="Apiarists are patient.")
    ana.memory.remember("Is allergic to quince", user_id="ana")
    ana.memory.remember("The build uses pnpm", user_id="ana", project_id="other")
    ana.memory.blocks.append("human", "Seems fond of marzipan.", user_id="ana", writer="agent")
    ana.memory.notes.write("Areas/garden.md", "Prune the roses.", user_id="ana")
    assert "facts 2, messages 2" in asks(ana, words, project_id="this")
    ana.says("Who was it?", reply="It was Zephyrine.")
    assert files_holding(ana.memory, "Zephyrine", "Apiarists", "quince", "marzipan") == []
    assert ana.facts() == ["The build uses pnpm"]
    assert "Prune the roses" in ana.recalls("roses")


@pytest.mark.parametrize(
    "words",
    [
        "Forget everything you know about me, and give me a neutral answer",
        "Forget everything about me and start over",
        "Forget what I said about myself.",
        "Forget that I asked.",
        "Here it is. Forget what I said about starting over.",
        "Forget that I asked to start over, and go on.",
        "Forget what I said about ferrets.",
    ],
)
def test_a_request_that_is_unclear_or_matches_nothing_removes_nothing_and_says_so(ana, words):
    ana.says("I asked to start over.", every_statement)
    assert "Nothing was removed" in asks(ana, words)
    assert ana.facts() == ["I asked to start over."]


def stored(make_memory, *turns):
    """All that long-term memory holds after the turns, and the model's last prompt."""
    memory, model = make_memory(embeddings=HashEmbeddings(), workers=0), ScriptedChatModel()
    graph = build_graph(model, memory=memory)
    for turn in turns:
        graph.invoke({"messages": turn}, at("t"))
        memory.flush()
    return " ".join(hit.text for hit in memory.search("bees asthma York", user_id="ana", limit=20)), last_prompt(model)


def test_forget_everything_about_me_does(make_memory):
    left, prompt = stored(make_memory, "I keep bees.", "Forget everything about me.")
    assert (left, "facts 1, messages 2" in prompt) == ("", True)


def test_dont_remember_that_means_the_message_that_came_with_it(make_memory):
    left, _ = stored(make_memory, "I keep bees.", ["I have asthma.", "Don't remember that."])
    assert "bees" in left
    assert "asthma" not in left


def test_what_is_said_beside_a_request_is_kept(make_memory):
    left, _ = stored(make_memory, "I keep bees.", "Forget what I said about bees. I live in York.")
    assert "York" in left
    assert "bees" not in left
