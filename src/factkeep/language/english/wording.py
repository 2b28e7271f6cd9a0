"""Comparing two wordings: their numbers, names and negation, and the cues that keep a conversation on a subject."""

import re
from collections.abc import Iterable

from factkeep.language.names import entities_in
from factkeep.language.text import sentences, terms

_NUMBER = re.compile(
    r"\d+(?:[.,:]\d+)*|\b(?:two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|first|second|third"
    r"|(?:mon|tues|wednes|thurs|fri|satur|sun)day(?=s?\b)"
    r"|january|february|march|april|june|july|august|september|october|november|december)(?=s?\b)"
)
_NEGATION = re.compile(
    r"n['’]t\b|\b(?:(?:do|does|did|is|was|ca|wo)nt|no|not|never|none|cannot|without|dislikes?|hates?|avoids?|stopped|quit"
    r"|nicht|kein\w*|nie|pas|jamais|nunca|não|non|niet|geen|не|нет)\b|[不没]|ない|ません",
    re.IGNORECASE,
)

# The verbs that rewordings of one fact most often differ in.
_SYNONYMS = [
    frozenset(terms(words))
    for words in (
        "like love enjoy adore fond fan into",
        "dislike hate detest",
        "live reside home based",
        "work job employed employer",
        "called named name",
    )
]
_FILLERS = frozenset(
    terms("user he she his her him them own got really very also currently now no not never cannot can will")
)

STANCE = frozenset(terms("user like dislike love hate enjoy prefer preference favourite favorite want need use not"))
_CONTRACTED = re.compile(r"\b\w+n['’]t\b", re.IGNORECASE)
_POINTS_BACK = re.compile(
    r"\b(?:it|its|she|her|he|his|him|they|them|their|that|those|there|love|prefer)\b", re.IGNORECASE
)
_MOVES_ON = re.compile(r"\b(?:anyway|by the way|btw|speaking of|also|another|unrelated|remember)\b", re.IGNORECASE)

_ASSENT = re.compile(
    r"\W*(?:(?:yes|yeah|yep|i confirm|that['’]s right)\b|(?:correct|confirm|please do|do it) ?(?:[.!,]|$))",
    re.IGNORECASE,
)
_REFUSAL = re.compile(r"\b(?:no|not|never|but|except|\w+n['’]t)\b", re.IGNORECASE)
_DISSENT = re.compile(
    r"\W*(?:no|nope|nah|never|don['’]?t|do not|not now|nein|non|não|nee|нет)\b|\W*(?:不|いいえ)", re.I
)
NEGATIONS = frozenset(terms("no not never"))
# Words that restating something in the third person brings in.
THIRD_PERSON = frozenset(terms("user he she his her him them"))


def particulars(text: str) -> set[str]:
    """The numbers, days, months and names in a text."""
    return {*_NUMBER.findall(text.casefold()), *terms(" ".join(entity.name for entity in entities_in(text)))}


def all_words(texts: Iterable[str]) -> set[str]:
    """All that `particulars` or `terms` could find in the texts."""
    return {word for text in texts for word in (*_NUMBER.findall(text.casefold()), *terms(text))}


def is_negated(text: str) -> bool:
    return bool(_NEGATION.search(text))


def keeps_particulars(original: str, rewordings: Iterable[str]) -> bool:
    """Whether the rewordings, between them, have the original's particulars and its negation or lack of one."""
    texts = list(rewordings)
    return particulars(original) <= all_words(texts) and is_negated(original) == any(map(is_negated, texts))


def loses_words(original: str, rewording: str) -> bool:
    """Whether the original has a word that carries meaning, and the rewording neither that nor a plain synonym."""
    kept = set(terms(rewording))
    return bool(
        set(terms(_CONTRACTED.sub(" ", original))).difference(
            kept, _FILLERS, *(same for same in _SYNONYMS if same & kept)
        )
    )


def is_plain_yes(text: str) -> bool:
    return bool(_ASSENT.match(text)) and not _REFUSAL.search(text, 0, sentences(text)[0][1])


def opens_with_no(text: str) -> bool:
    return bool(_DISSENT.match(text))


def points_back(sentence: str) -> bool:
    return bool(_POINTS_BACK.search(sentence))


def changes_subject(sentence: str) -> bool:
    return bool(_MOVES_ON.search(sentence))
