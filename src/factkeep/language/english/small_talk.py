"""The filter in front of a model. What it stops is never extracted, so in doubt it lets text through."""

import re

from factkeep.language.english.words import any_of, is_english, vocabulary
from factkeep.language.text import plain, sentences, words_in

_LONGEST = 400
_COURTESIES = vocabulary(
    "hi hello hey hiya morning afternoon evening night bye goodbye thanks thank thx ty cheers you lol haha"
)
# No sentence made of these alone says anything lasting, unless it answers a question.
_FILLER = _COURTESIES | vocabulary(
    "ok okay k kk yes yeah yep yup no nope nah sure right alright oh ah hm hmm wow oops sorry please "
    "welcome good great nice cool fine perfect awesome amazing excellent brilliant lovely wonderful "
    "fascinating interesting helpful useful clear true fair exactly indeed agreed understood noted glad i "
    "i'm am it it's that that's this there there's you're your is was are be been so very really much too "
    "well just a an the lot for of to and but all now then again anything else more one how how's what's up "
    "going doing day today got see makes make sense sounds looks will do can could help helps helped me "
    "asking explaining sharing appreciate chat talk talking soon later take care problem worries point idea "
    "know never mind go on continue have"
)
_ASSENT = vocabulary("ok okay k kk yes yeah yep yup sure alright go do please agreed fine sounds")
_INQUIRY = re.compile(rf"(?:(?:so|and|but|also|then),? )?{any_of('what who whom which when where why how')}", re.I)
# The asker is in the question, or it carries a second clause that may be a statement.
_PERSONAL = re.compile(rf"\b{any_of('i im me my mine we us our remember always never now since because')}|[,;:(]", re.I)


def is_small_talk(text: str, *, after: str = "") -> bool:
    """Whether `text` is only pleasantries and questions about the world, given the message before it."""
    if len(text) > _LONGEST:
        return False
    words = set(words_in(text.lower()))
    # An offer need not be a question: "I can book that for you."
    if _asks_something(after) or (words & _ASSENT and after and not is_pleasantry(after)):
        words -= {"ok", "okay"}
        return bool(words) and words <= _COURTESIES
    return all(is_pleasantry(text[start:end]) or _is_inquiry(text[start:end]) for start, end in sentences(text))


def is_pleasantry(sentence: str) -> bool:
    words = words_in(sentence)
    # "I'm Will" gives a name.
    named = any(word.istitle() and word != "I" for word in words[1:])
    return not named and all(word.lower() in _FILLER for word in words)


def _is_inquiry(sentence: str) -> bool:
    opening = _INQUIRY.match(plain(sentence))
    if not opening or not sentence.endswith("?"):
        return False
    return not _PERSONAL.search(sentence, opening.end()) and is_english(sentence)


def _asks_something(text: str) -> bool:
    """After a real question, "yes" and "I got it!" are news."""
    asked = (text[start:end] for start, end in sentences(text))
    return any(("?" in sentence or "？" in sentence) and not is_pleasantry(sentence) for sentence in asked)
