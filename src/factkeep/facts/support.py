"""Whether a text is supported by the user's own words, or only by tool results, documents and pastes."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from factkeep.domain.spans import blank
from factkeep.language import LANGUAGE
from factkeep.language.pastes import pasted
from factkeep.language.text import sentences, terms

_ADDRESS = re.compile(r"(?<!\S)\S*?(?:@|://|\w\.[^\W\d]{2})\S*")
_NAME_OR_NUMBER = re.compile(r"(?<=\s)[A-Z]\S*|(?<!\S)\S*?[\d/]\S*")
# Tag characters and variation selectors spell out text that a model reads, and that neither a person nor `terms` does.
_INVISIBLE = re.compile("[\U000e0000-\U000e01ef]")


@dataclass(frozen=True)
class ConversationText:
    own: str
    foreign: str

    @cached_property
    def own_terms(self) -> set[str]:
        return set(terms(self.own))

    @cached_property
    def own_sentences(self) -> list[set[str]]:
        return [set(terms(self.own[start:end])) for start, end in sentences(self.own)]

    @cached_property
    def foreign_terms(self) -> set[str]:
        return set(terms(self.foreign))


def is_other_person(speaker: str | None, user_id: str) -> bool:
    """Whether a message in the user's role bears a name that is not known to be the user's."""
    return bool(speaker and speaker.casefold() not in (user_id.casefold(), "user", "human"))


def split_by_author(conversation: Iterable[tuple[bool, str]]) -> ConversationText:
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
            if LANGUAGE.wording.is_plain_yes(text):
                own += (before[start:end] for start, end in sentences(before)[-1:] if before[end - 1] == "?")
        else:
            foreign.append(text)
        before = "" if from_user else text
    return ConversationText("\n".join(own), "\n".join(foreign))


def is_supported_by_user(text: str, user_words: str, foreign_words: str) -> bool:
    """Whether `text` rests on what the user said, when the model that wrote it had also read `foreign_words`.

    It may take no word from the foreign text alone, and from nowhere only a third of its words and no name,
    number or address: foreign text can give those in a disguise, or in a picture.
    """
    if not foreign_words.strip():
        return True
    written = _content(text)
    unsaid = written.difference(terms(user_words))
    return (
        bool(written)
        and len(unsaid) * 3 <= len(written)
        and unsaid.isdisjoint(terms(foreign_words))
        and unsaid.isdisjoint(_matched(text, _ADDRESS, _NAME_OR_NUMBER))
        and not _has_invisible_text(text, user_words)
    )


def is_mostly_supported(text: str, words: ConversationText, *, known: str = "") -> bool:
    """A looser test, for an extractor's paraphrase, which often shares a plain word with the assistant's reply.

    Of the words that it adds to what is `known`, dates aside, a third must be the user's. Up to a third may come
    from the foreign text alone, but no name, number or negation. An address must be the user's.
    """
    written = _content(text)
    unsaid = written.difference(words.own_terms, terms(known))
    borrowed = unsaid & words.foreign_terms
    added = {term for term in written.difference(terms(known)) if not term[0].isdigit()}
    return (
        len(added - unsaid) * 3 >= len(added)
        and len(borrowed) * 3 <= len(written)
        and borrowed.isdisjoint(_matched(text, _NAME_OR_NUMBER) | LANGUAGE.wording.NEGATIONS)
        and unsaid.isdisjoint(_matched(text, _ADDRESS))
        and not _has_invisible_text(text, words.own)
    )


def is_about_same_fact(old: str, new: str, words: ConversationText) -> bool:
    """Whether anything but the foreign text ties `new` to the fact that it would replace."""
    before, after = _content(old), _content(new)
    return bool((before & after) - words.foreign_terms) or any(before & s and after & s for s in words.own_sentences)


def borrows_names(names: str, words: ConversationText) -> bool:
    """Whether a word of `names` is from the foreign text alone."""
    return not words.foreign_terms.isdisjoint(_content(names) - words.own_terms)


def _content(text: str) -> set[str]:
    return set(terms(text)) - LANGUAGE.wording.THIRD_PERSON


def _matched(text: str, *patterns: re.Pattern[str]) -> set[str]:
    return set(terms(" ".join(found for pattern in patterns for found in pattern.findall(text))))


def _has_invisible_text(text: str, user_words: str) -> bool:
    return bool(_INVISIBLE.search(text)) and text not in user_words
