"""Recognises a provider's refusal of a prompt that is too long. LangChain does so for only a few wordings."""

import re

from langchain_core.exceptions import ContextOverflowError

_SIZE = r"context[ _-]?(?:length|window|size|limit)|(?:input|prompt)(?: token count| tokens| length)?"
_TOO_LONG = re.compile(
    rf"(?:{_SIZE})\W.{{0,20}}?(?:exceed|too l(?:ong|arge))|context[ _]?(?:length|window)[ _]?exceeded"
    r"|(?:exceed\w*|greater than|longer than|overflows?|maximum) .{0,30}?(?:context|model)[ _-]?(?:len|window|size)"
    r"|too large for model|too many input tokens|max input tokens|reduce the length of the messages"
    r"|`inputs` (?:tokens|must have less)",
    re.IGNORECASE,
)
# A message also gives the size of the prompt and of the reply, so the limit is known by the words around it.
_LIMIT = re.compile(
    r"(?:maximum (?:context|model) length|context (?:size|length|window)|configured limit|tokens allowed|n_ctx"
    r"|max input tokens|must be <=|must have less than)(?: is| of| only|[ :=(])*(\d[\d,]{3,})"
    r"|(\d[\d,]{3,}) (?:tokens )?maximum",
    re.IGNORECASE,
)


def is_overflow(error: BaseException) -> bool:
    if isinstance(error, ContextOverflowError):
        return True
    # A rate limit may speak of input tokens too.
    return getattr(error, "status_code", None) != 429 and bool(_TOO_LONG.search(str(error)[:4000]))


def stated_limit(error: BaseException) -> int | None:
    """The size of the model's window in tokens, if the error gives it."""
    found = _LIMIT.search(str(error)[:4000])
    return int((found[1] or found[2]).replace(",", "")) if found else None
