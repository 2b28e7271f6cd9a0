import pytest
from hypothesis import given
from hypothesis import strategies as st

from factkeep.language.text import packed_terms, sentences, terms

AWKWARD = st.text(st.sampled_from("ab I.!?\n\x00。”)1 é猫") | st.characters(exclude_categories=["Cs"]), max_size=60)


def split(text):
    return [text[start:end] for start, end in sentences(text)]


@pytest.mark.parametrize(
    "expected",
    [
        ["I keep bees.", "Do you?", "Yes!"],
        ["Dr. Okoro met J. Smith, e.g. on Friday.", "So did I.", "It cost 3.50 at example.com."],
        ['He said "stop."', "Wait...", "what?!"],
        ["我有一只猫。", "它叫豆腐！"],
    ],
)
def test_sentences_end_at_their_stops_and_not_at_abbreviations(expected):
    assert split(" ".join(expected)) == expected


def test_a_line_break_or_a_blank_ends_a_sentence():
    assert split("1. eggs\n2. flour\x00\x00 and milk") == ["1. eggs", "2. flour", "and milk"]


@given(AWKWARD)
def test_sentences_hold_every_visible_character_once_and_in_order(text):
    found = split(text)
    assert all(sentence and sentence == sentence.strip() for sentence in found)
    assert "".join("".join(found).split()) == "".join(text.replace("\x00", "").split())


@pytest.mark.parametrize(
    ("one", "other"),
    [("The dogs were RUNNING", "dog runs"), ("Café in Łódź", "cafe lodz"), ("Straße", "strasse"), ("ＡＢＣ", "abc")],
)
def test_case_accents_endings_and_small_words_make_no_difference(one, other):
    assert terms(one) == terms(other) != []


@pytest.mark.parametrize(
    ("word", "text"),
    [
        ("豆腐", "我的猫叫豆腐，今年三岁"),
        ("猫", "我的猫叫豆腐"),
        ("ラーメン", "昨日はラーメンを食べました"),
        ("학교", "나는 학교에 간다"),
        ("แมว", "ฉันมีแมวสองตัว"),
        ("किताब", "मेरी किताब यहाँ है"),
        ("iPhone", "我买了iPhone手机"),
    ],
)
def test_a_word_is_found_inside_text_of_any_script(word, text):
    assert set(terms(word)) and set(terms(word)) <= set(terms(text))


def test_marks_that_spell_another_word_are_kept():
    assert terms("がき") != terms("かき")
    assert terms("दिन") != terms("दान")


def test_an_identifier_gives_its_parts_and_itself():
    assert terms("See INV-2041.") == ["see", "inv", "2041", "inv-2041"]


def test_the_stored_form_of_terms_is_their_crc32_in_little_endian():
    assert packed_terms("The cats") == bytes.fromhex("a8435e9e")


@given(AWKWARD)
def test_any_text_packs_to_four_bytes_a_term(text):
    assert len(packed_terms(text)) == 4 * len(terms(text))


@pytest.mark.parametrize("unit", [".", "a-", " ", "Dr. ", "猫", ".x"])
def test_a_very_long_run_of_one_pattern_is_analysed(unit):
    text = unit * (300_000 // len(unit)) + " end"
    assert split(text)[-1].endswith("end")
    assert terms(text)[-1] == "end"
