"""Which sentences state something lasting about their speaker, and what sort of statement each is."""

import re
from collections.abc import Iterator
from typing import Literal, TypeAlias

from factkeep.domain.items import FactKind, Firmness
from factkeep.language.english.health import is_about_health
from factkeep.language.english.instructions import is_amendment, is_command
from factkeep.language.english.words import any_of
from factkeep.language.interface import StatementTraits
from factkeep.language.names import entities_in
from factkeep.language.text import plain, sentences, terms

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

_QUESTION_VERB = any_of("do does did can could would will should is are was were have has am")
_WH = any_of("what which who when where why how")
_QUESTION = re.compile(
    rf"(?:(?:so|and|but|also),? )?(?:{_QUESTION_VERB} {any_of('i you we it there my that this the')}"
    rf"|{_WH}(?:'s| (?:\w+ )?{_QUESTION_VERB}| about\b| to\b))"
)
_CLAUSE_END = re.compile(
    rf"[,;:] | [—–-] |—| (?={any_of('since because given_that now_that')})"
    rf"|(?: so| and| but)? (?={_WH} {_QUESTION_VERB} (?:i|you|we)\b)"
)
_ASSERTION = re.compile(rf"(?:{any_of('and but so as since because given_that now_that which who')} )*(?:i|im|we|my)\b")
_NAMING = re.compile(r"(?:^|[,!] )I(?:'m| am| know) [A-Z][a-z]")
_IN_QUOTES = re.compile(r'"[^"]*"')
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
        "decided chose chosen opted settled_on agreed_(?:to|on) ruled_out rejected went_with versions_to_remove "
        "tried let's_(?:use|go_with|stick_with) decision(?=:|_is|_was) picked switch(?:ed|ing)_(?:to|from) "
        "sticking_with "
        "(?:we|i)(?:'ll|_will|'re_going_to|_are_going_to)_(?:use|go_with|stick_with|switch|drop|ship|keep)"
    )
)
_PAST = any_of(r"\w{2,}(?<!e)ed went got bought spent met saw took made ran won lost sold left had did ate gave paid")
_EVENT = re.compile(rf"\b(?:i|we)(?: {ADVERBS})*+ (?!used to\b){_PAST}")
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

Outcome: TypeAlias = Literal["decision", "lesson"]

_LESSON = re.compile(
    r"\b"
    + any_of(
        "lessons?(?:_learn(?:ed|t))?(?=:|_is|_was) takeaway learn(?:ed|t) turn(?:s|ed)_out found_(?:out|that) "
        "reali[sz]ed discovered next_time in_hindsight root_cause tried"
    )
)
_OPEN = re.compile(
    r"\b"
    + any_of(
        r"if whether maybe perhaps might undecided (?:not|\w+n't|never)(?:_yet|_really)?_(?:decided|chosen|agreed|"
        "settled|picked|learned|tried) remind_me tell_me what_we(?=_)"
    )
)
_REASON = re.compile(any_of("because that's_because it's_because the_reason reason why mainly since"))
_FEWEST_TERMS = 2
_LONGEST_OUTCOME = 600

# A reason, or a decision in other words or another language.
_REASONED = re.compile(
    r"\b(?:deci[dsz]|d[ée]cid|cho[oi]s|choice|opts\b|settled|agreed|rul(?:es?|ing) out|reject|(?:go|goes) with"
    r"|instead of|rather than|in favou?r of|because|due to|so that|reason"
    r"|entsch[ei]|weil\b|parce qu|porque|perch[ée]|omdat|реш[иае]|потому)|决定|決定|決め|因为|因為|결정|때문"
)
FINISHED = frozenset({"done", "complete", "completed", "finished", "closed", "shipped", "cancelled", "canceled"})

_TOGETHER = re.compile(r"\b(?:we|our|let['’]s|team|decision|lesson)\b", re.IGNORECASE)


def _discloses(text: str) -> bool:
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


def _own_statement(sentence: str) -> str | None:
    """The words in which the speaker tells of themselves. In a question or a command, that is an aside."""
    text = _speech(sentence)
    if not (text.rstrip("\"')!").endswith("?") or _QUESTION.match(text) or is_command(sentence)):
        return sentence if _discloses(text) or _introduces(sentence) else None
    ends = list(_CLAUSE_END.finditer(text))
    clauses = zip([0, *(end.end() for end in ends)], [*(end.start() for end in ends), len(text)], strict=True)
    aside: list[int] = []
    for start, end in clauses:
        clause = text[start:end]
        if aside and (_QUESTION.match(clause) or is_command(clause) or "?" in clause):
            break
        # "I live in Leeds?" is a question all through.
        if aside or (ends and _ASSERTION.match(clause) and _discloses(clause)):
            aside += [start, end]
    return sentence[aside[0] : aside[-1]].rstrip("?") if aside else None


def _introduces(sentence: str) -> bool:
    """Whether the speaker describes themselves with a proper noun: "I'm Will", "I know Rust"."""
    return bool(_NAMING.search(plain(sentence)))


def _is_particular(sentence: str) -> bool:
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
        specific or _is_decision(text) or is_about_health(text) or bool(_PLACED.match(text) or _LOOKED_UP.search(text))
    )


def _speech(sentence: str) -> str:
    """In lower case at the same length, with quotations struck out: their "I" is someone else."""
    text = plain(sentence).replace("İ", "I").lower()
    return _IN_QUOTES.sub(lambda quotation: f'"{"x" * (len(quotation[0]) - 2)}"', text)


def _firmness_of(text: str) -> Firmness:
    return "tentative" if _HEDGE.search(text) else "stated"


def _kind_of(text: str) -> FactKind:
    return "episode" if _is_decision(text) or _EVENT.search(text) else "semantic"


def _is_decision(text: str) -> bool:
    return bool(_DECISION.search(text))


def _is_about_person(text: str) -> bool:
    """Identity, health, home, family and tastes. Anything else stays in the project where it was said."""
    return is_about_health(text) or bool(_PERSON.search(text) and not _THIS_WORK.search(text))


def decisions_and_lessons(text: str) -> Iterator[tuple[Outcome, str]]:
    """Each with the next sentence, if that gives its reason."""
    spans = sentences(text)
    for (start, end), following in zip(spans, [*spans[1:], None], strict=False):
        lower = plain(text[start:end]).lower()
        if end - start > _LONGEST_OUTCOME or lower.endswith("?") or len(terms(lower)) < _FEWEST_TERMS:
            continue
        cue = (lesson := _LESSON.search(lower)) or _DECISION.search(lower)
        if not cue or is_about_health(lower):
            continue
        # A doubt before the verb leaves it open. One after it is part of what was settled.
        if (doubt := _OPEN.search(lower)) and doubt.start() <= cue.start():
            continue
        reasoned = following and _REASON.match(plain(text[following[0] : following[1]]).lower())
        yield "lesson" if lesson else "decision", text[start : following[1] if following and reasoned else end]


def lasting_part(sentence: str, *, typed: bool) -> str | None:
    """The words of a sentence that are worth keeping. Unless it was `typed`, only those about the speaker are."""
    return _own_statement(sentence) or (sentence if typed and _is_particular(sentence) else None)


def traits_of(text: str) -> StatementTraits:
    lower = plain(text).lower()
    return StatementTraits(_firmness_of(lower), _kind_of(lower), _is_about_person(lower) or _introduces(text))


def may_be_decision(text: str) -> bool:
    """It errs towards yes, since that only keeps consolidation from touching a fact."""
    lower = plain(text).lower()
    return _is_decision(lower) or bool(_REASONED.search(lower))


def speaks_for_team(text: str) -> bool:
    return bool(_TOGETHER.search(text))
