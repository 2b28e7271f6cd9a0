"""When an English statement began to be true, and when it will stop."""

import re
from calendar import monthrange
from datetime import date, timedelta

from factkeep.domain.words import any_of

_COUNTS = {"a": 1, "one": 1, "two": 2, "three": 3, "four": 4, "five": 5, "six": 6, "seven": 7, "ten": 10}
_DAYS_IN = {"day": 1, "week": 7, "month": 30}
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_LENGTH = rf"(?P<count>\d{{1,3}}|{'|'.join(_COUNTS)}) (?P<unit>day|week|month)s?"
_AGO = re.compile(rf"\b(?:(?<!before )yesterday|last night|{_LENGTH} ago)\b")
# Only a state passes. "I'm getting married this week" leaves a lasting change.
_STATE = re.compile(
    r"(?<!when )\b(?:i'm|im|i am|we're|we are|i'll be|i will be|is|are) (?:currently |still |only |just )?"
    + any_of(
        "in at on off out away abroad home here sick ill unwell tired busy free offline unavailable staying "
        "visiting travelling traveling working feeling fasting"
    )
)
_SEVERAL_CLAUSES = re.compile(rf";|\b{any_of('and but because since where which who')}")
_PERIOD = re.compile(
    rf"\b(?:(?P<today>today|tonight|this (?:morning|afternoon|evening))"
    r"|(?:this|all|for the) (?P<this>week|month)(?:end)?"
    rf"|(?:until|till|through) (?P<until>tomorrow|{'|'.join(_WEEKDAYS)})|for the next {_LENGTH})\b"
)


def first_day(text: str, said: date) -> date | None:
    """The day that "yesterday" or "three weeks ago" names in lower-case `text`."""
    if not (match := _AGO.search(text)):
        return None
    return _shifted(said, -_days(match) if match["unit"] else -1)


def last_day(text: str, said: date) -> date | None:
    """The last day of the passing state that is all that lower-case `text` tells."""
    if not _STATE.search(text) or _SEVERAL_CLAUSES.search(text) or not (period := _PERIOD.search(text)):
        return None
    if period["today"]:
        return said
    if period["this"] == "month":
        return said.replace(day=monthrange(said.year, said.month)[1])
    if period["this"]:
        # Said on a Sunday, "this week" is as likely to be the one ahead.
        return _shifted(said, 6 - said.weekday() or 7)
    if period["until"] in _WEEKDAYS:
        return _shifted(said, (_WEEKDAYS.index(period["until"]) - said.weekday()) % 7 or 7)
    return _shifted(said, _days(period) if period["unit"] else 1)


def _days(length: re.Match[str]) -> int:
    return (_COUNTS.get(length["count"]) or int(length["count"])) * _DAYS_IN[length["unit"]]


def _shifted(day: date, days: int) -> date | None:
    try:
        return day + timedelta(days)
    except OverflowError:
        return None
