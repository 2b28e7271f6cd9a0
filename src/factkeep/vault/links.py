"""[[Links]] between notes, resolved as Obsidian and MemFS do, and followed from search results."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from factkeep.domain.results import Hit

_CODE = re.compile(r"```.*?(?:```|\Z)|`[^`\n]*+`", re.DOTALL)
_LINK = re.compile(r"\[\[([^\[\]|#^\n]{1,300}+)[^\[\]\n]{0,300}+\]\]")
_ATTACHMENT = re.compile(r"\.(?!md$|markdown$)[a-z][a-z0-9]{1,9}$", re.IGNORECASE)
# A note that a result links to scores this share of that result, unless it matches better by itself.
_SHARE = 0.8
_FOLLOWED = 3


def links_in(text: str) -> list[str]:
    """The names that `text` links to, without their headings and display texts."""
    found = _LINK.findall(_CODE.sub("", text)) if "[[" in text else ()
    return list(dict.fromkeys(filter(None, (name.strip(" \\") for name in found))))


def is_attachment(name: str) -> bool:
    return bool(_ATTACHMENT.search(name))


def folded(path: str) -> str:
    """Equal for two spellings that one file system or another takes for the same note."""
    return unicodedata.normalize("NFC", path).casefold().removesuffix(".md").removesuffix(".markdown")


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

    def ending(self, name: str) -> list[str]:
        """The shortest paths first."""
        wanted = folded(name).strip("/")
        alike = self._by_name.get(wanted.rpartition("/")[2], {})
        return sorted((path for whole, path in alike.items() if f"/{whole}".endswith(f"/{wanted}")), key=len)

    def written(self, name: str, source: str) -> str | None:
        """Where a link in the note at `source` leads, as it is written."""
        beside = posixpath.normpath(posixpath.join(posixpath.dirname(source), name))
        return self.exact(beside) or self.exact(name) or next(iter(self.ending(name)), None)

    def target(self, name: str, source: str) -> str | None:
        """`written`, but a note that has since moved to another folder is still found."""
        return self.written(name, source) or next(iter(self.ending(posixpath.basename(name))), None)


def with_linked(hits: Sequence[Hit], names: Names, best_of: Callable[[str], Hit | None]) -> list[Hit]:
    """The hits and, below each of the first, the best section of the notes that it links to."""
    found = {hit.id: hit for hit in hits}
    links = [(hit, name) for hit in hits[:_FOLLOWED] if hit.kind == "note" for name in links_in(hit.text)]
    for hit, name in links[:_FOLLOWED]:
        path = names.target(name, hit.metadata["path"])
        if path and path != hit.metadata["path"] and (linked := best_of(path)):
            score = max(hit.score * _SHARE, found.get(linked.id, linked).score)
            reasons = {**linked.reasons, "link": score - linked.score}
            found[linked.id] = replace(linked, score=score, reasons=reasons) if score > linked.score else linked
    return sorted(found.values(), key=lambda hit: -hit.score)
