"""Helpers that act on a vault's folder as its user would: with an editor, and with git itself."""

import os
import subprocess
from pathlib import Path

ANA = {"user_id": "ana"}

_GIT = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"} | {
    f"GIT_{who}_{what}": value
    for who in ("AUTHOR", "COMMITTER")
    for what, value in (("NAME", "Ana"), ("EMAIL", "ana@example.com"))
}


class UserFolder:
    def __init__(self, root: Path):
        self.root = root

    def save(self, path, text):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text if isinstance(text, bytes) else text.encode())
        return file

    def read(self, path):
        return (self.root / path).read_bytes().decode()

    def replace(self, path, old, new):
        assert old in self.read(path)
        self.save(path, self.read(path).replace(old, new))

    def files(self):
        """The bytes of each file by path, without git's and factkeep's own files."""
        found = {file.relative_to(self.root).as_posix(): file for file in self.root.rglob("*") if file.is_file()}
        return {path: file.read_bytes() for path, file in found.items() if not path.startswith((".git/", ".factkeep"))}

    def git(self, *arguments):
        done = subprocess.run(["git", *arguments], cwd=self.root, env=os.environ | _GIT, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def commit_all(self):
        self.git("init", "-q")
        self.git("add", "-A")
        self.git("commit", "-qm", "Mine")

    def subjects(self):
        """Newest first."""
        return self.git("log", "--format=%s").splitlines()


def found(memory, query, **options):
    """The paths of the notes that a search finds, best first."""
    return [hit.metadata["path"] for hit in memory.search(query, **ANA, **options) if hit.kind == "note"]


def paths(memory):
    return [note.path for note in memory.notes.list(**ANA) if not note.path.startswith("system/")]
