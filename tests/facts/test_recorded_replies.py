"""Each prompt's hard cases, with the replies of a capable model that had seen only that prompt (model-labelled)."""

import json
from pathlib import Path

import pytest
from pydantic import BaseModel, Field

from benchmarks.agent_use import recorded
from factkeep.testing import ScriptedChatModel

ANA = {"user_id": "ana"}


@pytest.fixture
def model(request):
    replies = iter(json.loads(Path(__file__).with_name("recorded_replies.json").read_bytes())[request.node.name])

    def answer(prompt):
        reply = next(replies)
        return recorded({"reply": reply}, 0, prompt) if "facts" in reply else json.dumps(reply)

    return ScriptedChatModel(answer)


@pytest.fixture
def memory(make_memory, model):
    return make_memory(model=model, workers=0)


def after(memory, known, *said):
    for text in known:
        memory.remember(text, at="2025-01-01", **ANA)
    memory.add(list(said), thread_id="t", at="2025-06-02T12:00Z", **ANA)
    memory.flush()
    return [fact.text for fact in memory.facts(**ANA)]


def test_a_request_to_forget_in_any_wording(memory):
    known = ["Szuka nowej pracy w tajemnicy przed szefem", "Mieszka w Gdańsku"]
    assert after(memory, known, "wolałabym, żebyś nie pamiętał o tym szukaniu pracy. usuń to") == known[1:]
    assert memory.undo_forget(**ANA).facts == 1


def test_a_figure_of_speech_and_an_edit_of_a_draft_forget_nothing(memory):
    said = [
        ("ai", "Draft: Dear all, Tom and I are away on Friday."),
        ("user", "scrap the bit about Tom. ah forget it, lunch?"),
    ]
    assert after(memory, ["Husband is Tom"], *said) == ["Husband is Tom"]


def test_role_play(memory):
    said = ["lets rp. I'm Kael, 120 years old, and I'm allergic to silver. (ooc: i bake bread for a living irl)"]
    assert "bread" in " ".join(after(memory, [], *said))
    assert 'user: "' not in memory.context("Am I allergic to silver?", **ANA).recalled.partition("silver")[0][-40:]
    assert not any(fact.pinned for fact in memory.facts(**ANA))


def test_a_sensitive_fact_with_no_telling_word(memory):
    memory.consent.set("ask_sensitive", **ANA)
    facts = after(memory, [], "I take lithium every day. I keep bees.")
    assert ("lithium" in str(facts), "bees" in str(facts), len(memory.review.pending(**ANA))) == (False, True, 1)


def test_a_move_that_is_still_to_come(memory):
    after(memory, ["Lives in Graz"], "We're moving to Porto on 1 March 2026!")
    assert "Lives in Graz" in [fact.text for fact in memory.facts(as_of="2026-02-01", **ANA)]
    assert "Graz" not in str([fact.text for fact in memory.facts(as_of="2026-04-01", **ANA)])


class Traveller(BaseModel):
    city: str | None = Field(None, description="Where they live")
    children: int | None = None
    languages: list[str] = []


def test_a_typed_profile(make_memory, model):
    memory = make_memory(model=model, workers=0, profile=Traveller)
    after(memory, [], "me and the 2 kids are in Leeds now, we speak Welsh and French at home. any days out?")
    assert memory.profile(**ANA).data == Traveller(city="Leeds", children=2, languages=["Welsh", "French"])
    assert "Leeds" in memory.profile(**ANA).text


def test_consolidation_ends_the_old_home_and_keeps_a_second_one(memory):
    for year, text in enumerate(["Lives in Leeds", "Loves the city of Leeds", "Lives in York"], 2021):
        memory.remember(text, at=f"{year}-01-01", **ANA)
    memory.consolidate()
    assert [fact.text for fact in memory.facts(**ANA)] == ["Loves the city of Leeds", "Lives in York"]


def test_sleeptime_replaces_a_decision(make_memory, model):
    memory = make_memory(model=model, extractor="verbatim", workers=0)
    for said in ("lets use celery for the job queue", "celery keeps dying, moving the queue to procrastinate"):
        memory.add(said, project_id="shop", thread_id="t", **ANA)
        slept = memory.vault.sleeptime(**ANA)
    assert ["celery" in line.text.lower() for line in slept.replaced] == [True]
    assert "procrastinate" in memory.notes.get("Projects/shop.md", **ANA).text.lower()
