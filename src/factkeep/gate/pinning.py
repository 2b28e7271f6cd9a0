"""Which facts are critical to safety, and what it takes to change one."""

import re
from collections.abc import Collection
from dataclasses import replace

from factkeep.domain.items import Version, weight
from factkeep.domain.scope import GENERAL
from factkeep.domain.text import sentences, terms

ALLERGY = "allergy"
MEDICATION = "medication"

_DRUGS = (
    r"insulin|warfarin|metformin|levothyroxine|blood thinners?|inhaler|antidepressants?|antibiotics"
    # The stems that the World Health Organization gives to whole families of drugs.
    r"|\w{2,12}(?:statin|sartan|opril|olol|azepam|oxetine|prazole|cillin|glutide|opram|traline|dipine)"
)
_WORDING = {
    ALLERGY: re.compile(
        r"\b(?:all?[eé]rg(?!en)|anaph[yi]la|co?eliac|epi-?pen|(?:lactose|gluten|dairy|fructose)\W+intoleran"
        r"|intoleran\w+ (?:to|of) (?:lactose|gluten|dairy|fructose))|аллерг|过敏|過敏|アレルギ|알레르기",
        re.IGNORECASE,
    ),
    MEDICATION: re.compile(
        r"\b(?:tak\w{1,3}|took|on|my|his|her|needs?|i use|carry|prescribed|stopped|started|injects?)\b[^.]{0,40}?"
        rf"(?:\d ?(?:mg|mcg)|\b(?:medications?|medicines?|meds|pills|{_DRUGS}))\b"
        rf"|^(?:uses? (?:an? )?)?(?:{_DRUGS})\b|\b(?:m[eé]dicaments?|medikamente?)\b|服药|吃药|服用",
        re.IGNORECASE,
    ),
}
_SOMEBODY_ELSES = re.compile(r"^(?:the |our |a )?(?:customer|client|patient|guest|employee|student)s?\b", re.IGNORECASE)
_NOT_ALLERGIC = re.compile(
    r"(?:\bnot|n['’]t|\bnever|\bno longer|\bno)(?: \w+){0,3} (?:allerg|intoleran|co?eliac)"
    r"|\b(?:outgr[eo]wn?|grew out of)\b|\ballerg\w+(?: \w+){0,4} (?:gone|wrong|mistake|misdiagnos\w+)\b",
    re.IGNORECASE,
)
_CORRECTS = re.compile(
    r"\b(?:no longer|any ?more|stopped|quit|switched|changed|increased|raised|reduced|lowered|doubled|halved"
    r"|correction|actually|instead|now|discontinued|(?:came|come|taken me|took me) off)\b",
    re.IGNORECASE,
)
_DOUBTS = re.compile(
    r"\?|\b(?:sure|maybe|perhaps|probably|might|may|could|should|think|wonder|guess|if|wish|hope)\b",
    re.IGNORECASE,
)
_GENERIC = frozenset(terms("user allergic allergy allergies severe severely take takes medication daily"))


def pinned_if_critical(version: Version, app_categories: Collection[str]) -> Version:
    """Pins allergies, medication and the app's own categories. The first two hold everywhere."""
    if weight(version.firmness) < weight("tentative"):
        return version
    worded = (category for category, pattern in _WORDING.items() if pattern.search(version.text))
    if critical := version.category if version.category in _WORDING else next(worded, None):
        place = version.place if _SOMEBODY_ELSES.match(version.text) else GENERAL
        return replace(version, pinned=True, category=version.category or critical, place=place)
    return replace(version, pinned=True) if version.category in app_categories else version


def is_allergy(version: Version) -> bool:
    """Whether it says that there is an allergy, and not that there is none."""
    about = version.category == ALLERGY or _WORDING[ALLERGY].search(version.text)
    return bool(about) and not version.retired and not _NOT_ALLERGIC.search(version.text)


def corrects_outright(words: str, pinned: Version) -> bool:
    """Whether a sentence of the user's plainly takes back or changes this very fact.

    The gate reads the words itself, because a model's say-so is what pinning guards against. It reads English
    only; in any other language the change waits for the user's approval.
    """
    cue = _NOT_ALLERGIC if is_allergy(pinned) else _CORRECTS
    subject = set(terms(pinned.text)) - _GENERIC
    said = (words[start:end] for start, end in sentences(words))
    return any(cue.search(s) and not _DOUBTS.search(s) and subject.intersection(terms(s)) for s in said)
