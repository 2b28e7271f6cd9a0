import pytest

from tests.extractors import adding, every_statement
from tests.scan import files_holding

COUSIN = "My cousin Zephyrine lives in Graz."


def under_one_id(text):
    return [{"role": "user", "id": "m1", "content": text}]


@pytest.mark.parametrize("whole", [False, True], ids=["a fact", "the message"])
@pytest.mark.parametrize("transcript", ["kept", "deleted", None])
def test_an_edit_brings_back_nothing_that_was_forgotten_and_keeps_what_is_new(ana, whole, transcript):
    thread_id = transcript and "t"
    (said,) = ana.says(under_one_id(f"{COUSIN} I keep bees."), adding("Has a cousin", COUSIN), thread_id=thread_id)
    ana.memory.forget(said if whole else ana.id_of("Has a cousin"), user_id="ana")
    if transcript == "deleted":
        ana.memory.delete_thread("t", user_id="ana")
    for _ in range(2):
        edit = under_one_id("Hello! Well, my cousin zephyrine lives in Graz, Austria. I play the oboe.")
        ana.says(edit, every_statement, thread_id=thread_id)
    assert files_holding(ana.memory, "ephyrine", "Graz") == []
    assert "I play the oboe" in ana.recalls("oboe")


def test_an_edit_keeps_the_quote_of_a_fact_that_shares_the_forgotten_sentence(ana):
    def both(batch):
        return adding("Is vegetarian", "I'm vegetarian")(batch) + adding("Hates olives", "hate olives")(batch)

    ana.says(under_one_id("I'm vegetarian and hate olives."), both)
    ana.memory.forget(ana.id_of("Is vegetarian"), user_id="ana")
    ana.says(under_one_id("So: I'm a strict vegetarian and hate olives."))
    assert (ana.facts(), files_holding(ana.memory, "vegetarian")) == (["Hates olives"], [])


def test_an_edit_down_to_the_forgotten_words_leaves_nothing(ana):
    ana.says(under_one_id(f"{COUSIN} I keep bees."), adding("Has a cousin", COUSIN))
    ana.memory.forget(ana.id_of("Has a cousin"), user_id="ana")
    ana.says(under_one_id(COUSIN), every_statement)
    status = ana.memory.status()
    assert (status.facts, status.messages, status.queued) == (0, 0, 0)
