"""Finds a quote in the message that it cites."""

import re
from functools import cached_property

from factkeep.domain.items import Citation, Message
from factkeep.domain.spans import BLANK, GAP, Span, blank

# One character for one, so that positions in the folded text are positions in the message.
_PLAIN = str.maketrans("‘’‚`´“”„«»–—İ", "'''''\"\"\"\"\"--i")
# What a model wraps a quote in, or closes it with.
_TRIM = " \t\r\n\"'.,;:!?…。"


class Source:
    """A message as something to quote from. Its hidden words cannot be quoted."""

    def __init__(self, message: Message) -> None:
        self.message = message

    def cite(self, quote: str | None) -> Citation | None:
        """Where the quote is, whatever its case, spacing and quotation marks. None quotes the whole message."""
        message = self.message
        span = (0, len(message.text)) if quote is None else self._find(quote)
        if span is None or not any(map(str.isalnum, self._text[span[0] : span[1]])):
            return None
        return Citation(message.key, *span, message.source_id, message.thread_id)

    @cached_property
    def _text(self) -> str:
        return _folded(blank(self.message.text, self.message.hidden))

    def _find(self, quote: str) -> Span | None:
        exact = _folded(quote).strip()
        if (start := self._text.find(exact)) >= 0:
            return start, start + len(exact)
        words = exact.replace(GAP, " ").strip(_TRIM).split()
        found = re.search(rf"[\s{BLANK}]+".join(map(re.escape, words)), self._text)
        return found.span() if found else None


def _folded(text: str) -> str:
    return text.translate(_PLAIN).lower()
