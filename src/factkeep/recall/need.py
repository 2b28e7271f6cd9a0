"""How likely a message is to need memory at all, judged by its wording."""

from enum import IntEnum

from factkeep.domain.text import sentences, terms
from factkeep.recall import english

# With fewer words than this, a message in plain letters is too short to be called foreign.
_WORDS_TO_JUDGE = 4


class Need(IntEnum):
    NONE = 0
    """Small talk."""
    UNLIKELY = 1
    """What anyone might ask. It takes a close match to show otherwise."""
    POSSIBLE = 2
    """The speaker tells of themselves, or uses a language whose wording cannot be judged."""
    LIKELY = 3
    """A question about the speaker, about someone in their conversations, or about what was said."""
    CERTAIN = 4
    """Advice, or "Who am I?". What bears on it may share no word with it."""


def need_of(message: str) -> Need:
    said = [message[start:end] for start, end in sentences(message)]
    need = max(map(_need_of_sentence, said), default=Need.NONE)
    if need is Need.POSSIBLE and is_personal(message) and any(map(english.is_request, said)):
        return Need.LIKELY
    return need


def is_personal(text: str) -> bool:
    return bool(english.PERSONAL.search(english.STOCK_PHRASES.sub("", text)))


def is_small_talk(sentence: str) -> bool:
    return _need_of_sentence(sentence) is Need.NONE


def _need_of_sentence(sentence: str) -> Need:
    words, personal, asks = terms(sentence), is_personal(sentence), english.is_request(sentence)
    if english.ASKS_ADVICE.search(sentence) and (asks or english.WANTS.search(sentence)):
        return Need.CERTAIN
    if english.ASKS_REPLY.search(sentence) or english.ASKS_CONVERSATION.search(sentence):
        return Need.LIKELY
    if personal and asks:
        return Need.CERTAIN if english.FRAME_WORDS.issuperset(words) else Need.LIKELY
    if english.SMALL_TALK.issuperset(words):
        return Need.NONE
    return Need.POSSIBLE if personal or _is_foreign(sentence) else Need.UNLIKELY


def _is_foreign(sentence: str) -> bool:
    if english.is_english(sentence):
        return False
    letters = "".join(filter(str.isalpha, sentence))
    return not letters.isascii() or sum(map(str.isalpha, sentence.split())) >= _WORDS_TO_JUDGE
