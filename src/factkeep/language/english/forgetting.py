"""The words with which a user asks that something be forgotten, replaced or not remembered."""

import re
from itertools import pairwise
from typing import Literal

from factkeep.domain.spans import Span, blank, readable, subtract_spans
from factkeep.language.english.words import is_english, vocabulary
from factkeep.language.forget_phrases import forget_topic
from factkeep.language.interface import ForgetRequest
from factkeep.language.pastes import pasted
from factkeep.language.text import sentences, terms

# "I don't remember that" is a lapse, and "don't save it" may be about a file.
_DECLINES = re.compile(
    r"(?:^|[.!?,;:(—-]\s*|\b(?:please|pls|plz|but|and|just|ok|okay|btw|oh|also)\s)(?:(?:do not|don['’]?t|never)\s"
    r"(?:(?:remember|memori[sz]e)\s(?:any of\s)?(?:this|that|it|what i)"
    r"|(?:save|store|record)\s(?:any of\s)?(?:this|that|what i)"
    r"|(?:save|store|keep|put)\s(?:any of\s)?(?:this|that|it)(?= (?:in|to) (?:your )?memory))"
    r"(?=\s*(?:$|[^\w\s]|(?:in|to) (?:your )?memory"
    r"|(?:but|please|pls|ok|okay|though|one|for|part|say|said|just|tell|am|i)\b))"
    r"|(?:this is |keep this )?off the record\b)",
    re.IGNORECASE | re.MULTILINE,
)
_POINTS_BACK = re.compile(r"\bthat$", re.IGNORECASE)
_POLITE = (
    r"\W*(?:(?:oh|ok|okay|hey|hi|thanks|btw|by the way|actually|and|also|now|sorry|wait|please"
    r"|(?:can|could|would) you|i want you to)\W+){0,4}"
)
_NO_MORE = r"(?:\W+(?:please|now|earlier|before|thanks|thank you)){0,2}\W*$"
_WHATEVER = r"(?:forget|erase|delete) (?:what(?:ever)?|everything|anything|all)(?: that)?"
_SAID = r"(?:said|told you|mentioned|shared)(?: earlier| before)?"
_I_SAID = rf"{_WHATEVER} (?:i|we)(?:['’]ve| have)?(?: just| ever)? {_SAID}"
_YOU_KNOW = rf"{_WHATEVER} you(?:['’]ve| have)? (?:know|remember|stored|saved|learn(?:ed|t))|forget (?:everything|all)"
_FORGET_TOPIC = re.compile(
    rf"{_POLITE}(?:(?P<plain>{_I_SAID}) about|(?:{_YOU_KNOW}) about|forget (?:that(?= i\b| my\b)|about(?= my\b))) "
    r"(?P<topic>[^!?;\n]{1,100}?)(?: please| earlier| before)?"
    r"\s*(?:[.!?]*$|;|,(?!\d| (?-i:[A-Z][a-z]+)(?:,| and | ?[.!]?$))|"
    r"(?=and (?:suggest|recommend|tell|give|show|help|find|explain|start|let|just|then)\b)(?<= ))",
    re.IGNORECASE,
)
# These may ask memory to forget. They remove nothing, and the model is told so.
_MAY_ASK = re.compile(
    rf"{_POLITE}(?:{_I_SAID}|{_YOU_KNOW}|forget (?:my|our|that|about)\b(?! it\b)"
    r"|(?:forget|erase|delete|remove|wipe|clear)\b.{0,60}"
    r"\b(?:memor(?:y|ies)|my (?:\w+ )?(?:data|details|info\w*|history)|about me)\b"
    r"|(?:\w+\W+){0,3}(?:olv[ií]d|oublie|vergiss|vergessen|esque[cç]|dimentic|vergeet|zapomnij|забуд))"
    r"|.{0,20}(?:忘[记掉了れ]|잊어|भूल)",
    re.IGNORECASE,
)
_UNDO = re.compile(rf"{_POLITE}undo (?:(?:the|that|my)(?: last)? )?forget(?:ting)?{_NO_MORE}", re.IGNORECASE)
_NO_TOPIC = re.compile(r"(?:me|myself|it|that|this|them|i (?:asked|said \w+|mentioned \w+))$", re.IGNORECASE)
_AFTERTHOUGHT = re.compile(r"\W*(?:(?:oh|ok|okay)\W+)?(?:actually|wait|sorry)\b", re.IGNORECASE)
_ENDS = re.compile(_NO_MORE, re.IGNORECASE)
_FORGET_ALL = re.compile(
    rf"{_POLITE}(?=\w+ (?:everything|all)\b)(?:{_I_SAID}|{_YOU_KNOW}|(?:erase|delete) everything"
    rf"|(?:forget|erase|delete) all (?:of )?your memories) (?:about|of) (?:me|myself){_NO_MORE}",
    re.IGNORECASE,
)
_FORGET_LAST = re.compile(
    rf"{_POLITE}(?:forget (?:what i just (?:said|told you)|(?:that )?i (?:said|told you) that)"
    rf"|(?:do not|don['’]?t) (?:remember|save|store) (?:that|this|what i just said)){_NO_MORE}",
    re.IGNORECASE,
)

_FORGET_VERB = (
    r"(?:\b(?:forget|delete|remove|erase|wipe|oubli|supprim|effac|vergiss|lösch|olvid|borr|elimin|esque[cç]|apag"
    r"|dimentic|cancell|забуд|удал)|忘|删|削除)"
)
_FORGETS = re.compile(rf"{_FORGET_VERB}[^,;]*", re.IGNORECASE)
_DROPS = re.compile(rf"{_FORGET_VERB}|\b(?:drop|clear|no longer|any ?more|wrong|not true)", re.IGNORECASE)
# "Don't forget that ..." asks for the opposite.
_KEEPS = re.compile(
    rf"(?:(?:n['’]?t|\b(?:not|never|não|non|не))(?: ever| you| to)? |\bno (?:te )?(?=olvid|borr)|\bn['’]|[别別]|不要)"
    rf"{_FORGET_VERB}|{_FORGET_VERB}\w* (?:pas|nicht)\b|忘れないで",
    re.IGNORECASE,
)
_INQUIRES = re.compile(r"\W*(?:what|how|why|when|where|which|who|is|are|was|does|did)\b.*\?", re.IGNORECASE)
_FILLER = frozenset(terms("user he she his her him them not no about"))

_WHOLE_MESSAGE: dict[Literal["last", "everything", "undo"], re.Pattern[str]] = {
    "last": _FORGET_LAST,
    "everything": _FORGET_ALL,
    "undo": _UNDO,
}
_LONGEST_REQUEST = 2_000

_SAME_AS = {"job": "work"}
# Nouns that are far more often verbs about something else: "That works", "How does DNS work?"
_ALSO_VERBS = frozenset(terms("work run play use need help look call change move plan test check order book show"))
# What comes before such a word where it is a noun, or where it is the user who does it.
_MAKES_IT_THEIRS = re.compile(
    r"(?:^\W*|\b(?:(?:my|our|the|an?)(?: new| old| own| last| current)?|at|of|for|from|about|after|before|off"
    r"|(?:go\w*|went|back|way|commut\w+|driv\w+|drove|walk\w*|cycl\w+|bik\w+|train|bus) to"
    r"|(?:i|we|user)(?:['’]\w+)?(?: (?:am|was|have|been|do|don['’]t|not|also|still|now|\w+ly|used to|no longer))*) )\Z",
    re.IGNORECASE,
)
_ALSO_WORDS = vocabulary(
    "Will Bill May Mark Pat Rob Sue Grace Hope Rose Jack Frank Art Ray Dawn Joy Max Drew Chase Grant"
)
_PRONOUN_SUBJECT = re.compile(r"\W*(?:(?:and|but|so) )?(?:he|she|they|it|his|her|their)\b", re.IGNORECASE)
_LONG_WORD = 8
_LEAD_CHARS = 60
# In "I'm vegetarian and I work at Arden" the second statement is not about the first.
_NEW_STATEMENT = re.compile(r"(?:;|,? (?:and|but|so)(?= (?:i|we|my|our)\b)) ", re.IGNORECASE)


def parse_forget_request(text: str) -> ForgetRequest | None:
    """Only a request that opens the message is clear; for the last message or everything, only one that fills it."""
    whole = (0, len(text))
    for kind, pattern in _WHOLE_MESSAGE.items():
        if pattern.match(text):
            return ForgetRequest(kind, whole)
    spans = sentences(text[:_LONGEST_REQUEST])
    # "Actually, wait." may come first.
    opening = next((end for _, end in spans[:2] if _FORGET_TOPIC.match(text, 0, end)), 0)
    if found := _FORGET_TOPIC.match(text, 0, opening):
        alone = _ENDS.match(text, found.end("topic"))
        # "Forget that I'm a beginner, and explain it in depth" is a figure of speech, and "Delete what I said about
        # Tom, and make it shorter" is about a draft. Such forms count only alone.
        if not _NO_TOPIC.match(found["topic"]) and (alone or (found["plain"] or "").lower().startswith("forget")):
            in_passing = not alone or bool(_AFTERTHOUGHT.match(text))
            return ForgetRequest("topic", found.span(), found["topic"], in_passing)
    if other := forget_topic(text):
        # What follows cannot be read, so the request is in passing if there is another sentence.
        return ForgetRequest("topic", spans[0], other[0], in_passing=len(spans) > 1)
    asking = [span for span in spans if _MAY_ASK.match(text, *span) and not _KEEPS.search(text, *span)]
    typed = subtract_spans(asking, pasted(text)) if asking else []
    return ForgetRequest("unclear", typed[0]) if typed else None


def retracts_last(text: str) -> bool:
    return bool(_FORGET_LAST.match(text))


def declines_memory(text: str) -> bool:
    """Whether the user asks that this message not be remembered."""
    return bool(_DECLINES.search(text) and _DECLINES.search(blank(text, pasted(text))))


def storable_part(text: str) -> str:
    """What may be stored of a user's message, with the rest blanked. A request to forget names what is forgotten."""
    request = parse_forget_request(text)
    unwanted = [request.span] if request and request.kind != "unclear" else []
    if declines_memory(text):
        # "That" points back, so the sentences after it are wanted. "This" may point either way.
        last = list(_DECLINES.finditer(blank(text, pasted(text))))[-1]
        ends = (end for _, end in sentences(text) if end >= last.end() and _POINTS_BACK.search(last[0]))
        unwanted.append((0, next(ends, len(text))))
    kept = blank(text, unwanted)
    return kept if readable(kept) else ""


def asks_to_replace(said: str, old: str, new: str) -> bool:
    """Whether the user wants `old` to give way to `new`, which may be empty."""
    before, after, theirs = map(_content, (old, new, said))
    added, dropped = after - before, before - after
    # "I moved to Lisbon" asks for "Lives in Porto" to go, though it does not say so. It does not ask for a page to go.
    superseded = bool(added & theirs and before & (after | theirs)) and len(dropped) <= 2 * len(added) + 1
    return superseded or (any(map(_DROPS.search, _requests(said))) and bool(theirs & (dropped or before)))


def asks_to_forget(said: str, text: str) -> bool:
    """A stricter test, for a pinned fact: one clause asks to forget, and has two thirds of the words of `text`."""
    wanted = _content(text)
    clauses = (clause for request in _requests(said) for clause in _FORGETS.findall(request))
    return any(3 * len(wanted & _content(clause)) >= 2 * len(wanted) for clause in clauses)


def _requests(said: str) -> list[str]:
    # "What is wrong with my dentist's page?" does not ask for the dentist to go.
    told = (said[start:end] for start, end in sentences(said))
    return [sentence for sentence in told if not (_INQUIRES.match(sentence) or _KEEPS.search(sentence))]


def _content(text: str) -> set[str]:
    return set(terms(text)) - _FILLER


def listed_topics(topic: str) -> list[str]:
    return [part for part in re.split(r",? and |, ", topic) if terms(part)]


def statements_on(topic: str, text: str) -> list[Span]:
    """The statements that name the topic, and those that follow on from them with a pronoun."""
    found: list[Span] = []
    on_topic = False
    for start, end in sentences(text):
        for low, high in pairwise([start, *(cut.start() for cut in _NEW_STATEMENT.finditer(text, start, end)), end]):
            if on_topic := names_topic(topic, text[low:high]) or (on_topic and follows_on(text[low:high])):
                found.append((low, high))
    return found


def follows_on(statement: str) -> bool:
    return bool(_PRONOUN_SUBJECT.match(statement))


def names_topic(topic: str, text: str) -> bool:
    wanted = topic_terms(topic) - topic_terms("being")
    # The stemmer knows only English, so in another language a long word matches by its start.
    if (
        len(topic) >= _LONG_WORD
        and topic.isalpha()
        and not is_english(text)
        and topic[:-2].casefold() in text.casefold()
    ):
        return True
    if not (wanted and wanted <= topic_terms(text)):
        return False
    # "Will" is a name, and "I will" is not. Someone who types no capitals gives no such sign.
    if topic in _ALSO_WORDS and text != text.lower():
        return bool(re.search(rf"\b{topic}\b(?! (?:I|you|we)\b)", text))
    if len(wanted) > 1 or wanted.isdisjoint(_ALSO_VERBS):
        return True
    starts = (word.start() for word in re.finditer(r"\w+\b(?! out\b)", text) if topic_terms(word[0]) == wanted)
    return any(_MAKES_IT_THEIRS.search(text, max(start - _LEAD_CHARS, 0), start) for start in starts)


def topic_terms(text: str) -> set[str]:
    return {_SAME_AS.get(term, term) for term in terms(text)} - {"user"}
