import pytest

from factkeep.testing import ScriptedChatModel
from tests.extraction.batches import batch, reply


@pytest.fixture
def calls(opened):
    return lambda *said, **options: opened("llm", ScriptedChatModel(reply())).extract(batch(*said, **options)).calls


@pytest.mark.parametrize(
    "text",
    [
        "ok thanks",
        "Hi there! How's your day going?",
        "That makes sense. Thanks!",
        "Good morning, how are you?",
        "What is 17 x 23?",
        "👍",
    ],
)
def test_small_talk_costs_no_call(calls, text):
    assert calls(text, ("assistant", "Anything else?"), "no thanks") == 0


@pytest.mark.parametrize(
    "text",
    [
        "Thanks! I'm vegan.",
        "I'm Will",
        "Stand-up is at 9",
        "What can I cook without an oven?",
        "Who knew, Ines got the job?",
        "Can you always answer in French?",
        "谢谢",
        "Hola",
        "Wie geht es dem Hund von Ana?",
    ],
)
def test_whatever_may_hold_a_fact_and_any_other_language_goes_to_the_model(calls, text):
    assert calls(text) == 1


@pytest.mark.parametrize("answer", ["Yes", "no", "I got it!", "I do, thanks", "👍"])
def test_a_short_answer_to_a_real_question_goes_to_the_model(calls, answer):
    assert calls(answer, earlier=[("assistant", "Do you still have the job at Arden Labs?")]) == 1


@pytest.mark.parametrize("thanks", ["Thanks, bye", "ok thanks"])
def test_thanks_do_not_answer_a_question(calls, thanks):
    assert calls(thanks, earlier=[("assistant", "Shall I list more ferries?")]) == 0
