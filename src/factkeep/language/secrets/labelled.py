"""Finds the secret that belongs to each label: in an assignment, in the same sentence, or in a table's column.

The looser a value's connection to the label, the more it has to look like a secret. Any word will do after
`password=`, but later in the sentence only something like "Tr0ub4dor&3" will.
"""

import re
from collections.abc import Iterator
from enum import IntEnum, auto
from itertools import islice, takewhile

from factkeep.language.secrets.labels import Label, find_labels
from factkeep.language.secrets.values import (
    CONTEXT_CHARS,
    DIGITS,
    MASK,
    MAX_VALUE_CHARS,
    PLAIN_WORD,
    TECHNICAL_TERM,
    Shape,
    Span,
    Value,
    is_random,
    looks_like_key,
    looks_like_secret,
    lowercase,
    mentions_label,
    shape_of,
    text_before,
    value_at,
)
from factkeep.language.secrets.vocabulary import (
    AFTER_USER,
    ALSO_A_VERB,
    AS_USER_WITH,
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
    POINTING_PHRASES,
    POSTAL,
    PREPOSITIONS,
    SECRET,
    SETTER,
    SHORT_TOKENS,
    TAKES_A_PIN,
    UNITS,
    LabelKind,
    any_of,
)


class _Connection(IntEnum):
    """How a sentence connects a later word to a label."""

    NONE = auto()  # "my password for Office365"
    NEAR = auto()  # "wifi password cabin X"
    POINTED_AT = auto()  # "I reset my password. The new one is X"
    INTRODUCED = auto()  # "the password I use at work is X"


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
_ENDS_CLAUSE = re.compile(r"[,.;\n]|\Z")
_NEW_SPEAKER = re.compile(r"\n *$|\?\s+\w{1,12}: $")
_FIELD = re.compile(r"[A-Za-z_.]+=(?!=|$)|[A-Z_]+=$|.*,.*,")
_LINE_OF_CODE = re.compile(r"\([^)]*$|[{;]\s|\b(?:self|this)\.|\b(?:const|let|var) ")
_ACCOUNT_AND_SEPARATOR = re.compile(r"[ :*](?:[^\n/.]|\.\w|(?<=:)\n){0,50}?\w\w[`'\"]?(?: ?/ ?|:)(?=[^\s/\\])")
_PASSWORD_SYMBOL = re.compile(r"[!@#$%&*]")
# Both cases, a digit and a symbol, with nothing around it that would make it a part of an address or of code.
_STRONG_PASSWORD = re.compile(
    r"(?<![^\s\"'`])(?=[\w!@#$%^&*-]{8,40}(?:[\s\"'`]|[.,?](?!\S)|$))"
    r"(?=\S*[a-z])(?=\S*[A-Z])(?=\S*\d)(?=\S*(?:[!@#$%&]|\w\*\w))[A-Za-z\d][\w!@#$%^&*-]+",
    re.ASCII,
)
_REST_OF_VALUE = re.compile(r"[^\s\"'`”»」&;]*")
_WORD = re.compile(r"[!-~¡-ԯ€’“”]{1,200}|[^\s!-~¡-ԯ€’“”]{1,200}")
_LIST_GAP = re.compile(r"[\s,;]{1,20}(?:[-*] |\d\d?[.)] |[a-z]{1,3} )?")
_SEED_WORDS = re.compile(
    rf"(?<![\w'])(?:(?:\d\d?[.)] ?)?(?!(?:{any_of(NOT_SEED_WORDS)})\b)[a-z]{{3,8}}\b[\s,]{{0,3}}){{12,24}}(?<![\s,])"
)
_SOURCE_CODE = re.compile(
    r"^[(\[*&!$@]{0,2}[A-Za-z_](?:[\w.]|::|->|\?\.)*(?:[(\[<](?:$|['\"\\)\]$]|[A-Za-z_.*]+\d{0,2}(?:$|\W)|[\d:-]+[)\],]?$))"
    r"|^[a-z_]\w*(?:\.\w+)+\(|^[A-Za-z_.]+\(\)"
    r"|^[$@+]?[A-Za-z_]+(?:(?:\.|->|\?\.|::)[A-Za-z_]+)+!?$|^(?:self|this|process|os|var|config|settings|args)\.|^[(\[]\D*$|^ENC[(\[]"
)
_VARIABLE = re.compile(r"_*[A-Za-z]+(?:_[A-Za-z]+)+|[A-Za-z][a-z]+(?:[A-Z][a-z]+)+|_\w+")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")

# How far from a label its value is looked for, in characters: about one long sentence.
_MAX_VALUE_DISTANCE = 120
# Searching a whole sentence is the costly step, so a text gets this many searches, plus one for each
# `_MAX_VALUE_DISTANCE` characters. Only a text that is full of labels runs out, and a value that directly follows a
# label is masked even then.
_FREE_SEARCHES = 1000


def find_labelled_values(text: str) -> Iterator[Span]:
    lower, last, searches = lowercase(text), (0, 0), 0
    for label in find_labels(text, lower):
        # A label in a secret is part of the secret ("password=my-token-123"), and one in an ARN part of a name.
        if last[0] <= label.start < last[1] or "arn:" in text_before(lower, label.start).rpartition(" ")[2]:
            continue
        assigned = _assigned_value(text, lower, label)
        spans = list(_adjacent_values(text, lower, label, assigned))
        if searches < _FREE_SEARCHES + label.start // _MAX_VALUE_DISTANCE:
            searches += 1
            spans += _nearby_values(text, lower, label, assigned, found=bool(spans))
        for start, end in spans:
            if end - start > MAX_VALUE_CHARS - 10 and (rest := _REST_OF_VALUE.match(text, end)):
                end = rest.end()  # Only its beginning was read.
            yield start, end
            last = max(last, (start, end), key=lambda span: span[1])
    yield from _table_columns(text)


def _adjacent_values(text: str, lower: str, label: Label, assigned: Value | None) -> Iterator[Span]:
    """Finds the value that directly follows the label: `password=X`, "the password is X"."""
    if label.kind is LabelKind.LOGIN:
        yield from _after_account(text, label)
    elif label.kind is LabelKind.SEED:
        yield from _seed_words(text, label)
    elif not assigned:
        yield from _stated_value(text, lower, label)
    elif fits_assignment(text, lower, label, assigned):
        yield from _with_continuation(text, lower, label, assigned)


def _nearby_values(text: str, lower: str, label: Label, assigned: Value | None, found: bool) -> Iterator[Span]:
    """Finds values elsewhere in the label's sentence."""
    if label.kind in (LabelKind.PASSWORD, LabelKind.LOGIN) and not label.in_name:
        yield from _strong_passwords_near(text, label)
    if label.kind in (LabelKind.LOGIN, LabelKind.SEED):
        return
    if not assigned and _is_in_prose(lower, label):
        yield from _later_in_sentence(text, lower, label)
        yield from _value_before(text, lower, label)
    elif assigned and not (found or label.in_name or assigned.quote) and shape_of(assigned.text) is Shape.WORD:
        yield from _later_in_sentence(text, lower, label)  # "Password: it is X"


def _is_in_prose(lower: str, label: Label) -> bool:
    """Whether a sentence speaks of the secret itself, and not of a "password reset ticket" or a name in code."""
    is_listed = lower.startswith((",\n", '",', "',"), label.end)
    if is_listed or (label.in_name and not lower.startswith((" ", ":"), label.end)):
        return False
    following = re.match(r"(?: [a-z]{1,20}){1,2}", lower[label.end : label.end + 42])
    nouns = takewhile(lambda word: word not in FUNCTION_WORDS, following[0].split() if following else ())
    return NON_SECRET_NOUNS.isdisjoint(nouns)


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
    if text.startswith(" ", position) and (_FLAG.search(before) or AFTER_USER.search(before)):
        value = value_at(text, position + 1)
        if value and len(value.text) > 2 and not value.text.startswith("-") and value.text not in NON_SECRET_NOUNS:
            return None if _is_remark([value.text]) else value
    return None


def _whole_line(text: str, position: int) -> Value | None:
    """The value that starts here, if it is all that is left of the line and is no field or row of its own."""
    value, digits = value_at(text, position), DIGITS.match(text, position)
    if value and digits and digits.end() > value.end:
        value = Value(digits[0], *digits.span())
    if not value or _FIELD.match(value.text) or not _ALONE_ON_LINE.match(text, value.end + value.quote):
        return None
    return value


def fits_assignment(text: str, lower: str, label: Label, value: Value) -> bool:
    """Whether a value that is assigned to the label is a literal of the kind that the label announces."""
    shape = shape_of(value.text)
    if shape is Shape.NONE or (not value.quote and _is_reference(text[label.end : value.start], value.text)):
        return False
    match label.kind:
        case LabelKind.CODE:
            return _code_at(text, lower, label, value.start) is not None
        case LabelKind.TOKEN if not (value.quote and label.word == SECRET):
            return looks_like_secret(value.text, 6 if label.word in SHORT_TOKENS else 8)
        case LabelKind.VAGUE:
            return looks_like_key(value.text)
        case LabelKind.SEED | LabelKind.LOGIN:
            return label.kind is LabelKind.SEED and bool(_SEED_WORDS.match(value.text))
    if shape is Shape.NUMBER:
        return len(value.text) >= 3 and not UNITS.match(lower, value.end) and not _DATE.match(value.text)
    if value.quote:
        # An interface's text is filed under the same names: `"password": "Enter a password"`.
        is_caption = " " in value.text and shape is Shape.WORD and mentions_label(value.text)
        return not is_caption and value.text.lower() not in DESCRIPTIONS
    if shape > Shape.WORD:
        return len(value.text) >= 3 and not (TECHNICAL_TERM.fullmatch(value.text) and text[label.end] != "=")
    return _is_unquoted_literal(text, lower, label, value)


def _is_reference(separator: str, value: str) -> bool:
    """Whether an unquoted value is source code. Spaces around the sign suggest it, as a shell allows none."""
    is_name = re.fullmatch(r"[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)*", value) and not is_random(value)
    is_variable = is_name and separator != "=" and mentions_label(value) and not value[-1].isdigit()
    return bool(_SOURCE_CODE.match(value) or is_variable or (is_name and " = " in separator and "." in value))


def _is_unquoted_literal(text: str, lower: str, label: Label, value: Value) -> bool:
    """Whether a bare word after a label is the secret itself, rather than a variable or the start of a remark."""
    separator, word = text[label.end : value.start], value.text.lower()
    if len(word) < 3 or not PLAIN_WORD.fullmatch(word):
        return False
    if separator == "=" and text[label.start : label.end].isupper() and not value.text.isupper():
        return word not in DESCRIPTIONS  # An environment variable holds nothing but literals.
    is_variable = _VARIABLE.fullmatch(value.text.rstrip("!")) and (" = " in separator or mentions_label(value.text))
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
        yield from _codes_from(text, lower, label, value.start)
    elif label.kind is LabelKind.PASSWORD and may_have_spaces and not value.quote:
        yield _phrase(text, label, value.start) or value.span
    else:
        yield value.span


def _stated_value(text: str, lower: str, label: Label) -> Iterator[Span]:
    """The value in "the password for the bank is X"."""
    if not (link := LINK_AFTER_LABEL.match(lower, label.end)) or not (value := value_at(text, link.end())):
        return
    if label.kind is not LabelKind.PASSWORD:
        if not link["to"]:
            yield from _loose_value(text, lower, label, value, _Connection.INTRODUCED)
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
    elif shape is Shape.NUMBER:
        yield from _codes_from(text, lower, label, value.start)
    elif shape > Shape.WORD:
        if not TECHNICAL_TERM.fullmatch(value.text) and not _SOURCE_CODE.match(value.text):
            yield value.span if link["non_english"] else _phrase(text, label, value.start) or value.span
    elif not IN_GENERAL.search(before) and not label.in_name and (span := _phrase(text, label, value.start)):
        # The lists of other languages are too short to tell a phrase from a remark, so only a lone word counts.
        is_english = not link["non_english"] and label.word in ENGLISH_LABELS
        if is_english or (span == value.span and not text.startswith(" ", value.end)):
            yield span


def _phrase(text: str, label: Label, start: int) -> Span | None:
    """A password that may have several words, up to where the sentence goes on. None if the words are a remark."""
    values = _clause(text, start)
    words = [value.text.rstrip("!") for value in values]
    if not words or len(words[0]) < 3 or _SOURCE_CODE.match(words[0]):
        return None
    shape, lead = shape_of(values[0].text), text[label.start : start].lower()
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
    return (start, values[count - 1].end) if count else None


def _clause(text: str, position: int) -> list[Value]:
    """The words from here to the next punctuation mark, field or label."""
    values: list[Value] = []
    while len(values) < 24 and (value := value_at(text, position)) and not value.quote:
        is_word = PLAIN_WORD.fullmatch(value.text) or value.text.isalnum()
        if values and (not is_word or text.startswith(":", value.end)):
            break
        values.append(value)
        is_next_label = len(values) > 2 and values[-2].text.lower() in LABEL_KINDS and value.text in LINKING_VERBS
        if is_next_label or not text.startswith(" ", value.end) or value.text.endswith("!"):
            break
        position = value.end + 1
    return values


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
    if PLURAL.match(lead) or mentions_label(" ".join(words[1:count])):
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


def _later_in_sentence(text: str, lower: str, label: Label) -> Iterator[Span]:
    """Finds values later in the label's sentence mostly by how they look, which works in any language."""
    previous, same_clause, done = "", True, label.end
    for word in islice(_WORD.finditer(text, label.end, label.end + _MAX_VALUE_DISTANCE), 16):
        start, token = word.start(), lower[word.start() : word.end()]
        if start < done:
            continue
        if "\n" in text[done:start] and not (previous.endswith(":") and _whole_line(text, start)):
            same_clause = False
        done = word.end()
        # Text that is attached to the label, as in `<password>@host`, is syntax, unless the script uses no spaces.
        is_attached = start == label.end and label.word.isascii()
        if not token.isalpha() and not is_attached and (value := value_at(text, start + token.startswith(("(", ":")))):
            connection = _connection(text, lower, label, value, previous, same_clause)
            for span in _loose_value(text, lower, label, value, connection) if connection > _Connection.NONE else ():
                yield span
                done, same_clause = max(done, span[1]), False
        if MASK in token or token in CONJUNCTIONS or re.search(r"[.,;?!]$|[。，]", token):
            same_clause = False
        previous = token


def _connection(text: str, lower: str, label: Label, value: Value, previous: str, same_clause: bool) -> _Connection:
    """How the words between a label and a later value connect them. `previous` is the last of those words."""
    between = lower[label.end : value.start - value.quote]
    if (previous if same_clause else previous.rstrip(":")) in NON_SECRET_NOUNS:
        return _Connection.NONE
    if previous in FROM_AND_TO:
        # Outside English, and straight after the label, "to" can be a verb: "hasło to X".
        is_verb = same_clause and (
            not label.word.isascii() or (between.strip() == previous and previous in ALSO_A_VERB)
        )
        return (
            _Connection.INTRODUCED
            if is_verb or CHANGE_VERB.search(text_before(lower, label.start) + between)
            else _Connection.NONE
        )
    # A name is often followed by the thing itself: "an API key, X, with ...", "the PIN that they sent (X)".
    in_brackets = same_clause and between.endswith("(") and text.startswith(")", value.end + value.quote)
    if in_brackets or (between == ", " and _ENDS_CLAUSE.match(text, value.end + value.quote)):
        return _Connection.POINTED_AT
    if not same_clause:
        is_reply = _NEW_SPEAKER.search(between) and between.count("\n") < 3 and _whole_line(text, value.start)
        expected = Shape.NUMBER if label.kind is LabelKind.CODE and "?" in between else Shape.STRONG
        is_pointed_at = POINTING_PHRASES.search(between[-20:]) or (is_reply and shape_of(value.text) >= expected)
        return _Connection.POINTED_AT if is_pointed_at else _Connection.NONE
    if previous in LINKING_VERBS:
        return _Connection.INTRODUCED
    if previous in PREPOSITIONS or previous in DETERMINERS:
        return _Connection.NONE
    # Nothing between them, a colon or a dash introduces it too, and so may a word of a language that is not listed.
    return _Connection.NEAR if previous[-1:].isalpha() and previous.isascii() else _Connection.INTRODUCED


def _loose_value(text: str, lower: str, label: Label, value: Value, connection: _Connection) -> Iterator[Span]:
    """Yields the value's span if it looks enough like a secret, given how closely it is connected to the label."""
    shape = shape_of(value.text)
    is_caption = not value.quote and text.startswith(":", value.end)
    if shape is Shape.NONE or is_caption or _is_reference("", value.text) or "://" in value.text:
        return
    if label.kind is LabelKind.CODE or (label.kind is LabelKind.PASSWORD and shape is Shape.NUMBER):
        if connection > _Connection.NEAR:
            yield from _codes_from(text, lower, label, value.start)
        return
    if label.kind is LabelKind.PASSWORD and value.quote and value.start == label.end + 2:
        fits = fits_assignment(text, lower, label, value)  # SQL needs no more than quotes: `PASSWORD 'sunshine'`.
    elif label.kind is LabelKind.PASSWORD:
        fits = (
            looks_like_secret(value.text, 6)
            if connection > _Connection.NEAR
            else looks_like_secret(value.text, 8) and shape > Shape.MIXED
        )
    elif label.kind is LabelKind.KEY and shape is Shape.NUMBER:
        fits = connection > _Connection.NEAR and len(value.text) >= 16
    elif label.kind is LabelKind.KEY and connection is _Connection.POINTED_AT:
        fits = looks_like_secret(value.text, 12) and shape > Shape.MIXED
    elif label.kind is not LabelKind.VAGUE and connection is _Connection.INTRODUCED:
        is_certain = label.kind is LabelKind.KEY or label.word in SHORT_TOKENS
        fits = looks_like_secret(value.text, 8) and (is_certain or shape > Shape.MIXED)
    else:
        fits = looks_like_key(value.text) and (connection > _Connection.NEAR or label.kind is not LabelKind.VAGUE)
    if fits:
        yield value.span


def _value_before(text: str, lower: str, label: Label) -> Iterator[Span]:
    """The value in "X is my password"."""
    offset = max(0, label.start - _MAX_VALUE_DISTANCE)
    link = LINK_BEFORE_LABEL.search(lower[offset : label.start])
    if not link or PLURAL.match(lower, label.start) or not (value := value_at(text, offset + link.start("value"))):
        return
    shape = shape_of(value.text)
    if shape is Shape.NONE or _SOURCE_CODE.match(value.text):
        return
    if shape is Shape.NUMBER:
        if label.kind in (LabelKind.CODE, LabelKind.PASSWORD) and not link["for"] and link["asked"] is None:
            yield from _codes_from(text, lower, label, value.start)
        return
    if label.kind is not LabelKind.PASSWORD:
        fits = looks_like_key(value.text)
    elif shape > Shape.WORD:
        fits = looks_like_secret(value.text, 6) and (link["asked"] is None or shape > Shape.MIXED)
    else:
        # A plain word counts only as the whole subject of a statement: "Swordfish is my password."
        is_subject = link["is"] and text_before(text, value.start).rstrip(" ")[-1:] in ("", ".", ",", "!", ":")
        following = re.match(r" (\w+)|\?", lower[label.end : label.end + 20])
        is_statement = not link["any"] and (not following or following[1] in FUNCTION_WORDS)
        fits = bool(is_subject or value.quote) and is_statement and not _is_remark(value.text.split())
    if fits:
        yield value.span


def _strong_passwords_near(text: str, label: Label) -> Iterator[Span]:
    """Finds words like "Tr0ub4dor&3" on either side of the label. Near such a label they are seldom anything else."""
    start, end = max(0, label.start - _MAX_VALUE_DISTANCE), label.end + _MAX_VALUE_DISTANCE
    if not _PASSWORD_SYMBOL.search(text, start, end):
        return
    for word in _STRONG_PASSWORD.finditer(text, start, end + 1):
        if word.end() <= end and looks_like_secret(word[0], 8):
            yield word.span()


def _after_account(text: str, label: Label) -> Iterator[Span]:
    """The secret in "the login is admin / X" or `tool login X`, which has no label of its own."""
    if text.startswith(" ", label.end) and (key := value_at(text, label.end + 1)) and looks_like_key(key.text):
        yield key.span
    pair = _ACCOUNT_AND_SEPARATOR.match(text, label.end) or AS_USER_WITH.match(text, label.end)
    if not pair or not (value := value_at(text, pair.end())):
        return
    is_password = looks_like_secret(value.text, 6) and not value.text.isupper() and not re.search(r"[/:=(]", value.text)
    if is_password and (" / " in pair[0] or shape_of(value.text) > Shape.MIXED):
        yield value.span


def _seed_words(text: str, label: Label) -> Iterator[Span]:
    words = _SEED_WORDS.search(text, label.end, label.end + 400)
    if words and words.start() - label.end < CONTEXT_CHARS and len(FUNCTION_WORDS.intersection(words[0].split())) < 3:
        yield words.span()


def _codes_from(text: str, lower: str, label: Label, position: int) -> Iterator[Span]:
    """A code, and any of the same length that are listed after it, as backup codes are."""
    first = code = _code_at(text, lower, label, position)
    while first and code and code[1] - code[0] == first[1] - first[0]:
        yield code
        gap = _LIST_GAP.match(text, code[1]) if PLURAL.match(label.word) else None
        code = _code_at(text, lower, label, gap.end()) if gap else None


def _code_at(text: str, lower: str, label: Label, position: int) -> Span | None:
    """The code that starts here. A PIN is all digits, while a "code" may also have letters."""
    digits, value = DIGITS.match(text, position), value_at(text, position)
    if value and label.word in CODE_WORDS and not (digits and digits.end() >= value.end):
        return value.span if looks_like_secret(value.text, 5) and not _SOURCE_CODE.match(value.text) else None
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
    return bool(
        after_place or POSTAL.search(lower[max(0, label.start - _MAX_VALUE_DISTANCE) : label.end + CONTEXT_CHARS])
    )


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
            if is_digits or (looks_like_secret(cell, 6) and not _SOURCE_CODE.match(cell)):
                start = line.start() + cells[n].start() + cells[n][0].index(cell)
                yield start, start + len(cell)


def _heading_kind(cell: str) -> LabelKind | None:
    name = cell.strip(" \r*`\"'")
    labels = find_labels(name, lowercase(name)) if re.fullmatch(r"[\w -]{2,30}", name) else ()
    certain = (LabelKind.PASSWORD, LabelKind.CODE, LabelKind.KEY)
    return next((label.kind for label in labels if label.end == len(name) and label.kind in certain), None)
