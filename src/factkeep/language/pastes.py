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
    r"\b(?:(?:read|review|explain|check|make of|found|saw|got|received) (?:this|these|the following)"
    rf"|(?:this|following|here(?: is|['’]s) (?:an?|the)) (?:{_TEXTS}))\b"
)
_LOOK_AT = rf"(?:{_WORK_ON}|\b(?:read|review|explain|check|(?:make|think) of|look at)\b)"

# A paste can hold its own closing mark, so a fence or a tag runs to the last such mark.
_ENCLOSED = re.compile(
    rf"(?P<fence>```|~~~|\"\"\")(?:.*(?P=fence)|.*)|<(?P<tag>{_TAGS})\b(?:.*</(?P=tag)>|.*)|<!--(?:.*-->|.*)"
    r"|^[ \t]*>[^\n]*",
    re.IGNORECASE | re.DOTALL | re.MULTILINE,
)
_OPENING_TAG = re.compile(r"<([a-z][\w:-]{0,60}+)(?:\s[^<>]{0,500})?>", re.IGNORECASE)
_CLOSING_TAG = re.compile(r"</([a-z][\w:-]{0,60}+)>", re.IGNORECASE)
_MAIL_HEADER = re.compile(
    r"^(?:-+ ?(?:forwarded|original) message|begin forwarded message|(?:from|von|de) ?: [^\n]{0,200}@)",
    re.IGNORECASE | re.MULTILINE,
)
_PARAGRAPH_BREAK = re.compile(r"\n[ \t\r]*\n\s*")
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
    rf"|(?:{_REPORTS} (?:this|these)|{_PRESENTS})[^\n:：.!?]{{0,80}}\n"
    rf"|\b(?:got|received|sent (?:me|us)) this (?:{_TEXTS})(?-i:(?: [a-z]++){{0,6}} (?=[A-Z][a-z]))"
    rf"|{_LOOK_AT} (?:this|the following|the \w+ below)(?: (?:{_TEXTS}))?(?: for me|,? please)?[.?!]?[ \r]*\n",
    re.IGNORECASE,
)
_TEXT_PRECEDES = re.compile(
    rf"\n(?:[^\n]{{0,80}}?{_LOOK_AT} (?:all )?(?:the|this) (?:\w+ )?above\b|[\^↑👆☝](?!\S*[_^]\^)"
    r"|(?:that|this|the above) (?:is|was|came) (?:from|on|in) )",
    re.IGNORECASE,
)


def pasted(text: str) -> list[Span]:
    """Code, quotations, forwarded mail, and what is handed over to be worked on. The spans may overlap."""
    spans = [found.span() for found in _ENCLOSED.finditer(text)]
    spans += (found.span() for found in _QUOTATION.finditer(text) if _is_anothers(found))
    if "</" in text:
        closed = {tag[1].lower(): tag.end() for tag in _CLOSING_TAG.finditer(text)}
        opened = {tag[1].lower(): tag.start() for tag in reversed(list(_OPENING_TAG.finditer(text)))}
        spans += ((start, closed[name]) for name, start in opened.items() if start < closed.get(name, 0))
    header, handover = _MAIL_HEADER.search(text), _TEXT_FOLLOWS.search(text)
    starts = [*([header.start()] if header else []), *([handover.end()] if handover else [])]
    spans += ((start, _end_of_paste(text, start)) for start in starts if start < len(text))
    return spans + [(0, found.start()) for found in _TEXT_PRECEDES.finditer(text)][-1:]


def _end_of_paste(text: str, start: int) -> int:
    """Where a paste with no closing mark ends. A last line in a chat's lower case, under proper prose, is typed."""
    *pasted_parts, last = _PARAGRAPH_BREAK.split(text[start:].strip())
    is_prose = bool(pasted_parts) and pasted_parts[-1][:1].isupper() and not pasted_parts[-1].endswith(":")
    typed_above = text[:start].strip()
    is_typed = last[:1].islower() and "\n" not in last and not typed_above[:1].isupper()
    return text.rindex(last) if is_prose and is_typed else len(text)


def _is_anothers(quotation: re.Match[str]) -> bool:
    before = quotation.string[max(quotation.start() - 60, 0) : quotation.start()]
    return not _DICTATED.search(before) if len(quotation[0]) >= _LONG_QUOTATION else bool(_REPORTED.search(before))
