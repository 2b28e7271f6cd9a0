"""Finds the value that syntax ties to a label: in an assignment, in "the password is X", or in a table's column.

The tie is so close that a plain word can be the secret, so most of the work is to tell one from a remark or from code.
"""

import re
from collections.abc import Iterator
from itertools import takewhile

from factkeep.language.secrets import values
from factkeep.language.secrets.labels import Label, find_labels
from factkeep.language.secrets.values import Shape, Span, Value, lowercase, shape_of, text_before, value_at
from factkeep.language.secrets.vocabulary import (
    AFTER_USER,
    CHANGE_VERB,
    CODE_WORDS,
    CONJUNCTIONS,
    DESCRIPTIONS,
    DETERMINERS,
    ENDS_PASSWORD,
    ENGLISH_LABELS,
    FOLLOWS_AN_IDENTIFIER,
    FROM_AND_TO,
    FUNCTION_WORDS,
    IN_GENERAL,
    INFLECTED,
    LABEL_KINDS,
    LINK_AFTER_LABEL,
    LINK_BEFORE_LABEL,
    LINKING_VERBS,
    MAYBE_INFLECTED,
    NON_SECRET_NOUNS,
    NOT_SEED_WORDS,
    PASSPHRASES,
    PIN,
    PLURAL,
    POSTAL,
    SECRET,
    SETTER,
    SHORT_TOKENS,
    TAKES_A_PIN,
    UNITS,
    LabelKind,
    any_of,
)

_ASSIGNMENT = re.compile(
    r"""\\?["']?(?:\s{1,40}value: | value=|, ?"value": ?)"""  # Name and value as two fields
    r"""|\\?["'], ?(?=["'][^"'\n]{1,200}["'] ?\))"""  # define("PASSWORD", "X")
    r"""|\((?=["'])|>(?=[^\s<]{1,200}</)"""  # setPassword("X"), <password>X</password>
    r"""|[\\"'\]*`]{0,4}(?: \([^()\n]{1,40}\)|\[\d{0,3}\]|: ?&?[\w\[\]]{1,20}(?= = ))?[ \t]{0,40}"""
    r"(?:=>|:=|=(?!=)|:(?!:)|：|->|→)(?:\*\*(?=\s)|[>|]-?(?=\n))?[ \t]{0,40}"
)
_NEXT_LINE = re.compile(r"\**[ \t]{0,40}(?:\r?\n[ \t]{0,40}){1,2}(?:```\w{0,20}\n)?(?:[-*>] )?")
_ALONE_ON_LINE = re.compile(r"[.*]{0,2}[ \t\r]{0,40}(?:\n|\Z)")
# Before a label that takes its value after a space: `--password X`, `ENV PASSWORD X`.
_FLAG = re.compile(r"(?:(?<!\S)--?|\b(?:env|define) )[\w.-]*$")
_FIELD = re.compile(r"[A-Za-z_.]+=(?!=|$)|[A-Z_]+=$|.*,.*,")
_LINE_OF_CODE = re.compile(r"\([^)]*$|[{;]\s|\b(?:self|this)\.|\b(?:const|let|var) ")
_REST_OF_VALUE = re.compile(r"[^\s\"'`”»」&;]*")
_LIST_GAP = re.compile(r"[\s,;]{1,20}(?:[-*] |\d\d?[.)] |[a-z]{1,3} )?")
_SEED_WORDS = re.compile(
    rf"(?<![\w'])(?:(?:\d\d?[.)] ?)?"
    rf"(?!(?:{any_of(NOT_SEED_WORDS)})\b)[a-z]{{3,8}}\b[\s,]{{0,3}}){{12,24}}(?<![\s,])"
)
_SOURCE_CODE = re.compile(
    r"^[(\[*&!$@]{0,2}[A-Za-z_](?:[\w.]|::|->|\?\.)*(?:[(\[<](?:$|['\"\\)\]$]|[A-Za-z_.*]+\d{0,2}(?:$|\W)|[\d:-]+[)\],]?$))"
    r"|^[a-z_]\w*(?:\.\w+)+\(|^[A-Za-z_.]+\(\)"
    r"|^[$@+]?[A-Za-z_]+(?:(?:\.|->|\?\.|::)[A-Za-z_]+)+!?$|^(?:self|this|process|os|var|config|settings|args)\.|^[(\[]\D*$|^ENC[(\[]"
)
_VARIABLE = re.compile(r"_*[A-Za-z]+(?:_[A-Za-z]+)+|[A-Za-z][a-z]+(?:[A-Z][a-z]+)+|_\w+")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")

# How far from a label the words that belong to it are looked for, in characters: about one long sentence.
REACH = 120


def find_labelled_values(text: str) -> Iterator[Span]:
    lower, last = lowercase(text), (0, 0)
    for label in find_labels(text, lower):
        # A label in a secret is part of the secret ("password=my-token-123"), and one in an ARN part of a name.
        if last[0] <= label.start < last[1] or "arn:" in text_before(lower, label.start).rpartition(" ")[2]:
            continue
        for start, end in _values_of(text, lower, label):
            if end - start > values.MAX_VALUE_CHARS - 10 and (rest := _REST_OF_VALUE.match(text, end)):
                end = rest.end()  # Only its beginning was read.
            yield start, end
            last = max(last, (start, end), key=lambda span: span[1])
    yield from _table_columns(text)


def _values_of(text: str, lower: str, label: Label) -> Iterator[Span]:
    if label.kind is LabelKind.SEED:
        yield from _seed_words(text, label)
    elif assigned := _assigned_value(text, lower, label):
        if fits_assignment(text, lower, label, assigned):
            yield from _with_continuation(text, lower, label, assigned)
    elif label.kind is LabelKind.PASSWORD:
        yield from _stated_value(text, lower, label)
        yield from _word_before(text, lower, label)


def _assigned_value(text: str, lower: str, label: Label) -> Value | None:
    """The value that syntax ties to the label: `label=X`, `--label X`, or X alone on the next line."""
    before = text_before(lower, label.start)
    assignment = _ASSIGNMENT.match(lower, label.end)
    position = assignment.end() if assignment else label.end
    if line := _NEXT_LINE.match(text, position):
        value = _whole_line(text, line.end())
        # A plain word may be the next caption of a form, unless a short label with a colon asks for it.
        is_prompt = assignment and ":" in assignment[0] and len(before) < 20
        return value if value and (is_prompt or shape_of(value.text) > Shape.WORD) else None
    if assignment:
        # `setPassword("X")` takes the secret, but `get_secret("X")` takes its name.
        is_lookup = assignment[0] == "(" and not SETTER.search(before)
        return None if is_lookup else value_at(text, position)
    is_sql = label.kind is LabelKind.PASSWORD and text.startswith((" '", ' "'), position)  # PASSWORD 'sunshine'
    if is_sql or (text.startswith(" ", position) and (_FLAG.search(before) or AFTER_USER.search(before))):
        value = value_at(text, position + 1)
        if value and len(value.text) > 2 and not value.text.startswith("-") and value.text not in NON_SECRET_NOUNS:
            return None if _is_remark([value.text]) else value
    return None


def _whole_line(text: str, position: int) -> Value | None:
    """The value that starts here, if it is all that is left of the line and is no field or row of its own."""
    value, digits = value_at(text, position), values.DIGITS.match(text, position)
    if value and digits and digits.end() > value.end:
        value = Value(digits[0], *digits.span())
    if not value or _FIELD.match(value.text) or not _ALONE_ON_LINE.match(text, value.end + value.quote):
        return None
    return value


def fits_assignment(text: str, lower: str, label: Label, value: Value) -> bool:
    """Whether a value that is assigned to the label is a literal of the kind that the label announces."""
    shape = shape_of(value.text)
    if shape is Shape.NONE or (not value.quote and is_reference(text[label.end : value.start], value.text)):
        return False
    match label.kind:
        case LabelKind.CODE:
            return _code_at(text, lower, label, value.start) is not None
        case LabelKind.TOKEN if not (value.quote and label.word == SECRET):
            return values.looks_like_secret(value.text, 6 if label.word in SHORT_TOKENS else 8)
        case LabelKind.VAGUE:
            return values.looks_like_key(value.text)
        case LabelKind.SEED:
            return bool(_SEED_WORDS.match(value.text))
    if shape is Shape.NUMBER:
        return len(value.text) >= 3 and not UNITS.match(lower, value.end) and not _DATE.match(value.text)
    if value.quote:
        # An interface's text is filed under the same names: `"password": "Enter a password"`.
        is_caption = " " in value.text and shape is Shape.WORD and values.mentions_label(value.text)
        return not is_caption and value.text.lower() not in DESCRIPTIONS
    if shape > Shape.WORD:
        return len(value.text) >= 3 and not (values.TECHNICAL_TERM.fullmatch(value.text) and text[label.end] != "=")
    return _is_unquoted_literal(text, lower, label, value)


def is_reference(separator: str, value: str) -> bool:
    """Whether an unquoted value is source code. Spaces around the sign suggest it, as a shell allows none."""
    is_name = re.fullmatch(r"[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)*", value) and not values.is_random(value)
    is_variable = is_name and separator != "=" and values.mentions_label(value) and not value[-1].isdigit()
    return bool(_SOURCE_CODE.match(value) or is_variable or (is_name and " = " in separator and "." in value))


def _is_unquoted_literal(text: str, lower: str, label: Label, value: Value) -> bool:
    """Whether a bare word after a label is the secret itself, rather than a variable or the start of a remark."""
    separator, word = text[label.end : value.start], value.text.lower()
    if len(word) < 3 or not values.PLAIN_WORD.fullmatch(word):
        return False
    if separator == "=" and text[label.start : label.end].isupper() and not value.text.isupper():
        return word not in DESCRIPTIONS  # An environment variable holds nothing but literals.
    is_variable = _VARIABLE.fullmatch(value.text.rstrip("!")) and (
        " = " in separator or values.mentions_label(value.text)
    )
    ends_statement = label.in_name and text.startswith((",", ";"), value.end)
    starts_expression = " = " in separator and re.match(r" [^\s#]", text[value.end : value.end + 2])
    if is_variable or ends_statement or starts_expression or _LINE_OF_CODE.search(text_before(text, label.start)):
        return False
    if "=" in separator or separator == " ":
        return not _is_remark([value.text])
    # A password may have several words, but a key has one.
    fits_kind = label.kind is LabelKind.PASSWORD or _whole_line(text, value.start)
    return bool(fits_kind and _phrase(text, label, value.start))


def _with_continuation(text: str, lower: str, label: Label, value: Value) -> Iterator[Span]:
    """An assigned value, and what continues it: the other words of a passphrase, or the other codes of a list."""
    may_have_spaces = ":" in text[label.end : value.start] or label.word in PASSPHRASES
    if label.kind is LabelKind.CODE:
        yield from codes_from(text, lower, label, value.start)
    elif label.kind is LabelKind.PASSWORD and may_have_spaces and not value.quote:
        yield _phrase(text, label, value.start) or value.span
    else:
        yield value.span


def _stated_value(text: str, lower: str, label: Label) -> Iterator[Span]:
    """The value in "the password for the bank is X"."""
    if not (link := LINK_AFTER_LABEL.match(lower, label.end)) or not (value := value_at(text, link.end())):
        return
    if "\n" in link[0] and not _whole_line(text, link.end()):
        return
    before, shape = text_before(lower, label.start), shape_of(value.text)
    # "I changed my password to X" gives one, and "I need a password to log in" does not.
    if shape is Shape.NONE or (link["to"] and not CHANGE_VERB.search(before)):
        return
    if value.quote:
        if fits_assignment(text, lower, label, value):
            yield value.start - value.quote, value.end + value.quote
    elif shape > Shape.WORD:
        is_other = values.TECHNICAL_TERM.fullmatch(value.text) or _SOURCE_CODE.match(value.text)
        if shape > Shape.NUMBER and not is_other:
            yield value.span if link["non_english"] else _phrase(text, label, value.start) or value.span
    elif not IN_GENERAL.search(before) and not label.in_name and (span := _phrase(text, label, value.start)):
        # The lists of other languages are too short to tell a phrase from a remark, so only a lone word counts.
        is_english = not link["non_english"] and label.word in ENGLISH_LABELS
        if is_english or (span == value.span and not text.startswith(" ", value.end)):
            yield span


def _phrase(text: str, label: Label, start: int) -> Span | None:
    """A password that may have several words, up to where the sentence goes on. None if the words are a remark."""
    clause = _clause(text, start)
    words = [value.text.rstrip("!") for value in clause]
    if not words or len(words[0]) < 3 or _SOURCE_CODE.match(words[0]):
        return None
    shape, lead = shape_of(clause[0].text), text[label.start : start].lower()
    opening = list(takewhile(lambda word: word.lower() not in FUNCTION_WORDS, words))
    if shape > Shape.WORD:
        # This is a password by itself, so only the words of a passphrase are more of it: "Blue42 horse staple".
        is_complete = shape is Shape.RANDOM or not words[0].isalnum() or _is_remark(words[1:2], len(words) > 2)
        count = 1 if is_complete else len(opening)
    elif label.word in PASSPHRASES and ":" in lead and len(words) > 3 and words[0].lower() in DETERMINERS:
        count = 0 if _is_remark(words[1:2]) else len(words)  # A passphrase is often a whole sentence.
    elif shape is Shape.NONE or _is_remark(opening, len(words) > 1) or _opens_sentence(lead, words, len(opening)):
        count = 0
    else:
        count = _words_before_aside(words)
    return (start, clause[count - 1].end) if count else None


def _clause(text: str, position: int) -> list[Value]:
    """The words from here to the next punctuation mark, field or label."""
    clause: list[Value] = []
    while len(clause) < 24 and (value := value_at(text, position)) and not value.quote:
        is_word = values.PLAIN_WORD.fullmatch(value.text) or value.text.isalnum()
        if clause and (not is_word or text.startswith(":", value.end)):
            break
        clause.append(value)
        is_next_label = len(clause) > 2 and clause[-2].text.lower() in LABEL_KINDS and value.text in LINKING_VERBS
        if is_next_label or not text.startswith(" ", value.end) or value.text.endswith("!"):
            break
        position = value.end + 1
    return clause


def _words_before_aside(words: list[str]) -> int:
    """How many words to mask. Nothing marks the end of a passphrase, so it runs up to "and I ..." or "for now"."""
    if len(words) == 3 and words[1] in CONJUNCTIONS and not _is_remark(words[2:]):
        return 3  # "salt and pepper"
    count = next((n for n, word in enumerate(words) if n and word.lower() in ENDS_PASSWORD), len(words))
    while count > 1 and words[count - 1].lower() in FUNCTION_WORDS:
        count -= 1
    return count


def _opens_sentence(lead: str, words: list[str], count: int) -> bool:
    """Whether the first `count` words go on as prose: "Check your password: Make sure that ..."."""
    if PLURAL.match(lead) or values.mentions_label(" ".join(words[1:count])):
        return True
    link = lead.rstrip(" *")
    # A verb can follow a colon or "to", but not "is".
    if len(words) == 1 or not (link.endswith(":") or link.rpartition(" ")[2] in FROM_AND_TO):
        return False
    goes_on = count < len(words) and words[count].lower() not in ENDS_PASSWORD
    return goes_on or (words[0].istitle() and words[1].islower() and words[1] not in ENDS_PASSWORD)


def _is_remark(words: list[str], more_follows: bool = False) -> bool:
    """Whether the words describe a password ("validated server-side") rather than spell one ("correct horse ...")."""
    remarks = [
        word.lower() in DESCRIPTIONS
        or word.lower() in FUNCTION_WORDS
        or INFLECTED.fullmatch(word)
        or (more_follows and MAYBE_INFLECTED.fullmatch(word))
        for word in words
    ]
    return not words or bool(remarks[0] and (len(words) < 4 or any(remarks[1:])))


def _word_before(text: str, lower: str, label: Label) -> Iterator[Span]:
    """A plain word that is the whole subject of a statement: "Swordfish is my password"."""
    offset = max(0, label.start - REACH)
    link = LINK_BEFORE_LABEL.search(lower[offset : label.start])
    if not link or PLURAL.match(lower, label.start) or not (value := value_at(text, offset + link.start("value"))):
        return
    is_subject = value.quote or text_before(text, value.start).rstrip(" ")[-1:] in ("", ".", ",", "!", ":")
    following = re.match(r" (\w+)|\?", lower[label.end : label.end + 20])
    is_word = shape_of(value.text) is Shape.WORD and not _SOURCE_CODE.match(value.text)
    is_statement = not following or following[1] in FUNCTION_WORDS
    if is_word and is_subject and is_statement and not _is_remark(value.text.split()):
        yield value.span


def _seed_words(text: str, label: Label) -> Iterator[Span]:
    words = _SEED_WORDS.search(text, label.end, label.end + 400)
    if (
        words
        and words.start() - label.end < values.CONTEXT_CHARS
        and len(FUNCTION_WORDS.intersection(words[0].split())) < 3
    ):
        yield words.span()


def codes_from(text: str, lower: str, label: Label, position: int) -> Iterator[Span]:
    """A code, and any of the same length that are listed after it, as backup codes are."""
    first = code = _code_at(text, lower, label, position)
    while first and code and code[1] - code[0] == first[1] - first[0]:
        yield code
        gap = _LIST_GAP.match(text, code[1]) if PLURAL.match(label.word) else None
        code = _code_at(text, lower, label, gap.end()) if gap else None


def _code_at(text: str, lower: str, label: Label, position: int) -> Span | None:
    """The code that starts here. A PIN is all digits, while a "code" may also have letters."""
    digits, value = values.DIGITS.match(text, position), value_at(text, position)
    if value and label.word in CODE_WORDS and not (digits and digits.end() >= value.end):
        return value.span if values.looks_like_secret(value.text, 5) and not _SOURCE_CODE.match(value.text) else None
    if not digits or _DATE.match(digits[0]):
        return None
    if UNITS.match(lower, digits.end()) or FOLLOWS_AN_IDENTIFIER.match(lower, digits.end()):
        return None
    if not PIN.search(lower[max(0, label.start - 4) : label.end].replace("_", " ")):
        return digits.span()
    count = sum(map(str.isdigit, digits[0]))
    # A chip's pins have numbers too, but low ones.
    is_other = count < 4 or (count == 6 and _is_in_address(text, lower, label))
    return None if is_other else digits.span()


def _is_in_address(text: str, lower: str, label: Label) -> bool:
    if TAKES_A_PIN.search(text_before(lower, label.start)[-20:]):
        return False
    after_place = re.search(r"[A-Z][a-z]+, $", text_before(text, label.start))
    return bool(after_place or POSTAL.search(lower[max(0, label.start - REACH) : label.end + values.CONTEXT_CHARS]))


def _table_columns(text: str) -> Iterator[Span]:
    """The cells under a heading that is a label, in a Markdown, CSV or tab-separated table."""
    if "\n" not in text and "|" not in text:
        return
    headings: dict[int, LabelKind] = {}
    layout = None
    for line in re.finditer(r"[^\n]+", text):
        separator = next((mark for mark in "|\t," if mark in line[0]), None)
        cells = list(re.finditer(rf"(?:^|(?<=[{separator}]))[^{separator}]*", line[0])) if separator else []
        if (separator, len(cells)) != layout:
            layout = separator, len(cells)
            headings = {n: kind for n, cell in enumerate(cells) if (kind := _heading_kind(cell[0]))}
            continue
        for n, kind in headings.items():
            cell = cells[n][0].strip(" \r`\"'")
            is_digits = kind in (LabelKind.PASSWORD, LabelKind.CODE) and len(cell) > 3 and cell.isdigit()
            if is_digits or (values.looks_like_secret(cell, 6) and not _SOURCE_CODE.match(cell)):
                start = line.start() + cells[n].start() + cells[n][0].index(cell)
                yield start, start + len(cell)


def _heading_kind(cell: str) -> LabelKind | None:
    name = cell.strip(" \r*`\"'")
    labels = find_labels(name, lowercase(name)) if re.fullmatch(r"[\w -]{2,30}", name) else ()
    certain = (LabelKind.PASSWORD, LabelKind.CODE, LabelKind.KEY)
    return next((label.kind for label in labels if label.end == len(name) and label.kind in certain), None)
