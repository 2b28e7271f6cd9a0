"""What a message asks for, and how likely it is to need memory."""

import re
from collections.abc import Iterator
from enum import IntEnum
from itertools import takewhile

from factkeep.language.english.words import QUESTION_MARKS
from factkeep.language.text import sentences, terms

_OPENS_REQUEST = re.compile(
    r"\W*(?:please|(?:can|could|would|do|did) (?:you|i|we)|what|which|who|when|where|why|how|tell|help|remind|give|show"
    r"|explain|describe|define|summari[sz]e|translate|convert|write|draft|make|list|find|plan|book|order|send|email"
    r"|suggest|recommend|pick|choose)\b",
    re.I,
)
FOLLOW_UP = re.compile(
    r"^\W*(?:and|also|but|what about|how about)\b"
    r"|\b(?:he|she|him|her|his|hers|they|them|their|it|its|that|those|else|another|(?<!is )(?<!are )there)\b",
    re.I,
)
NAME = re.compile(r"(?<=[a-z,] )[\"'“‘*]?([A-Z][a-z]+)")
NUMBER = re.compile(r"\d|\b(?:two|three|four|five|six|seven|eight|nine|ten|twice|dozen|hundred|thousand)\b")
# The words after an article or a possessive, and after one that marks the thing as known already.
THING = re.compile(r"\b(?:an?|the|my|our|his|her|their) (?=([a-z][a-z\d -]{1,60}))", re.I)
KNOWN_THING = re.compile(r"(?:^|\b(?:the|that|my|our|his|her|their) )(?=([a-z][a-z\d -]{1,60}))", re.I)
PREPOSITIONS = frozenset(
    {"about", "after", "before", "behind", "during", "inside", "into", "near", "next", "over", "under", "called"}
    | {"named", "because", "since", "until", "while", "where", "will", "can", "would", "not"}
)
TIME_WORDS = frozenset(
    terms(
        "yesterday today tomorrow tonight night last next ago since recently week weekend month year "
        "monday tuesday wednesday thursday friday saturday sunday"
    )
)
TASTE_WORDS = frozenset(terms("love like favorite favourite prefer enjoy adore fan hate dislike allergic avoid"))

# Words of a query that say nothing of its subject.
FRAME_WORDS = frozenset(
    terms(
        "how many much why where would could can should will kind type he she him his her them us our some any about "
        "been there likely please tell say said told mention remind remember know talk discuss happen anything "
        "suggest suggestion recommend recommendation"
    )
)
SMALL_TALK = FRAME_WORDS | frozenset(
    terms(
        "hi hello hey bye goodbye morning afternoon evening night see later soon thanks thank cheers appreciate "
        "ok okay alright yes yeah yep no nope sure right fine good great nice cool perfect awesome wonderful amazing "
        "lovely interesting helpful wow oh ah hmm haha lol sorry never mind got get sounds makes sense agree "
        "understand don going go doing lot very really all now day today worked welcome ahead again "
        "well too just pretty quite glad hope help chat conversation enjoyed pleasure meet something question "
        "true exactly indeed absolutely definitely point idea fascinating if not up else one"
    )
)

# The stemmer leaves these apart, and a question has "buy" where its answer has "bought".
_IRREGULAR = (
    "become became, begin began begun, break broke broken, bring brought, build built, buy bought, catch caught, "
    "child children, choose chose chosen, come came, draw drew drawn, drink drank, drive drove driven, eat ate eaten, "
    "fall fell, feel felt, find found, fly flew flown, get got gotten, give gave given, go went gone, grow grew grown, "
    "hear heard, hold held, keep kept, leave left, lose lost, make made, meet met, pay paid, ride rode, run ran, "
    "see saw seen, sell sold, send sent, sing sang, sleep slept, speak spoke, spend spent, swim swam, take took taken, "
    "teach taught, think thought, wear wore, win won, write wrote written, allergy allergic, favorite favourite"
)
FORMS = {form: forms for forms in map(terms, _IRREGULAR.split(",")) for form in forms}

# With fewer words than this, a message in plain letters is too short to be called foreign.
_WORDS_TO_JUDGE = 4

_LONGEST_PHRASE = 3


def _any_of(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{pattern})\b", re.I)


# Common in English and not words of its neighbours; then those that are, and count only in pairs.
_ENGLISH_CUES = _any_of(
    r"the|and|you|your|that|this|with|have|it|its|what|whats|how|why|which|who|when|where|does|did|would|could|should"
    r"|from|about|they|she|thanks|please|my|i['’](?:m|ve|d|ll)"
)
_PERHAPS_ENGLISH = _any_of(r"a|an|is|are|of|for|to|i|can")


def is_english_query(text: str) -> bool:
    if _ENGLISH_CUES.search(text) or _OPENS_REQUEST.match(text):
        return True
    return len({word.lower() for word in _PERHAPS_ENGLISH.findall(text)}) > 1


def is_request(sentence: str) -> bool:
    return sentence.endswith(QUESTION_MARKS) or bool(_OPENS_REQUEST.match(sentence))


# What a query asks for.
ASKS_TIME = _any_of(r"when|how long|ago|(?:what|which) (?:year|month|date|day)")
ASKS_NAME = _any_of(r"which|where|who|names?|called")
ASKS_REASON = _any_of(r"why|how come|reasons?")
ASKS_NUMBER = _any_of(r"how (?:many|much|long|old|far|often)|total|cost|price|number")
ASKS_ADVICE = _any_of(
    r"suggest(?:ions?)?|recommend(?:ations?)?|ideas? (?:for|on)|any (?:ideas|tips|advice)|(?:should|shall) (?:i|we)"
    r"|something to|what to|^(?:please )?(?:plan|pick|choose|book|order)"
)
WANTS = _any_of(r"need|want|looking for|would (?:like|love)|i['’]d (?:like|love)|please|any")
ASKS_REPLY = _any_of(
    r"you(?: had| have|['’]ve| once| also| previously)? (?:said|told|mentioned|recommended|suggested|advised|explained"
    r"|described|listed|gave|given|provided|shared|sent|showed|wrote|written|made|created|drafted|came up)"
    r"|did you (?:say|tell|mention|recommend|suggest|advise|list|give|write|call)"
    r"|your (?:earlier |previous |last )?(?:answer|reply|suggestion|recommendation|advice)s?"
)
ASKS_CONVERSATION = _any_of(
    r"(?:previous|earlier|last) (?:conversation|chat|discussion)|we(?: had| have)? (?:discussed|talked|spoke)"
    r"|remind me (?!to)\w+"
)
ASKS_PAST = _any_of(
    r"(?<!is )(?<!are )(?<!be )(?<!get )used to|did \w+(?: \w+)? use to|previously|formerly|originally|back then"
    r"|in the past(?! \w)|(?:previous|former)(?! conversation| chat| discussion)|(?:my|our) old"
    r"|(?:did|was|were|had)\b[^.?!]{0,80}\b(?:before|prior to|at first|earlier)"
)
PAST_TENSE = _any_of(r"did|was|were|had|said|told|happened")

# Whether a message is about its speaker. "Tell me" and "how do I" open questions that anyone might ask.
PERSONAL = _any_of(r"i|me|my|mine|myself|we|us|our|ours|the user|remind|(?:do|can) you remember")
STOCK_PHRASES = _any_of(
    r"(?:tell|give|show|help|teach) (?:me|us)|how (?:do|can|would|should) i"
    r"|i(?: was|['’]m| am)(?: just)? (?:wondering|curious)"
    r"|i(?:['’]d like| would like| want) to (?:know|learn|understand)|i have a question"
    r"|i (?:see|agree|think|guess|suppose|wonder|imagine|hope|appreciate|mean)|let me|makes me (?:wonder|think)"
)
ASSENT = _any_of(r"yes|yeah|yep|sure|please|go ahead")

# What a passage holds.
FIRST_PERSON = _any_of(r"i|my|we|our")
REASON = _any_of(r"because|since|due to|so that|as it|owing to")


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
    if need is Need.POSSIBLE and is_personal(message) and any(map(is_request, said)):
        return Need.LIKELY
    return need


def is_personal(text: str) -> bool:
    return bool(PERSONAL.search(STOCK_PHRASES.sub("", text)))


def needs_no_memory(sentence: str) -> bool:
    return _need_of_sentence(sentence) is Need.NONE


def _need_of_sentence(sentence: str) -> Need:
    words, personal, asks = terms(sentence), is_personal(sentence), is_request(sentence)
    if ASKS_ADVICE.search(sentence) and (asks or WANTS.search(sentence)):
        return Need.CERTAIN
    if ASKS_REPLY.search(sentence) or ASKS_CONVERSATION.search(sentence):
        return Need.LIKELY
    if personal and asks:
        return Need.CERTAIN if FRAME_WORDS.issuperset(words) else Need.LIKELY
    if SMALL_TALK.issuperset(words):
        return Need.NONE
    return Need.POSSIBLE if personal or _is_foreign(sentence) else Need.UNLIKELY


def _is_foreign(sentence: str) -> bool:
    if is_english_query(sentence):
        return False
    letters = "".join(filter(str.isalpha, sentence))
    return not letters.isascii() or sum(map(str.isalpha, sentence.split())) >= _WORDS_TO_JUDGE


def noun_phrases(text: str) -> Iterator[str]:
    for opening in THING.finditer(text):
        words = list(takewhile(_is_content, re.split(r"\s", opening[1].lower())))[:_LONGEST_PHRASE]
        # "A red ball" may be "the ball" next time, and "the ball sits" has run on into its verb.
        yield from (" ".join(part) for part in (words, words[:-1], words[-1:]) if part and not _is_vague(part))


def _is_content(word: str) -> bool:
    return bool(terms(word)) and word not in PREPOSITIONS


def _is_vague(words: list[str]) -> bool:
    return (SMALL_TALK | TIME_WORDS).issuperset(terms(" ".join(words)))
