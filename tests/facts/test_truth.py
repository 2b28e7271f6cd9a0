"""Facts that change, said to the graph, with the extractor's model both right and wrong."""

from datetime import date

import pytest

from tests.facts.talk import USER, Talk, add, retire, update


@pytest.fixture
def talk(make_memory, monkeypatch):
    return Talk(make_memory, monkeypatch)


@pytest.fixture
def keyless(make_memory, monkeypatch):
    return Talk(make_memory, monkeypatch, scripted=False)


def history(talk):
    [fact] = talk.memory.facts(user_id=USER)
    return [revision.text for revision in talk.memory.history(fact.id, user_id=USER)]


@pytest.mark.parametrize("in_order", [True, False])
def test_a_migration_supersedes_whichever_message_arrives_first(talk, in_order):
    january, march = "We use Postgres.", "We migrated to CockroachDB."
    old, new = "Uses Postgres as the database", "Uses CockroachDB as the database"
    if in_order:
        talk.on("2025-01-10").say(january, add(old, january), reply="Postgres is a solid database.")
        talk.on("2025-03-10").say(march, update(old, new, march))
    else:
        talk.on("2025-03-10").say(march, add(new, march))
        talk.load(january, update(new, old, january), day="2025-01-10")

    recalled = talk.recalled("Which database do we use?")

    assert "CockroachDB" in recalled and "Postgres" not in recalled
    assert talk.facts() == [new]
    assert talk.facts(as_of="2025-02-01") == [old]
    assert talk.facts(as_of="2025-02-01", known_at="2025-02-01") == ([old] if in_order else [])


def test_a_change_that_the_model_takes_for_a_new_fact_shows_both_in_order(talk):
    talk.on("2025-01-10").say("We use Postgres.", add("Uses Postgres as the database", "We use Postgres"))
    talk.on("2025-03-10").say("We migrated to CockroachDB.", add("Uses CockroachDB as the database", "CockroachDB"))

    lines = [line for line in talk.recalled("Which database do we use?").splitlines() if line.startswith("2025")]

    assert [(line[:10], "Postgres" in line) for line in lines] == [("2025-01-10", True), ("2025-03-10", False)] * 2


def test_with_no_model_nothing_is_retired_on_a_guess(keyless):
    keyless.on("2025-01-10").say("My dentist is Dr Okoro.")
    keyless.on("2025-03-10").say("My dentist is now Dr Lindqvist.")

    recalled = keyless.recalled("Who is my dentist?")

    assert len(keyless.facts()) == 2
    assert recalled.index("Okoro") < recalled.index("Lindqvist")


@pytest.mark.parametrize(
    "wrong",
    [
        retire("Is allergic to peanuts", "I had peanut butter and felt fine"),
        update("Is allergic to peanuts", "Can eat peanuts", "I had peanut butter and felt fine"),
    ],
)
def test_an_allergy_outlasts_an_offhand_remark_and_the_user_is_asked(talk, wrong):
    talk.on("2025-01-10").say("I'm allergic to peanuts.", add("Is allergic to peanuts", "I'm allergic to peanuts"))
    talk.on("2025-06-10").say("I had peanut butter and felt fine.", wrong)

    [item] = talk.memory.review.pending(user_id=USER)

    assert item.fact.text == "Is allergic to peanuts"
    assert talk.facts() == ["Is allergic to peanuts"]
    assert "allergic to peanuts" in talk.recalled("Suggest a snack")

    talk.memory.review.approve(item.id, user_id=USER)
    assert "allergic to peanuts" not in talk.recalled("Suggest a snack")


DECISION = "We ruled out DLX for 16x16 boards because of constraint density."


@pytest.mark.parametrize("scripted", [True, False])
def test_a_decision_comes_back_with_its_reason_a_month_later_and_after_consolidation(
    make_memory, monkeypatch, scripted
):
    talk = Talk(make_memory, monkeypatch, scripted=scripted)
    talk.on("2025-01-10").say(DECISION, add(DECISION, DECISION, kind="episode"))
    talk.on("2025-02-10").memory.consolidate(archive_after_days=0)

    assert "because of constraint density" in talk.recalled("Why not use DLX?")


def test_the_reason_is_recalled_even_if_the_model_leaves_it_out_of_the_fact(talk):
    talk.on("2025-01-10").say(DECISION, add("Ruled out DLX for 16x16 boards", DECISION, kind="episode"))

    assert "constraint density" in talk.on("2025-02-10").recalled("Why not use DLX?")


@pytest.mark.parametrize("scripted", [True, False])
def test_a_standing_instruction_loads_in_its_project_whatever_the_query(make_memory, monkeypatch, scripted):
    talk = Talk(make_memory, monkeypatch, scripted=scripted)
    order = "Always use pnpm in this repo"
    talk.say(order, add(order, order, kind="procedure"), project_id="A")

    assert order in talk.recalled("What is 17 x 23?", project_id="A")
    assert "pnpm" not in talk.recalled("Which package manager should I use in this repo?", project_id="B")


def test_the_old_dentist_is_visible_only_as_history(talk):
    old, new = "Dentist is Dr Okoro", "Dentist is Dr Lindqvist"
    talk.on("2025-01-10").say("My dentist is Dr Okoro", add(old, "My dentist is Dr Okoro"), reply="Dr Okoro, noted.")
    talk.on("2025-03-10").say("My dentist is now Dr Lindqvist", update(old, new, "now Dr Lindqvist"))

    now, before = talk.recalled("Who is my dentist?"), talk.recalled("Who was my dentist before?")

    assert "Lindqvist" in now and "Okoro" not in now
    assert all("no longer true" in line for line in before.splitlines() if "Okoro" in line) and "Okoro" in before
    assert history(talk) == [old, new]


@pytest.mark.parametrize(
    "wrong",
    [
        update("Dentist is Dr Okoro", "Dentist is Dr Lindqvist", "I have left Dr Okoro for good"),
        update("F9", "Dentist is Dr Lindqvist", "Dr Lindqvist"),
        update("Dentist is Dr Okoro", "Dentist is Dr Lindqvist", "Dr Lindqvist", firmness="tentative"),
    ],
    ids=["invented quote", "unknown target", "weaker evidence"],
)
def test_a_change_without_good_evidence_leaves_the_fact(talk, wrong):
    talk.say("My dentist is Dr Okoro", add("Dentist is Dr Okoro", "My dentist is Dr Okoro"))
    talk.say("I might try Dr Lindqvist as my dentist", wrong)

    assert talk.facts() == ["Dentist is Dr Okoro"]
    assert "Okoro" in talk.recalled("Who is my dentist?")


def test_only_the_last_of_three_floors_is_current(talk):
    talk.say("My desk is on floor 2", add("Desk is on floor 2", "floor 2"), reply="Floor 2 it is.")
    talk.say("My desk moved to floor 5", update("Desk is on floor 2", "Desk is on floor 5", "floor 5"))
    talk.say("My desk is on floor 9 now", update("Desk is on floor 5", "Desk is on floor 9", "floor 9"))

    recalled = talk.recalled("Which floor is my desk on?").lower()

    assert "floor 9" in recalled and "floor 2" not in recalled and "floor 5" not in recalled
    assert history(talk) == [f"Desk is on floor {floor}" for floor in (2, 5, 9)]


def test_a_reversed_taste_is_one_current_fact(talk):
    talk.say("I enjoy jogging", add("Enjoys jogging", "I enjoy jogging"))
    talk.say("I cannot stand jogging any more", update("Enjoys jogging", "Dislikes jogging", "cannot stand jogging"))

    assert talk.facts() == ["Dislikes jogging"]
    assert "enjoy" not in talk.recalled("How do I feel about jogging?").lower()


def test_a_reversal_that_the_model_only_retires_is_still_recalled(talk):
    talk.say("I enjoy jogging", add("Enjoys jogging", "I enjoy jogging"))
    talk.say("I cannot stand jogging any more", retire("Enjoys jogging", "cannot stand jogging"))

    recalled = talk.recalled("How do I feel about jogging?")

    assert "cannot stand jogging" in recalled and "enjoy" not in recalled.lower()


@pytest.mark.parametrize("scripted", [True, False])
@pytest.mark.parametrize(
    ("first", "second", "question"),
    [
        ("我想学潜水", "我周五晚上吃饺子", "我想学潜水吗？"),
        ("Ines is the head baker at Korn & Co", "Ines also manages the Korn & Co rota", "Who is the head baker?"),
    ],
)
def test_facts_that_can_both_be_true_both_stay(make_memory, monkeypatch, scripted, first, second, question):
    talk = Talk(make_memory, monkeypatch, scripted=scripted)
    talk.say(first, add(first, first))
    talk.say(second, add(second, second))

    assert talk.facts() == [first, second]
    assert first in talk.recalled(question)


def test_a_fact_that_the_model_wrongly_replaced_is_still_in_its_history(talk):
    first, second = "Ines is the head baker at Korn & Co", "Ines also manages the Korn & Co rota"
    talk.say(first, add(first, first))
    talk.say(second, update(first, second, second))

    assert history(talk) == [first, second]


@pytest.mark.parametrize(("at", "dated"), [("2022-06-09", 9), ("2031-01-01", 10), ("not a date", 10)])
def test_yesterday_counts_from_the_day_of_the_message(talk, at, dated):
    talk.on("2022-06-10").say("I adopted a cat yesterday", add("Adopted a cat", "I adopted a cat", at=at))

    [fact] = talk.memory.facts(user_id=USER)

    assert "2022-06-10" in talk.extractor.prompts[0][-1].text
    assert fact.valid_from.date() == date(2022, 6, dated)


def test_with_no_model_yesterday_is_dated_and_a_passing_state_expires(keyless):
    keyless.on("2022-06-10").say("I adopted a cat yesterday. I'm in Rome this week.")
    assert keyless.memory.facts(user_id=USER)[0].valid_from.date() == date(2022, 6, 9)
    assert "Rome" in keyless.recalled("Which city am I in?")

    assert "Rome" not in keyless.on("2022-07-10").recalled("Which city am I in?")
    assert keyless.facts() == ["I adopted a cat yesterday."]


def test_three_floors_within_one_batch_are_one_history_too(talk):
    for floor in (2, 5):
        talk.say(f"My desk is on floor {floor}", flush=False, thread_id="t")
    talk.say(
        "My desk is on floor 9",
        add("Desk is on floor 2", "floor 2", id="N1"),
        update("N1", "Desk is on floor 5", "floor 5"),
        update("N1", "Desk is on floor 9", "floor 9"),
        thread_id="t",
    )

    recalled = talk.recalled("Which floor is my desk on?")

    assert "floor 9" in recalled and "floor 2" not in recalled and "floor 5" not in recalled
    assert history(talk) == [f"Desk is on floor {floor}" for floor in (2, 5, 9)]


def test_talk_that_dwells_on_an_old_taste_goes_with_it_and_other_news_stays(talk):
    taste = "I'm really into bebop these days."
    talk.say(taste, add("Likes bebop", taste), reply="What draws you to it?", thread_id="t")
    talk.say("I love its restless trumpet lines. Anyway, the music shop shuts on Mondays.", thread_id="t")
    talk.say("I've gone off bebop.", retire("Likes bebop", "I've gone off bebop"))

    found = " ".join(hit.text for hit in talk.memory.search("trumpet lines, music shop", user_id=USER, limit=20))

    assert "trumpet" not in found and "shuts on Mondays" in found
