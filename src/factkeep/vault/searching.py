"""A search that follows the [[links]] in what it found."""

import posixpath
from dataclasses import replace
from typing import Any

from factkeep.domain.notes import NOTE_THREAD
from factkeep.domain.results import Hit
from factkeep.domain.scope import Scope
from factkeep.recall import Recall
from factkeep.vault.naming import links_in
from factkeep.vault.vaults import Vaults

# A note that a result links to scores this share of that result, unless it matches better by itself.
_SHARE = 0.8
_FOLLOWED = 3


def search_with_notes(vaults: Vaults, recall: Recall, scope: Scope, query: str, **options: Any) -> list[Hit]:
    """The hits and, below each of the first, the best section of the notes that it links to.

    `options` are those of `Recall.search`, and hold for linked notes too.
    """
    hits = recall.search(scope, query, **options)
    own = (hit for hit in hits[:_FOLLOWED] if hit.kind == "note" and hit.space == scope.space)
    links = [(hit, name) for hit in own for name in links_in(hit.text)]
    if not links:
        return hits
    paths, found = vaults.paths(scope.owner), {hit.id: hit for hit in hits}
    for hit, name in links[:_FOLLOWED]:
        source = hit.metadata["path"]
        # The note may have moved to another folder since the link was written.
        path = paths.written(name, source) or next(iter(paths.ending(posixpath.basename(name))), source)
        within: dict[str, Any] = options | {"limit": 1, "min_score": None, "threads": [NOTE_THREAD + path]}
        for linked in recall.search(scope, query, **within) if path != source else ():
            score = max(hit.score * _SHARE, found.get(linked.id, linked).score)
            reasons = {**linked.reasons, "link": score - linked.score}
            found[linked.id] = replace(linked, score=score, reasons=reasons) if score > linked.score else linked
    ranked = sorted(found.values(), key=lambda hit: -hit.score)
    return [hit for hit in ranked if hit.score >= (options.get("min_score") or 0)][: options["limit"]]
