"""What a message asks for, and how likely it is to need memory."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile

from factkeep.language.english.words import OPENS_REQUEST, is_english
from factkeep.language.interface import Need, QueryCues
from factkeep.language.text import QUESTION_MARKS, sentences, terms

_FOLLOW_UP = re.compile(
    r"^\W*(?:and|also|but|what about|how about)\b"
    r"|\b(?:he|she|him|her|his|hers|they|them|their|it|its|that|those|else|another|(?<!is )(?<!are )there)\b",
    re.I,
)
_POINTS_BACK = re.compile(r"\W*(?:it|they|he|she|that|those|yes|yeah|yep|no|nope|sure|the (?:\w+ )?one|option)\b", re.I)
_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth")
_POSITION = re.compile(rf"\b(\d+)(?:st|nd|rd|th)\b|\b({'|'.join(_ORDINALS)})\b", re.I)
_NAME = re.compile(r"(?<=[a-z,] )[\"'“‘*]?([A-Z][a-z]+)")
_NUMBER = re.compile(r"\d|\b(?:two|three|four|five|six|seven|eight|nine|ten|twice|dozen|hundred|thousand)\b")
# The words after an article or a possessive, and after one that marks the thing as known already.
_THING = re.compile(r"\b(?:an?|the|my|our|his|her|their) (?=([a-z][a-z\d -]{1,60}))", re.I)
_KNOWN_THING = re.compile(r"(?:^|\b(?:the|that|my|our|his|her|their) )(?=([a-z][a-z\d -]{1,60}))", re.I)
_PREPOSITIONS = frozenset(
    {"about", "after", "before", "behind", "during", "inside", "into", "near", "next", "over", "under", "called"}
    | {"named", "because", "since", "until", "while", "where", "will", "can", "would", "not"}
)
TIME_WORDS = frozenset(
    terms(
        "yesterday today tomorrow tonight night last next ago since recently week weekend month year "
        "monday tuesday wednesday thursday friday saturday sunday"
    )
)

# Words of a query that say nothing of its subject.
FRAME_WORDS = frozenset(
    terms(
        "how many much why where would could can should will kind type he she him his her them us our some any about "
        "been there likely please tell say said told mention remind remember know talk discuss happen anything "
        "suggest suggestion recommend recommendation between"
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
FORMS: Mapping[str, Sequence[str]] = {form: forms for forms in map(terms, _IRREGULAR.split(",")) for form in forms}

# With fewer words than this, a message in plain letters is too short to be called foreign.
_WORDS_TO_JUDGE = 4

_LONGEST_PHRASE = 3


def _any_of(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{pattern})\b", re.I)


def is_request(sentence: str) -> bool:
    return sentence.endswith(QUESTION_MARKS) or bool(OPENS_REQUEST.match(sentence))


# What a query asks for.
_ASKS_TIME = _any_of(r"when|how long|ago|(?:what|which) (?:year|month|date|day)")
_ASKS_NAME = _any_of(r"which|where|who|names?|called")
_ASKS_REASON = _any_of(r"why|how come|reasons?")
_ASKS_NUMBER = _any_of(r"how (?:many|much|long|old|far|often)|total|cost|price|number")
_ASKS_ADVICE = _any_of(
    r"suggest(?:ions?)?|recommend(?:ations?)?|ideas? (?:for|on)|any (?:ideas|tips|advice)|(?:should|shall) (?:i|we)"
    r"|what(?:['’]s| is| are| would be) (?:some|the best|a good)|best ways?|help me (?:find|pick|choose|plan|\w+ some)"
    r"|advice on|how (?:can|do) i (?:best|\w+ly)"
    r"|something to|what to|^(?:please )?(?:plan|pick|choose|book|order|find)"
)
_WANTS = _any_of(r"need|want|looking for|would (?:like|love)|i['’]d (?:like|love)|please|any")
_ASKS_REPLY = _any_of(
    r"you(?: had| have|['’]ve| once| also| previously)? (?:said|told|mentioned|recommended|suggested|advised|explained"
    r"|described|listed|gave|given|provided|shared|sent|showed|wrote|written|made|created|drafted|came up)"
    r"|did you (?!know|hear|see|ever)\w+"
    r"|your (?:earlier |previous |last )?(?:answer|reply|suggestion|recommendation|advice)s?"
)
_ASKS_CONVERSATION = _any_of(
    r"(?:previous|earlier|last) (?:conversation|chat|discussion)|we(?: had| have)? (?:discussed|talked|spoke)"
    r"|remind me (?!to)\w+"
)
_ASKS_PAST = _any_of(
    r"(?<!is )(?<!are )(?<!be )(?<!get )used to|did \w+(?: \w+)? use to|previously|formerly|originally|back then"
    r"|in the past(?! \w)|(?:previous|former)(?! conversation| chat| discussion)|(?:my|our) old"
    r"|(?:did|was|were|had)\b[^.?!]{0,80}\b(?:before|prior to|at first|earlier)"
)
_ASKS_LAST_TIME = _any_of(
    r"(?<!the )last time(?! (?:i|he|she|they)\b)|the last time we"
    r"|(?:last|previous|most recent) (?:conversation|chat|session|thread)(?! (?:about|on|regarding|where|in which) )"
    r"|where (?:were we|did we (?:leave|stop|get to))|left off"
)
_ASKS_SUMMARY = _any_of(r"summar\w+|recap")
_ASKS_OVERVIEW = _any_of(
    r"summar\w+|recap|overview|timeline|in (?:what|which|chronological) order|the order|in order(?! to)|how many|total"
    r"|(?:list|name|what are|what were) (?:all|every)|over time|so far|throughout|evolved?|progress(?:ed)?|developed"
    r"|how (?:has|have) .{1,60}(?:gone|been going|changed)"
)
_ASKS_WORDS = _any_of(r"say|said|you tell(?! me (?:wh|how))|tell(?! (?:me|us)\b)|told|talk\w*|discuss\w*|mention\w*")
PAST_TENSE = _any_of(r"did|was|were|had|said|told|happened")

# Whether a message is about its speaker. "Tell me" and "how do I" open questions that anyone might ask.
_PERSONAL = _any_of(r"i|me|my|mine|myself|we|us|our|ours|the user|remind|(?:do|can) you remember")
_STOCK_PHRASES = _any_of(
    r"(?:tell|give|show|help|teach) (?:me|us)|how (?:do|can|would|should) i"
    r"|i(?: was|['’]m| am)(?: just)? (?:wondering|curious)"
    r"|i(?:['’]d like| would like| want) to (?:know|learn|understand)|i have a question"
    r"|i (?:see|agree|think|guess|suppose|wonder|imagine|hope|appreciate|mean)|let me|makes me (?:wonder|think)"
)
# Work that is done in the user's own world, where "explain" and "define" are about the world at large.
_ACTS = re.compile(
    r"\W*(?:(?:please|can you|could you) )?(?:add|buy|send|draft|e?mail|reply|schedule|cancel|commit|deploy|refactor"
    r"|fix|update|set up|prepare|arrange|reserve|cook)\b",
    re.I,
)
# The words that ask for an overview, and say nothing of its subject.
_OVERVIEW_WORDING = _any_of(
    r"(?:can|could) you|(?:give|walk|take) me(?: through)?|(?:an? )?(?:\w+ )?(?:summary|recap|overview|timeline) of"
    r"|summari[sz]e|list|(?:in |the )+(?:what |which |chronological )?order(?: in which)?(?! to)|over time|so far"
    r"|i (?:brought up|mentioned|raised)|(?:different|various) (?:aspects|parts|ways)(?: of)?"
    r"|(?:has|have) (?:developed|evolved|progressed|changed|gone)"
    r"|(?:throughout|across|during|over|in) (?:our|my|the) (?:conversation|chat|session|discussion)s?"
)
_ASSENT = _any_of(r"yes|yeah|yep|sure|please|go ahead")

_PRONOUNS = {"he": "I", "she": "I", "his": "my", "her": "my", "their": "my"}
_PRONOUN = re.compile(rf"\b(?:{'|'.join(_PRONOUNS)})\b")


# What a passage holds.
_FIRST_PERSON = _any_of(r"i|my|we|our")
_TELLS_FIRST = re.compile(r"(?:[\w'’]+,? ){0,3}(?:i|my|we|our)\b[^?]{30,}[,;.!–—-] ", re.I)
# A model's facts have no "I": "Prefers tea".
_TASTE = _any_of(
    r"i(?:['’]m|['’]ve)?(?: [\w'’]+){0,2} (?:love|like|enjoy|adore|hate|avoid|stand|into)(?:e?d|ing)?(?<!would like)"
    r"|(?:lov|lik|ador|hat)es|enjoys|avoids|prefer\w*|dislik\w+|favou?rite|fan of|allergic"
)
_REASON = _any_of(r"because|since|due to|so that|as it|owing to")


def need_of(message: str) -> Need:
    said = [message[start:end] for start, end in sentences(message)]
    need = max(map(_need_of_sentence, said), default=Need.NONE)
    if need is Need.POSSIBLE and is_personal(message) and any(map(is_request, said)):
        return Need.LIKELY
    return need


def is_personal(text: str) -> bool:
    return bool(_PERSONAL.search(_STOCK_PHRASES.sub("", text)))


def _need_of_sentence(sentence: str) -> Need:
    words, personal, asks = terms(sentence), is_personal(sentence), is_request(sentence)
    if _ASKS_ADVICE.search(sentence) and (asks or _WANTS.search(sentence)):
        return Need.CERTAIN
    if _ASKS_REPLY.search(sentence) or _ASKS_CONVERSATION.search(sentence) or _ASKS_LAST_TIME.search(sentence):
        return Need.LIKELY
    if personal and asks:
        return Need.CERTAIN if FRAME_WORDS.issuperset(words) else Need.LIKELY
    if SMALL_TALK.issuperset(words):
        return Need.NONE
    return Need.POSSIBLE if personal or _ACTS.match(sentence) or _is_foreign(sentence) else Need.UNLIKELY


def _is_foreign(sentence: str) -> bool:
    if is_english(sentence):
        return False
    letters = "".join(filter(str.isalpha, sentence))
    return not letters.isascii() or sum(map(str.isalpha, sentence.split())) >= _WORDS_TO_JUDGE


def noun_phrases(text: str) -> Iterator[str]:
    for opening in _THING.finditer(text):
        words = list(takewhile(_is_content, re.split(r"\s", opening[1].lower())))[:_LONGEST_PHRASE]
        # "A red ball" may be "the ball" next time, and "the ball sits" has run on into its verb.
        yield from (" ".join(part) for part in (words, words[:-1], words[-1:]) if part and not _is_vague(part))


def _is_content(word: str) -> bool:
    return bool(terms(word)) and word not in _PREPOSITIONS


def _is_vague(words: list[str]) -> bool:
    return (SMALL_TALK | TIME_WORDS).issuperset(terms(" ".join(words)))


def cues_in(query: str) -> QueryCues:
    patterns: tuple[re.Pattern[str], ...] = (
        _ASKS_TIME,
        _ASKS_NAME,
        _ASKS_NUMBER,
        _ASKS_REASON,
        _ASKS_ADVICE,
        _ASKS_REPLY,
        _ASKS_CONVERSATION,
    )
    patterns += (_ASKS_PAST, PAST_TENSE, _ASKS_LAST_TIME, _ASKS_OVERVIEW, _ASKS_WORDS)
    cues = QueryCues(*(bool(pattern.search(query)) for pattern in patterns))
    # A summary of the user's own story takes in both sides of the conversation.
    return cues._replace(asks_conversation=True) if _ASKS_SUMMARY.search(query) and is_personal(query) else cues


def overview_subject(query: str) -> str:
    """A request for an overview without its asking: the first sentence that has a subject, less the frame."""
    subjects = (_OVERVIEW_WORDING.sub(" ", query[start:end]) for start, end in sentences(query))
    return next((" ".join(one.split()) for one in subjects if not FRAME_WORDS.issuperset(terms(one))), query)


def needs_previous(text: str) -> bool:
    """Whether a stored text opens by pointing at what was said before it."""
    return bool(_POINTS_BACK.match(text))


def positions_in(query: str) -> list[str]:
    """The numbers of the list items that the query asks for: "7" for "the 7th" or "the seventh"."""
    return [digits or str(_ORDINALS.index(word.lower()) + 1) for digits, word in _POSITION.findall(query)]


def is_follow_up(text: str) -> bool:
    """Whether it leans on the turn before it: "And on Friday?", "Where does she live?"."""
    return bool(_FOLLOW_UP.search(text))


def accepts_offer(text: str) -> bool:
    return bool(_ASSENT.search(text))


def as_speaker(text: str, names: Sequence[re.Pattern[str]]) -> str:
    """`text` as the named people would put it. They say "I" and "my"; only others use their names."""
    for name in names:
        text = name.sub(lambda found: "my" if found[1] else "I", text)
    return _PRONOUN.sub(lambda pronoun: _PRONOUNS[pronoun[0]], text)


def is_first_person(text: str) -> bool:
    return bool(_FIRST_PERSON.search(text))


def tells_before_asking(sentence: str) -> bool:
    """Whether a question opens with a statement about its speaker: "I finished on 29 March, so what is next?"."""
    told = _TELLS_FIRST.match(sentence)
    return bool(told and is_personal(told[0]) and not OPENS_REQUEST.match(sentence))


def states_taste(text: str) -> bool:
    return bool(_TASTE.search(text))


def names_in(text: str) -> frozenset[str]:
    return frozenset(_NAME.findall(text))


def has_number(text: str) -> bool:
    return bool(_NUMBER.search(text))


def gives_reason(text: str) -> bool:
    return bool(_REASON.search(text))


def refers_back_to(phrase: str, text: str) -> bool:
    """Whether `text` has the noun phrase as something known already: "the" or "my" one."""
    return any(found[1].lower().startswith(phrase) for found in _KNOWN_THING.finditer(text))
