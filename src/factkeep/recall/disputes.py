"""What casts doubt on a fact in the context, so that the agent can ask the user and their answer can settle it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from factkeep.domain.items import PendingReview, Version
from factkeep.language import LANGUAGE
from factkeep.language.text import hashed_terms, sentences
from factkeep.models.prompting import quoted_for_tags, shortened
from factkeep.recall.user_index import UserIndex
from factkeep.recall.view import View

_LONGEST = 160
# A word that more items have is too common to tie a remark to an instruction.
_RARE = 12
_LATEST_READ = 6


class Remark(NamedTuple):
    full: str
    safe: str
    """Without any words but the user's, for a line that is in every prompt."""


def held_changes(waiting: Sequence[PendingReview], user_id: str) -> dict[int, Remark]:
    """By fact, a remark on the latest change to it that waits for the user's word."""
    remarks = {}
    for change in (held.version for held in waiting):
        new = change.reason if change.retired else change.text
        bare = f" (may have {'ended' if change.retired else 'changed'}; unconfirmed, so ask)"
        full = (
            bare.replace(";", f"{'' if change.retired else ' to'}: {quoted_for_tags(shortened(new, _LONGEST))};")
            if new
            else bare
        )
        remarks[change.fact] = Remark(full, full if change.author in ("user", user_id) else bare)
    return remarks


def later_words(index: UserIndex, view: View, facts: Sequence[Version]) -> Mapping[int, Remark]:
    """With no model nothing ends an instruction, so one that the user may have lifted comes with their later words."""
    catalog, remarks = index.catalog, {}
    for fact in (fact for fact in facts if fact.kind == "procedure" and fact.writer == "verbatim" and fact.citations):
        hashes = list(set(hashed_terms(fact.text)).difference(hashed_terms(LANGUAGE.instructions.GENERIC_WORDS)))
        with index.lock:
            keys = np.concatenate(
                [np.zeros(0, np.int64), *(k for k in catalog.postings.items_with(hashes) if len(k) <= _RARE)]
            )
            keys = np.unique(keys[keys > max(citation.message for citation in fact.citations)])
            keys = keys[view.currently_true(catalog)[keys] & catalog.is_user_message[keys]]
            later = index.load_items(keys[-_LATEST_READ:].tolist()).values()
        for text in (item.text[start:end] for item in later for start, end in sentences(item.text)):
            if not set(hashes).isdisjoint(hashed_terms(text)) and LANGUAGE.instructions.may_lift(text):
                remark = f" (the user said later: {quoted_for_tags(shortened(text, _LONGEST))})"
                remarks[fact.fact] = Remark(remark, remark)
    return remarks
