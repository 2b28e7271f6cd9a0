import pytest

from factkeep.facts.consolidation.steps import REPLIES_WITHOUT
from factkeep.testing import HashEmbeddings
from tests.facts.talk import USER, Talk

UNUSED = "I collect Hungarian stamps."
KEPT = [
    "I play the oboe.",
    "I'm allergic to nuts.",
    "Always answer in French.",
    "We ruled out DLX because of constraint density.",
]


@pytest.fixture
def talk(make_memory, monkeypatch):
    talk = Talk(make_memory, monkeypatch, scripted=False, embeddings=HashEmbeddings()).on("2025-01-10")
    for text in (UNUSED, *KEPT):
        talk.say(text)
    return talk


def test_what_replies_have_long_done_without_is_found_only_on_request(talk):
    memory = talk.memory
    talk.on("2025-02-10")
    for _ in range(REPLIES_WITHOUT):
        talk.say("Do I play the oboe?")
    assert memory.consolidate().changes == ()
    talk.on("2025-08-01")

    report = memory.consolidate()

    assert [(change.action, change.before) for change in report.changes] == [("archived", (UNUSED,))]
    assert memory.consolidate().changes == ()
    assert "stamps" not in memory.context("Which stamps do I collect?", user_id=USER).text
    assert UNUSED not in [hit.text for hit in memory.search("Hungarian stamps", user_id=USER)]
    hit = memory.search("Hungarian stamps", user_id=USER, archived=True)[0]
    assert (hit.text, hit.at.month, hit.valid_to) == (UNUSED, 1, None)
    assert [revision.writer for revision in memory.history(hit.id, user_id=USER)] == ["verbatim", "consolidation"]

    talk.say(UNUSED)
    assert memory.consolidate().changes == ()
    assert UNUSED in talk.recalled("Which stamps do I collect?")


def test_a_user_who_was_only_away_has_nothing_archived(talk):
    assert talk.on("2026-06-01").memory.consolidate().changes == ()
