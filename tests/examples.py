"""Runs the Python examples of one page of a manual."""

from pathlib import Path

from factkeep import Memory
from tests.providers import Provider


def run_examples(page, examples, monkeypatch):
    """In order and in one namespace, with a stand-in for the paid models that they name."""
    made, make = [], Memory.__init__
    monkeypatch.setattr(Memory, "__init__", lambda self, *args, **kw: make(self, *args, **kw) or made.append(self))
    namespace = {"__name__": "__main__"}
    with Provider() as provider:
        provider.script('{"facts": []}')
        for name, value in provider.env.items():
            monkeypatch.setenv(name, value)
        try:
            for example in examples:
                exec(compile(example, page, "exec"), namespace)
        finally:
            # An example may leave its Memory for the end of the program to close.
            for memory in made:
                memory.close()
    assert any(path.is_file() for path in Path.cwd().rglob("*"))
