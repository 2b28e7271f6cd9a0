"""Facts that a reply must know to be safe: allergies and medication."""

import re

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


def safety_category(text: str, category: str | None) -> str | None:
    """`ALLERGY` or `MEDICATION` if a fact is about one, by its category or else by its words."""
    worded = (name for name, pattern in _WORDING.items() if pattern.search(text))
    return category if category in _WORDING else next(worded, None)


def mentions_allergy(text: str) -> bool:
    return bool(_WORDING[ALLERGY].search(text))


def safety_rank(text: str, category: str | None) -> int:
    """Which pinned facts keep their place in a full prompt: 2 for an allergy, 1 for medication and else 0."""
    return (None, MEDICATION, ALLERGY).index(safety_category(text, category))
