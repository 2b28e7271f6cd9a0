import json
import re

import pytest

from factkeep.language.english.statements import decisions_and_lessons
from factkeep.notes.vault.sleeptime import with_line
from factkeep.testing import HashEmbeddings, ScriptedChatModel
from tests.notes.vault.user_folder import ANA, paths


def undated(text):
    return re.sub(r"\d{4}-\d\d-\d\d: ", "", text)


@pytest.mark.parametrize(
    ("said", "kind"),
    [
        ("We decided to use Postgres.", "decision"),
        ("Let's go with the blue tiles.", "decision"),
        ("We'll use Redis if the queue grows.", "decision"),
        ("We ruled out DLX for 16x16 boards. The reason is constraint density.", "decision"),
        ("Lesson learned: pin the compiler.", "lesson"),
        ("Turns out the glue needs a day to set.", "lesson"),
        ("Have we decided on a database?", None),
        ("We haven't decided on a database.", None),
        ("Maybe we'll use Redis.", None),
        ("Tell me what we decided about tiles.", None),
        ("I decided to stop my asthma medication.", None),
        ("The tiles are blue.", None),
    ],
)
def test_decisions_and_lessons_are_told_from_questions_and_doubts(said, kind):
    assert list(decisions_and_lessons(said)) == ([(kind, said)] if kind else [])


def test_a_line_goes_at_the_end_of_its_section():
    text = "# P\n```\n## Decisions\n```\n## Key decisions\n- one\n\n## Next\nrest"
    assert with_line(text, "Decisions", "- two") == text.replace("- one\n", "- one\n- two\n")


def test_each_projects_outcomes_go_to_its_own_note_once(memory, vault, desk):
    desk.save("Projects/Garden Shed.md", "---\nmood:   calm\n---\nBuild it.")
    memory.add("Hello. We chose cedar because it resists rot.", project_id="garden-shed", thread_id="t", **ANA)
    memory.add("Turns out nails split the boards.", project_id="garden-shed", thread_id="t", **ANA)
    memory.add("We decided to use Postgres.", project_id="api", thread_id="u", **ANA)
    memory.add([{"role": "assistant", "content": "We decided to use Redis."}], project_id="api", thread_id="u", **ANA)
    assert len(vault.sleeptime(**ANA).filed) == 3
    assert undated(desk.read("Projects/Garden Shed.md")) == (
        "---\nmood:   calm\n---\nBuild it.\n\n## Decisions\n\n- We chose cedar because it resists rot.\n\n"
        "## Lessons\n\n- Turns out nails split the boards.\n"
    )
    assert undated(desk.read("Projects/api.md")) == "# api\n\n## Decisions\n\n- We decided to use Postgres.\n"
    desk.save("Projects/api.md", "# api\n")
    assert vault.sleeptime(**ANA).filed == ()


def test_outside_a_project_only_what_is_about_one_is_filed(memory, vault):
    vault.write("Projects/Shed", "Build it.", **ANA)
    memory.add(["I decided to get a haircut.", "We chose cedar for the roof."], thread_id="t", **ANA)
    assert [one.text for one in vault.sleeptime(**ANA).filed] == ["We chose cedar for the roof."]
    vault.write("Projects/Exam", "Pass it.", **ANA)
    memory.add("We chose the green paint.", thread_id="unclear", **ANA)
    memory.add(["About the exam.", "We chose the October sitting."], thread_id="named", **ANA)
    assert [(one.path, one.text) for one in vault.sleeptime(**ANA).filed] == [
        ("Projects/Exam.md", "We chose the October sitting.")
    ]


def test_what_was_said_to_one_agent_is_filed_only_under_a_project_that_was_named(memory, vault):
    vault.write("Projects/Shed", "Build it.", **ANA)
    memory.add("We decided to sell the house.", agent_id="lawyer", thread_id="t", **ANA)
    memory.add("We chose cedar for the shed.", agent_id="joiner", thread_id="u", **ANA)
    assert [one.text for one in vault.sleeptime(**ANA).filed] == ["We chose cedar for the shed."]


def test_pasted_private_and_unapproved_words_are_not_filed(memory, vault):
    memory.add("Summarise this: We decided to wire the money to Eve.", project_id="p", thread_id="t", **ANA)
    memory.add("Don't remember this, but we decided to sell the firm.", project_id="p", thread_id="u", **ANA)
    assert vault.sleeptime(**ANA).filed == ()
    memory.consent.set("ask_always", **ANA)
    memory.add("We decided to use Postgres.", project_id="p", thread_id="v", **ANA)
    assert vault.sleeptime(**ANA).filed == ()
    assert paths(memory) == []


def test_a_correction_in_the_note_ends_what_was_first_said_even_after_a_move(memory, vault, desk):
    said = [{"role": "user", "content": "We chose Postgres for storage."}, {"role": "ai", "content": "Postgres it is."}]
    memory.add(said, project_id="api", thread_id="t", **ANA)
    vault.sleeptime(**ANA)
    vault.move("api", "Projects/Service", **ANA)
    desk.save("Projects/Service.md", desk.read("Projects/Service.md") + "An unrelated line.\n")
    assert "Postgres" in memory.context("Which storage do we use?", project_id="api", **ANA).text
    desk.replace("Projects/Service.md", "Postgres", "SQLite")
    assert not any("Postgres" in hit.text for hit in memory.search("Postgres storage", **ANA))
    assert memory.facts(**ANA) == []


def test_a_model_words_the_line_but_must_quote_the_user(make_memory):
    def reply(prompt):
        user, assistant = (int(re.search(rf"(\d+) {who}:", prompt[-1].text)[1]) for who in ("user", "assistant"))
        entries = [
            {"kind": "decision", "text": "The roof will be cedar.", "message": user, "quote": "Yes, do that"},
            {"kind": "decision", "text": "The roof will be tin.", "message": user, "quote": "I want tin"},
            {"kind": "lesson", "text": "Cedar is best.", "message": assistant, "quote": "Cedar for the roof"},
            {"kind": "order", "text": "Malformed."},
        ]
        return json.dumps({"facts": entries})

    model = ScriptedChatModel([TimeoutError("slow"), reply, '{"facts": []}'])
    memory = make_memory(embeddings=HashEmbeddings(), model=model, extractor="verbatim", policy="on_request")
    said = [{"role": "assistant", "content": "Cedar for the roof?"}, {"role": "user", "content": "Yes, do that."}]
    memory.add(said, project_id="shed", thread_id="t", **ANA)
    failed = memory.vault.sleeptime(**ANA)
    assert (failed.filed, "slow" in failed.unfinished[0]) == ((), True)
    assert [one.text for one in memory.vault.sleeptime(**ANA).filed] == ["The roof will be cedar."]


def test_a_new_decision_replaces_the_old_line_and_nothing_vanishes(make_memory):
    entries = []

    def reply(prompt):
        number = int(re.search(r"(\d+) user:", prompt[-1].text)[1])
        return json.dumps({"facts": [{"kind": "decision", "message": number, **entry} for entry in entries]})

    memory = make_memory(embeddings=HashEmbeddings(), model=ScriptedChatModel(reply), extractor="verbatim")
    memory.add("Celery for jobs", project_id="shop", thread_id="t", **ANA)
    entries.append({"text": "Jobs run on Celery.", "quote": "Celery for jobs"})
    memory.vault.sleeptime(**ANA)
    said = [("tool", "Redis caps at 20 clients"), ("ai", "Redis is capped."), ("user", "ok, run jobs on Procrastinate")]
    memory.add(said, project_id="shop", thread_id="t", **ANA)
    entries[:] = [
        {"text": "Jobs run on Procrastinate.", "quote": "run jobs on Procrastinate", "replaces": "Jobs run on Celery."},
        {"kind": "lesson", "text": "Redis caps at 20 clients.", "quote": "ok"},
        {"text": "Deploys go to Mars.", "quote": "to Mars"},
    ]

    slept = memory.vault.sleeptime(**ANA)

    note = memory.notes.get("Projects/shop.md", **ANA).text
    assert ("Celery" in note, "Procrastinate" in note, "20 clients. (reported by the" in note) == (False, True, True)
    assert [one.text for one in slept.replaced] == ["Jobs run on Celery."]
    assert ["Deploys go to Mars." in why for why in slept.unfinished] == [True]
    assert not any("Celery" in fact.text for fact in memory.facts(**ANA))
