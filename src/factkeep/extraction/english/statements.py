"""The part of an English sentence that states something durable."""

import re

from factkeep.domain.names import entities_in
from factkeep.domain.words import any_of, plain
from factkeep.extraction.english.disclosure import discloses
from factkeep.extraction.english.requests import is_amendment, is_command
from factkeep.extraction.english.traits import is_about_health, is_decision

_AUXILIARY = any_of("do does did can could would will should is are was were have has am")
_WH = any_of("what which who when where why how")
_QUESTION = re.compile(
    rf"(?:(?:so|and|but|also),? )?(?:{_AUXILIARY} {any_of('i you we it there my that this the')}"
    rf"|{_WH}(?:'s| (?:\w+ )?{_AUXILIARY}| about\b| to\b))"
)
_CLAUSE_END = re.compile(
    rf"[,;:] | [—–-] |—| (?={any_of('since because given_that now_that')})"
    rf"|(?: so| and| but)? (?={_WH} {_AUXILIARY} (?:i|you|we)\b)"
)
_ASSERTION = re.compile(rf"(?:{any_of('and but so as since because given_that now_that which who')} )*(?:i|im|we|my)\b")
_NAMING = re.compile(r"(?:^|[,!] )I(?:'m| am| know) [A-Z][a-z]")
_QUOTATION = re.compile(r'"[^"]*"')
# A sentence that opens like this leans on the one before it, or reacts to it.
_DEPENDENT = re.compile(
    any_of(
        "that this(?=_(?:is|has|was|sounds|seems)) it they he she those these there you your i i'm so if "
        "like thanks thank wow oh hi hello hey well yes yeah no(?=,) sounds seems maybe perhaps what how "
        "especially"
    )
)
_PLACED = re.compile(
    r"(?:the|our) (?:[\w'-]+ ){1,4}(?:is|are|lives?|goes|stays?) (?:now |kept |still )?"
    + any_of("in on at under behind inside next_to due called named titled")
)
_LOOKED_UP = re.compile(r"\b(?:favou?rite|(?:name|code|number|address|deadline|budget|birthday) is)\b")
_DAY = re.compile(r"\b(?:mon|tues|wednes|thurs|fri|satur|sun)day")
_LABEL = re.compile(r"(?<!\w)[\"'#]\w")


def own_statement(sentence: str) -> str | None:
    """The words in which the speaker tells of themselves. In a question or a command, that is an aside."""
    text = _speech(sentence)
    if not (text.rstrip("\"')!").endswith("?") or _QUESTION.match(text) or is_command(sentence)):
        return sentence if discloses(text) or introduces(sentence) else None
    ends = list(_CLAUSE_END.finditer(text))
    clauses = zip([0, *(end.end() for end in ends)], [*(end.start() for end in ends), len(text)], strict=True)
    aside: list[int] = []
    for start, end in clauses:
        clause = text[start:end]
        if aside and (_QUESTION.match(clause) or is_command(clause) or "?" in clause):
            break
        # "I live in Leeds?" is a question all through.
        if aside or (ends and _ASSERTION.match(clause) and discloses(clause)):
            aside += [start, end]
    return sentence[aside[0] : aside[-1]].rstrip("?") if aside else None


def introduces(sentence: str) -> bool:
    """Whether the speaker describes themselves with a proper noun: "I'm Will", "I know Rust"."""
    return bool(_NAMING.search(plain(sentence)))


def is_particular(sentence: str) -> bool:
    """Whether a sentence with no "I" in it records a name, a number, a place, a decision or a condition."""
    text = _speech(sentence)
    if "?" in text or _QUESTION.match(text):
        return False
    specific = any(map(str.isdigit, text)) or bool(_DAY.search(text) or entities_in(sentence))
    if is_command(sentence) or is_amendment(sentence):
        return is_amendment(sentence) and (specific or bool(_LABEL.search(text)))
    if _DEPENDENT.match(text) or text.endswith(":"):
        return False
    return (
        specific or is_decision(text) or is_about_health(text) or bool(_PLACED.match(text) or _LOOKED_UP.search(text))
    )


def _speech(sentence: str) -> str:
    """In lower case at the same length, with quotations struck out: their "I" is someone else."""
    text = plain(sentence).replace("İ", "I").lower()
    return _QUOTATION.sub(lambda quotation: f'"{"x" * (len(quotation[0]) - 2)}"', text)
