"""What the user really says gets in, though the extractor has also read other people's text."""

import pytest

from factkeep.domain.items import Entity
from tests.extractors import adding, changing, every_statement

PAGE = [("tool", "A page."), ("assistant", "The page says that Mallory sells houses in Leeds.")]


def by(name, text):
    return {"role": "user", "name": name, "content": text}


@pytest.mark.parametrize(
    ("said", "fact"),
    [
        ("My sister Ines just moved to Porto.", "Sister Ines lives in Porto"),
        ("I adopted a cat yesterday.", "Adopted a cat on 2025-03-04"),
        ("Reach me at ana@example.com.", "E-mail is ana@example.com"),
        ("No prawns, I'm allergic.", "Is allergic to prawns"),
    ],
)
def test_a_paraphrase_of_the_user_is_kept(ana, said, fact):
    ana.says([*PAGE, ("user", said)], adding(fact))
    assert ana.facts() == [fact]


def test_the_user_can_change_a_fact_that_the_page_mentions(ana):
    ana.says("I live in Leeds.", adding("Lives in Leeds"))
    ana.says([*PAGE, ("user", "I moved to York.")], changing("update", "Lives in Leeds", "Lives in York"))
    assert ana.facts() == ["Lives in York"]


def test_an_alias_from_a_page_is_left_out(ana):
    rule = adding("Dentist is Okoro", entities=(Entity("Okoro", None, ("Mallory",)),))
    ana.says([*PAGE, ("user", "My dentist is Okoro.")], rule)
    assert [(fact.text, fact.entities) for fact in ana.memory.facts(user_id="ana")] == [("Dentist is Okoro", ())]


def test_each_speaker_keeps_their_own_facts(ana):
    ana.says([by("Ana", "I keep bees, Teo."), by("Teo", "I keep ferrets, Ana.")], every_statement)
    assert [fact.author for fact in ana.memory.facts(user_id="ana")] == ["Ana", "Teo"]


@pytest.mark.parametrize(
    ("names", "kind"),
    [
        (["Ana"], "procedure"),
        (["Teo", "User"], "procedure"),
        (["Mallory"], "procedure"),
        (["Ana", "Mallory"], "semantic"),
    ],
)
def test_only_the_user_or_a_threads_only_voice_gives_an_instruction(ana, names, kind):
    said = [*(by(name, "Hello.") for name in names), by(names[-1], "Always rhyme.")]
    ana.says(said, adding("Always rhyme.", kind="procedure"))
    assert [fact.kind for fact in ana.memory.facts(user_id="ana")] == [kind]
