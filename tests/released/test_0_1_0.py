"""A program that follows the manual of 0.1.0 keeps working, and the files that it wrote still open."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from factkeep.interchange import import_from
from tests.examples import run_examples
from tests.providers import OPENAI_MODEL, Provider
from tests.released import freeze
from tests.released.sample import open_memory

RELEASE = Path(__file__).with_name("0.1.0")
ANA = {"user_id": "ana"}


def frozen(name):
    return json.loads((RELEASE / f"{name}.json").read_text(encoding="utf-8"))


def texts(records):
    return [record.text for record in records]


def test_every_documented_name_imports_and_takes_the_same_arguments(memory):
    for path, before in frozen("api").items():
        now = freeze.parameters(freeze.resolve(path, memory))
        # An argument that was required may have gained a default.
        now = [bare if (bare := name.partition("=")[0]) in before else name for name in now]
        positional = [name for name in before if not name.startswith("*")]
        assert now[: len(positional)] == positional, path
        # CHANGELOG.md has the step for this default.
        assert {name.replace("max_tokens=800", "max_tokens=1200") for name in before} <= set(now), path


@pytest.mark.parametrize("page", frozen("examples"))
def test_the_manuals_examples_run_unchanged(page, monkeypatch):
    run_examples(page, frozen("examples")[page], monkeypatch)


def test_the_top_level_app_runs_unchanged(tmp_path, monkeypatch):
    for name, source in frozen("app").items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(source)
    script = (
        "import stores.server; from graph.app import graph\n"
        "print(graph.invoke({'messages': 'Hi'}, {'configurable': {'thread_id': 't'}})['messages'][-1].text)"
    )
    with Provider() as provider:
        for name, value in {**provider.env, "FACTKEEP_MODEL": f"openai:{OPENAI_MODEL}"}.items():
            monkeypatch.setenv(name, value)
        assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "OK.\n"


def test_an_export_imports_whole(tmp_path):
    with open_memory(tmp_path / "data", "plain") as memory:
        report = import_from(memory, RELEASE / "export.jsonl", **ANA)
        home, *_ = facts = memory.facts(**ANA)
        assert texts(facts) == ["Lives in York", "Is allergic to walnuts", "Always use pnpm"]
        assert [one.evidence[0].quote for one in memory.history(home.id, **ANA)][:1] == ["I live in Leeds"]
        assert [item.proposed.text for item in memory.review.pending(**ANA)] == ["Lives in Hull"]
        assert texts(memory.notes.history("Areas/bees.md", **ANA)) == ["Two hives", "Three hives"]
        assert memory.blocks.get("human", **ANA).text == "Goes by Ana"
        assert (report.passages, report.messages) == (1, 5)


def test_an_attached_vault_goes_on_in_its_new_place(tmp_path):
    shutil.unpack_archive(RELEASE / "vault.tar.gz", tmp_path, filter="data")
    with open_memory(tmp_path / "data", "plain") as memory:
        assert not memory.vault.init(tmp_path / "vault", **ANA).paused
        assert [note.reason for note in memory.vault.history("Porto", **ANA)] == ["Start the trip", "The ferry is full"]
        (tmp_path / "vault/Areas/Bees.md").write_text("Four hives\n")
        memory.vault.edit("Porto", "train", "bus", **ANA)
        assert texts(memory.vault.history("Bees", **ANA)) == ["Three hives, see [[Porto]]\n", "Four hives\n"]
        assert (tmp_path / "vault/Projects/Porto.md").read_text() == "Book the bus\n"


def test_every_answer_that_a_search_had_in_its_best_three_is_still_there(tmp_path):
    answers = {question: statement for statement, question, *_ in freeze.everyday()}
    found = freeze.searches(tmp_path / "data")
    for question, before in frozen("searches").items():
        if (answer := answers[question]) in before:
            assert answer in found[question], question
