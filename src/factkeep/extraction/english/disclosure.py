"""Whether English words tell something about their speaker, or only keep a conversation going.

The test is grammatical. "I" discloses unless its predicate is one of thinking, perceiving or conversing,
and "my" unless its noun belongs to the conversation. Text is in lower case, with straight quote marks.
"""

import re
from collections.abc import Iterator

from factkeep.domain.words import any_of

ADVERBS = any_of(
    "just really actually also always never usually often sometimes still recently finally currently "
    "already definitely certainly probably totally absolutely completely honestly personally especially "
    "particularly truly generally mostly typically only even now so very quite pretty more rather kind_of "
    "sort_of a_bit a_little all both"
)
_AUXILIARY = any_of(
    "am are was were be been have had do did not don't dont didn't haven't hadn't wasn't can can't cannot "
    "could couldn't will won't should"
)
_SUBJECT = re.compile(rf"(?<![\w'-])(i|im|ive|we)(?![\w.-])('(?:m|ve|d|ll|re)\b)?((?: {ADVERBS}| {_AUXILIARY})*+) ?")
# The clause is supposed, asked or reported, not asserted.
_UNASSERTED = re.compile(
    r"\b(?:if|whether|unless|suppose|imagine|pretend|what|where|should|can|could|do|did|would|shall|am) $"
)
_CLAUSE_START = re.compile(rf"(?:^|[,;:—–-] ?|\b{any_of('and but so because since yesterday today then week year')} )$")

# Predicates that disclose nothing.
_THINKING = any_of(
    "think thought thinking believe guess guessed suppose imagine assume reckon bet suspect wonder wondered "
    "wondering curious know(?!_how_to) knew understand see(?!_an?_) realize realise realized realised mean meant agree "
    "afraid(?!_of) disagree hear heard recall remember forgot consider considered appreciate apologize "
    "apologise hope sure glad sorry surprised intrigued impressed confused familiar aware say ask asking "
    "get_it get_that no_idea no_clue feel_like read_that read_somewhere"
)
_WELL = any_of("well good great fine okay ok alright here back ready done")
_FARING = rf"(?:doing )?{_WELL}(?! (?:at|with|from|in)\b)"
_GO = any_of("go run leave head_out head_off step_away wrap_up get_going going")
_LEAVING = (
    rf"(?!run)(?:(?:need|got|gotta|better|must) )?(?:to )?{_GO}(?= ?(?:now|for now|soon|[,.!;]|$))"
    r"|(?:need )?(?:to )?get back to\b"
)
_HELP = any_of("help advice tips ideas suggestions recommendations information info question questions")
_ASKING = (
    rf"hoping {any_of('you to_get to_learn for')}"
    rf"|(?:\w+ ){{1,2}}?to {any_of('know hear ask understand discuss chat talk learn_more see_how')}"
    rf"|(?:need|want|use|like|looking for|a|an|another)(?: some| a few| any| more| quick)* {_HELP}"
)
_JUST_SAID = any_of("you your that this it these those them")
_TALK = any_of("chat conversation discussion talk explanation answer question")
_REACTING = (
    rf"(?:like|love|find|found|enjoyed|enjoy|try|keep|check|needed) {_JUST_SAID}(?! \w+ (?:by|from|called)\b)"
    rf"|look(?:ing)? forward to (?:{_JUST_SAID}|hearing|more)"
    rf"|(?:\w+ ){{1,3}}?(?:our|this|the) {_TALK}"
)
_ELIDED = r"[,.!?;]|$|too\b"
_CONVERSING = re.compile("|".join([_THINKING, _FARING, _LEAVING, _ASKING, _REACTING, _ELIDED]))

_INTENDING = re.compile(r"(?:thinking (?:of|about)|consider(?:ing|ed)) (?!\w*thing\b)\w+ing\b")
_WISHING = re.compile(rf"(?:{ADVERBS} )?{any_of('like love prefer rather')}")
_POSSESSIVE = re.compile(
    r"\b(my|our) (?!"
    + any_of(
        "day morning week question questions point pleasure bad mistake apologies opinion view mind "
        "understanding knowledge perspective guess thought thoughts curiosity attention goodness gosh god "
        "end way last_message previous chat conversation discussion own lives daily brains bodies minds "
        "world society planet"
    )
    + r")\S"
)
# "Suits me" and "drives me mad" are about the speaker; "tell me" and "makes me wonder" are not.
_AFFECTED = re.compile(
    r"\b(?:not for me|(?:gives?|makes?) me (?!wonder|think|curious|reali[sz]e|want|appreciate|feel)"
    rf"|{any_of('suits bores annoys scares works_for grown_on')} me\b)"
)


def discloses(text: str) -> bool:
    if any(_predicates(text)) or (_AFFECTED.search(text) and not text.startswith("give")):
        return True
    return any(match[1] == "my" or _starts_clause(text, match.start()) for match in _POSSESSIVE.finditer(text))


def _predicates(text: str) -> Iterator[bool]:
    """For each "I" or "we", whether what is said of it is a disclosure."""
    for subject in _SUBJECT.finditer(text):
        pronoun, clitic, auxiliaries = subject.groups()
        predicate = text[subject.end() :]
        if _UNASSERTED.search(text[max(subject.start() - 12, 0) : subject.start()]):
            continue
        # Inside a clause, or with "can", "we" is people at large.
        if pronoun == "we" and (not _starts_clause(text, subject.start()) or " c" in auxiliaries):
            continue
        if clitic == "'d" or predicate.startswith("would"):
            predicate = predicate.removeprefix("would").removeprefix("n't").lstrip()
            if "rather" not in auxiliaries and not _WISHING.match(predicate):
                continue
        yield bool(_INTENDING.match(predicate)) or not _CONVERSING.match(predicate)


def _starts_clause(text: str, position: int) -> bool:
    return bool(_CLAUSE_START.search(text, max(position - 12, 0), position))
