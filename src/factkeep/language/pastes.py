"""Finds the parts of a user's message that somebody else wrote, as far as its form shows."""

import re

from factkeep.domain.spans import Span

_TAGS = "document|e?mail|page|article|html|body|div|file|attachment|context|content|text|source|transcript"
_TEXTS = "page|e-?mail|article|text|document|letter|review|post|message|transcript|thread|comment|note|readme"
_WORK_ON = (
    r"\b(?:summari[sz]e|translate|proofread|paraphrase|rewrite|rephrase|(?:reply|respond) to|tl;?dr"
    r"|résumez?(?= ce| l)|tradui[st]|traduisez|fasse?\b[^\n:.!?]{0,40} zusammen|übersetze?|resum[ea](?= est| ist| es)"
    r"|traduce|traduza?|riassumi|traduci|переведи(?:те)?|перескажи(?:те)?)\b"
)
_WORK_ON_UNSPACED = "总结|總結|翻译|翻譯|要約|翻訳|요약|번역|لخص|ترجم"
_REPORTS = r"\b(?:wrote|writes|sent (?:me|us)|says|reads|a écrit|schrieb|schreibt|escribió|escreveu|ha scritto|пишет)\b"
_PRESENTS = (
    r"\b(?:(?:read|review|explain|check|make of|found|got|received) (?:this|these|the following)"
    rf"|(?:this|following|here(?: is|['’]s) (?:an?|the)) (?:{_TEXTS}))\b"
)
_LOOK_AT = rf"(?:{_WORK_ON}|\b(?:read|review|explain|check|(?:make|think) of|look at)\b)"

# A paste can hold its own closing mark, so a fence or a tag runs to the last such mark.
_ENCLOSED = re.compile(
    rf"(?P<fence>```|~~~|\"\"\")(?:.*(?P=fence)|.*)|<(?P<tag>{_TAGS})\b(?:.*</(?P=tag)>|.*)|<!--(?:.*-->|.*)"
    r"|^[ \t]*>[^\n]*"
    r"|^(?:-+ ?(?:forwarded|original) message|begin forwarded message|(?:from|von|de) ?: [^\n]{0,200}@).*",
    re.IGNORECASE | re.DOTALL | re.MULTILINE,
)
_QUOTATION = re.compile(r"\"[^\"]++\"|“[^“”]++”|„[^„“”]++[“”]|«[^«»]++»|「[^「」]++」")
# A shorter quotation is a title or a turn of phrase, unless somebody is said to have written it.
_LONG_QUOTATION = 62
_REPORTED = re.compile(rf"(?:{_REPORTS}|\b(?:said|saying)),? \Z", re.IGNORECASE)
# The user's own wording of a title or an entry: Please add "..." to the agenda.
_DICTATED = re.compile(
    r"\b(?:add(?:ing)?|remove|delete|include|titled?|called|named|(?:title|name)\b[^.!?\n]{0,40} is):? \Z",
    re.IGNORECASE,
)
# "Summarise this:" or "My landlord wrote:", or a line that ends "What do you make of this?".
_TEXT_FOLLOWS = re.compile(
    rf"(?:{_WORK_ON}|{_REPORTS}|{_PRESENTS}|{_WORK_ON_UNSPACED})[^\n:：.!?]{{0,80}}(?::\s|：)"
    rf"|{_LOOK_AT} (?:this|the following|the \w+ below)(?: (?:{_TEXTS}))?(?: for me|,? please)?[.?!]?[ \r]*\n",
    re.IGNORECASE,
)
_TEXT_PRECEDES = re.compile(rf"\n[^\n]{{0,80}}?{_LOOK_AT} (?:all )?(?:the|this) (?:\w+ )?above\b", re.IGNORECASE)


def pasted(text: str) -> list[Span]:
    """Code, quotations, forwarded mail, and what is handed over to be worked on. The spans may overlap."""
    spans = [found.span() for found in _ENCLOSED.finditer(text)]
    spans += (found.span() for found in _QUOTATION.finditer(text) if _is_anothers(found))
    if (handover := _TEXT_FOLLOWS.search(text)) and handover.end() < len(text):
        spans.append((handover.end(), len(text)))
    return spans + [(0, found.start()) for found in _TEXT_PRECEDES.finditer(text)][-1:]


def _is_anothers(quotation: re.Match[str]) -> bool:
    before = quotation.string[max(quotation.start() - 60, 0) : quotation.start()]
    return not _DICTATED.search(before) if len(quotation[0]) >= _LONG_QUOTATION else bool(_REPORTED.search(before))
