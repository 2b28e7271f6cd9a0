"""Chat messages are not search queries. This finds what one asks, and what else bears on it."""

from collections.abc import Sequence
from typing import NamedTuple

from factkeep.domain.text import sentences, terms
from factkeep.recall import english
from factkeep.recall.need import is_personal, is_small_talk

# A message up to this long is all question.
_SHORT = 400
_MOST_SENTENCES = 2
# How much of a pasted text or an earlier turn is read for keywords.
_BACKDROP = 2000
# The most terms in a message that leans on the turns before it: in English, and with no cue to go by.
_FOLLOW_UP_TERMS = 6
_BARE_FOLLOW_UP_TERMS = 2


class Focus(NamedTuple):
    question: str
    earlier: str = ""
    """For a follow-up, what it follows."""
    backdrop: str = ""
    """Text whose words may matter, far less than the question's."""


def focus(message: str, history: Sequence[str] = ()) -> Focus:
    """`history` is the turns before `message`, oldest first."""
    if len(message) > _SHORT:
        return Focus(_question_in(message), backdrop=message[:_BACKDROP])
    message = _without_pleasantries(message)
    if not history:
        return Focus(message)
    words = terms(message)
    if english.SMALL_TALK.issuperset(words):
        # "Yes please" asks for whatever was offered.
        accepts = english.ASSENT.search(message) and history[-1].endswith("?")
        return Focus(_clipped(_split(history[-1][-_SHORT:])[-1]) if accepts else message)
    if not _follows(message, words):
        return Focus(message)
    asked = history[-2:][0]
    backdrop = "\n".join(turn[:_BACKDROP] for turn in history[-2:])
    return Focus(message, asked if len(asked) <= _SHORT else _question_in(asked), backdrop)


def _without_pleasantries(message: str) -> str:
    found = _split(message)
    kept = found if len(found) == 1 else [sentence for sentence in found if not is_small_talk(sentence)]
    return " ".join(kept) if 0 < len(kept) < len(found) else message


def _follows(message: str, words: Sequence[str]) -> bool:
    if english.is_english(message):
        return len(words) <= _FOLLOW_UP_TERMS and bool(english.FOLLOW_UP.search(message))
    # A script with no spaces has about four terms to a word.
    most = _BARE_FOLLOW_UP_TERMS * (2 if " " in message or message.isascii() else 6)
    return len(words) <= most and message.endswith(english.QUESTION_MARKS)


def _question_in(message: str) -> str:
    """The sentences most like something that the sender asks: people put that before or after what they paste."""
    found = [_clipped(sentence) for sentence in _split(message)]

    def likeness(position: int) -> int:
        sentence = found[position]
        at_edge = position in (0, len(found) - 1)
        return 3 * english.is_request(sentence) + 2 * at_edge + 2 * is_personal(sentence)

    scores = [likeness(position) for position in range(len(found))]
    best = sorted(range(len(found)), key=scores.__getitem__)[-_MOST_SENTENCES:]
    return "\n".join(found[position] for position in sorted(best) if scores[position] >= scores[best[-1]] - 2)


def _split(text: str) -> list[str]:
    return [text[start:end] for start, end in sentences(text)] or [text]


def _clipped(sentence: str) -> str:
    return sentence if len(sentence) <= _SHORT else f"{sentence[: _SHORT // 2]} {sentence[-_SHORT // 2 :]}"
