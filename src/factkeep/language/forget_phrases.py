"""The plain ways to say "forget what I said about X" in some other languages. With a model, any wording works."""

import re

_PHRASES = (
    r"olv[ií]da(?:te de)? (?:todo )?lo que (?:te )?(?:dije|he dicho|cont[eé]) "
    r"(?:sobre|acerca de|del?) (?:el |la |mi )?(.+)",
    r"esque[cç][ae] (?:tudo )?o que (?:eu )?(?:te )?(?:disse|falei) sobre (?:[ao] )?(?:meu |minha )?(.+)",
    r"oubliez? (?:tout )?ce que (?:j['’]ai|je (?:t['’]|vous )ai) dit (?:sur|à propos de) (?:l[ea] |mon |ma )?(.+)",
    r"dimentica (?:tutto )?(?:quello|ciò) che (?:ti )?ho detto su\w* (?:mi[ao] )?(.+)",
    r"vergiss (?:bitte )?(?:alles )?was ich (?:dir )?über (?:meine?n? |d(?:ie|en|as) )?(.+) "
    r"(?:gesagt|erzählt)(?: habe?)?",
    r"забудь(?:те)? (?:вс[её] )?что я (?:тебе )?(?:говорила?|сказала?) (?:об?|про) (?:мо\w+ )?(.+)",
    r"忘[掉记記]我(?:刚才|之前)?(?:说|說|提)过?的(?:关于)?(.+?)(?:的事情?)?吧?",
)
_REQUEST = re.compile(rf"(?:por favor |bitte |请)?(?:{'|'.join(_PHRASES)})", re.IGNORECASE)
# German and Russian put a comma before "what".
_COMMA_BEFORE_WHAT = re.compile(r",(?= (?:was|что) )", re.IGNORECASE)
_CLAUSE_END = re.compile(r"[,;.!?，。！？\n]|$")
_LONGEST = 200


def forget_topic(text: str) -> tuple[str, int] | None:
    """The topic of a request that opens the message, and where the request ends."""
    opening = _COMMA_BEFORE_WHAT.sub("\x00", text[:_LONGEST])
    end = next(_CLAUSE_END.finditer(opening)).start()
    found = _REQUEST.fullmatch(opening[:end].replace("\x00", ""))
    return (found[found.lastindex or 0], end) if found else None
