import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from factkeep import Memory
from factkeep.cli import app
from tests.extractors import Proposing, changing
from tests.providers import Provider


def run(*arguments, input=None):
    result = CliRunner().invoke(app, arguments, input=input, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def factkeep(*arguments, input=None, **environment):
    command = [sys.executable, "-m", "factkeep.cli", *arguments]
    return subprocess.run(command, input=input, capture_output=True, text=True, env=os.environ | environment)


def test_a_fact_is_remembered_found_changed_and_forgotten():
    id = json.loads(run("remember", "I live in Leeds", "--user", "ana", "--at", "2024-01-05", "--json"))["id"]
    run("update", id, "I live in York", "--user", "ana")
    assert "I live in York" in run("search", "where do I live", "--user", "ana", "--explain")
    assert [hit["id"] for hit in json.loads(run("search", "York", "--user", "ana", "--json"))] == [id]
    assert "Leeds" in run("facts", "--user", "ana", "--as-of", "2024-06-01")
    assert [r["text"] for r in json.loads(run("history", id, "-u", "ana", "--json"))] == [
        "I live in Leeds",
        "I live in York",
    ]
    assert "2024-01-05" in run("history", id, "--user", "ana")
    assert run("facts") == "No facts for local.\n"
    assert run("forget", id, "--user", "ana") == "Forgot 1 fact.\n"
    assert json.loads(run("facts", "--user", "ana", "--json")) == []


def test_a_listed_fact_shows_who_said_it_where_it_applies_and_when_it_ends():
    suggested = {"memory": "Try Casa Lume", "user_id": "local", "role": "assistant", "agent_id": "guide"}
    Path("mem0.json").write_text(json.dumps({"results": [suggested | {"expiration_date": "2999-06-15"}]}))
    run("import", "mem0.json")
    run("remember", "We use pnpm here", "--project", "web", "--pin")
    listed = run("facts")
    assert "Try Casa Lume (from assistant, agent guide, until 2999-06-1" in listed
    assert "We use pnpm here (pinned, project web)" in listed


def test_stored_text_is_never_markup_or_a_terminal_code():
    run("remember", "Likes [bold red]red[/] \x1b]0;title\x07")
    assert "Likes [bold red]red[/] \ufffd]0;title\ufffd" in run("facts")


def test_a_pipe_gets_a_long_fact_on_one_line():
    text = " ".join(f"word{number}" for number in range(300))
    id = json.loads(run("remember", text, "--at", "2024-01-05T12:00", "--json"))["id"]
    assert run("facts").splitlines()[1:] == [f"{id}  2024-01-05  {text}"]


def test_status_shows_failed_jobs_and_review_decides():
    with Memory(extractor=Proposing(changing("retire", "Is allergic to peanuts")), workers=0) as memory:
        memory.remember("Is allergic to peanuts", user_id="local")
        memory.add("I had peanut butter.", user_id="local")
        memory.flush(user_id="local")
        memory.extractor.rule = lambda batch: 1 / 0
        memory.add("Hello.", user_id="local")
        with pytest.raises(Exception, match="division"):
            memory.flush()
    assert "1 queued, 1 failed" in run("status") and "ZeroDivisionError" in run("status")
    assert 'said: "I had peanut butter."' in run("review")
    (item,) = json.loads(run("review", "--json"))
    assert run("review", "--reject", item["id"]) == "Nothing waits for review.\n"


def test_a_document_is_ingested_under_a_name_and_removed_by_it():
    Path("notes.md").write_text("Pay out five lengths of chain.")
    assert "1 file added" in run("ingest", "notes.md", "--name", "boat.md")
    assert json.loads(run("search", "chain", "--json"))[0]["metadata"]["path"] == "boat.md"
    assert "1 removed" in run("ingest", "boat.md", "--remove")
    assert run("search", "chain") == "Nothing found for local.\n"


def test_erase_asks_first():
    run("remember", "Keeps bees", "--user", "ana")
    assert CliRunner().invoke(app, ["erase", "--user", "ana"], input="n\n").exit_code == 1
    missing = run("--data-dir", "other", "erase", "--user", "ana", "--yes")
    assert missing == f"There is no user 'ana' in {Path('other').resolve()}, so nothing was erased.\n"
    assert "Erased 1 fact, 0 messages and 0 threads." in run("erase", "--user", "ana", input="y\n")


def test_an_error_is_one_line_and_a_failing_exit_code():
    done = factkeep("forget", "nope")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert done.stderr.startswith("Error: No fact or message 'nope'")


def test_a_providers_key_is_read_from_the_projects_dotenv(monkeypatch):
    with Provider() as provider:
        provider.script("Hello from the provider.")
        for name in provider.env:
            monkeypatch.delenv(name, raising=False)
        lines = {**provider.env, "FACTKEEP_MODEL": "openai:gpt-6-luna", "FACTKEEP_EXTRACTOR": "verbatim"}
        Path(".env").write_text("".join(f"{name}={value}\r\n" for name, value in lines.items()), "utf-8-sig")
        assert "Hello from the provider." in factkeep("chat", input="Hello\n").stdout


def test_help_and_import_load_nothing_heavy():
    heavy = {"sqlalchemy", "numpy", "langchain_core", "pydantic"}
    script = f"import sys, factkeep.cli; print(*{heavy} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "\n"


def test_the_chat_with_no_model_named_remembers_across_a_restart():
    first = factkeep("chat", input="I'm vegetarian and allergic to nuts\n")
    assert first.returncode == 0 and "FACTKEEP_MODEL" in first.stderr
    reply, _, recalled = factkeep("chat", input="What food should I avoid?\n").stdout.partition("  recalled")
    assert "nut" in reply.lower()
    assert "I'm vegetarian and allergic to nuts" in recalled
