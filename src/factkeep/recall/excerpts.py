"""Cuts a long text down to the sentences that answer a query."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence

from factkeep.domain.spans import GAP, Span
from factkeep.language import LANGUAGE
from factkeep.language.text import hashed_terms, sentences
from factkeep.recall.matching import KeywordScorer, Match

# When choosing sentences, containing all of the query's terms is worth this much similarity.
_KEYWORD_WEIGHT = 0.8
# A sentence inherits this share of the previous one's keyword score, because it often continues it: the items under a
# heading, or the reason after a decision.
_CARRY_OVER = 0.8
# Of a longer text, only the passages that match best are read.
_MAX_SCANNED_CHARS = 12_000
_MIN_PASSAGES_SCANNED = 4


def excerpt(match: Match, keywords: KeywordScorer, length: int, positions: Sequence[str] = ()) -> str:
    """At most about `length` characters of the item, in their order, with a mark where some are left out.

    `positions` are the numbers of any list items that the query asks for.
    """
    text = match.analyzed.text
    if len(text) <= length:
        return text
    spans = _sentences(match, length)
    held = [keywords.matched(set(hashed_terms(text[start:end]))) for start, end in spans]
    # A word that every row of a list has, such as its subject, does not tell which row is wanted.
    spread = Counter(term for terms in held for term in terms)
    starts = [passage.span[0] for passage in match.analyzed.passages]
    items = tuple(f"{number}{mark} " for number in positions for mark in ".)")
    scores, carried = {}, 0.0
    for (start, end), terms in zip(spans, held, strict=True):
        own = sum(keywords.in_text({term}) / spread[term] ** 0.5 for term in terms) + text.startswith(items, start)
        carried = max(_KEYWORD_WEIGHT * own, carried * _CARRY_OVER)
        scores[start, end] = match.passage_scores[bisect_right(starts, start) - 1] + carried
    kept, room = [], length
    for start, end in sorted(spans, key=lambda span: -scores[span]):
        if end - start > room:
            break
        kept.append((start, end))
        room -= end - start + 1
    # A sentence that opens with a pronoun needs the one before it.
    best = spans.index(kept[0]) if kept else 0
    if best and LANGUAGE.queries.needs_previous(text[slice(*spans[best])]):
        kept.append(spans[best - 1])
    # A table's row says nothing without the names of its columns.
    if any(text.startswith("|", start) for start, _ in kept):
        kept.append(next(span for span in spans if text.startswith("|", span[0])))
    return _joined(text, sorted(set(kept)))


def _sentences(match: Match, length: int) -> list[Span]:
    """The text's sentences. Any that are longer than `length` are split into pieces."""
    text, passages = match.analyzed.text, match.analyzed.passages
    count = len(passages) if len(text) <= _MAX_SCANNED_CHARS else max(_MIN_PASSAGES_SCANNED, length // 50)
    spans = []
    for position in sorted(sorted(range(len(passages)), key=lambda i: -match.passage_scores[i])[:count]):
        offset, stop = passages[position].span
        for start, end in sentences(text[offset:stop]):
            start, end = offset + start, offset + end
            while end - start > length:
                breaks = (text.rfind(mark, start + length // 2, start + length) + 1 for mark in (", ", " "))
                cut = next(filter(None, breaks), start + max(length // 2, 1))
                spans.append((start, cut))
                start = cut
            spans.append((start, end))
    return spans


def _joined(text: str, spans: list[Span]) -> str:
    parts, done = [], 0
    for start, end in [*spans, (len(text), len(text))]:
        parts += [f" {GAP} " if text[done:start].strip() else text[done:start], text[start:end]]
        done = end
    return "".join(parts).replace(f"{GAP}  ", f"{GAP} ").replace(f"  {GAP}", f" {GAP}").strip()
