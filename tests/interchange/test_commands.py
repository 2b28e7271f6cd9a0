import json
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from factkeep.cli import app, interchange
from factkeep.testing import HashEmbeddings, ScriptedChatModel
from tests.interchange.samples import chatgpt, saved


def run(*arguments, input=None, exit_code=0):
    result = CliRunner().invoke(app, arguments, input=input, catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result


@pytest.fixture(autouse=True)
def export():
    saved([chatgpt("a", "I keep two beehives in Tromsø.", "Lovely.", ""), "\x1b[31m"])


@pytest.fixture
def model(monkeypatch):
    model = ScriptedChatModel('{"facts": []}')
    monkeypatch.setenv("FACTKEEP_MODEL", "openai:gpt-6-luna")
    monkeypatch.setattr("langchain.chat_models.init_chat_model", lambda *_, **__: model)
    return model


def test_import_says_what_it_did_and_export_writes_it_out():
    planned = run("import", "conversations.json", "--user", "ana", "--dry-run").stdout
    assert planned.startswith("Would import from chatgpt: 2 messages.\nSkipped:\n")
    assert "1  malformed records (conversations.json, conversation 2 (not an object))" in planned
    assert "Imported from chatgpt: 2 messages." in run("import", "conversations.json", "--user", "ana").stdout
    assert json.loads(run("import", "conversations.json", "--user", "ana", "--json").stdout)["known"] == 2

    assert (
        "- I keep two beehives in Tromsø. (since 2025-03-04)"
        in run("export", "-u", "ana", "--format", "markdown").stdout
    )
    run("export", "ana.jsonl", "--user", "ana")
    assert "2 messages, 1 fact" in run("--data-dir", "other", "import", "ana.jsonl", "--user", "ana").stdout
    assert (
        run("--data-dir", "other", "export", "-u", "ana").stdout
        == run("--data-dir", ".factkeep", "export", "-u", "ana").stdout
    )


def test_import_states_the_cost_and_with_nobody_to_ask_spends_nothing(model):
    assert "about 1 call to openai:gpt-6-luna" in run("import", "conversations.json", "--dry-run").stdout
    result = run("import", "conversations.json", input="y\n")
    assert "about 1 call" in result.stderr
    assert "Imported from chatgpt: 2 messages." in result.stdout
    assert model.prompts == []
    run("import", "conversations.json", "--yes")
    assert len(model.prompts) == 1


def test_import_asks_a_person_at_the_keyboard(model, monkeypatch):
    monkeypatch.setattr(interchange, "sys", SimpleNamespace(stdin=SimpleNamespace(isatty=lambda: True)))
    run("import", "conversations.json", input="n\n")
    assert model.prompts == []
    run("import", "conversations.json", input="y\n")
    assert len(model.prompts) == 1


def test_nothing_goes_to_a_providers_embedder_until_that_is_agreed(monkeypatch):
    opened = []
    monkeypatch.setenv("FACTKEEP_EMBEDDINGS", "openai:text-embedding-3-small")
    monkeypatch.setattr("langchain.embeddings.init_embeddings", lambda *_, **__: opened.append(1) or HashEmbeddings())
    assert "tokens to openai:text-embedding-3-small" in run("import", "conversations.json", exit_code=1).stderr
    assert opened == []
    assert "2 messages" in run("import", "conversations.json", "--yes").stdout
