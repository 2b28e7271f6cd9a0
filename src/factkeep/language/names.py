"""The names in a text, found with no model: runs of capitalised words, and "X (Y)" aliases."""

import re
from collections.abc import Iterator

from factkeep.domain.items import Entity
from factkeep.domain.spans import Span
from factkeep.language.text import sentences

_MOST_NAMES = 32
_LONGEST_NAME = 80
_WORD = re.compile(r"(?:[DM]r|Mr?s|Prof|St)\.|&|[^\W_]++(?:(?:-|['’](?!(?i:[smd]|ll|ve|re)\b))[^\W_]++)*+[+#]*+")
_JOINING = frozenset({"&", "of", "de", "da", "del", "van", "von", "der", "bin", "al"})
_NEVER_NAMES = re.compile(
    "i|ll|ve|re|ok|okay|user|assistant|monday|tuesday|wednesday|thursday|friday|saturday|sunday|mondays|"
    "tuesdays|wednesdays|thursdays|fridays|saturdays|sundays|january|february|march|april|may|june|"
    "july|august|september|october|november|december|am|pm"
)
# Words that have a capital only because they open a sentence.
_OPENERS = re.compile(
    "a|an|the|this|that|these|those|my|our|your|his|her|its|their|we|you|he|she|it|they|"
    "there|here|what|which|who|when|where|why|how|and|but|or|so|if|as|because|since|while|"
    "although|though|then|now|also|just|still|even|only|maybe|perhaps|please|yes|no|not|oh|hi|"
    "hey|hello|thanks|thank|well|sure|sorry|in|on|at|to|for|from|with|by|of|about|after|before|"
    "during|until|is|are|was|were|has|have|had|do|does|did|can|could|will|would|should|might|"
    "must|let|always|never|often|sometimes|today|tomorrow|yesterday|tonight|last|next|every|each|"
    "some|any|all|both|many|most|one|everyone|everything|someone|something|nobody|nothing|people|"
    "good|great|dear|ask|tell|call|meet|met|use|remember|"
    "give|keep|make|write|send|show|add|answer|reply|avoid|prefer|include|explain|list|put|take|get|check|run|"
    "love|like|hate|need|want|enjoy|buy|bought|sold|made|took|got|kept|wrote|read|eat|drink|play|"
    "handles|cycles|schedules|compiles|files|settles|struggles|juggles|skis|"
    "sister|brother|mother|father|wife|husband|son|daughter|friend|cousin|dog|cat"
)
_INFLECTED = re.compile(r"[a-z]{2,}(?:ing|ed|[^aiueos']s|[^l]es|(?:al|ent|te|ful|ous|ab)ly)$")
_IS_SUBJECT = re.compile(r"['’]s\b| \(| (?:(?:is|was|has|had|will|also)(?:n['’]t)?\b|and [A-Z])")
_HAS_VERB = re.compile(r" [a-z]{2,}(?:s|ed)\b")
_ALIAS = re.compile(r" \((aka |a\.k\.a\. |also known as |also called |or )?([^()\n]{2,80})\)")


def entities_in(text: str) -> tuple[Entity, ...]:
    """Each of the first names in `text` once, in order. A script with no capitals gives none."""
    found: dict[str, Entity] = {}
    for start, end in sentences(text):
        for entity in _entities(text[start:end]):
            if entity.aliases or entity.name.casefold() not in found:
                found[entity.name.casefold()] = entity
            if len(found) == _MOST_NAMES:
                return tuple(found.values())
    return tuple(found.values())


def _entities(sentence: str) -> Iterator[Entity]:
    done = 0
    for start, end in _names(sentence):
        if start < done:
            continue
        name, bracket = sentence[start:end], _ALIAS.match(sentence, end)
        if bracket and (bracket[1] or _abbreviates(name, bracket[2]) or _abbreviates(bracket[2], name)):
            done = bracket.end()
            yield Entity(name, aliases=(bracket[2].strip(),))
        elif spelled := _spelled_out(sentence, start, end):
            yield Entity(spelled, aliases=(name,))
        else:
            yield Entity(name)


def _names(sentence: str) -> Iterator[Span]:
    for run in _runs(sentence):
        opens = run[0].start() < 4 and not any(map(str.isalnum, sentence[: run[0].start()]))
        if opens and not _opens_with_name(sentence, run):
            run = run[1:]
        while run and not _is_capitalised(run[0][0]):
            run = run[1:]
        while run and run[-1][0] in _JOINING:
            run = run[:-1]
        if run and 1 < run[-1].end() - run[0].start() <= _LONGEST_NAME:
            yield run[0].start(), run[-1].end()


def _runs(sentence: str) -> Iterator[list[re.Match[str]]]:
    """Capitalised words side by side, with the particles between them and a number after: "Locker 21"."""
    run: list[re.Match[str]] = []
    for word in _WORD.finditer(sentence):
        adjacent = bool(run) and sentence[run[-1].end() : word.start()] == " " and not run[-1][0].isdigit()
        continues = adjacent and (word[0] in _JOINING or word[0].isdigit() or _is_capitalised(word[0]))
        if run and (not continues or word.start() - run[0].start() > _LONGEST_NAME):
            yield run
            run = []
        if run or _is_capitalised(word[0]):
            run.append(word)
    if run:
        yield run


def _is_capitalised(word: str) -> bool:
    return word[0].isalpha() and word[:2] != word[:2].lower() and not _NEVER_NAMES.fullmatch(word.lower())


def _opens_with_name(sentence: str, run: list[re.Match[str]]) -> bool:
    """Every first word has a capital, so it is a name only by its shape or by standing as the subject."""
    word, end = run[0][0], run[0].end()
    if _OPENERS.fullmatch(word.lower()) or word.lower().endswith(("n't", "n’t")):
        return False
    if word[1:] != word[1:].lower() or _IS_SUBJECT.match(sentence, end):
        return not word.endswith("ing")
    if _INFLECTED.search(word.lower()):
        return False
    return (len(run) > 1 and run[1][0] not in _JOINING) or bool(_HAS_VERB.match(sentence, end))


def _abbreviates(short: str, long: str) -> bool:
    """Whether `short` is made from `long`, as "MRV", "K8s" and "Mina" are. "Paris (France)" is no alias."""
    letters, whole = [c for c in short.casefold() if c.isalpha()], long.casefold()
    if len(letters) < 2 or len(short) >= len(long):
        return False
    rest = iter(whole)
    return short.casefold() in whole or (letters[0] == whole[0] and all(letter in rest for letter in letters))


def _spelled_out(sentence: str, start: int, end: int) -> str | None:
    """The lower-case words that a bracketed acronym stands for: "minimum remaining values (MRV)"."""
    if sentence[max(start - 2, 0) : start] != " (" or sentence[end : end + 1] != ")":
        return None
    words = sentence[max(start - _LONGEST_NAME, 0) : start - 1].split()[start - end :]
    return " ".join(words) if "".join(word[0] for word in words).upper() == sentence[start:end] else None
