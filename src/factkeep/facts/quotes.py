"""Finds a model's quote in a message. Models tidy what they copy, so only letters and digits have to match."""

import re
import unicodedata
from bisect import bisect_right
from functools import cached_property
from itertools import accumulate

from factkeep.domain.items import Citation, Message
from factkeep.domain.spans import Span, blank

# A decimal mark belongs to its number: "1.5 mg" is not "15 mg".
_WORD = re.compile(r"(?:[^\W_]|(?<=\d)[.,](?=\d))+")
_ELLIPSIS = re.compile(r"\.{3,}|…")


class QuoteFinder:
    """A message as something to quote from. Its hidden words cannot be quoted."""

    def __init__(self, message: Message) -> None:
        self.message = message
        self._text = blank(message.text, message.hidden)

    def cite(self, quote: str | None) -> list[Citation]:
        """One citation for each part of the quote between ellipses, or none if any part is not in the message.

        Case, accents, spacing and punctuation are ignored. None quotes the whole message.
        """
        message = self.message
        spans = [(0, len(self._text))] if quote is None else self._find(quote.strip())
        if not any(self._text[start:end].strip("\x00 \t\r\n.,;:!?") for start, end in spans):
            return []
        return [Citation(message.key, *span, message.source_id, message.thread_id) for span in spans]

    def _find(self, quote: str) -> list[Span]:
        if (start := self._text.find(quote)) >= 0:
            return [(start, start + len(quote))]
        letters, words, offsets = self._letters
        spans, done = [], 0
        for part in filter(None, ("".join(map(_folded, _WORD.findall(one))) for one in _ELLIPSIS.split(quote))):
            if (start := letters.find(part, done)) < 0:
                return []
            done = start + len(part)
            first, last = bisect_right(offsets, start) - 1, bisect_right(offsets, done - 1) - 1
            # A script with no spaces makes one word of a whole clause, so a quote may start or end inside a word.
            end = words[last][1] - (offsets[last + 1] - done)
            spans.append((min(words[first][0] + start - offsets[first], end - 1), end))
        return spans

    @cached_property
    def _letters(self) -> tuple[str, list[Span], list[int]]:
        """The message's words run together, where each is in the message, and where each starts in the run."""
        words = list(_WORD.finditer(self._text))
        folded = [_folded(word[0]) for word in words]
        return "".join(folded), [word.span() for word in words], [0, *accumulate(map(len, folded))]


def _folded(word: str) -> str:
    """The word at the same length, in lower case and without accents."""
    if word.isascii():
        return word.lower()
    return "".join(
        letter if "가" <= letter <= "힣" else unicodedata.normalize("NFKD", letter)[0].lower() for letter in word
    )
