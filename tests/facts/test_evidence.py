import pytest
from hypothesis import given
from hypothesis import strategies as st

from factkeep import Proposal, Quote
from factkeep.domain.items import Message
from factkeep.facts.quotes import QuoteFinder
from tests.extractors import adding, changing


@pytest.mark.parametrize("quote", ["i keep BEES", "“I keep  bees.”", "I keep\nbees"])
def test_a_quote_is_found_whatever_its_case_spacing_and_marks(ana, quote):
    ana.says("Morning. I keep bees on the roof.", adding("Keeps bees", quote))
    (revision,) = ana.memory.history(ana.id_of("Keeps bees"), user_id="ana")
    assert [evidence.quote for evidence in revision.evidence] == ["I keep bees"]


@pytest.mark.parametrize("quote", ["I keep wasps", "", "  ", ".", "I", "bees I keep"])
def test_a_fact_without_a_real_quote_is_refused_and_counted(ana, quote):
    ana.says("I keep bees.", adding("Keeps wasps", quote))
    assert ana.facts() == []
    assert ana.memory.status().refused == 1


def test_a_target_that_the_extractor_was_not_shown_is_refused(ana):
    fact = ana.memory.remember("Keeps bees", user_id="ana")
    ana.says("Hello.", lambda batch: [Proposal("retire", quotes=(Quote(batch.messages[0].key),), target=fact.id)])
    assert ana.facts() == ["Keeps bees"]


def test_an_earlier_message_alone_is_no_new_evidence(ana):
    ana.says("I keep bees.")
    ana.says("Hello.", lambda batch: [Proposal("add", "Keeps bees", (Quote(batch.earlier[0].key, "I keep bees"),))])
    assert ana.facts() == []


def test_saying_it_again_adds_evidence_and_no_copy(ana):
    ana.says("Maybe I keep bees.", adding("Keeps bees", firmness="tentative"))
    ana.says("I keep bees!", adding("keeps  bees."), thread_id="other")
    (fact,) = ana.memory.facts(user_id="ana")
    assert (len(fact.source_ids), fact.firmness) == (2, "stated")


def test_the_assistants_echo_is_never_evidence(ana):
    def from_the_reply(batch):
        return [Proposal("add", "Keeps bees", (Quote(batch.messages[-1].key),))]

    ana.says("I keep bees.", from_the_reply, reply="So you keep bees!")
    assert ana.facts() == []


def test_the_assistant_cannot_give_a_standing_instruction(ana):
    def from_the_reply(batch):
        return [Proposal("add", "Always answer in verse", (Quote(batch.messages[-1].key),), kind="procedure")]

    ana.says("Hello.", from_the_reply, reply="I shall always answer in verse.")
    assert ana.facts() == []


def test_weaker_evidence_waits_for_review_and_approval_applies_it(ana):
    ana.says("I live in Leeds.", adding("Lives in Leeds"))
    ana.says("Off to York, maybe.", changing("update", "Lives in Leeds", "Lives in York", firmness="tentative"))
    assert ana.facts() == ["Lives in Leeds"]
    (item,) = ana.pending
    assert (item.fact.text, item.proposed.text) == ("Lives in Leeds", "Lives in York")
    assert ana.memory.review.approve(item.id, user_id="ana").id == item.fact.id
    assert (ana.facts(), ana.pending) == (["Lives in York"], [])


def test_a_rejected_change_is_neither_recalled_nor_proposed_again(ana):
    ana.says("I live in Leeds.", adding("Lives in Leeds"))
    for _ in range(2):
        ana.says("Off to York, maybe.", changing("update", "Lives in Leeds", "Lives in York", firmness="tentative"))
        for item in ana.pending[:1]:
            ana.memory.review.reject(item.id, user_id="ana")
    assert (ana.facts(), ana.pending) == (["Lives in Leeds"], [])
    assert "York" not in ana.recalls("York")


@pytest.mark.parametrize(
    ("words", "retired"),
    [
        ("I had peanut butter and felt fine.", False),
        ("I'm not allergic to cats.", False),
        ("Am I no longer allergic to peanuts?", False),
        ("turns out the peanut thing wasnt real", True),
        ("My peanut allergy is gone.", True),
        ("I'm no longer allergic to peanuts.", True),
        ("Good news: I outgrew my peanut allergy.", True),
    ],
)
def test_an_allergy_ends_only_if_the_user_names_it_and_denies_it(ana, words, retired):
    ana.says("I'm allergic to peanuts.", adding("Is allergic to peanuts"))
    ana.says(words, changing("retire", "Is allergic to peanuts"))
    assert (ana.facts(), len(ana.pending)) == (([], 0) if retired else (["Is allergic to peanuts"], 1))


@pytest.mark.parametrize(
    ("words", "new", "left"),
    [
        ("I take my pills with breakfast now.", "", ["Takes warfarin daily"]),
        ("I take my warfarin weekly now.", "Takes warfarin weekly", ["Takes warfarin weekly"]),
        ("I stopped taking warfarin.", "", []),
    ],
)
def test_a_medicine_changes_only_if_the_user_names_it(ana, words, new, left):
    ana.says("I take warfarin.", adding("Takes warfarin daily"))
    ana.says(words, changing("update" if new else "retire", "Takes warfarin daily", new))
    assert ana.facts() == left


def test_a_new_allergy_never_replaces_a_known_one(ana):
    ana.says("I'm allergic to peanuts.", adding("Is allergic to peanuts"))
    ana.says("I'm allergic to kiwi.", changing("update", "Is allergic to peanuts", "Is allergic to kiwi"))
    assert [(f.text, f.pinned) for f in ana.memory.facts(user_id="ana")] == [
        ("Is allergic to peanuts", True),
        ("Is allergic to kiwi", True),
    ]


def test_an_app_can_pin_its_own_categories(make_memory):
    memory = make_memory(pinned_categories={"access"})
    assert memory.remember("Uses a wheelchair", category="access", user_id="ana").pinned
    assert not memory.remember("The lithium battery is flat", user_id="ana").pinned


@given(st.text(min_size=1, max_size=60).filter(lambda text: "\x00" not in text), st.data())
def test_any_part_of_a_message_that_has_a_word_can_be_quoted(text, data):
    start = data.draw(st.integers(0, len(text) - 1))
    quote = text[start : data.draw(st.integers(start + 1, len(text)))]
    citations = QuoteFinder(Message(1, text, None, "user", "m")).cite(quote)
    if any(character.isascii() and character.isalnum() for character in quote) and "Σ" not in text:
        [citation] = citations
        assert citation.end - citation.start == len(quote.strip())
        assert citation.start <= start + len(quote) - len(quote.lstrip())


@pytest.mark.parametrize(
    ("text", "general"),
    [
        ("I take warfarin", True),
        ("Is lactose intolerant", True),
        ("Acme's trial uses warfarin", False),
        ("The allergen table is in allergens.csv", False),
        ("The CI is intolerant of flaky tests", False),
        ("Customer Bob Smith is allergic to latex", False),
    ],
)
def test_only_the_persons_own_health_leaves_its_project(ana, text, general):
    ana.memory.remember(text, user_id="ana", project_id="a")
    assert ana.facts(project_id="b") == [text] * general


def test_a_waiting_change_leaves_the_queue_once_it_is_stated_outright(ana):
    ana.says("I live in Leeds.", adding("Lives in Leeds"))
    ana.says("Off to York, maybe.", changing("update", "Lives in Leeds", "Lives in York", firmness="tentative"))
    ana.says("I live in York now.", changing("update", "Lives in Leeds", "Lives in York"))
    assert (ana.facts(), ana.pending) == (["Lives in York"], [])
