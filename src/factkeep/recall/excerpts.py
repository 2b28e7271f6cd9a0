"""Cuts a long text down to the sentences that answer a query."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice

from factkeep.domain.items import Message
from factkeep.domain.spans import GAP, Span
from factkeep.language import LANGUAGE
from factkeep.language.text import QUESTION_MARKS
from factkeep.recall.matching import AnalyzedItem, KeywordScorer, Match

# When choosing sentences, containing all of the query's terms is worth this much similarity.
_KEYWORD_WEIGHT = 0.8
# A sentence inherits this share of the previous one's keyword score, because it often continues it: the items under a
# heading, or the reason after a decision.
_CARRY_OVER = 0.8
# What a sentence gains by following the best one, and by holding a name or a number.
_FOLLOWS, _PARTICULAR = 0.15, 0.2
# What it loses by being a question, or by having few terms, as a greeting has.
_QUESTION, _SLIGHT = 0.1, 0.15
_FEWEST_TERMS = 4
# The best sentence is kept whole if it is at most this many times the length wanted.
_OVERRUN = 1.4
# Of a longer text, only the passages that match best are read.
_MAX_SCANNED_CHARS = 12_000
_MIN_PASSAGES_SCANNED = 4
_CLAUSE_END = re.compile(r"[,;:] |[，；]| [-–—] ")
# In characters.
_SHORTEST_CLAUSE, _LONGEST_CITATION = 40, 200


def excerpt(
    match: Match, keywords: KeywordScorer, length: int, positions: Sequence[str] = (), around: Span | None = None
) -> str:
    """About `length` characters of the item, in their order, with a mark where some are left out.

    `positions` are the numbers of any list items that the query asks for. The span `around` is kept in any case.
    """
    text, longest = match.analyzed.text, int(length * _OVERRUN)
    if len(text) <= length:
        return text
    spans = _pieces(match, longest)
    scores = _scores(match, keywords, spans, positions)
    best = max(bisect_right(spans, (around[1], 0)) - 1, 0) if around else scores.index(max(scores))
    first, last = around or spans[best]
    kept, room = [(first, last)], length - (last - first)
    for position in sorted(range(len(spans)), key=lambda i: -scores[i] - _FOLLOWS * (i == best + 1)):
        start, end = spans[position]
        if first <= start and end <= last:
            continue
        if end - start > room:
            break
        kept.append((start, end))
        room -= end - start + 1
    return _joined(text, sorted({*kept, *_needed_with(match.analyzed, spans, best, kept)}))


def _needed_with(analyzed: AnalyzedItem, spans: Sequence[Span], best: int, kept: Sequence[Span]) -> Iterator[Span]:
    """What the `kept` spans cannot be understood without."""
    item, text = analyzed.item, analyzed.text
    # A sentence that opens with a pronoun needs the one before it.
    if best and LANGUAGE.queries.needs_previous(text[slice(*spans[best])]):
        yield spans[best - 1]
    # A table's row says nothing without the names of its columns.
    if any(text.startswith("|", start) for start, _ in kept):
        yield from islice((span for span in spans if text.startswith("|", span[0])), 1)
    # A file's passage starts with the line that cites it.
    if isinstance(item, Message) and item.origin in ("document", "note") and item.metadata.get("path"):
        yield 0, min(len(text.partition("\n")[0]), _LONGEST_CITATION)


def _scores(match: Match, keywords: KeywordScorer, spans: Sequence[Span], positions: Sequence[str]) -> list[float]:
    text, pieces = match.analyzed.text, list(map(match.analyzed.piece, spans))
    held = [keywords.matched(piece.hashes) for piece in pieces]
    # A word that every row of a list has, such as its subject, does not tell which row is wanted.
    spread = Counter(chain(*held))
    starts = [passage.span[0] for passage in match.analyzed.passages]
    items = tuple(f"{number}{mark} " for number in positions for mark in ".)")
    scores, carried = [], 0.0
    for (start, end), piece, terms in zip(spans, pieces, held, strict=True):
        own = sum(keywords.in_text({term}) / spread[term] ** 0.5 for term in terms) + text.startswith(items, start)
        carried = max(_KEYWORD_WEIGHT * own, carried * _CARRY_OVER)
        asks, slight = text.endswith(QUESTION_MARKS, start, end), len(piece.hashes) < _FEWEST_TERMS
        form = _PARTICULAR * piece.particular - _QUESTION * asks - _SLIGHT * slight
        scores.append(match.passage_scores[bisect_right(starts, start) - 1] + carried + form)
    return scores


def _pieces(match: Match, longest: int) -> list[Span]:
    """The text's sentences. Any that are longer than `longest` are split into clauses."""
    text, passages = match.analyzed.text, match.analyzed.passages
    count = len(passages) if len(text) <= _MAX_SCANNED_CHARS else max(_MIN_PASSAGES_SCANNED, longest // 50)
    spans: list[Span] = []
    for position in sorted(sorted(range(len(passages)), key=lambda i: -match.passage_scores[i])[:count]):
        for start, end in match.analyzed.sentences_in(passages[position]):
            spans += _clauses(text, start, end, longest)
    return spans


def _clauses(text: str, start: int, end: int, longest: int) -> Iterator[Span]:
    """Cuts at the last punctuation that leaves a piece short enough, or else between words."""
    while end - start > longest:
        ends = [found.end() for found in _CLAUSE_END.finditer(text, start + _SHORTEST_CLAUSE, start + longest)]
        cut = ends[-1] if ends else text.rfind(" ", start + longest // 2, start + longest) + 1 or start + longest
        yield start, cut
        start = cut
    yield start, end


def _joined(text: str, spans: list[Span]) -> str:
    parts, done = [], 0
    for start, end in [*spans, (len(text), len(text))]:
        parts += [f" {GAP} " if text[done:start].strip() else text[done:start], text[max(start, done) : end]]
        done = max(end, done)
    return "".join(parts).replace(f"{GAP}  ", f"{GAP} ").replace(f"  {GAP}", f" {GAP}").strip()
