"""Resolves the name that a person, a model or a [[link]] gives a note to its path, as Obsidian and MemFS do."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable

from factkeep.domain.errors import InvalidInputError, NotFoundError
from factkeep.domain.notes import FOLDERS, Role, checked_path, role_of
from factkeep.notes.block import Block
from factkeep.notes.vault import files

# Windows refuses the first seven in a file's name, and a [[link]] cannot hold the rest.
_UNSAFE_CHARACTERS = re.compile(r'[<>:"|?*#^\[\]\\/\x00-\x1f\x7f]+')
_WINDOWS_DEVICE_NAME = re.compile(r"(?:con|prn|aux|nul|com\d|lpt\d)(?=\.|$)", re.IGNORECASE)
_MAX_NAME_BYTES = 200
_SEPARATORS = re.compile(r"(?<=\d)([\s_-]++)(?=\d)|[\s_-]+")


def folded(path: str) -> str:
    """Normalises a path's case, Unicode form and extension, so that two spellings of one note compare equal."""
    return unicodedata.normalize("NFC", path).casefold().removesuffix(".md").removesuffix(".markdown")


def loosely(path: str) -> str:
    """As `folded`, and "Garden Plan" equals "garden-plan" too. Numbers stay apart: "1-11" is not "11-1"."""
    return _SEPARATORS.sub(lambda found: "-" if found[1] else "", folded(path))


class Names:
    """Finds notes by a path or by its last parts, in any case, with or without ".md"."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._by_name: defaultdict[str, dict[str, str]] = defaultdict(dict)
        for path in paths:
            whole = folded(path)
            self._by_name[whole.rpartition("/")[2]][whole] = path

    def exact(self, path: str) -> str | None:
        whole = folded(path)
        return self._by_name.get(whole.rpartition("/")[2], {}).get(whole)

    def ending_with(self, name: str) -> list[str]:
        """The paths that end in `name`, shortest first."""
        wanted = folded(name).strip("/")
        matches = self._by_name.get(wanted.rpartition("/")[2], {})
        return sorted((path for whole, path in matches.items() if f"/{whole}".endswith(f"/{wanted}")), key=len)

    def resolve_link(self, name: str, source: str) -> str | None:
        """The path that a link in the note at `source` leads to, without following moves."""
        beside = posixpath.normpath(posixpath.join(posixpath.dirname(source), name))
        return self.exact(beside) or self.exact(name) or next(iter(self.ending_with(name)), None)


class Paths(Names):
    """All the paths of a vault. Besides finding notes, it works out where a new or archived one goes."""

    def __init__(self, paths: Collection[str], directories: Collection[str] = ()) -> None:
        """`directories` are the top-level ones on disk, which may hold no note yet."""
        super().__init__(paths)
        self._paths = paths
        folders = {path[: cut.start()] for path in paths for cut in re.finditer("/", path)}.union(directories)
        self._folders = {key(folder): folder for key in (loosely, folded) for folder in sorted(folders)}
        self._alike: defaultdict[str, list[str]] = defaultdict(list)
        for path in sorted(paths):
            self._alike[loosely(path)].append(path)

    def __contains__(self, path: str) -> bool:
        return path in self._paths

    def alike(self, path: str, *, besides: Collection[str] = ()) -> str | None:
        """The note that a person would take `path` for: one whose path differs at most in case and separators."""
        found = (other for other in self._alike.get(loosely(path), ()) if other not in besides)
        return min(found, key=lambda other: (other != path, folded(other) != folded(path)), default=None)

    def existing(self, name: str) -> str:
        """The note that `name` means: its path, or the end of it, in any case and with or without ".md"."""
        name = checked_path(name.strip().removeprefix("[[").removesuffix("]]") if isinstance(name, str) else name)
        if name in self._paths:
            return name
        if found := self.exact(name) or self.exact(self.placed(name)):
            return found
        matches = self.ending_with(name) or self.ending_with(self.placed(name))
        ending = f"/{loosely(name)}"
        matches = matches or [path for key, paths in self._alike.items() if key.endswith(ending) for path in paths]
        if len(matches) > 1:
            raise InvalidInputError(f"{name!r} could be {' or '.join(map(repr, matches[:5]))}. Give the whole path.")
        if not matches:
            raise NotFoundError("note", name)
        return matches[0]

    def placed(self, name: str, *, moving: str = "") -> str:
        """The path that a note of this name has or would get, in existing folders and safe on any file system."""
        if found := self.alike(checked_path(name), besides=[moving]):
            return found
        *folders, last = name.split("/")
        if folders and (role := role_of(f"{folders[0]}/")) != "other" and not self._folder(folders[0]):
            folders[0] = self._top_folder(role) or FOLDERS[role]
        path = ""
        for folder in folders:
            known = self._folder(path + folder) or self._folder(path + file_name(folder))
            path = f"{known or path + file_name(folder)}/"
        path += file_name(last if files.is_note(last) else f"{last}.md")
        if not files.is_note(path) or any(part.startswith(".") for part in name.split("/")):
            raise InvalidInputError(f"{name!r:.80} would be a hidden file. Give a path such as 'Projects/Porto.md'.")
        return self.alike(path, besides=[moving]) or path

    def archive_path(self, path: str) -> str:
        """Where a note or a folder goes when it is archived: its own path under Archives, numbered if that is taken."""
        stem, dot, extension = path.rpartition(".") if files.is_note(path) else (path, "", "")
        top = self._top_folder("archives") or FOLDERS["archives"]
        names = (f"{top}/{stem}{f' {n}' if n > 1 else ''}" for n in range(1, len(self._paths) + 3))
        free = next(name for name in names if not self.alike(name) and not self._folder(name))
        return f"{free}{dot}{extension}"

    def _folder(self, path: str) -> str | None:
        return self._folders.get(folded(path)) or self._folders.get(loosely(path))

    def _top_folder(self, role: Role) -> str | None:
        return next(
            (top for top in sorted(self._folders.values()) if "/" not in top and role_of(f"{top}/") == role), None
        )


def file_name(name: str) -> str:
    safe = " ".join(_UNSAFE_CHARACTERS.sub(" ", name).split()).strip(". ").replace(" .md", ".md")
    if safe in ("", "md") or len(safe.encode()) > _MAX_NAME_BYTES:
        raise InvalidInputError(f"{name!r:.60} cannot name a file. Use a name of 1 to {_MAX_NAME_BYTES} letters.")
    return f"_{safe}" if _WINDOWS_DEVICE_NAME.match(safe) else safe


def is_read_only(path: str, text: str) -> bool:
    """Whether the front matter has MemFS's `read_only: true`, which stops the agent from changing the note."""
    return Block.parsed(path, text).read_only
