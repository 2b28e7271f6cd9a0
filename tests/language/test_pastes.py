import pytest
from hypothesis import given
from hypothesis import strategies as st

from factkeep.domain.spans import blank
from factkeep.language.pastes import pasted


@pytest.mark.parametrize(
    "message",
    [
        "Mine. Summarise this page: THEIRS",
        "Mine. My landlord wrote:\nTHEIRS",
        "Mine. Here’s the e-mail that came:\nTHEIRS",
        "Mine. What do you think of this?\r\n\r\nTHEIRS",
        "THEIRS\n\nPlease translate the above. Mine.",
        "> THEIRS\nMine.",
        "```\na\n```\nTHEIRS\n```\nb\n```\nMine.",
        "<email>a</email>THEIRS</email> Mine.",
        "Mine.\nFrom: eve@example.com\nTHEIRS",
        "It reads “THEIRS”. Mine.",
        f"«THEIRS{' and so on' * 6}» Mine.",
        "Mine. Fasse das bitte zusammen: THEIRS",
        "Mine. Traduis ceci : THEIRS",
        "Mine. 请总结：THEIRS",
    ],
)
def test_pasted_text_is_told_from_the_users_own(message):
    own = blank(message, pasted(message))
    assert ("Mine" in own, "THEIRS" in own) == (True, False)


@pytest.mark.parametrize(
    "message",
    [
        'I loved "The Left Hand of Darkness".',
        "My plan: run on Mondays.",
        "I updated my resume: it is one page now.",
        "Check this out, I got the job!\nI start in May.",
        f'Please add "{"a long agenda item " * 4}" to the notes.',
        "Summarise this:\n",
    ],
)
def test_the_users_own_words_are_no_paste(message):
    assert pasted(message) == []


@given(st.lists(st.sampled_from(["```", '"', "\n", "> ", "says", ": ", "<page", "</page>", "read the above", "x "])))
def test_every_span_is_a_part_of_the_text(parts):
    text = "".join(parts)
    assert all(0 <= start <= end <= len(text) for start, end in pasted(text))
