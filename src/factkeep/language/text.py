"""The one analyser: sentences and search terms, the same for every ledger and store.

The ledger keeps what `packed_terms` returns, so a change to `terms` is a change of format. Time and memory are
linear in the length of the text.
"""

import re
import struct
import threading
import unicodedata
import zlib
from collections.abc import Sequence
from functools import cache

import Stemmer

from factkeep.domain.spans import Span

# One class up front lets the engine skip ahead. A run of stops is tried only from its first, which keeps it linear.
_BOUNDARY = re.compile(
    r"[.!?…؟।。！？\n\x00]"
    r"(?:(?<=[\n\x00])|(?<=[。！？])[。！？]*+[」』”’）]*+|(?<![.!?…؟।]{2})[.!?…؟।]*+[\"'”’)\]]*+(?=\s|$))"
)
# A full stop that ends a title, an initial, "e.g." or the number of a list item.
_ABBREVIATION = re.compile(r"(?:\b(?:[DMSJ]r|Mr?s|Prof|St|Mt|vs|approx|[ei]\.[ge])|(?<![\w'’])[A-HJ-Z]|^\d{1,2})\.$")
_LONGEST_ABBREVIATION = 8

# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul: scripts whose words are not set apart, or take particles.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3"
_HAN = re.compile("[\u3400-\u9fff]")
# Latin, Greek and Cyrillic accents, and Hebrew and Arabic vowel points. Other marks spell a different word.
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u065f]")
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"})
# `\w` leaves out the vowel signs of the Indic scripts.
_LETTER = rf"(?:[^\W_{_UNSPACED}]|[\u0900-\u0963\u0966-\u0dff])"
_ASCII_WORD = re.compile(r"[a-z0-9]++(?:[-_./:@][a-z0-9]++)*+")
_JOINERS = re.compile(r"[-_./:@]")
_STOP_WORDS = frozenset(
    {"a", "an", "the", "this", "that", "and", "or", "but", "so", "as", "at", "by", "for", "from", "in", "of"}
    | {"on", "to", "with", "am", "are", "be", "is", "was", "were", "do", "does", "did", "has", "have", "had"}
    | {"i", "me", "my", "you", "your", "we", "it", "they", "their", "what", "when", "which", "who"}
    | {"d", "ll", "m", "re", "s", "t", "ve"}
)
_PLAIN_WORD = re.compile(r"[^\W_]+(?:'[^\W_]+)*")
_TYPOGRAPHIC = str.maketrans("’‘“”", "''\"\"")
QUESTION_MARKS = ("?", "？", "؟")

_local = threading.local()


def sentences(text: str) -> list[Span]:
    """Where each sentence of `text` starts and ends. A line break or a blank also ends one."""
    spans, start = [], 0
    for boundary in _BOUNDARY.finditer(text):
        end = boundary.end()
        if boundary[0] in "\n\x00":
            spans.append(_trimmed(text, start, end - 1))
        elif boundary[0] == "." and _ABBREVIATION.search(text[max(start, end - _LONGEST_ABBREVIATION) : end]):
            continue
        else:
            spans.append(_trimmed(text, start, end))
        start = end
    spans.append(_trimmed(text, start, len(text)))
    return [(start, end) for start, end in spans if start < end]


def questions_in(text: str) -> list[Span]:
    """The sentences of `text` that end in a question mark."""
    return [
        (start, end) for start, end in sentences(text) if text[start:end].rstrip("\"'”’)*_").endswith(QUESTION_MARKS)
    ]


def _trimmed(text: str, start: int, end: int) -> Span:
    part = text[start:end]
    return end - len(part.lstrip()), start + len(part.rstrip())


def terms(text: str) -> list[str]:
    """The stems of the words that carry meaning, in order, without case or accents.

    An identifier such as "INV-2041" or an e-mail address gives its parts and also itself. A script with no spaces
    gives its pairs of characters.
    """
    if not hasattr(_local, "stemmer"):
        # With no cache, which would keep the words of a user who has been erased.
        _local.stemmer = Stemmer.Stemmer("english", 0)
    stems: list[str] = _local.stemmer.stemWords([word for word in _words(text) if word not in _STOP_WORDS])
    return stems


def _words(text: str) -> list[str]:
    if text.isascii():
        found: list[str] = _ASCII_WORD.findall(text.lower())
        if "".join(found).isalnum():
            return found
    else:
        bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold()).translate(_PLAIN_LETTERS)
        found = _any_word().findall(unicodedata.normalize("NFC", bare))
    words: list[str] = []
    for word in found:
        if word.isascii() and word.isalnum():
            words.append(word)
        elif not word.isascii() and _unspaced().match(word):
            words += [word[i : i + 2] for i in range(max(len(word) - 1, 1))]
            # One Han character is often a whole word.
            words += _HAN.findall(word) if len(word) > 1 else ()
        else:
            parts = _JOINERS.split(word)
            words += [*parts, word] if len(parts) > 1 else parts
    return words


# Compiling classes of this size takes milliseconds, which plain English need not pay.
@cache
def _any_word() -> re.Pattern[str]:
    return re.compile(rf"[{_UNSPACED}]++|{_LETTER}++(?:[-_./:@]{_LETTER}++)*+")


@cache
def _unspaced() -> re.Pattern[str]:
    return re.compile(f"[{_UNSPACED}]")


def term_hash(term: str) -> int:
    """The 32 bits that stand for a term."""
    return zlib.crc32(term.encode())


def hashed_terms(text: str) -> list[int]:
    """The `term_hash` of each of the text's terms."""
    return list(map(zlib.crc32, map(str.encode, terms(text))))


def packed_terms(text: str) -> bytes:
    """The form in which the ledger keeps a text's terms: their hashes in order, little-endian."""
    return packed(hashed_terms(text))


def packed(hashes: Sequence[int]) -> bytes:
    return struct.pack(f"<{len(hashes)}I", *hashes)


def plain(text: str) -> str:
    """`text` at the same length, with straight quote marks."""
    return text if text.isascii() else text.translate(_TYPOGRAPHIC)


def words_in(text: str) -> list[str]:
    return _PLAIN_WORD.findall(plain(text))
