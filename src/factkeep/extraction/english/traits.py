"""What sort of statement some lower-case English is: how firm, of what kind, and whether about the person."""

import re

from factkeep.domain.items import FactKind, Firmness
from factkeep.domain.words import any_of
from factkeep.extraction.english.disclosure import ADVERBS

_HEDGE = re.compile(
    r"\b"
    + any_of(
        "maybe perhaps probably possibly might i_may we_may i_think i_guess i_suppose not_sure considering "
        "thinking_of thinking_about hoping_to tempted_to leaning_towards? toying_with someday"
    )
)
_DECISION = re.compile(
    r"\b"
    + any_of(
        "decided chose chosen opted settled_on agreed_(?:to|on) ruled_out rejected went_with going_with "
        "tried let's_(?:use|go_with|stick_with)"
    )
)
_PAST = any_of(r"\w{2,}(?<!e)ed went got bought spent met saw took made ran won lost sold left had did ate gave paid")
_EVENT = re.compile(rf"\b(?:i|we)(?: {ADVERBS})*+ (?!used to\b){_PAST}")
_HEALTH = re.compile(
    r"\b(?:allerg|anaphyla|intoleran|co?eliac|diabet|asthma|epilep|pregnan|medication|prescri|epipen|\d+ "
    r"?mg\b)"
)
_PERSON = re.compile(
    rf"\b(?:i'm|im|i am)(?: {ADVERBS}| not| no longer)*+ "
    + any_of(
        r"an? \d+ from based into vegan vegetarian pescatarian married single divorced engaged retired "
        r"afraid_of scared_of deaf blind dyslexic colou?r-?blind \w+-(?:handed|free) moving_to living "
        "in(?!_the)"
    )
    + rf"|\bi(?:'ve)?(?: {ADVERBS}| don't| do not| can't| cannot| used to| no longer| have| been)*+ "
    + any_of(
        "live lived moved grew_up was_born work_(?:at|as|for) speak study like love enjoy enjoying prefer "
        "hate dislike adore stand eat drink smoke drive own play adopted"
    )
    + r"|\bmy (?:\w+ )?"
    + any_of(
        "name birthday age pronouns home hometown address job employer diet doctor dentist favou?rite hobby "
        "hobbies wife husband partner girlfriend boyfriend son daughter kids? child children baby mother "
        "mum mom father dad parents sister brother family friend cousin dog cat pet car"
    )
)
_THIS_WORK = re.compile(rf"\b(?:this|the|our) {any_of('project repo repository codebase app service task team')}")


def firmness_of(text: str) -> Firmness:
    return "tentative" if _HEDGE.search(text) else "stated"


def kind_of(text: str) -> FactKind:
    return "episode" if is_decision(text) or _EVENT.search(text) else "semantic"


def is_decision(text: str) -> bool:
    return bool(_DECISION.search(text))


def is_about_health(text: str) -> bool:
    return bool(_HEALTH.search(text))


def is_about_person(text: str) -> bool:
    """Identity, health, home, family and tastes. Anything else stays in the project where it was said."""
    return is_about_health(text) or bool(_PERSON.search(text) and not _THIS_WORK.search(text))
