"""The words with which a user asks that something be forgotten, or not be remembered."""

import re

from factkeep.domain.pastes import pasted
from factkeep.domain.spans import blank, readable
from factkeep.domain.text import terms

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
_POLITE = r"\W*(?:(?:oh|ok|okay|actually|and|also|now|sorry|wait|please|(?:can|could|would) you|i want you to)\W+){0,4}"
_NO_MORE = r"(?:\W+(?:please|now|thanks|thank you)){0,2}\W*$"
# "Delete everything about pricing" may be about a file, so only "forget" does without "I said" or "you know".
_ALL_ABOUT = (
    r"(?:(?:forget|erase|delete) (?:what(?:ever)?|everything|anything|all)(?: that)? "
    r"(?:(?:i|we)(?:['’]ve| have)?(?: just| ever)? (?:said|told you|mentioned|shared)"
    r"|you(?:['’]ve| have)? (?:know|remember|stored|saved|learn(?:ed|t)))(?: earlier| before)?"
    r"|forget (?:everything|all)|(?:erase|delete) everything(?= about me\b)) about"
)
_FORGET_TOPIC = re.compile(
    rf"{_POLITE}(?:{_ALL_ABOUT} |(?P<clause>forget that )(?=(?:i|my)\b))"
    r"(?P<topic>[^.!?,;\n]{1,100}?)(?: please| earlier| before)?\s*(?:[.!?,;\n]|$)",
    re.IGNORECASE,
)
_NO_TOPIC = re.compile(r"(?:me|myself|it|that|this|them)(?:$| (?:and|for|so)\b)", re.IGNORECASE)
_FORGET_ALL = re.compile(
    rf"{_POLITE}(?=\w+ (?:everything|all)\b)"
    rf"(?:{_ALL_ABOUT} (?:me|myself)|(?:forget|erase|delete) all (?:of )?your memories (?:of|about) me){_NO_MORE}",
    re.IGNORECASE,
)
_FORGET_LAST = re.compile(
    rf"{_POLITE}(?:forget (?:what i just (?:said|told you)|(?:that )?i (?:said|told you) that)"
    rf"|(?:do not|don['’]?t) (?:remember|save|store) (?:that|this|what i just said)){_NO_MORE}",
    re.IGNORECASE,
)


def declines(text: str) -> bool:
    """Whether the user asks that this message not be remembered."""
    return bool(_DECLINES.search(text) and _DECLINES.search(blank(text, pasted(text))))


def retracts_last(text: str) -> bool:
    """Whether the whole message asks that the one before it be forgotten."""
    return bool(_FORGET_LAST.match(text))


def retracts_all(text: str) -> bool:
    """Whether the whole message asks that everything be forgotten. With more to it, that may be a figure of speech."""
    return bool(_FORGET_ALL.match(text))


def topic_to_forget(text: str) -> str | None:
    """The X in a message that opens with "forget what I said about X", or "" if X names nothing to look for."""
    if not (request := _FORGET_TOPIC.match(text)):
        return None
    # "Forget that I asked" is a figure of speech too.
    vague = len(terms(request["topic"])) < 2 if request["clause"] else _NO_TOPIC.match(request["topic"])
    return "" if vague else request["topic"]


def kept_of(text: str) -> str:
    """What may be stored of a user's message, with the rest blanked. A request to forget names what is forgotten."""
    if declines(text) or retracts_last(text) or retracts_all(text):
        return ""
    request = _FORGET_TOPIC.match(text)
    kept = blank(text, [request.span()]) if request else text
    return kept if readable(kept) else ""
