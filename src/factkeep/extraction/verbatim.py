"""The extractor that needs no model: it keeps the user's own durable statements, word for word.

It only adds. Telling a change from a second fact takes a model, so both statements stay, each with its date.
"""

import re
from collections import Counter
from collections.abc import Iterator
from datetime import datetime, time

from factkeep.domain.items import Message
from factkeep.domain.proposals import Batch, Extraction, Proposal, Quote
from factkeep.domain.spans import BLANK, blank
from factkeep.language import LANGUAGE
from factkeep.language.interface import Need
from factkeep.language.names import entities_in
from factkeep.language.pastes import pasted
from factkeep.language.text import QUESTION_MARKS, questions_in, sentences, terms, words_in
from factkeep.models.prompting import split_text

_LONGEST_FACT = 600
# A message with more sentences is likely to be pasted, so its orders and its third parties are not the
# user's.
_TYPED_SENTENCES = 20
# Past this many facts from one message, only health and what was asked for are kept. The message stays
# searchable.
_MOST_FACTS = 50
_FEWEST_WORDS = 3
# Three characters of a script with no spaces give five terms.
_FEWEST_TERMS = 5
# A shorter lead-in to pasted text, such as "My landlord wrote:", says nothing without it.
_FEWEST_LEADING_WORDS = 6
_LONGEST_ANSWER_WORDS = 4
# In characters.
_LONG_REQUEST, _LONGEST_ASIDE = 240, 300
# A sentence is an aside if at most this share of its terms is in the rest of its message.
_SHARED_BY_ASIDE = 0.2
_CHATTY_SENTENCES = 5
_BULLET = re.compile(r"^(?:[-*•]|\d{1,2}[.)]) +")


class VerbatimExtractor:
    name = "verbatim"

    def extract(self, batch: Batch) -> Extraction:
        proposals: list[Proposal] = []
        before = batch.earlier[-1] if batch.earlier else None
        for message in batch.messages:
            if message.origin == "user":
                proposals += list(statements(message)) or _health_answer(message, before)
            before = message
        return Extraction(proposals)


def _health_answer(answer: Message, reply: Message | None) -> list[Proposal]:
    """The word "penicillin" says nothing without "Any drug allergies?", so the two are kept together."""
    if reply is None or reply.origin != "assistant" or len(words_in(answer.visible)) > _LONGEST_ANSWER_WORDS:
        return []
    asked = [reply.visible[start:end] for start, end in questions_in(reply.visible)[-1:]]
    is_answer = not (LANGUAGE.small_talk.is_pleasantry(answer.visible) or LANGUAGE.wording.is_negated(answer.visible))
    if not (asked and is_answer and LANGUAGE.health.is_about_health(asked[0])) or questions_in(answer.visible):
        return []
    quotes = (Quote(reply.key, asked[0]), Quote(answer.key))
    return [Proposal("add", f"{asked[0]} {answer.visible}", quotes, general=True)]


def statements(message: Message) -> Iterator[Proposal]:
    """A proposal for each sentence of a user's message that is worth keeping."""
    said = list(dict.fromkeys(_sentences(message.visible)))
    requests = [LANGUAGE.instructions.to_remember(sentence) for sentence in said]
    typed = len(said) <= _TYPED_SENTENCES
    long_request = len(message.visible) > _LONG_REQUEST and any(map(LANGUAGE.queries.is_request, said))
    all_terms = Counter(terms(message.visible) if long_request else ())
    # Someone who types no capitals leaves out "I" too, and their names cannot be told from other words.
    chatty = (
        1 < len(said) <= _CHATTY_SENTENCES
        and all(sentence[0].islower() for sentence in said)
        and any(_durable(s, typed=typed) for s in said)
    )
    kept = 0
    for index, (sentence, request) in enumerate(zip(said, requests, strict=True)):
        if (
            request == ""
            or LANGUAGE.small_talk.is_pleasantry(sentence)
            or LANGUAGE.forgetting.parse_forget_request(sentence)
        ):
            continue
        # "Remember this." points at a neighbour.
        asked = request or (sentence if "" in requests[max(index - 1, 0) : index + 2] else None)
        if kept >= _MOST_FACTS and not asked and not LANGUAGE.health.is_about_health(sentence):
            continue
        if typed and (
            LANGUAGE.instructions.is_standing_instruction(sentence)
            or LANGUAGE.instructions.is_standing_instruction(request or "")
        ):
            yield Proposal("add", sentence, (Quote(message.key, sentence),), kind="procedure")
        elif text := asked or _durable(sentence, typed=typed) or (chatty and _is_fragment(sentence) and sentence):
            proposal = _proposal(text, Quote(message.key, sentence if asked else text), message.at)
            if asked or not long_request or _outlasts_task(proposal, all_terms):
                kept += 1
                yield proposal


def _is_fragment(sentence: str) -> bool:
    """Whether it may go on with the statement beside it: "flying from dublin"."""
    asks = LANGUAGE.queries.is_request(sentence) or LANGUAGE.instructions.is_command(sentence)
    return not asks and LANGUAGE.queries.need_of(sentence) is not Need.NONE and len(words_in(sentence)) > 1


def _outlasts_task(proposal: Proposal, all_terms: Counter[str]) -> bool:
    """A long request for help mostly describes its task. Its facts tell of the person, an event or another subject."""
    if len(proposal.text) > _LONGEST_ASIDE:
        return False
    if proposal.general or proposal.kind == "episode" or not LANGUAGE.recognises(proposal.text):
        return True
    own = Counter(terms(proposal.text))
    shared = sum(all_terms[term] > count for term, count in own.items())
    in_rest = len(all_terms) - len(own) + shared
    return min(len(own), in_rest) >= _FEWEST_TERMS and shared <= _SHARED_BY_ASIDE * len(own)


def _sentences(text: str) -> Iterator[str]:
    prose = blank(text, pasted(text))
    for start, end in sentences(prose):
        sentence = prose[start:end]
        leads_in = sentence[-1] not in ".!。" and BLANK in prose[end : end + 2]
        if not leads_in or len(words_in(sentence)) >= _FEWEST_LEADING_WORDS:
            yield from split_text(_BULLET.sub("", sentence), _LONGEST_FACT)


def _durable(sentence: str, *, typed: bool) -> str | None:
    if LANGUAGE.recognises(sentence) or LANGUAGE.instructions.is_command(sentence):
        return LANGUAGE.statements.lasting_part(sentence, typed=typed)
    # With no rules for the language, all that is long enough to state something is kept.
    long = len(words_in(sentence)) >= _FEWEST_WORDS or len(terms(sentence)) >= _FEWEST_TERMS
    substantial = long or LANGUAGE.health.is_about_health(sentence)
    return sentence if substantial and not sentence.endswith(QUESTION_MARKS) else None


def _proposal(text: str, quote: Quote, said: datetime) -> Proposal:
    first, last = LANGUAGE.dates.first_day_of(text, said.date()), LANGUAGE.dates.last_day_of(text, said.date())
    return Proposal(
        "add",
        text,
        (quote,),
        **LANGUAGE.statements.traits_of(text)._asdict(),
        at=datetime.combine(first, time.min, said.tzinfo) if first else None,
        expires=datetime.combine(last, time.max, said.tzinfo) if last else None,
        entities=entities_in(text),
    )
