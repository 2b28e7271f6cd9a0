"""What a user tells the assistant to do: to remember, to behave so from now on, or something once."""

import re

from factkeep.language.english.words import any_of
from factkeep.language.text import plain

_VERB = any_of(
    "add address allow answer apply ask assume avoid base be book build calculate call change check choose "
    "cite commit compare confirm convert create default delete deploy describe do(?!_(?:you|i|we|they)) "
    "draft email end explain find fix flag follow format generate give greet help highlight include indent "
    "keep label leave let limit link list log look make mark mention merge name offer open pick plan prefer "
    "prefix print provide push put quote recommend refer remind remove rename reply respond return review "
    "rewrite round run save say schedule search send set share show sign skip sort speak spell start state "
    "stick suggest summarise summarize talk tell test touch translate treat try update use verify wait warn "
    "wrap write"
)
_OPENER = r"(?:(?:please|also|and|but|oh|ok|okay|so|now|yes|no|just|actually|hey|hi|btw|by the way)[,:]? )*+"
_ASKING = r"(?:(?:can|could|would|will) you |i(?:'d| would)? (?:want|need|like) you to |you (?:should|must) )?"
_LEAD = f"{_OPENER}{_ASKING}(?:please )?"
_FROM_NOW = any_of("from_now_on going_forward in_future from_here_on")

_REMEMBER = re.compile(
    rf"{_LEAD}(?:(?:remember|memori[sz]e|(?:keep|bear) in mind|make a note|note down|note(?= that|:))\b"
    rf"|(?:don't|do not|never) forget\b|for (?:future reference|the record)\b)"
    rf"(?! {any_of('when what how where who which if whether')})(?: that\b| this(?=:))?[:,]? ?",
    re.IGNORECASE,
)
_POINTS_ELSEWHERE = re.compile(r"(?:this|that|it|these|the following)?[ ,]*(?:for me|for later|please)?\W*", re.I)
_ORDER = rf"(?:(?:always|never|only|don't|do not) )?{_VERB}"
# "Always Be My Maybe" is a title.
_NO_TITLE = "(?-i:(?![A-Z][a-z]))"
# In "Ask how the bins will be collected from now on", it is the bins that the last words are about.
_NEW_CLAUSE = rf"\b{any_of('how what when where why whether if that who will is are be asking saying telling about')}"
_STANDING = re.compile(
    rf"(?:(?:in|for|on) [^,]{{1,40}}, )?{_LEAD}(?:(?:remember|make sure) to )?"
    rf"(?:always|never|don't ever|do not ever) (?!{any_of('give_up say_never let_me_down')}){_NO_TITLE}{_VERB}"
    rf"|{_OPENER}(?:{_FROM_NOW}|in the future|by default),? {_LEAD}{_ORDER}"
    rf"|{_LEAD}{_ORDER}(?:(?!{_NEW_CLAUSE}).)*\b{_FROM_NOW}\W*$"
    rf"|{_OPENER}(?:whenever|every time|any time|each time) (?:i|you|we)\b[^,]*, {_LEAD}{_ORDER}"
    rf"|{_OPENER}when (?:i|you|we|\w+ing)\b[^,]*, {_LEAD}(?:always|never) {_VERB}"
    rf"|{_LEAD}(?:call me|address me as) (?!\w+day\b)(?-i:[A-Z])",
    re.IGNORECASE,
)
_LIFTS = re.compile(
    r"\b" + any_of("now again anymore any_more no_longer can may fine ok okay free ahead ignore forget stop instead"),
    re.IGNORECASE,
)
GENERIC_WORDS = "always never dont don not ever please use from now on going forward future any anything all also"
"""Words of an instruction that do not tell which one it is."""
_COMMAND = re.compile(rf"{_LEAD}(?:don't |do not )?{_VERB}(?! (?:is|was|are|has)\b)", re.IGNORECASE)
_AMENDMENT = re.compile(
    rf"{_OPENER}(?:let's )?(?:also )?{any_of('add remove delete update change rename move cancel')}"
    rf".*\b{any_of('to from')}",
    re.IGNORECASE,
)


def to_remember(sentence: str) -> str | None:
    """What the sentence asks to have remembered: "" for the words around it, None if it does not ask."""
    if not (request := _REMEMBER.match(plain(sentence))):
        return None
    rest = sentence[request.end() :]
    if _POINTS_ELSEWHERE.fullmatch(rest):
        return ""
    # "Can you remember my name?" is a test of memory, not a request.
    if sentence.endswith("?") and not request[0].rstrip().lower().endswith(("that", ":")):
        return None
    return sentence if rest.startswith("to ") else rest.rstrip("?")


def is_standing_instruction(sentence: str) -> bool:
    """Whether this is an order for all later turns. One goes in every prompt, so only plain forms count."""
    return bool(_STANDING.match(plain(sentence)))


def may_lift(sentence: str) -> bool:
    """Whether a remark on the subject of an instruction may take it back."""
    return bool(_LIFTS.search(plain(sentence))) and not sentence.endswith("?")


def is_command(sentence: str) -> bool:
    return bool(_COMMAND.match(plain(sentence)))


def is_amendment(sentence: str) -> bool:
    """Whether this orders a change to some list or record: "Move the launch to 3 May"."""
    return bool(_AMENDMENT.match(plain(sentence)))
