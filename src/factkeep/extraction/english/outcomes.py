"""The sentences in which somebody settles or learns something, found with no model."""

import re
from collections.abc import Iterator
from typing import Literal, TypeAlias

from factkeep.domain.text import sentences, terms
from factkeep.domain.words import any_of, plain
from factkeep.extraction.english import traits

Outcome: TypeAlias = Literal["decision", "lesson"]

_LESSON = re.compile(
    r"\b"
    + any_of(
        "lessons?(?:_learn(?:ed|t))?(?=:|_is|_was) takeaway learn(?:ed|t) turn(?:s|ed)_out found_(?:out|that) "
        "reali[sz]ed discovered next_time in_hindsight root_cause tried"
    )
)
_DECISION = re.compile(
    r"\b"
    + any_of(
        "decision(?=:|_is|_was) picked switch(?:ed|ing)_(?:to|from) sticking_with "
        "(?:we|i)(?:'ll|_will|'re_going_to|_are_going_to)_(?:use|go_with|stick_with|switch|drop|ship|keep)"
    )
)
_OPEN = re.compile(
    r"\b"
    + any_of(
        r"if whether maybe perhaps might undecided (?:not|\w+n't|never)(?:_yet|_really)?_(?:decided|chosen|agreed|"
        "settled|picked|learned|tried) remind_me tell_me what_we(?=_)"
    )
)
_REASON = re.compile(any_of("because that's_because it's_because the_reason reason why mainly since"))
_FEWEST_TERMS = 2
_LONGEST = 600


def outcomes(text: str) -> Iterator[tuple[Outcome, str]]:
    """Each with the next sentence, if that gives its reason."""
    spans = sentences(text)
    for (start, end), following in zip(spans, [*spans[1:], None], strict=False):
        lower = plain(text[start:end]).lower()
        if end - start > _LONGEST or lower.endswith("?") or len(terms(lower)) < _FEWEST_TERMS:
            continue
        lesson = _LESSON.search(lower)
        if not (lesson or _DECISION.search(lower) or traits.is_decision(lower)) or traits.is_about_health(lower):
            continue
        # A doubt before the verb leaves it open. One after it is part of what was settled.
        cue = lesson or _DECISION.search(lower) or re.search(r"\b(?:decided|chose|agreed|settled|go|use)", lower)
        if (doubt := _OPEN.search(lower)) and (not cue or doubt.start() <= cue.start()):
            continue
        reasoned = following and _REASON.match(plain(text[following[0] : following[1]]).lower())
        yield "lesson" if lesson else "decision", text[start : following[1] if following and reasoned else end]
