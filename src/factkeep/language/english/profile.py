"""The words of the facts that say who a person is. They only rank: a fact with none can still be in the profile."""

import re
from collections.abc import Sequence

from factkeep.language.english.words import any_of
from factkeep.language.interface import Topic
from factkeep.language.text import plain, terms

_I = r"\b(?:i|im|ive|we)(?:'\w+)?(?: [\w'-]+){0,3}? "
_HAVE = r"\b(?:have|got|had|adopted) (?:an?|one|two|three|four|\d) (?:[\w-]+ ){0,2}"


def _topic(words: str, own_words: str) -> Topic:
    return Topic(terms(words), re.compile(own_words, re.IGNORECASE))


def _introducing(words: str) -> str:
    """Matches "my dog Bruno", "my dog is old" and "we have a dog", but not "I walked my dog"."""
    who = rf"(?:{'|'.join(words.split())})s?\b"
    return rf"\b(?:my|our) (?:[\w-]+ ){{0,2}}{who}(?:,? (?-i:[A-Z][a-z])|,? (?:is|has|who|lives?)\b)|{_HAVE}{who}"


TOPICS: Sequence[Topic] = [
    _topic("name pronouns nickname", r"\bmy (?:\w+ )?(?:name|pronouns|nickname)\b"),
    _topic(
        "live moved relocated based reside hometown address",
        rf"{_I}(?:live|living|based|reside) (?:in|at|on|near|with|alone)\b"
        r"|\b(?:mov|relocat)(?:ed|ing) (?:\w+ )?to (?-i:[A-Z])"
        rf"|{_I}(?:moved|relocated) (?:to|house|here)\b|\bmy (?:\w+ )?(?:hometown|address) is\b",
    ),
    _topic(
        "work job employer employed career profession hired promoted retired freelance boss",
        rf"{_I}(?:work(?:ing)? (?:at|as|for|in|from|nights|remotely)|employed|hired|promoted|retired|freelanc\w+)\b"
        r"|\b(?:my|new) (?:job|employer|profession|boss)\b|\bjob (?:at|as)\b",
    ),
    _topic(
        "vegetarian vegan pescatarian halal kosher diet gluten teetotal",
        rf"{_I}(?:vegetarian|vegan|pescatarian|halal|kosher|gluten|teetotal)"
        rf"|{_I}(?:on|follow|keep to) an? (?:[\w-]+ ){{0,2}}diet\b",
    ),
    _topic(
        "wife husband partner girlfriend boyfriend fiance spouse married divorced",
        _introducing("wife husband partner girlfriend boyfriend fianc[eé]e? spouse") + rf"|{_I}(?:married|divorced)",
    ),
    _topic(
        "son daughter kids child children baby pregnant",
        _introducing("son daughter kid child children baby") + "|pregnant",
    ),
    _topic(
        "wheelchair disabled blind deaf dyslexic diabetes diabetic asthma adhd autistic diagnosed", r"\b(?:i|im|my)\b"
    ),
    _topic("study student degree university school", rf"{_I}(?:study|studying|student|degree)\b"),
    _topic("dog cat pet puppy kitten", _introducing("dog cat pet puppy kitten")),
    _topic(
        "goal training saving preparing", rf"\bmy (?:\w+ )?goal is\b|{_I}(?:training|saving(?: up)?|preparing) for\b"
    ),
    _topic("sister brother mother mum mom father dad", _introducing("sister brother mother mum mom father dad")),
    _topic(
        "favourite favorite love hate prefer",
        r"\bmy (?:\w+ )?favou?rite (?:\w+ ){0,2}(?:is|are)\b"
        rf"|{_I}(?:prefer|hate) (?!{any_of('how that this it them')})",
    ),
]
"""The most needed first."""

SAMPLE_FACTS: Sequence[str] = (
    "Works as an employee at a company, in this job",
    "Lives in a flat or house in this city",
    "Is married, has a partner, wife, husband or children",
    "Is vegetarian, or eats this diet",
    "Is allergic, and takes medication",
    "Studies at a school or university",
)
"""For finding such facts by meaning."""

# It opens by pointing at something that was said, or its object is such a thing.
_NEEDS_CONTEXT = re.compile(
    rf"^\W*(?:(?:and|but|so|yeah|yes|plus),? )?{any_of('it they he she that these those there here')}"
    rf"|\b{any_of('it them that those these you your')}\W*$|\b{any_of('you your')}(?! know)",
    re.IGNORECASE,
)


def stands_alone(sentence: str) -> bool:
    """Whether it can be understood away from its conversation."""
    return not _NEEDS_CONTEXT.search(plain(sentence))
