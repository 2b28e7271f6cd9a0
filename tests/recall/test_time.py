from datetime import UTC, date, datetime, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from factkeep.language.english.dates import find_dates
from tests.extractors import Proposing, adding, changing

FRIDAY = datetime(2025, 6, 13, 15, tzinfo=UTC)


def texts(hits):
    return [hit.text for hit in hits]


@pytest.mark.parametrize(
    ("words", "first", "last"),
    [
        ("yesterday", "2025-06-12", "2025-06-12"),
        ("the day before yesterday", "2025-06-11", "2025-06-11"),
        ("last Tuesday", "2025-06-10", "2025-06-10"),
        ("last Friday", "2025-06-06", "2025-06-06"),
        ("what did I do on Monday", "2025-06-09", "2025-06-09"),
        ("last weekend", "2025-06-07", "2025-06-08"),
        ("last week", "2025-06-02", "2025-06-08"),
        ("last month", "2025-05-01", "2025-05-31"),
        ("this year", "2025-01-01", "2025-12-31"),
        ("5 days ago", "2025-06-08", "2025-06-08"),
        ("two weeks ago", "2025-05-27", "2025-06-02"),
        ("in the past three days", "2025-06-10", "2025-06-13"),
        ("in March", "2025-03-01", "2025-03-31"),
        ("in December", "2024-12-01", "2024-12-31"),
        ("last June", "2024-06-01", "2024-06-30"),
        ("Feb 29th", "2024-02-29", "2024-02-29"),
        ("on 8 May, 2023", "2023-05-08", "2023-05-08"),
        ("May 2023", "2023-05-01", "2023-05-31"),
        ("in 2021", "2021-01-01", "2021-12-31"),
        ("since April", "2025-04-01", "2025-06-13"),
        ("between March 3 and April 5", "2025-03-03", "2025-04-05"),
        ("from January to March", "2025-01-01", "2025-03-31"),
        ("am 2023-05-08", "2023-05-08", "2023-05-08"),
        ("我在2023年5月8日说了什么", "2023-05-08", "2023-05-08"),
    ],
)
def test_a_date_is_read_as_the_days_that_it_means(words, first, last):
    assert find_dates(words, FRIDAY.date())[0].days[0] == (date.fromisoformat(first), date.fromisoformat(last))


@pytest.mark.parametrize(
    "words", ["May I march on?", "31 April", "2023-13-45", "I scored 2048", "What do I do on Monday?"]
)
def test_words_that_only_look_like_a_date_are_not_one(words):
    assert find_dates(words, FRIDAY.date()) == []


PIECES = ["in", "since", "to", "last", "999", "0", "31", "years", "ago", "May", "feb", "2099", "week", "on", "1/", "月"]


@given(st.lists(st.sampled_from(PIECES), max_size=7).map(" ".join), st.dates())
def test_any_words_on_any_day_give_days_in_order(words, today):
    assert all(days.first <= days.last for mention in find_dates(words, today) for days in mention.days)


@pytest.fixture
def diary(open_memory):
    memory = open_memory()
    for back in range(30):
        day = FRIDAY - timedelta(back)
        said = [f"I saw a heron on day {day.day}", f"Last Tuesday I told you about lunch {back}"]
        memory.add(said, user_id="u", thread_id=f"t{back}", at=day)
    return memory


def test_what_did_i_tell_you_last_tuesday_gives_that_days_messages(diary):
    question = "What did I tell you last Tuesday?"
    assert [hit.at.day for hit in diary.search(question, user_id="u", now=FRIDAY)] == [10, 10]
    assert [hit.at.day for hit in diary.context(question, user_id="u", now=FRIDAY).hits] == [10, 10]


@pytest.mark.parametrize(
    "question", ["What did I do on Tuesday?", "Tell me where I was on 10 June", "What happened 3 days ago?"]
)
def test_what_happened_on_a_day_is_found_though_it_was_told_on_another(open_memory, question):
    memory = open_memory()
    memory.add("I bought a kayak.", user_id="u", at=FRIDAY - timedelta(40))
    memory.add("I went to the zoo on Tuesday.", user_id="u", at=FRIDAY - timedelta(1))
    assert [hit.text for hit in memory.search(question, user_id="u", now=FRIDAY)] == ["I went to the zoo on Tuesday."]
    assert not memory.search("What did I say on Tuesday?", user_id="u", now=FRIDAY)


def test_a_date_picks_among_matches_of_a_subject(diary):
    assert diary.search("the heron I saw yesterday", user_id="u", now=FRIDAY)[0].text == "I saw a heron on day 12"


def test_days_are_those_of_the_askers_time_zone(diary):
    tonga = FRIDAY.astimezone(timezone(timedelta(hours=13)))
    assert {hit.at.day for hit in diary.search("What did I say on 11 June?", user_id="u", now=tonga)} == {10}


def test_a_message_is_found_by_a_day_that_it_mentions(open_memory):
    memory = open_memory()
    memory.add("I went to the zoo last Tuesday", user_id="u", at=FRIDAY)
    memory.add("I went to the zoo last Monday", user_id="u", at=FRIDAY)
    assert "Tuesday" in memory.search("the zoo on 10 June 2025", user_id="u")[0].text


@pytest.fixture
def moved(open_memory):
    memory = open_memory(extractor=Proposing(adding("Lives in Leeds")))
    memory.add("I live in Leeds", user_id="u", at=datetime(2021, 1, 5, 12, tzinfo=UTC))
    memory.flush()
    memory.extractor.rule = changing("update", "Lives in Leeds", "Lives in Porto")
    memory.add("I now live in Porto", user_id="u", at=datetime(2024, 3, 5, 12, tzinfo=UTC))
    memory.flush()
    return memory


@pytest.mark.parametrize("query", ["Where do I live?", "Leeds", "What can I use to live better before winter?"])
def test_a_superseded_statement_is_not_offered_as_a_fact_or_as_a_message(moved, query):
    assert "Leeds" not in str(texts(moved.search(query, user_id="u", now="2022-01-01")))
    assert "Leeds" not in moved.context(query, user_id="u").text


@pytest.mark.parametrize("query", ["Where did I live before?", "Where did I use to live?", "Where did I live in 2022?"])
def test_a_question_about_the_past_gets_the_old_value_marked_as_old(moved, query):
    context = moved.context(query, user_id="u")
    assert '2021-01-05 Tue fact (old, no longer true since 2024-03-05): "Lives in Leeds"' in context.text


def test_as_of_sees_what_was_true_and_had_been_said_by_then(moved):
    assert texts(moved.search("Where do I live?", user_id="u", as_of="2023-01-01")) == ["Lives in Leeds"]
    assert moved.search("Where do I live?", user_id="u", as_of="2020-01-01") == []


def test_a_temporary_fact_shows_its_end_and_then_stops_showing(open_memory):
    end = datetime.now(UTC) + timedelta(7)
    memory = open_memory(extractor=Proposing(adding("Is staying in Rome", expires=end)))
    memory.add("I'm staying in Rome this week", user_id="u")
    memory.flush()
    assert f"true until {end.date()}" in memory.context("Where am I staying?", user_id="u").text
    later = memory.search("Where am I staying?", user_id="u", now=end + timedelta(1))
    assert "fact" not in [hit.kind for hit in later]


def test_two_conflicting_statements_both_show_with_dates_in_order(open_memory):
    memory = open_memory()
    memory.remember("My desk is on floor 9", user_id="u", at="2025-05-01")
    memory.remember("My desk is on floor 2", user_id="u", at="2025-01-01")
    assert memory.context("Which floor is my desk on?", user_id="u").recalled.splitlines()[2:-1] == [
        '2025-01-01 Wed fact: "My desk is on floor 2"',
        '2025-05-01 Thu fact: "My desk is on floor 9"',
    ]
