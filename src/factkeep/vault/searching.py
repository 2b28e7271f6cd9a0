"""A search that follows the [[links]] in what it found."""

from typing import Any

from factkeep.domain.notes import NOTE_THREAD
from factkeep.domain.results import Hit
from factkeep.domain.scope import Scope
from factkeep.recall import Recall
from factkeep.vault.links import with_linked
from factkeep.vault.mirrors import Mirrors


def search_with_notes(mirrors: Mirrors, recall: Recall, scope: Scope, query: str, **options: Any) -> list[Hit]:
    """`options` are those of `Recall.search`, and hold for linked notes too."""
    hits = recall.search(scope, query, **options)
    if not any(hit.kind == "note" and "[[" in hit.text for hit in hits):
        return hits

    def best_of(path: str) -> Hit | None:
        within: dict[str, Any] = options | {"limit": 1, "min_score": None, "threads": [NOTE_THREAD + path]}
        return next(iter(recall.search(scope, query, **within)), None)

    found = with_linked(hits, mirrors.library.paths(scope.owner, mirrors.sync(scope.owner)), best_of)
    return [hit for hit in found if hit.score >= (options.get("min_score") or 0)][: options["limit"]]
