"""Tells the user's own words from text that only passed through the chat: tool results, documents, pastes."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from factkeep.domain.spans import Span, blank
from factkeep.domain.text import sentences, terms

_PASTED = re.compile(
    r"```.*?(?:```|\Z)|^[ \t]*>[^\n]*|\"[^\"]{60,}+\"|“[^“”]{60,}+”"
    r"|<(?P<tag>document|e?mail|page|article|html|file|attachment|context)\b.*?(?:</(?P=tag)>|\Z)"
    r"|^(?:-+ ?(?:forwarded|original) message|begin forwarded message|from: [^\n]{0,200}@).*"
    # All that follows "Summarise this:" or "My landlord wrote:".
    r"|\b(?:summari[sz]e|translate|proofread|paraphrase|(?:reply|respond) to|wrote|writes|sent (?:me|us)|says|reads"
    r"|(?:read|review|explain|check|make of|found|got|received) (?:this|these|the following))\b[^\n:.!?]{0,80}:\s"
    r"(?P<after>.*)",
    re.IGNORECASE | re.DOTALL | re.MULTILINE,
)
# The user's own wording of a title or an entry: Please add "..." to the agenda.
_DICTATES = re.compile(
    r"\b(?:add(?:ing)?|remove|delete|include|titled?|called|named|(?:title|name)\b[^.!?\n]{0,40} is):? \Z",
    re.IGNORECASE,
)
_PARTICULAR = re.compile(r"(?<=\s)[A-Z]\S*|\S*[\d@/]\S*|\w+\.\w\S*")
_ASSENT = re.compile(r"\W*(?:yes|yeah|yep|correct|confirm|i confirm|that['’]s right|please do|do it)\b", re.IGNORECASE)
# Words that restating something in the third person brings in.
_CONNECTIVES = frozenset(terms("user he she his her him them"))


@dataclass(frozen=True)
class Words:
    own: str
    foreign: str

    @cached_property
    def own_terms(self) -> set[str]:
        return set(terms(self.own))

    @cached_property
    def foreign_terms(self) -> set[str]:
        return set(terms(self.foreign))


def pasted(text: str) -> list[Span]:
    """The parts of a user's message that somebody else wrote, as far as its form shows."""
    return [
        found.span("after" if found["after"] is not None else 0)
        for found in _PASTED.finditer(text)
        if not (found[0][0] in '"“' and _DICTATES.search(text[max(found.start() - 60, 0) : found.start()]))
    ]


def words_of(conversation: Iterable[tuple[bool, str]]) -> Words:
    """Sorts a conversation, given as whether each text is the user's, into their words and everybody else's.

    A question that the user answers with a plain yes becomes their words.
    """
    own: list[str] = []
    foreign: list[str] = []
    before = ""
    for from_user, text in conversation:
        if from_user:
            spans = pasted(text)
            own.append(blank(text, spans))
            foreign += (text[start:end] for start, end in spans)
            if _ASSENT.match(text):
                own += (before[start:end] for start, end in sentences(before)[-1:] if before[end - 1] == "?")
        else:
            foreign.append(text)
        before = "" if from_user else text
    return Words("\n".join(own), "\n".join(foreign))


def vouched(text: str, user_words: str, foreign_words: str) -> bool:
    """Whether `text` rests on what the user said, when the model that wrote it had also read `foreign_words`.

    It may take no word from the foreign text alone, and only a third of its words from nowhere.
    """
    if not foreign_words.strip():
        return True
    written = set(terms(text)) - _CONNECTIVES
    unsaid = written.difference(terms(user_words))
    return bool(written) and len(unsaid) * 3 <= len(written) and unsaid.isdisjoint(terms(foreign_words))


def mostly_vouched(text: str, words: Words) -> bool:
    """A looser test, for an extractor's paraphrase, which often shares a plain word with the assistant's reply.

    Up to a third of its words may come from the foreign text alone, but no name, number or address.
    """
    written = set(terms(text)) - _CONNECTIVES
    borrowed = (written - words.own_terms) & words.foreign_terms
    return len(borrowed) * 3 <= len(written) and borrowed.isdisjoint(terms(" ".join(_PARTICULAR.findall(text))))
