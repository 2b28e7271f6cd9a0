import pytest

from factkeep.domain.items import Entity
from factkeep.language.names import entities_in


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("Bruno's favourite toy is a red ball.", ["Bruno"]),
        ("Roman is my accountant", ["Roman"]),
        ("Pavel coaches the Otters", ["Pavel", "Otters"]),
        ("The Otters are coached by Pavel", ["Otters", "Pavel"]),
        ("Ines is the head baker at Korn & Co", ["Ines", "Korn & Co"]),
        ("My dentist is Dr. Wilhelmina Achterberg.", ["Dr. Wilhelmina Achterberg"]),
        ("Locker 21 holds the skis. Locker 22 holds the tent.", ["Locker 21", "Locker 22"]),
        ("I'm at the University of Graz with Émile O'Neill", ["University of Graz", "Émile O'Neill"]),
        ("We moved to CockroachDB, C++ and an iPhone on Monday in March", ["CockroachDB", "C++", "iPhone"]),
        ("Visited Oman with Ana, and loved Oman", ["Oman", "Ana"]),
        ("Sister Ines lives in Porto", ["Ines", "Porto"]),
        ("User likes Rust", ["Rust"]),
        ("Keeps bees", []),
        ("Is allergic to nuts. I'm sure. I'LL say so.", []),
        ("Running is fun. Write it down.", []),
        ("我的猫叫豆腐", []),
        ("", []),
    ],
)
def test_names_are_found_and_first_words_are_not_taken_for_names(text, names):
    assert [entity.name for entity in entities_in(text)] == names


@pytest.mark.parametrize(
    ("text", "name", "alias"),
    [
        ("MRV (Minimum Remaining Values) picks the cell", "MRV", "Minimum Remaining Values"),
        ("We use Minimum Remaining Values (MRV).", "Minimum Remaining Values", "MRV"),
        ("we use minimum remaining values (MRV)", "minimum remaining values", "MRV"),
        ("we run Kubernetes (K8s)", "Kubernetes", "K8s"),
        ("Wilhelmina (Mina) called", "Wilhelmina", "Mina"),
        ("ask Robert (aka Bob)", "Robert", "Bob"),
    ],
)
def test_a_short_form_in_brackets_is_an_alias(text, name, alias):
    assert entities_in(text) == (Entity(name, aliases=(alias,)),)


def test_a_remark_in_brackets_does_not_join_two_names():
    found = entities_in("I saw Paris (France) and Lyon (France)")
    assert found == (Entity("Paris"), Entity("France"), Entity("Lyon"))


@pytest.mark.parametrize("unit", ["Aa ", "A (", "Aa-", "of ", "Ab. "])
def test_the_longest_text_gives_a_few_short_names(unit):
    found = entities_in(unit * (300_000 // len(unit)))
    assert len(found) <= 32
    assert all(len(entity.name) <= 80 for entity in found)
