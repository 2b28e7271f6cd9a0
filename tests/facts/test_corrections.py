"""A fact is put right by hand: it changed, it was always wrong, or it is no longer true."""

from datetime import UTC, datetime, timedelta

import pytest
from typer.testing import CliRunner

from factkeep import ConflictError, InvalidInputError
from factkeep.cli import app
from tests.extractors import adding, changing

ANA = {"user_id": "ana"}
NEXT_WEEK = datetime.now(UTC) + timedelta(days=7)


def test_words_that_were_always_wrong_are_true_at_no_time_and_are_not_recalled(ana):
    wrong, right = "Birthday is 3 March", "Birthday is 13 March"
    ana.says("My birthday is 3 March.", adding(wrong), at="2020-01-01")
    ana.says("As I said, my birthday is 3 March.", at="2021-01-01")
    id = ana.id_of(wrong)
    ana.memory.update(id, wrong, pinned=True, **ANA)
    fact = ana.memory.correct(id, right, **ANA)

    assert (fact.id, fact.valid_from.year, fact.pinned) == (id, 2020, True)
    assert ana.facts() == ana.facts(as_of="2022-01-01") == [right]
    assert " 3 March" not in ana.recalls("What was my birthday before?")
    assert [revision.text for revision in ana.memory.history(id, **ANA)] == [wrong, wrong, right]
    assert ana.memory.correct(id, right, **ANA) == fact


def test_a_correction_leaves_the_earlier_history_and_the_end_alone(ana):
    id = ana.memory.remember("Lives in Leeds", at="2019-01-01", **ANA).id
    ana.memory.update(id, "Lives in Prato", at="2021-01-01", **ANA)
    ana.memory.retire(id, at="2023-01-01", **ANA)
    ana.memory.correct(id, "Lives in Porto", **ANA)
    assert [ana.facts(as_of=f"{year}-06-01") for year in (2020, 2022, 2024)] == [
        ["Lives in Leeds"],
        ["Lives in Porto"],
        [],
    ]


def test_a_retired_fact_stays_true_of_the_past_and_can_come_back(ana):
    ana.says("I live in Leeds.", adding("Lives in Leeds"), at="2020-01-01")
    before = ana.memory.facts(**ANA)[0]
    ended = ana.memory.retire(before.id, at="2023-05-01", revision=before.revision, **ANA)
    assert ended.valid_to.year == 2023
    assert (ana.facts(), ana.facts(as_of="2022-01-01")) == ([], ["Lives in Leeds"])
    assert "Leeds" not in ana.recalls("Where do I live?")
    assert ana.memory.retire(before.id, **ANA) == ended == ana.memory.fact(before.id, **ANA)

    with pytest.raises(ConflictError):
        ana.memory.update(before.id, "Lives in north Leeds", revision=before.revision, **ANA)
    ana.memory.update(before.id, "Lives in Leeds", revision=ended.revision, **ANA)
    assert ana.facts() == ["Lives in Leeds"]


def test_a_fact_ends_before_its_start_only_if_it_was_given_no_date(ana):
    dated, undated = ana.memory.remember("Rows", at="2020-01-01", **ANA), ana.memory.remember("Swims", **ANA)
    with pytest.raises(InvalidInputError, match="2020-01-01"):
        ana.memory.retire(dated.id, at="2019-01-01", **ANA)
    assert ana.memory.retire(undated.id, at="2019-01-01", **ANA).valid_to.year == 2019
    assert ana.facts() == ["Rows"]


def test_a_fact_that_starts_later_is_not_brought_forward_by_an_edit_and_can_be_called_off(ana):
    id = ana.memory.remember("Works in Oslo", at="2090-01-01", **ANA).id
    ana.memory.update(id, "Works in Bergen", **ANA)
    assert (ana.facts(), ana.facts(as_of="2091-01-01")) == ([], ["Works in Bergen"])
    assert ana.memory.fact(id, **ANA).text == "Works in Bergen"
    ana.memory.retire(id, **ANA)
    assert ana.facts(as_of="2091-01-01") == []


@pytest.mark.parametrize("verb", ["update", "correct", "retire"])
def test_putting_a_fact_right_settles_the_doubt_about_it(ana, verb):
    ana.says("I live in Leeds.", adding("Lives in Leeds"))
    ana.says("I might be in York.", changing("update", "Lives in Leeds", "Lives in York", firmness="tentative"))
    assert ana.pending
    getattr(ana.memory, verb)(ana.id_of("Lives in Leeds"), *["Lives in Hull"] * (verb != "retire"), **ANA)
    assert not ana.pending


def test_newest_first_goes_by_when_a_fact_became_true(ana):
    for year in (2021, 2023, 2019):
        ana.memory.remember(f"Ran in {year}", at=f"{year}-01-01", category="sport", **ANA)
    expected = ["Ran in 2023", "Ran in 2021", "Ran in 2019"]
    assert ana.facts(newest_first=True) == ana.facts(newest_first=True, category="sport") == expected


@pytest.mark.parametrize(("text", "facts"), [(None, []), ("lives in Leeds.", []), ("Lives in York", ["Lives in York"])])
def test_an_approved_end_is_carried_out_unless_other_words_take_its_place(ana, text, facts):
    ana.says("I live in Leeds.", adding("Lives in Leeds"))
    ana.says("I may have left Leeds.", changing("retire", "Lives in Leeds", firmness="tentative"))
    ana.memory.review.approve(ana.pending[0].id, text=text, **ANA)
    assert ana.facts() == facts


@pytest.mark.parametrize(
    ("options", "ends"),
    [
        ({}, NEXT_WEEK),
        ({"text": "Is visiting Milan"}, None),
        ({"text": "Has a flat and a job there now"}, None),
        ({"until": False}, None),
        ({"text": "Is visiting Milan", "until": NEXT_WEEK}, NEXT_WEEK),
    ],
)
def test_a_proposal_shows_its_end_date_and_keeps_it_only_where_it_is_meant(ana, options, ends):
    ana.memory.consent.set("ask_always", **ANA)
    ana.says("I am visiting Rome.", adding("Is visiting Rome", expires=NEXT_WEEK))
    [item] = ana.pending
    assert item.proposed.valid_to == NEXT_WEEK
    with pytest.raises(InvalidInputError, match="cannot end before"):
        ana.memory.review.approve(item.id, until="2001-01-01", **ANA)
    assert ana.memory.review.approve(item.id, **options, **ANA).valid_to == ends


def test_an_approval_takes_over_from_an_edit_that_was_made_while_it_waited(ana):
    id = ana.memory.remember("Lives in Leeds", **ANA).id
    ana.memory.consent.set("ask_always", **ANA)
    ana.says("I moved to York.", changing("update", "Lives in Leeds", "Lives in York"))
    ana.memory.update(id, "Lives in north Leeds", **ANA)
    ana.memory.review.approve(ana.pending[0].id, **ANA)
    assert ana.facts() == ["Lives in York"]


@pytest.mark.parametrize("text", ["Keeps wasps", "Keeps willows", "Keeps islands", "Handles hives", "Give bees sugar"])
def test_an_edit_makes_no_entity_of_a_first_word(ana, text):
    ana.memory.update(ana.memory.remember("Keeps bees", **ANA).id, text, **ANA)
    assert ana.memory.entities.list(**ANA) == []


def test_a_respelled_name_leaves_no_entity_behind(ana):
    fact = ana.memory.correct(ana.memory.remember("Knows Ana Ferreiras", **ANA).id, "Knows Ana Ferreira", **ANA)
    assert [entity.name for entity in fact.entities] == ["Ana Ferreira"]


def test_the_command_line_corrects_and_retires(memory, monkeypatch):
    monkeypatch.setenv("FACTKEEP_DATA_DIR", str(memory.settings.data_dir))
    id = memory.remember("Lives in Leads", at="2020-01-01", **ANA).id
    for command in (["correct", id, "Lives in Leeds"], ["retire", id, "--at", "2023-01-01"]):
        assert CliRunner().invoke(app, [*command, "--user", "ana"]).exit_code == 0
    assert memory.facts(**ANA) == []
    assert [fact.text for fact in memory.facts(as_of="2021-01-01", **ANA)] == ["Lives in Leeds"]
