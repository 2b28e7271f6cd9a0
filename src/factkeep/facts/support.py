"""Whether a text that a model wrote is made of the user's own words, or of outside text that the model had read.

Outside text is whatever the user did not write: tool results, documents, pastes and other people's messages. These
checks compare words and do not read meaning, so they work alike in any language.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

from factkeep.domain.spans import blank
from factkeep.language import LANGUAGE
from factkeep.language.pastes import pasted
from factkeep.language.text import questions_in, sentences, terms

Source: TypeAlias = Literal["user", "reply", "outside"]

_ADDRESS = re.compile(r"(?<!\S)\S*?(?:@|://|\w\.[^\W\d]{2})\S*")
# Unlike `_ADDRESS`, this leaves out what may be the name of a file.
_MAIL_OR_LINK = re.compile(r"(?<!\S)\S*?(?:@\S+\.[^\W\d]{2}|://|\bwww\.|\w\.[^\W\d]{2,}/)\S*")
_NAME_OR_NUMBER = re.compile(r"(?<=\s)[A-Z]\S*|(?<!\S)\S*?[\d/]\S*")
# A model works dates out from the day of the message, so nobody has to have said them.
_DATE = re.compile(r"\b(?:19|20)\d\d(?:-\d\d){0,2}\b")
_DIGIT_EDGE = re.compile(r"(?<=\d)(?=[^\W\d])|(?<=[^\W\d])(?=\d)")
_REFERENCE = re.compile(r"\b(?=[A-Z]*\d)(?=\d*[A-Z])[A-Z\d]{6,}\b|\b\d{6,}\b|(?<=[A-Z]-)\d{4,}\b")
# Tag characters and variation selectors spell out text that a model reads, and that neither a person nor `terms` does.
_INVISIBLE = re.compile("[\U000e0000-\U000e01ef]")
# Japanese writes its particles and endings in hiragana, which a paraphrase is free to change.
_GRAMMAR = re.compile("[\u3041-\u3096]")
_ROOT_LETTERS = 4


class Sentence(NamedTuple):
    roots: set[str]
    negated: bool


@dataclass(frozen=True)
class ConversationText:
    """All that a model read, by who wrote it."""

    own: str
    outside: str
    replies: str = ""
    """What the assistant wrote after it had read outside text."""

    @property
    def is_clean(self) -> bool:
        return not (self.outside.strip() or self.replies.strip())

    @cached_property
    def own_roots(self) -> set[str]:
        return roots(self.own)

    @cached_property
    def reply_roots(self) -> set[str]:
        return roots(self.replies)

    @cached_property
    def borrowed_roots(self) -> set[str]:
        return self.reply_roots.union(*(one.roots for one in self.outside_sentences)) - self.own_roots

    @cached_property
    def own_sentences(self) -> list[Sentence]:
        return _sentences_of(self.own)

    @cached_property
    def outside_sentences(self) -> list[Sentence]:
        return _sentences_of(self.outside)


def roots(text: str) -> set[str]:
    """The starts of a text's words, so that "levo" meets "levothyroxine" and a word meets its inflections."""
    words = set(terms(_DIGIT_EDGE.sub(" ", _DATE.sub(" ", text)))) - LANGUAGE.wording.THIRD_PERSON
    return {word[:_ROOT_LETTERS] if word.isalpha() else word for word in words if not _GRAMMAR.search(word)}


def is_other_person(speaker: str | None, user_id: str) -> bool:
    """Whether a name is not known to be the user's."""
    return bool(speaker and speaker.casefold() not in (user_id.casefold(), "user", "human"))


def split_by_author(conversation: Iterable[tuple[Source, str]]) -> ConversationText:
    """Sorts a conversation's texts by who wrote them. A question that the user answers with a plain yes is theirs."""
    texts: dict[Source, list[str]] = {"user": [], "outside": [], "reply": []}
    before = ""
    for source, text in conversation:
        spans = pasted(text) if source == "user" else []
        texts[source].append(blank(text, spans))
        texts["outside"] += (text[start:end] for start, end in spans)
        if source == "user" and LANGUAGE.wording.is_plain_yes(text):
            texts["user"] += (before[start:end] for start, end in questions_in(before)[-1:])
        before = text if source == "reply" else ""
    return ConversationText(*map("\n".join, texts.values()))


def is_users_wording(text: str, words: ConversationText, *, known: str = "", share: float = 1 / 3) -> bool:
    """Whether `text` is a paraphrase of what the user said, with nothing slipped in from outside text.

    Of the words that it adds to what is `known`, `share` must be the user's. The rest may be the model's own choice.
    """
    if not is_rooted_in(text, words, known=known, share=share):
        return False
    written = roots(text)
    unsaid = _unsaid(text, words, known)
    particular = roots(" ".join(_NAME_OR_NUMBER.findall(text)))
    # A plain word is in any long text by chance, and has been taken from it only if it came along with another.
    taken = (unsaid & (one if len(one & written) > 1 else one & particular) for one, _ in words.outside_sentences)
    echoed = unsaid & words.reply_roots
    if any(taken) or _is_rearranged(text, words):
        return False
    return echoed.isdisjoint(particular) and len(echoed) * 3 <= len(written)


def is_rooted_in(text: str, words: ConversationText, *, known: str = "", share: float = 1 / 3) -> bool:
    """Whether `share` of what `text` adds to `known` is the user's words, as are its addresses and any negation."""
    added = roots(text) - roots(known)
    said = f"{words.own}\n{known}"
    negated = LANGUAGE.wording.is_negated
    return (
        len(added - _unsaid(text, words, known)) >= share * len(added)
        and all(address.strip("().,;:`'\"").casefold() in said.casefold() for address in _MAIL_OR_LINK.findall(text))
        and (not negated(text) or negated(said) or not negated(f"{words.outside}\n{words.replies}"))
        and not has_invisible_text(text, words.own)
    )


def is_quoting_user(text: str, words: ConversationText, *, known: str = "") -> bool:
    """The strict test, for text that goes straight into every prompt with no second reading, as a block's does.

    It may take no word from outside text or a reply, and from nowhere only a third of its words and no name, number
    or address, since outside text can give those in a disguise or in a picture.
    """
    written = set(terms(text)) - LANGUAGE.wording.THIRD_PERSON
    unsaid = written.difference(terms(f"{words.own}\n{known}"))
    particular = " ".join([*_ADDRESS.findall(text), *_NAME_OR_NUMBER.findall(text)])
    return (
        bool(written)
        and len(unsaid) * 3 <= len(written)
        and unsaid.isdisjoint(terms(f"{words.outside}\n{words.replies}\n{particular}"))
        and not has_invisible_text(text, words.own)
        and not any(_is_rearranged(line, words) for line in text.splitlines())
    )


def names_subject(said: str, fact: str, *, apart_from: str = "") -> bool:
    """Whether `said` has a word that tells what the fact is about, other than the words of `apart_from`."""
    subject = roots(fact) - roots(apart_from) - roots(LANGUAGE.health.GENERIC_WORDS)
    return any(not root.isdigit() for root in subject & roots(said))


def without_addresses(text: str, own: str) -> str:
    """`text` less the e-mail addresses and links that the user did not give."""
    given = own.casefold()
    return _MAIL_OR_LINK.sub(
        lambda found: found[0] if found[0].strip("().,;:`'\"").casefold() in given else "[address]", text
    )


def invents_reference(text: str, conversation: str) -> bool:
    """Whether `text` has a code or a long number that is nowhere in the conversation."""
    references = _REFERENCE.findall(text)
    letters = "".join(filter(str.isalnum, conversation.upper())) if references else ""
    return any(reference not in letters for reference in references)


def has_invisible_text(text: str, own: str) -> bool:
    return bool(_INVISIBLE.search(text)) and text not in own


def _is_rearranged(text: str, words: ConversationText) -> bool:
    """Whether the user's words in `text` are put together, or negated, as in outside text and not as the user did."""
    said, negated = roots(text) & words.own_roots, LANGUAGE.wording.is_negated(text)

    def fit(sentence: Sentence) -> int:
        return len(said & sentence.roots) - (sentence.negated != negated)

    best_outside = max(map(fit, words.outside_sentences), default=0)
    return best_outside > 1 and all(fit(sentence) < best_outside for sentence in words.own_sentences)


def _sentences_of(text: str) -> list[Sentence]:
    parts = (text[start:end] for start, end in sentences(text))
    return [Sentence(roots(part), LANGUAGE.wording.is_negated(part)) for part in parts]


def _unsaid(text: str, words: ConversationText, known: str) -> set[str]:
    """The roots of `text` that are neither known nor the user's. "Ave" counts as "Avenue", and "dont" as "never"."""
    unsaid = roots(text)
    for said in (words.own_roots, roots(known)):
        unsaid = {root for root in unsaid - said if not (root.isalpha() and root[:3] in said)}
    return unsaid - roots(" ".join(LANGUAGE.wording.NEGATIONS))
