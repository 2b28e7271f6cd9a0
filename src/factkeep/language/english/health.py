"""Health and other sensitive subjects: what must be pinned, and what needs consent."""

import re

from factkeep.domain.items import Version
from factkeep.language.interface import ALLERGY, MEDICATION
from factkeep.language.text import terms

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
_IN_THE_PAST = re.compile(r"\b(?:was|were|used to|formerly|previously|once|as a (?:child|kid))\b", re.IGNORECASE)
GENERIC_WORDS = "allergic allergy severe severely take takes taking medication daily dose doctor day mg mcg not no"
"""Words of a pinned fact that do not tell which one it is."""

# The allergens that food labels must name, and the other common ones.
_ALLERGEN = re.compile(
    r"\b(?:\w*nuts?|cashew|almond|pistachio|pecan|macadamia|sesame|seeds?|soya?|lupin|mustard|celery|sul[fp]h?\w*"
    r"|gluten|wheat|barley|rye|oats?|corn|rice|buckwheat|milk|dairy|lactose|fructose|cheese|eggs?|\w*fish|seafood"
    r"|shrimp|prawn|crab|lobster|clam|mussel|oyster|scallop|squid|mollus[ck]|crustacean|salmon|tuna|meat|pork|beef"
    r"|chicken|gelatine?|fruit|\w*berr(?:y|ies)|kiwi|banana|mango|peach|\w*apple|cherr(?:y|ies)|melon|citrus|orange"
    r"|quince|avocado|tomato|garlic|onion|mushroom|pepper|carrot|peas?|chickpea|lentil|bean|legume|cinnamon|chocolate"
    r"|yeast|honey|alcohol|msg|dye|pollen|grass|ragweed|birch|dust|mites?|mou?ld|dander|feather|cats?|dogs?|horse"
    r"|rabbit|pets?|bees?|wasp|hornet|ants?|sting|insect|venom|latex|nickel|wool|perfume|fragrance|adhesive|chlorine"
    rf"|iodine|contrast|aspirin|ibuprofen|nsaid|paracetamol|codeine|morphine|opi\w+|\w+(?:mycin|caine|floxacin)|{_DRUGS}"
    r"|ana?esthe\w+|food|drugs?|medicines?|anaph[yi]la\w+|epi-?pen|hives|rash|swell|co?eliac|intoleran\w+)(?:e?s)?\b",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"\d[\d.,]*")
_STOPPED = re.compile(
    r"(?:\w+ )?(?:has )?(?:stopped|quit|no longer|came off) (?:tak\w+ )?(?!tak|the |a )(\w{5,})", re.I
)
_ALLERGIC_TO = re.compile(r"\ballergic to\b", re.IGNORECASE)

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


def is_unmistakable(text: str) -> bool:
    """False for "I'm allergic to bad design". Only a model can tell a rare allergen from a figure of speech."""
    return not _ALLERGIC_TO.search(text) or bool(_ALLERGEN.search(text))


def mentions_allergy(text: str) -> bool:
    return bool(_WORDING[ALLERGY].search(text))


def safety_rank(text: str, category: str | None) -> int:
    """Which pinned facts keep their place in a full prompt: 2 for an allergy, 1 for medication and else 0."""
    return (None, MEDICATION, ALLERGY).index(safety_category(text, category))


def changes_medicine(old: str, new: str) -> bool:
    """Whether `new` differs from `old` only in its dose, or opens by saying that this medicine was stopped."""
    before, after = (set(terms(_NUMBER.sub(" ", text))) for text in (old, new))
    stopped = _STOPPED.match(new)
    return before == after or bool(stopped and before.issuperset(terms(stopped[1])) and not _STOPPED.match(old))


def is_allergy(version: Version) -> bool:
    """Whether it says that there is an allergy, and not that there is none."""
    about = version.category == ALLERGY or mentions_allergy(version.text)
    over = version.retired or _NOT_ALLERGIC.search(version.text) or _IN_THE_PAST.search(version.text)
    return bool(about) and not over


def is_about_health(text: str) -> bool:
    return bool(_HEALTH.search(text))


def is_about_a_client(text: str) -> bool:
    """Whether it opens with a customer, a patient or the like, whose allergy belongs to one project."""
    return bool(_SOMEBODY_ELSES.match(text))


def is_sensitive(text: str) -> bool:
    """Whether it touches the special categories of data protection law, money or crime."""
    return bool(_SENSITIVE.search(text))
