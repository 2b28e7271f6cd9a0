"""Whether what the user has just said asks for some text to go. It compares words, and errs towards no."""

import re

from factkeep.domain.text import sentences, terms

_FORGET = (
    r"(?:\b(?:forget|delete|remove|erase|wipe|oubli|supprim|effac|vergiss|lösch|olvid|borr|elimin|esque[cç]|apag"
    r"|dimentic|cancell|забуд|удал)|忘|删|削除)"
)
_FORGETS = re.compile(rf"{_FORGET}[^,;]*", re.IGNORECASE)
_DROPS = re.compile(rf"{_FORGET}|\b(?:drop|clear|no longer|any ?more|wrong|not true)", re.IGNORECASE)
# "Don't forget that ..." asks for the opposite.
_KEEPS = re.compile(
    rf"(?:(?:n['’]?t|\b(?:not|never|não|non|не))(?: ever| you| to)? |\bno (?:te )?(?=olvid|borr)|\bn['’]|[别別]|不要)"
    rf"{_FORGET}|{_FORGET}\w* (?:pas|nicht)\b|忘れないで",
    re.IGNORECASE,
)
_INQUIRES = re.compile(r"\W*(?:what|how|why|when|where|which|who|is|are|was|does|did)\b.*\?", re.IGNORECASE)
_FILLER = frozenset(terms("user he she his her him them not no about"))


def asks_to_replace(said: str, old: str, new: str) -> bool:
    """Whether the user wants `old` to give way to `new`, which may be empty."""
    before, after, theirs = map(_content, (old, new, said))
    added, dropped = after - before, before - after
    # "I moved to Lisbon" asks for "Porto" to go, though it does not say so. It does not ask for a page to go.
    superseded = bool(added & theirs) and len(dropped) <= 2 * len(added) + 1
    return superseded or (any(map(_DROPS.search, _requests(said))) and bool(theirs & (dropped or before)))


def asks_to_forget(said: str, text: str) -> bool:
    """A stricter test, for a pinned fact: one clause asks to forget, and has two thirds of the words of `text`."""
    wanted = _content(text)
    clauses = (clause for request in _requests(said) for clause in _FORGETS.findall(request))
    return any(3 * len(wanted & _content(clause)) >= 2 * len(wanted) for clause in clauses)


def _requests(said: str) -> list[str]:
    # "What is wrong with my dentist's page?" does not ask for the dentist to go.
    told = (said[start:end] for start, end in sentences(said))
    return [sentence for sentence in told if not (_INQUIRES.match(sentence) or _KEEPS.search(sentence))]


def _content(text: str) -> set[str]:
    return set(terms(text)) - _FILLER
