"""The package as users get it: built, installed elsewhere, and run with no checkout in sight."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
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


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_installs_outside_the_checkout_and_runs_the_main_job(tmp_path, source):
    uv = (sys.executable, "-m", "uv")
    if source == "wheel":
        run(*uv, "build", "--wheel", "--out-dir", tmp_path / "dist", ROOT)
        (package,) = (tmp_path / "dist").glob("*.whl")
    else:
        package = f"factkeep @ git+{ROOT.as_uri()}"
    run(*uv, "venv", "--python", sys.executable, tmp_path / "venv")
    python = tmp_path / "venv" / "bin" / "python"
    run(*uv, "pip", "install", "--python", python, package)
    run(python, "-c", MAIN_JOB)
    assert "I keep ferrets." in run(python.with_name("factkeep"), "facts", "--user", "ana")


def test_nothing_connects_anywhere_or_writes_outside_the_data_folder(tmp_path, make_memory):
    make_memory(data_dir=tmp_path / "warm").remember("The embedder is downloaded once", user_id="ana")
    home, models = tmp_path / "home", os.environ.get("HF_HOME", Path.home() / ".cache" / "huggingface")
    home.mkdir()
    run(sys.executable, "-c", OFFLINE, env={**os.environ, "HOME": str(home), "HF_HOME": str(models)})
    assert list(home.iterdir()) == []
