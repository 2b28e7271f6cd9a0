"""Word lists as patterns, and whether a text is English at all."""

import re

from factkeep.language.text import words_in


def vocabulary(words: str) -> frozenset[str]:
    return frozenset(words.split())


def any_of(words: str) -> str:
    """A pattern for any one of some words, which are set apart by spaces. "_" joins the words of a phrase."""
    return rf"(?:{'|'.join(word.replace('_', ' ') for word in words.split())})\b"


_ENGLISH = vocabulary(
    "the a an i me my we our you your he she his her it its they their them this that these those there is "
    "am are was were be been have has had do does did not will would can could should of to in on at for "
    "with from by about and or but if so as what which who how why when where just very really some any "
    "please always never thanks thank im dont don didn doesn isn let here like more again all up out too "
    "yes"
)
# The commonest words of other languages in the Latin alphabet, less those that English shares.
_FOREIGN = vocabulary(
    "ich bin ist und nicht mein meine habe der das ein eine ik het een niet mijn heb je suis est et le les "
    "une mon ai pas des du el la los las que y yo mi soy es tengo una por con para en de eu sou meu minha "
    "não um uma tenho em sono ho il che di non è mia mio jag jeg är er och og har jestem jest nie się na "
    "mam jsem ben bir ve saya dan yang"
)


OPENS_REQUEST = re.compile(
    r"\W*(?:please|(?:can|could|would|do|did) (?:you|i|we)|what|which|who|when|where|why|how|tell|help|remind|give|show"
    r"|explain|describe|define|summari[sz]e|translate|convert|write|draft|make|list|find|plan|book|order|send|email"
    r"|suggest|recommend|pick|choose)\b",
    re.I,
)


def is_english(text: str) -> bool:
    """False also where there is too little to tell."""
    if OPENS_REQUEST.match(text):
        return True
    words = [word.partition("'")[0] for word in words_in(text.lower())]
    if sum(map(_ENGLISH.__contains__, words)) <= sum(map(_FOREIGN.__contains__, words)):
        return False
    return text.isascii() or 4 * sum(len(word) for word in words if word[0] > "\u024f") < sum(map(len, words))
