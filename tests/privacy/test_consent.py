import pytest

from factkeep import InvalidInputError, NotAllowedError
from tests.extractors import adding, every_statement
from tests.scan import files_holding


def test_ask_always_recalls_nothing_until_it_is_approved(ana):
    ana.memory.consent.set("ask_always", user_id="ana")
    ana.memory.add("I keep bees.", user_id="ana", thread_id="t")
    assert "bees" not in ana.recalls("bees")
    ana.says([("assistant", "Bees are great.")], every_statement)
    assert "ees" not in ana.recalls("bees")
    (item,) = ana.pending
    assert item.fact is None
    ana.memory.review.approve(item.id, user_id="ana")
    assert ana.facts() == ["I keep bees."]
    assert "I keep bees" in ana.recalls("bees")


def test_an_edited_memory_is_stored_in_the_new_words_alone(ana):
    ana.memory.consent.set("ask_always", user_id="ana")
    ana.says("I live at 4 Quince Lane in Leeds.", every_statement)
    ana.memory.review.approve(ana.pending[0].id, text="Lives in Leeds", user_id="ana")
    assert (ana.facts(), files_holding(ana.memory, "Quince")) == (["Lives in Leeds"], [])


def test_a_rejected_memory_is_gone_and_is_not_proposed_again(ana):
    ana.memory.consent.set("ask_sensitive", user_id="ana")
    ana.says("I have asthma.", adding("Has asthma"), reply="Sorry about the asthma.")
    ana.memory.review.reject(ana.pending[0].id, user_id="ana")
    assert files_holding(ana.memory, "asthma") == []
    ana.says("As I said, I have asthma.", adding("Has asthma"))
    assert (ana.pending, ana.facts()) == ([], [])
    assert "asthma" not in ana.recalls("asthma")


def test_ask_sensitive_holds_back_only_what_is_sensitive(ana):
    def both(batch):
        return adding("Keeps bees", "I keep bees")(batch) + adding("Has gout", "gout", category="health")(batch)

    ana.memory.consent.set("ask_sensitive", user_id="ana")
    ana.says("I keep bees. My gout is back. I was diagnosed last May.", both, reply="That toe must hurt.")
    assert (ana.facts(), [item.proposed.text for item in ana.pending]) == (["Keeps bees"], ["Has gout"])
    recalled = ana.recalls("bees gout diagnosed toe")
    assert "bees" in recalled
    assert not any(word in recalled for word in ("gout", "diagnosed", "toe"))


def test_off_stores_nothing(ana):
    ana.memory.consent.set("off", user_id="ana")
    assert ana.says("I keep bees.", every_statement) == []
    with pytest.raises(NotAllowedError, match="memory off"):
        ana.memory.remember("Keeps bees", user_id="ana")
    assert files_holding(ana.memory, "bees") == []
    assert ana.memory.consent.get(user_id="bo") == "automatic"
    with pytest.raises(InvalidInputError, match="ask_always"):
        ana.memory.consent.set("never", user_id="ana")


def test_a_private_thread_leaves_nothing_from_before_or_after(ana):
    ana.says("I keep bees.", every_statement, thread_id="secret")
    ana.memory.consent.make_private("secret", user_id="ana")
    ana.says("I keep ferrets.", every_statement, thread_id="secret")
    ana.says("I keep hens.", every_statement, thread_id="open")
    assert (ana.facts(), files_holding(ana.memory, "bees", "ferrets")) == (["I keep hens."], [])


@pytest.mark.parametrize(
    ("words", "kept"),
    [
        ("Don't remember this, but I'm job hunting.", False),
        ("I'm job hunting. Please don’t save that.", False),
        ("Off the record: I'm job hunting.", False),
        ("I'm job hunting, though I don't remember this recruiter.", True),
        ("Pls dont remember this but I'm job hunting", False),
        ("I'm job hunting, please don't keep this in memory", False),
        ("I'm job hunting. Draft a letter but don't save it.", True),
        ("Forget what I said about Leeds. I'm job hunting.", True),
        ("Forget what I said about job hunting.", False),
        ("I don't remember that. I'm job hunting.", True),
    ],
)
def test_a_message_that_asks_not_to_be_remembered_is_not_and_nor_is_its_reply(ana, words, kept):
    ana.says(words, every_statement)
    ana.says([("assistant", "Good luck with the hunting.")])
    assert bool(files_holding(ana.memory, "hunting")) == kept


def test_erasing_a_user_does_not_turn_their_memory_back_on(ana):
    ana.memory.consent.set("off", user_id="ana")
    ana.memory.erase(user_id="ana")
    assert ana.memory.consent.get(user_id="ana") == "off"


def test_an_allergy_that_is_approved_in_new_words_is_pinned(ana):
    ana.memory.consent.set("ask_always", user_id="ana")
    ana.says("Nuts and I do not get on.", every_statement)
    assert ana.memory.review.approve(ana.pending[0].id, text="Is allergic to nuts", user_id="ana").pinned


def test_deciding_or_forgetting_one_thing_leaves_the_others_in_the_queue(ana):
    def three(batch):
        return adding("Keeps bees", "I keep bees")(batch) + adding("Has gout")(batch) + adding("Has asthma")(batch)

    ana.memory.consent.set("ask_always", user_id="ana")
    ana.says("I keep bees. I have gout and asthma.", three)
    bees, gout, _ = ana.pending
    ana.memory.forget(ana.memory.review.approve(bees.id, user_id="ana").id, user_id="ana")
    ana.memory.review.reject(gout.id, user_id="ana")
    assert [item.proposed.text for item in ana.pending] == ["Has asthma"]


def test_a_later_reply_does_not_bring_back_what_was_rejected(ana):
    ana.memory.consent.set("ask_always", user_id="ana")
    ana.says("I have gout.", adding("Has gout"))
    ana.memory.review.reject(ana.pending[0].id, user_id="ana")
    ana.says("What should I eat?", reply="With gout, skip the offal.")
    assert files_holding(ana.memory, "gout") == []
