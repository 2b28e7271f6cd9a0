"""What needs the user's consent, and the words with which they withhold it."""

import re
from dataclasses import replace

from factkeep.domain.items import Consent, Message, Version
from factkeep.domain.pastes import pasted
from factkeep.domain.spans import blank, readable
from factkeep.domain.text import sentences
from factkeep.gate.echoes import Claim, Claims
from factkeep.stores.ledger.transaction import Transaction

# The special categories of data protection law, with money and crime.
_SENSITIVE_CATEGORIES = frozenset(
    {"sensitive", "allergy", "medication", "health", "sexuality", "religion", "politics", "ethnicity", "finance"}
)
_SENSITIVE = re.compile(
    r"\b(?:allerg|diagnos|disease|disorder|syndrome|illness|cancer|tumou?r|diabet|asthma|epilep|hiv\b|aids\b|depress"
    r"|anxiety|bipolar|schizo|adhd|autis|ptsd|ocd\b|therap|psychiatr|pregnan|miscarr|abortion|ivf\b|infertil|disab"
    r"|surgery|chemo|medicat|prescri|insulin|addict|alcoholi|rehab|sober|suicid|self-harm|blood pressure|chronic"
    r"|arthritis|migraine|dementia|symptom|infection|mental health|heart (?:attack|condition)|\d ?mg\b"
    r"|gay\b|lesbian|bisexual|asexual|queer|trans\b|transgender|non-?binary|lgbt|sexual|sex life"
    r"|religio|muslim|islam|christian|catholic|protestant|jewish|hindu|buddhis|sikh|mormon|atheis|church|mosque|synagog"
    r"|vot(?:e|ed|ing)\b|democrat|republican|conservative|liberal|socialis|communis|politic|(?:trade|labou?r) union"
    r"|ethnic|racial|immigra|undocumented|asylum|refugee|salary|income|i (?:earn|owe)\b|debts?\b|bankrupt|mortgage"
    r"|credit score|bank account|social security|passport|arrest|convict|prison|jail|criminal|probation|abus)",
    re.IGNORECASE,
)
_ENGLISH = re.compile(r"\b(?:i|my|the|and|you|is|are|to|of|it|we|that|with|for|have)\b", re.IGNORECASE)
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
_POLITE = r"\W*(?:(?:oh|ok|okay|actually|and|also|sorry|wait|please|(?:can|could|would) you|i want you to)\W+){0,4}"
_FORGET_TOPIC = re.compile(
    rf"{_POLITE}(?:forget|erase|delete) (?:what(?:ever)?|everything|anything|all)(?: that)? "
    r"(?:(?:i|we)(?:['’]ve| have)?(?: just| ever)? (?:said|told you|mentioned|shared)|you (?:know|remember))"
    r"(?: earlier| before)? about (?P<topic>[^.!?,;\n]{1,100}?)(?: please| earlier| before)?\s*(?:[.!?,;]|$)",
    re.IGNORECASE,
)
_FORGET_LAST = re.compile(
    rf"{_POLITE}(?:forget (?:what i just (?:said|told you)|(?:that )?i (?:said|told you) that)"
    r"|(?:do not|don['’]?t) (?:remember|save|store) (?:that|this|what i just said))(?:\W+(?:please|thanks))?\W*$",
    re.IGNORECASE,
)


def declines(text: str) -> bool:
    """Whether the user asks that this message not be remembered."""
    return bool(_DECLINES.search(text) and _DECLINES.search(blank(text, pasted(text))))


def topic_to_forget(text: str) -> str | None:
    """The X in a message that opens with "forget what I said about X"."""
    found = _FORGET_TOPIC.match(text)
    return found and found["topic"]


def kept_of(text: str) -> str:
    """What may be stored of a user's message, with the rest blanked. A request to forget names what is forgotten."""
    if declines(text) or retracts_last(text):
        return ""
    request = _FORGET_TOPIC.match(text)
    kept = blank(text, [request.span()]) if request else text
    return kept if readable(kept) else ""


def retracts_last(text: str) -> bool:
    """Whether the whole message asks that the one before it be forgotten."""
    return bool(_FORGET_LAST.match(text))


def question(consent: Consent, version: Version) -> str | None:
    """Why the user must be asked before this is stored, if they must."""
    if consent == "ask_always":
        return "The user asked to approve every memory."
    unjudged = version.writer == "verbatim" and not _ENGLISH.search(version.text)
    sensitive = version.category in _SENSITIVE_CATEGORIES or unjudged or _SENSITIVE.search(version.text)
    return "The user asked to approve sensitive memories." if consent == "ask_sensitive" and sensitive else None


def release(ledger: Transaction, keys: list[int]) -> None:
    """Opens withheld messages to recall once they are extracted, but for what is sensitive or awaits approval."""
    withheld = [message for _, message in sorted(ledger.messages(keys).items()) if message.withheld]
    if not withheld or ledger.owner.consent in ("ask_always", "off"):
        return
    waiting = [held.version for held in ledger.held()]
    for message in withheld:
        asked = ledger.messages([message.answers or 0]).get(message.answers or 0)
        # A reply to a guarded message may give it away in any words.
        if not (asked and (asked.hidden or asked.withheld)):
            ledger.replace(message, _screened(message, waiting))


def _screened(message: Message, waiting: list[Version]) -> Message:
    quoted = [(c.start, c.end) for version in waiting for c in version.citations if c.message == message.key]
    echoes = Claims(Claim(version.text) for version in waiting).spans_in(message, prompted=False)
    hidden = {*message.hidden, *echoes}
    hidden.update(
        (start, end)
        for start, end in sentences(message.text)
        if _SENSITIVE.search(message.text, start, end) or any(start < high and low < end for low, high in quoted)
    )
    return replace(message, withheld=False, hidden=tuple(sorted(hidden)))
