import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from factkeep import ConfigurationError, Memory
from factkeep.cli import app
from factkeep.cli.first_run import chosen_model
from factkeep.settings import Settings
from tests.providers import OPENAI_MODEL, Data, Provider

MODEL = f"openai:{OPENAI_MODEL}"


@pytest.fixture
def provider(monkeypatch):
    """A provider for which only OpenAI's key is set."""
    with Provider() as provider:
        for name, value in provider.env.items():
            monkeypatch.setenv(name, value)
        monkeypatch.delenv("ANTHROPIC_API_KEY")
        yield provider


@pytest.fixture
def choose(provider, monkeypatch, capsys):
    """Types lines at the question, and returns the model that was chosen and what was printed."""

    def choose(*lines, ask_again=False, **settings):
        keyboard, terminal = pty.openpty()
        with os.fdopen(terminal) as stdin, os.fdopen(keyboard, "w") as keys, monkeypatch.context() as patch:
            # The last key ends the input, so that a question too many fails instead of waiting.
            print(*lines, "\x04", sep="\n", end="", file=keys, flush=True)
            patch.setattr(sys, "stdin", stdin)
            patch.setattr(sys.stdout, "isatty", lambda: True)
            return chosen_model(Settings.load(**settings), ask_again=ask_again), capsys.readouterr().out

    return choose


def test_the_model_picked_in_a_terminal_replies_and_extracts_and_is_remembered(provider, choose):
    provider.script(lambda request: "Hello from the provider." if request.get("stream") else Data({"facts": []}))
    keyboard, terminal = pty.openpty()
    command = [sys.executable, "-m", "factkeep.cli", "chat"]
    environment = os.environ | {"FACTKEEP_POLICY": "every_turn"}
    with (
        subprocess.Popen(command, stdin=terminal, stdout=terminal, stderr=terminal, env=environment) as chat,
        os.fdopen(keyboard, "r+b", buffering=0) as screen,
    ):
        os.close(terminal)
        shown = b""
        for prompt, typed in [("Your choice", "1"), ("name at", OPENAI_MODEL), ("\n> ", "I live in Leeds")]:
            while prompt.encode() not in shown:
                shown += screen.read(4096)
            screen.write(f"{typed}\n".encode())
        while b"Hello from the provider." not in shown:
            shown += screen.read(4096)
        screen.write(b"/quit\n")
        assert chat.wait(60) == 0

    assert {(request["model"], bool(request.get("stream"))) for request in provider.requests} == {
        (OPENAI_MODEL, True),
        (OPENAI_MODEL, False),
    }
    assert choose()[0] == MODEL
    assert not Path(".env").exists()
    assert Path(".factkeep/.gitignore").exists()


def test_only_providers_with_a_key_are_offered_and_the_default_is_the_built_in_model(choose):
    model, shown = choose("")

    assert model is None
    assert "1. OpenAI" in shown and "Anthropic" not in shown and "MB download" in shown
    assert "Model: built-in" in choose()[1]


def test_a_provider_without_its_package_is_not_offered_and_its_extra_is_named(choose, monkeypatch):
    monkeypatch.setitem(sys.modules, "langchain_openai", None)

    _, shown = choose("")

    assert "1. Any model" in shown
    assert 'To use OpenAI, run `pip install ".[openai]"` in your clone' in shown


def test_an_answer_that_cannot_work_is_explained_and_asked_again(choose, monkeypatch):
    monkeypatch.setitem(sys.modules, "mistralrs", None)

    model, shown = choose("9", "3", "2", "no-such-model", "1", " ", "2", MODEL)

    assert model == MODEL
    for problem in ("from 1 to 3", 'pip install ".[local]"', "Cannot start no-such-model", "name is missing"):
        assert problem in shown


def test_the_choice_can_be_made_again_and_the_setting_wins_over_it(choose):
    choose("")

    assert choose("1", MODEL, ask_again=True)[0] == choose()[0] == MODEL
    assert choose(model="other:model") == ("other:model", "")
    with pytest.raises(ConfigurationError, match="FACTKEEP_MODEL is set"):
        choose(model="other:model", ask_again=True)


def test_a_remembered_model_that_no_longer_starts_says_how_to_choose_again(choose, monkeypatch):
    choose("1", OPENAI_MODEL)
    monkeypatch.delenv("OPENAI_API_KEY")

    with pytest.raises(ConfigurationError, match=r"(?s)Cannot start.*--choose-model"):
        choose()


def test_outside_a_terminal_nothing_is_asked_and_the_choice_is_not_used(choose):
    choose("1", OPENAI_MODEL)

    assert chosen_model(Settings.load()) is None
    with pytest.raises(ConfigurationError, match="needs a terminal"):
        chosen_model(Settings.load(), ask_again=True)


def test_at_most_five_recalled_memories_are_shown_under_a_reply(provider):
    with Memory() as memory:
        for allergen in ("nuts", "eggs", "milk", "soy", "fish", "wheat", "sesame"):
            memory.remember(f"I am allergic to {allergen}", user_id="local")

    settings = {"FACTKEEP_MODEL": MODEL, "FACTKEEP_EXTRACTOR": "verbatim"}
    result = CliRunner().invoke(app, ["chat"], input="What am I allergic to?\n", env=settings)

    assert result.stdout.count("  recalled ") == 5
