"""The one analyser: sentences and search terms, the same for every ledger and store."""

import re
import threading
import unicodedata
import zlib
from array import array

import Stemmer

from factkeep.domain.spans import Span

_SENTENCE = re.compile(r"[^\s\x00].*?(?:[.!?…]+[\"'”’)]*(?=\s|$)|[。！？]+|(?=[\n\x00])|$)")
_WORD = re.compile(r"[^\W_]+")
_STOP_WORDS = frozenset(
    "a an and are as at be but by d did do does for from had has have i in is it ll m me my of on or re s so t "
    "that the their they this to ve was we were what when which who will with you your".split()
)
_local = threading.local()


def sentences(text: str) -> list[Span]:
    """Where each sentence of `text` starts and ends. A line break or a blank also ends one."""
    return [match.span() for match in _SENTENCE.finditer(text)]


def terms(text: str) -> list[str]:
    """The stems of the words that carry meaning, in order, without case or accents."""
    if not hasattr(_local, "stemmer"):
        _local.stemmer = Stemmer.Stemmer("english")
    folded = "".join(c for c in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(c))
    stems: list[str] = _local.stemmer.stemWords([w for w in _WORD.findall(folded) if w not in _STOP_WORDS])
    return stems


def packed_terms(text: str) -> bytes:
    """The form in which the ledger keeps a text's terms."""
    return array("I", [zlib.crc32(term.encode()) for term in terms(text)]).tobytes()
