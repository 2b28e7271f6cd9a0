"""The relevant sentences of a long text."""

from bisect import bisect_right

from factkeep.domain.spans import GAP, Span
from factkeep.domain.text import hashed_terms, sentences
from factkeep.recall.keywords import Keywords
from factkeep.recall.matches import Match

# A sentence that holds all of the query's words counts as much as one whose passage is this much nearer to it.
_KEYWORDS = 0.5
# The lines after a good sentence often go on with it: the items under a heading, the reason after a decision.
_CARRIED = 0.8
_PASSAGES_READ = 4


def excerpt(match: Match, keywords: Keywords, length: int) -> str:
    """At most about `length` characters of the item, in their order, with a mark where some are left out."""
    text = match.reading.text
    if len(text) <= length:
        return text
    spans = _sentences(match, length)
    starts = [passage.span[0] for passage in match.reading.passages]
    scores, carried = {}, 0.0
    for start, end in spans:
        held = _KEYWORDS * keywords.in_text(set(hashed_terms(text[start:end])))
        carried = max(held, carried * _CARRIED)
        scores[start, end] = match.fits[bisect_right(starts, start) - 1] + carried
    kept, room = [], length
    for start, end in sorted(spans, key=lambda span: -scores[span]):
        if end - start > room:
            break
        kept.append((start, end))
        room -= end - start + 1
    return _joined(text, sorted(kept))


def _sentences(match: Match, length: int) -> list[Span]:
    """The sentences of the passages that fit best, and those longer than `length` in pieces."""
    text, passages = match.reading.text, match.reading.passages
    enough = max(_PASSAGES_READ, length // 50)
    spans = []
    for position in sorted(sorted(range(len(passages)), key=lambda i: -match.fits[i])[:enough]):
        offset, stop = passages[position].span
        for start, end in sentences(text[offset:stop]):
            start, end = offset + start, offset + end
            while end - start > length:
                cut = text.rfind(" ", start + length // 4, start + length // 2)
                cut = cut if cut > start else start + max(length // 2, 1)
                spans.append((start, cut))
                start = cut
            spans.append((start, end))
    return spans


def _joined(text: str, spans: list[Span]) -> str:
    parts, done = [], 0
    for start, end in [*spans, (len(text), len(text))]:
        parts += [f" {GAP} " if text[done:start].strip() else text[done:start], text[start:end]]
        done = end
    return "".join(parts).strip()
