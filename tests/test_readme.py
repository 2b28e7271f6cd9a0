"""The README's example as written, and the models that the project names."""

import json
import re
from datetime import date
from pathlib import Path
from typing import get_args

import pytest
from anthropic.resources.messages.messages import DEPRECATED_MODELS
from anthropic.types import Model
from openai.types import EmbeddingModel
from openai.types.shared import chat_model

from factkeep import Memory
from tests.providers import CLAUDE_MODEL, OPENAI_MODEL, Call, Data, Provider, messages_of

ROOT = Path(__file__).parents[1]
NAMED = re.compile(r"\b(openai|anthropic):(?!model\b)([\w.-]*\w)")
NAMING_PAGES = ["README.md", ".env.example"]


def test_models_are_named_only_in_the_readme_and_the_example_settings():
    patterns = ("docs/**/*.md", "notebooks/*.ipynb", "src/**/*.py", "benchmarks/**/*.py", "nodes/*.py")
    files = [file for pattern in patterns for file in ROOT.glob(pattern)]
    assert [file.name for file in files if NAMED.search(file.read_text())] == []


def shutdown_of(model):
    notices = Path(chat_model.__file__).read_text().partition("Deprecated values:")[2].split("\n- ")
    notice = next((" ".join(notice.split()) for notice in notices if f'"{model}"' in notice), None)
    day = notice and re.search(r"shutdown date: (\d{4}-\d\d-\d\d)", notice)
    return date.fromisoformat(day[1]) if day else date.min if notice else date.max


def test_no_model_that_is_named_has_been_shut_down():
    named = {found for page in NAMING_PAGES for found in NAMED.findall((ROOT / page).read_text())}
    assert {("openai", OPENAI_MODEL), ("anthropic", CLAUDE_MODEL)} <= named
    assert shutdown_of("gpt-5-mini") == date(2026, 12, 11)
    for provider, model in named:
        if provider == "anthropic":
            assert model in get_args(get_args(Model)[0]) and model not in DEPRECATED_MODELS
        else:
            assert model in (*get_args(chat_model.ChatModel), *get_args(EmbeddingModel))
            assert shutdown_of(model) > date.today(), model  # noqa: DTZ011


def test_the_context_that_is_shown_is_what_the_model_is_given():
    [shown] = re.findall(r"```text\n(.*?)\n```", (ROOT / "README.md").read_text(), re.DOTALL)
    chat = [
        ("user", "Which restaurant near the river is quiet?"),
        ("assistant", "Try Casa Lume, and book the terrace."),
    ]
    with Memory() as memory:
        said = ["I'm allergic to nuts.", "I'm vegetarian and I live in Porto."]
        memory.add(said, user_id="ana", thread_id="t1", at="2026-03-05")
        memory.add(chat, user_id="ana", thread_id="t2", at="2026-05-20")
        memory.flush()
        assert memory.context("Which restaurant did you suggest?", user_id="ana", now="2026-06-13").text == shown


def pantry(item: str) -> str:
    """What the pantry holds."""
    return f"A long shelf of {item}, with jars and tins behind it. " * 130


def answer(request):
    text, last = json.dumps(request), json.dumps(messages_of(request)[-1])
    if "running summary" in text:
        return "They have been going through the pantry."
    if "long-term memory of a user" in text:
        found = [{"action": "add", "text": "Is allergic to nuts", "quotes": ["I'm allergic to nuts"]}]
        return Data({"facts": found if "I'm allergic to nuts" in last else []})
    return Call("pantry", {"item": "figs"}) if "in the pantry?" in last else "Baked figs."


@pytest.mark.parametrize("model", [f"openai:{OPENAI_MODEL}", f"anthropic:{CLAUDE_MODEL}"])
def test_the_example_runs_and_goes_on_for_fifty_turns_with_tools_and_an_eviction(monkeypatch, capsys, model):
    [example] = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    names = {"pantry": pantry}
    with Provider() as provider:
        provider.script(answer)
        for name, value in provider.env.items():
            monkeypatch.setenv(name, value)
        exec(example.replace(f"openai:{OPENAI_MODEL}", model).replace("tools=[]", "tools=[pantry]"), names)
        assert capsys.readouterr().out == "Baked figs.\n"

        with (graph := names["graph"]).memory as memory:
            config = {"configurable": {"thread_id": "t2", "user_id": "ana"}}
            for turn in range(50):
                state = graph.invoke({"messages": f"Is jar {turn} in the pantry?"}, config)
            memory.flush()
            assert [fact.text for fact in memory.facts(user_id="ana")] == ["Is allergic to nuts"]
            assert len(state["messages"]) < len(memory.threads.transcript("t2", user_id="ana")) == 202
        last = json.dumps(next(r for r in reversed(provider.requests) if "You are a cook." in json.dumps(r)))
        assert all(words in last for words in ("going through the pantry", "allergic to nuts"))
        assert sum(bool(re.search('"type": "(thinking|reasoning)"', json.dumps(r))) for r in provider.requests) > 50
