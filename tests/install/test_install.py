"""The package as users get it: built, installed elsewhere, and run with no checkout in sight."""

import os
import subprocess
import sys
from pathlib import Path

from langgraph_sdk import get_sync_client

from tests.app.server import dev_server
from tests.providers import OPENAI_MODEL, Data, Provider

ROOT = Path(__file__).parents[2]
UV = (sys.executable, "-m", "uv")
MAIN_JOB = """
import factkeep
from factkeep.testing import ScriptedChatModel

assert "site-packages" in factkeep.__file__
model = ScriptedChatModel("Noted.")
with factkeep.Memory() as memory:
    graph = factkeep.build_graph(model, memory=memory)
    for thread_id, text in [("a", "I keep ferrets."), ("b", "What pets do I keep?")]:
        graph.invoke({"messages": text}, {"configurable": {"thread_id": thread_id, "user_id": "ana"}})
        memory.flush()
assert "I keep ferrets" in str(model.prompts[-1])
"""
OFFLINE = """
import socket, sys

attempts = []

def refuse(*arguments):
    attempts.append(arguments)
    raise OSError("no network")

socket.socket.connect = socket.socket.connect_ex = socket.getaddrinfo = refuse

from factkeep import Memory
from factkeep.testing import ScriptedChatModel

model = ScriptedChatModel('{"memory": [{"id": "0", "text": "Keeps ferrets"}]}')
for options in ({}, {"extractor": "mem0", "model": model}):
    with Memory(cache_mb=0, **options) as memory:
        memory.add("I keep ferrets.", user_id="ana")
        memory.flush()
        assert "ferrets" in memory.search("pets", user_id="ana")[0].text
assert attempts == [], attempts
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_it_installs_from_a_wheel_and_runs_the_main_job(tmp_path):
    run(*UV, "build", "--wheel", "--out-dir", tmp_path / "dist", ROOT)
    python = new_environment(tmp_path, *(tmp_path / "dist").glob("*.whl"))
    run(python, "-c", MAIN_JOB)
    assert "I keep ferrets." in run(python.with_name("factkeep"), "facts", "--user", "ana")


def test_installed_from_git_it_writes_a_project_that_installs_passes_its_tests_and_is_served(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    python, project = new_environment(tmp_path, f"factkeep @ git+{ROOT.as_uri()}"), tmp_path / "My Agent"
    run(python.with_name("factkeep"), "new", project)
    run(*UV, "pip", "install", "--python", python, "-e", ".[dev]", cwd=project)
    assert "2 passed" in run(python, "-m", "pytest", cwd=project)

    with Provider() as provider:
        provider.script(lambda request: Data({"facts": []}) if "long-term memory of" in str(request) else "Noted.")
        settings = provider.env | {"FACTKEEP_MODEL": f"openai:{OPENAI_MODEL}"}
        (project / ".env").write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        with dev_server(project, {}, python) as url:
            client = get_sync_client(url=url, api_key=None)
            for text in ("I keep ferrets.", "What pets do I keep?"):
                client.runs.wait(client.threads.create()["thread_id"], "agent", input={"messages": text})
    [asked] = [str(request) for request in provider.requests if "kindly" in str(request) and "pets" in str(request)]
    assert "I keep ferrets" in asked


def new_environment(folder, package):
    run(*UV, "venv", "--python", sys.executable, folder / "venv")
    python = folder / "venv" / "bin" / "python"
    run(*UV, "pip", "install", "--python", python, package)
    return python


def test_nothing_connects_anywhere_or_writes_outside_the_data_folder(tmp_path, make_memory):
    make_memory(data_dir=tmp_path / "warm").remember("The embedder is downloaded once", user_id="ana")
    home, models = tmp_path / "home", os.environ.get("HF_HOME", Path.home() / ".cache" / "huggingface")
    home.mkdir()
    run(sys.executable, "-c", OFFLINE, env={**os.environ, "HOME": str(home), "HF_HOME": str(models)})
    assert list(home.iterdir()) == []
