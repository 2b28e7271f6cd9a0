"""Which facts are critical to safety, and what it takes to change one."""

import re
from collections.abc import Collection
from dataclasses import replace

from factkeep.domain.items import Version, weight
from factkeep.domain.safety import ALLERGY, mentions_allergy, safety_category
from factkeep.domain.scope import GENERAL
from factkeep.domain.text import sentences, terms

_SOMEBODY_ELSES = re.compile(r"^(?:the |our |a )?(?:customer|client|patient|guest|employee|student)s?\b", re.IGNORECASE)
_NOT_ALLERGIC = re.compile(
    r"(?:\bnot|n['’]t|\bnever|\bno longer|\bno)(?: \w+){0,3} (?:allerg|intoleran|co?eliac)"
    r"|\b(?:outgr[eo]wn?|grew out of)\b|\ballerg\w+(?: \w+){0,4} (?:gone|wrong|mistake|misdiagnos\w+)\b",
    re.IGNORECASE,
)
_ENDS = re.compile(
    r"\b(?:no longer|any ?more|stopped|quit|switched|discontinued|(?:came|come|taken me|took me) off)\b", re.IGNORECASE
)
_CHANGES = re.compile(
    r"\b(?:changed|increased|raised|reduced|lowered|doubled|halved|correction|actually|instead|now)\b", re.IGNORECASE
)
_STILL_HOLDS = re.compile(r"(?:\bnot|n['’]t|\bnever)(?: \w+)? (?:outgr|grow|grew|stop|quit|switch|change|gone)", re.I)
_IN_THE_PAST = re.compile(r"\b(?:was|were|used to|formerly|previously|once|as a (?:child|kid))\b", re.IGNORECASE)
_ANOTHER_PERSON = re.compile(
    r"\b(?:he|she|they|his|her)\b|\bmy (\w+)(?:['’]s|(?= (?:is|has|was|no|does|out|stop)))", re.I
)
_CLAUSE_ENDS = re.compile(r"[,;]| (?:but|only|just|though|except) ", re.IGNORECASE)
_DOUBTS = re.compile(
    r"\?|\b(?:sure|maybe|perhaps|probably|might|may|could|should|think|wonder|guess|if|wish|hope)\b",
    re.IGNORECASE,
)
_GENERIC = frozenset(terms("user allergic allergy allergies severe severely take takes medication daily dose doctor"))


def pinned_if_critical(version: Version, app_categories: Collection[str]) -> Version:
    """Pins allergies, medication and the app's own categories. The first two hold everywhere."""
    if weight(version.firmness) < weight("tentative"):
        return version
    if critical := safety_category(version.text, version.category):
        place = version.place if _SOMEBODY_ELSES.match(version.text) else GENERAL
        return replace(version, pinned=True, category=version.category or critical, place=place)
    return replace(version, pinned=True) if version.category in app_categories else version


def is_allergy(version: Version) -> bool:
    """Whether it says that there is an allergy, and not that there is none."""
    about = version.category == ALLERGY or mentions_allergy(version.text)
    over = version.retired or _NOT_ALLERGIC.search(version.text) or _IN_THE_PAST.search(version.text)
    return bool(about) and not over


def corrects_outright(words: str, pinned: Version, new: Version) -> bool:
    """Whether a clause of the user's plainly takes back or changes this very fact.

    The gate reads the words itself, because a model's say-so is what pinning guards against. It reads English
    only; in any other language the change waits for the user's approval.
    """
    own = set(terms(pinned.text))
    subject = own - _GENERIC
    # A word such as "now" can change a dose, and never ends the medicine.
    lasts = not new.retired and not subject.isdisjoint(terms(new.text)) and not _ENDS.search(new.text)
    cues = [_NOT_ALLERGIC] if is_allergy(pinned) else [_ENDS, _CHANGES] if lasts else [_ENDS]

    def corrects(clause: str) -> bool:
        other = _ANOTHER_PERSON.search(clause)
        if _STILL_HOLDS.search(clause) or (other and (own | _GENERIC).isdisjoint(terms(other[1] or other[0]))):
            return False
        return any(cue.search(clause) for cue in cues) and not subject.isdisjoint(terms(clause))

    said = (words[start:end] for start, end in sentences(words))
    return any(corrects(clause) for one in said if not _DOUBTS.search(one) for clause in _CLAUSE_ENDS.split(one))
