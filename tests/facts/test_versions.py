from datetime import UTC, datetime, timedelta
from itertools import permutations

from factkeep import Proposal, Quote
from tests.extractors import adding, changing

JANUARY, FEBRUARY, MARCH = (datetime(2025, month, 10, tzinfo=UTC) for month in (1, 2, 3))


def test_versions_land_in_date_order_however_they_arrive(ana):
    floors = {JANUARY: "floor 2", FEBRUARY: "floor 5", MARCH: "floor 9"}
    for user, order in enumerate(permutations(floors)):
        fact = ana.memory.remember(floors[order[0]], at=order[0], user_id=str(user))
        for at in order[1:]:
            ana.memory.update(fact.id, floors[at], at=at, user_id=str(user))
        history = ana.memory.history(fact.id, user_id=str(user))
        assert [(r.text, r.valid_to) for r in history] == [("floor 2", FEBRUARY), ("floor 5", MARCH), ("floor 9", None)]
        assert [fact.text for fact in ana.memory.facts(user_id=str(user), as_of="2025-02-10")] == ["floor 5"]


def test_known_at_gives_what_was_believed_before_a_late_correction(ana):
    fact = ana.memory.remember("Uses Postgres", at=JANUARY, user_id="ana")
    ana.memory.update(fact.id, "Uses CockroachDB", at=FEBRUARY, user_id="ana")
    assert ana.facts(as_of=MARCH) == ["Uses CockroachDB"]
    assert ana.facts(as_of=MARCH, known_at=fact.created_at) == ["Uses Postgres"]
    assert ana.facts(known_at=MARCH) == []


def test_a_change_that_is_told_later_wins_even_if_it_is_dated_earlier(ana):
    ana.says("I live in Leeds.", adding("Lives in Leeds"), at=FEBRUARY)
    ana.says("I moved to York in January.", changing("update", "Lives in Leeds", "Lives in York", at=JANUARY), at=MARCH)
    assert ana.facts() == ["Lives in York"]


def test_a_passing_state_expires(ana):
    ana.says("I'm in Rome this week.", adding("Is in Rome", expires=JANUARY + timedelta(days=7)), at=JANUARY)
    assert (ana.facts(as_of=JANUARY + timedelta(days=2)), ana.facts()) == (["Is in Rome"], [])


def test_a_superseded_statement_does_not_come_back_through_its_message_or_an_echo(ana):
    ana.says(
        "My dentist is Dr Okoro. I also keep bees.",
        adding("Dentist is Dr Okoro", "My dentist is Dr Okoro"),
        reply="Okoro, noted. Bees are a fine hobby.",
    )
    ana.says("Any tips?", reply="Floss daily. Ask Dr Okoro about it.")
    ana.says("My dentist is now Dr Lindqvist.", changing("update", "Dentist is Dr Okoro", "Dentist is Dr Lindqvist"))
    recalled = ana.recalls("dentist Okoro bees floss")
    assert "Okoro" not in recalled
    assert all(kept in recalled for kept in ("Lindqvist", "I also keep bees", "Floss daily"))
    old, _ = ana.memory.history(ana.id_of("Dentist is Dr Lindqvist"), user_id="ana")
    assert old.evidence[0].quote == "My dentist is Dr Okoro"


def test_a_reply_that_is_saved_after_the_change_does_not_bring_the_old_value_back(ana):
    ana.says("My dentist is Dr Okoro.", adding("Dentist is Dr Okoro"))
    ana.memory.update(ana.id_of("Dentist is Dr Okoro"), "Dentist is Dr Lindqvist", user_id="ana")
    ana.says([("assistant", "Okoro it is.")])
    assert "Okoro" not in ana.recalls("Okoro")


def test_editing_a_message_retires_only_the_facts_that_lost_their_quote(ana):
    def both(batch):
        return adding("Keeps bees", "I keep bees")(batch) + adding("Lives in Leeds", "I live in Leeds")(batch)

    ana.says([{"role": "user", "id": "m1", "content": "I live in Leeds. I keep bees."}], both)
    ana.says([{"role": "user", "id": "m1", "content": "Sorry, typo. I live in York. I keep bees."}])
    assert ana.facts() == ["Keeps bees"]
    assert ana.memory.history(ana.id_of("Keeps bees"), user_id="ana")[0].evidence[0].quote == "I keep bees"
    assert "Leeds" not in ana.recalls("Leeds")


def test_a_backdated_update_replaces_a_fact_that_was_given_no_date(ana):
    fact = ana.memory.remember("Lives in Leeds", user_id="ana")
    ana.memory.update(fact.id, "Lives in Porto", at=MARCH, user_id="ana")
    assert ana.facts() == ana.facts(as_of=MARCH) == ["Lives in Porto"]
    assert [revision.text for revision in ana.memory.history(fact.id, user_id="ana")] == [
        "Lives in Leeds",
        "Lives in Porto",
    ]


def test_repeats_in_one_batch_are_all_evidence_and_a_change_between_them_still_counts(ana):
    def proposals(batch):
        first, second, third, fourth = ((Quote(message.key),) for message in batch.messages)
        repeat = Proposal("add", "Lives in Leeds", second)
        moved = Proposal("update", "Lives in York", third, follows=repeat)
        return [Proposal("add", "Lives in Leeds", first), repeat, moved, Proposal("add", "Lives in Leeds", fourth)]

    ana.says([("user", f"I live in {town}.") for town in ("Leeds", "Leeds", "York", "Leeds")], proposals)
    old, _ = ana.memory.history(ana.id_of("Lives in York"), user_id="ana")
    assert (len(old.evidence), ana.facts(), ana.memory.status().refused) == (2, ["Lives in York", "Lives in Leeds"], 0)


def test_a_fact_that_has_ended_is_not_true_again_for_being_shared(ana):
    ana.says("I'm in Rome this week.", adding("Is in Rome", expires=FEBRUARY), at=JANUARY)
    ana.memory.spaces.create("team", user_id="ana")
    ana.memory.spaces.share(ana.memory.facts(user_id="ana", as_of=JANUARY)[0].id, "team", user_id="ana")
    assert (ana.facts(space="team", as_of=JANUARY), ana.facts(space="team")) == (["Is in Rome"], [])
