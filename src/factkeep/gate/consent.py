"""What needs the user's consent, and keeping it out of recall until they give it."""

import re
from dataclasses import replace

from factkeep.domain.items import Consent, Version
from factkeep.gate.echoes import Claim, Claims, sentences_that, source_sentences
from factkeep.stores.ledger.transaction import Transaction

MEMORY_OFF = "Nothing is stored: the user has turned memory off, or this thread is private."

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
    quoted = source_sentences(ledger, (v for v in waiting if any(c.message in keys for c in v.citations)))
    claims = Claims(Claim(version.text) for version in waiting)
    for message in withheld:
        asked = ledger.message(message.answers)
        # A reply to a guarded message may give it away in any words.
        if not (asked and (asked.hidden or asked.withheld)):
            hidden = {*message.hidden, *quoted[message.key], *sentences_that(_SENSITIVE.search, message.text)}
            hidden |= claims.spans_in(message, prompted=False)
            ledger.replace(message, replace(message, withheld=False, hidden=tuple(sorted(hidden))))
