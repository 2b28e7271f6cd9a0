"""Records what a release promises: its names and signatures, its examples, and what its files and searches give.

Run it once, with the release's own source first on the path, and never again for that release:

    PYTHONPATH=CHECKOUT/src python -m tests.released.freeze CHECKOUT VERSION
"""

import inspect
import json
import re
import shutil
import sys
import tempfile
import tomllib
from dataclasses import fields, is_dataclass
from importlib import import_module
from pathlib import Path

import factkeep
from factkeep import Memory
from factkeep.interchange import export_to
from factkeep.testing import HashEmbeddings
from tests.released.sample import fill, open_memory

HERE = Path(__file__).parent
NAMESPACES = ("archive", "audit", "blocks", "consent", "entities", "notes", "review", "spaces", "threads", "vault")
# Methods that the manual does not show, and that take the package's own records.
_INTERNAL = {"gate", "ledger", "indexer", "shown", "standing", "shelve", "of", "parsed"}
_APP = ("graph/app.py", "nodes/agent.py", "stores/memory.py", "stores/server.py")


def examples(checkout):
    pages = [checkout / "README.md", *sorted(checkout.glob("docs/**/*.md"))]
    found = {page.name: re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.M) for page in pages}
    return {name: code for name, code in found.items() if code}


def documented_imports(checkout):
    patterns = ("README.md", "docs/**/*.md", "notebooks/*.ipynb", *_APP)
    text = "\n".join(file.read_text() for pattern in patterns for file in checkout.glob(pattern))
    shown = re.findall(r"from (factkeep[\w.]*) import ([\w, ]+)", text)
    named = {f"{module}:{name.strip()}" for module, names in shown for name in names.split(",")}
    named |= {f"factkeep.memory.maintenance:{name}" for name in import_module("factkeep.memory.maintenance").__all__}
    return sorted(named - {"factkeep.graph:graph"} | {f"factkeep:{name}" for name in factkeep.__all__})


def resolve(path, memory):
    """What "module:name" or "memory:attribute" stands for, with any attributes after it."""
    module, _, names = path.partition(":")
    found = memory if module == "memory" else import_module(module)
    for name in names.split("."):
        found = getattr(found, name)
    return found


def parameters(thing):
    """Each parameter as "name", "*name" if it is keyword-only, and with "=default" where it has a plain one."""
    if is_dataclass(thing):
        return [field.name for field in fields(thing)]
    try:
        given = inspect.signature(thing).parameters.values()
    except (TypeError, ValueError):
        return []
    plain = (str, int, float, tuple, type(None))
    return [
        "*" * (one.kind is one.KEYWORD_ONLY)
        + one.name
        + (f"={one.default!r}" if isinstance(one.default, plain) else "")
        for one in given
        if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)
    ]


def api(checkout, memory):
    def methods(prefix, thing):
        return [prefix + name for name in dir(type(thing)) if not name.startswith("_") and name not in _INTERNAL]

    paths = [*documented_imports(checkout), *methods("memory:", memory), "memory:settings"]
    paths += (path for name in NAMESPACES for path in methods(f"memory:{name}.", getattr(memory, name)))
    return {path: parameters(resolve(path, memory)) for path in paths}


def everyday():
    return tomllib.loads((HERE.parents[1] / "benchmarks/everyday.toml").read_text(encoding="utf-8"))["needs_memory"]


def searches(folder):
    """The best three texts for each everyday question, among all the everyday statements."""
    with Memory(folder, embeddings=HashEmbeddings(), workers=0) as memory:
        for day, (statement, *_) in enumerate(everyday()):
            turn = [("user", statement), ("assistant", "Noted.")]
            memory.add(turn, user_id="ana", thread_id=f"t{day}", at=f"2025-{day // 28 + 1:02}-{day % 28 + 1:02}T12:00Z")
        memory.flush()
        asked = {"user_id": "ana", "limit": 3, "now": "2026-01-01T12:00Z"}
        questions = [entry[1] for entry in everyday()]
        return {question: [hit.text for hit in memory.search(question, **asked)] for question in questions}


def write_vault(scratch, target):
    """A data folder and its attached vault, with a change by the agent and one by hand."""
    with open_memory(scratch / "data", "plain") as memory:
        memory.vault.init(scratch / "vault", user_id="ana")
        memory.vault.write("Projects/Porto", "Book the ferry", user_id="ana", reason="Start the trip")
        memory.vault.edit("Porto", "ferry", "train", user_id="ana", reason="The ferry is full")
        (scratch / "vault/Areas").mkdir(exist_ok=True)
        (scratch / "vault/Areas/Bees.md").write_text("Three hives, see [[Porto]]\n")
        memory.vault.status(user_id="ana")
    shutil.make_archive(str(target), "gztar", scratch, owner="root", group="root")


if __name__ == "__main__":
    checkout, target = Path(sys.argv[1]), HERE / sys.argv[2]
    target.mkdir()
    with tempfile.TemporaryDirectory() as name, open_memory(Path(name, "data"), "plain") as memory:
        fill(memory)
        export_to(memory, target / "export.jsonl", user_id="ana")
        write_vault(Path(name, "attached"), target / "vault")
        records = {
            "api": api(checkout, memory),
            "examples": examples(checkout),
            "app": {file: (checkout / file).read_text() for file in _APP},
            "searches": searches(Path(name, "searched")),
        }
    for name, record in records.items():
        lines = (f"{json.dumps(key)}: {json.dumps(value, ensure_ascii=False)}" for key, value in record.items())
        (target / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
