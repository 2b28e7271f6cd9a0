"""Finds and reads the text files that `ingest` is pointed at."""

import os
from collections.abc import Iterator
from pathlib import Path

from pathspec import GitIgnoreSpec

from factkeep.domain.errors import InvalidInputError
from factkeep.domain.inputs import MAX_TEXT_CHARS

# Hidden files hold keys and caches, and the rest is written by programs for programs.
_PASSED_OVER = GitIgnoreSpec.from_lines(
    [".*", "node_modules/", "__pycache__/", "venv/", "*.lock", "*-lock.*", "*.min.*", "*.map", "*.svg"]
)


def files_under(folder: Path, rules: tuple[tuple[Path, GitIgnoreSpec], ...] = ()) -> Iterator[Path]:
    """The files that git would see, in order. Symbolic links are not followed."""
    try:
        with os.scandir(folder) as found:
            entries = sorted(found, key=lambda entry: entry.name)
        if (ignore := folder / ".gitignore").is_file():
            rules += ((folder, GitIgnoreSpec.from_lines(ignore.read_text("utf-8-sig", "replace").splitlines())),)
    except (OSError, ValueError) as error:
        raise InvalidInputError(f"Cannot list {folder}: {error}. Check it and its .gitignore.") from error
    for entry in entries:
        path, slash = Path(entry.path), "/" * entry.is_dir(follow_symlinks=False)
        verdicts = (rule.check_file(path.relative_to(base).as_posix() + slash).include for base, rule in rules[::-1])
        if _PASSED_OVER.match_file(entry.name + slash) or next((v for v in verdicts if v is not None), False):
            continue
        if slash:
            yield from files_under(path, rules)
        elif entry.is_file(follow_symlinks=False):
            yield path


def text_of(file: Path) -> str:
    """Raises `InvalidInputError`, with the reason alone, for a file that is not text or is too long."""
    try:
        with file.open(encoding="utf-8-sig") as opened:
            text = opened.read(MAX_TEXT_CHARS + 1)
        str(file).encode()
    except OSError as error:
        raise InvalidInputError(error.strerror) from error
    except UnicodeError:
        text = "\x00"
    if "\x00" in text:
        raise InvalidInputError("it is not UTF-8 text; convert it to that")
    if len(text) > MAX_TEXT_CHARS:
        raise InvalidInputError(f"it has more than {MAX_TEXT_CHARS:,} characters; split it")
    return text
