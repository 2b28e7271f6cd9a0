"""The words with which a user asks that something be forgotten, or not be remembered."""

import re
from typing import Literal, NamedTuple

from factkeep.domain.pastes import pasted
from factkeep.domain.spans import Span, blank, readable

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
    r"(?P<topic>[^.!?,;\n]{1,100}?)(?: please| earlier| before)?"
    r"\s*(?:[.!?,;\n]|$|(?=and (?:suggest|recommend|tell|give|show|help|find|explain|start|let|just|then)\b)(?<= ))",
    re.IGNORECASE,
)
_FURTHER_ON = re.compile(rf"[.!?:\n]\s{{0,3}}(?:please )?{_I_SAID} about [^.!?\n]{{1,100}}", re.IGNORECASE)
_NO_TOPIC = re.compile(r"(?:me|myself|it|that|this|them|i (?:asked|said \w+|mentioned \w+))$", re.IGNORECASE)
_AFTERTHOUGHT = re.compile(r"\W*(?:(?:oh|ok|okay)\W+)?(?:actually|wait|sorry|forget about)\b", re.IGNORECASE)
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


class Request(NamedTuple):
    """A request to forget the last message, everything, or a topic."""

    kind: Literal["last", "everything", "topic", "unclear"]
    span: Span
    """Where in the message it is."""
    topic: str = ""
    in_passing: bool = False
    """It may be only a change of mind: "Actually, forget what I said about dinner. Let's do lunch"."""


def to_forget(text: str) -> Request | None:
    """Only a request that opens the message is clear; for the last message or everything, only one that fills it."""
    if retracts_last(text):
        return Request("last", (0, len(text)))
    if _FORGET_ALL.match(text):
        return Request("everything", (0, len(text)))
    if not (found := _FORGET_TOPIC.match(text)):
        # Further on, it may be in text that was pasted with no sign of it.
        later = _FURTHER_ON.search(text) and _FURTHER_ON.search(blank(text, pasted(text)))
        return Request("unclear", (later.start() + 1, later.end())) if later else None
    alone = _ENDS.match(text, found.end("topic"))
    # "Forget that I'm a beginner, and explain it in depth" is a figure of speech. Such forms count only alone.
    if _NO_TOPIC.match(found["topic"]) or not (alone or found["plain"]):
        return Request("unclear", found.span())
    return Request("topic", found.span(), found["topic"], in_passing=not alone or bool(_AFTERTHOUGHT.match(text)))


def retracts_last(text: str) -> bool:
    return bool(_FORGET_LAST.match(text))


def declines(text: str) -> bool:
    """Whether the user asks that this message not be remembered."""
    return bool(_DECLINES.search(text) and _DECLINES.search(blank(text, pasted(text))))


def kept_of(text: str) -> str:
    """What may be stored of a user's message, with the rest blanked. A request to forget names what is forgotten."""
    request = to_forget(text)
    kept = blank(text, [request.span]) if request else text
    return kept if readable(kept) and not declines(text) else ""
