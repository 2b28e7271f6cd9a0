"""Health and other sensitive subjects: what must be pinned, what corrects it, and what needs consent."""

import re

from factkeep.domain.items import Version
from factkeep.language.interface import ALLERGY, MEDICATION
from factkeep.language.text import sentences, terms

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

# What is health in any conversation. The words that follow are sensitive too, but also have other uses.
_CONDITIONS = r"allerg|anaphyla|intoleran|co?eliac|diabet|asthma|epilep|pregnan|medicat|prescri|epipen|\d+ ?mg\b"
_HEALTH = re.compile(rf"\b(?:{_CONDITIONS})", re.IGNORECASE)
_SENSITIVE = re.compile(
    rf"\b(?:{_CONDITIONS}|diagnos|disease|disorder|syndrome|illness|cancer|tumou?r|hiv\b|aids\b|depress"
    r"|anxiety|bipolar|schizo|adhd|autis|ptsd|ocd\b|therap|psychiatr|miscarr|abortion|ivf\b|infertil|disab"
    r"|surgery|chemo|insulin|addict|alcoholi|rehab|sober|suicid|self-harm|blood pressure|chronic"
    r"|arthritis|migraine|dementia|symptom|infection|mental health|heart (?:attack|condition)"
    r"|gay\b|lesbian|bisexual|asexual|queer|trans\b|transgender|non-?binary|lgbt|sexual|sex life"
    r"|religio|muslim|islam|christian|catholic|protestant|jewish|hindu|buddhis|sikh|mormon|atheis|church|mosque|synagog"
    r"|vot(?:e|ed|ing)\b|democrat|republican|conservative|liberal|socialis|communis|politic|(?:trade|labou?r) union"
    r"|ethnic|racial|immigra|undocumented|asylum|refugee|salary|income|i (?:earn|owe)\b|debts?\b|bankrupt|mortgage"
    r"|credit score|bank account|social security|passport|arrest|convict|prison|jail|criminal|probation|abus)",
    re.IGNORECASE,
)


def safety_category(text: str, category: str | None) -> str | None:
    """`ALLERGY` or `MEDICATION` if a fact is about one, by its category or else by its words."""
    worded = (name for name, pattern in _WORDING.items() if pattern.search(text))
    return category if category in _WORDING else next(worded, None)


def mentions_allergy(text: str) -> bool:
    return bool(_WORDING[ALLERGY].search(text))


def safety_rank(text: str, category: str | None) -> int:
    """Which pinned facts keep their place in a full prompt: 2 for an allergy, 1 for medication and else 0."""
    return (None, MEDICATION, ALLERGY).index(safety_category(text, category))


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


def is_about_health(text: str) -> bool:
    return bool(_HEALTH.search(text))


def is_about_a_client(text: str) -> bool:
    """Whether it opens with a customer, a patient or the like, whose allergy belongs to one project."""
    return bool(_SOMEBODY_ELSES.match(text))


def is_sensitive(text: str) -> bool:
    """Whether it touches the special categories of data protection law, money or crime."""
    return bool(_SENSITIVE.search(text))
