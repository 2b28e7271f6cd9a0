"""Dates in words: the days that a query names, and when a statement began to be true and will stop."""

import re
from calendar import monthrange
from collections.abc import Callable, Iterator
from datetime import date, timedelta
from itertools import pairwise
from typing import TypeAlias

from factkeep.domain.spans import overlaps
from factkeep.language.english.queries import PAST_TENSE
from factkeep.language.english.words import any_of
from factkeep.language.interface import DateMention, Days
from factkeep.language.text import plain

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_NUMBERS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve")
_COUNTS = {word: n for n, word in enumerate(_NUMBERS, 1)} | {"a": 1, "couple": 2, "few": 3}
_UNIT_DAYS = {"day": 1, "week": 7, "month": 30, "year": 365}
# "In March" may be any March. Memories older than this are not reached without the year.
_YEARS_BACK = 10

_MONTH = (
    r"(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b\.?"
)
_DAY = r"(?P<day>[0-3]?[0-9])(?:st|nd|rd|th)?\b"
_YEAR = r"(?P<year>(?:19|20)[0-9][0-9])"
_COUNT = rf"(?:a )?(?P<count>[0-9]{{1,3}}|{'|'.join(_COUNTS)})(?: of)? (?P<unit>day|week|month|year)s?"
_WEEKDAY = rf"(?P<weekday>{'|'.join(_WEEKDAYS)})\b"
_RANGE = re.compile(r" (?:to|until|till|through|-|–) ", re.I)


# The first form to claim some words keeps them. A month or year alone needs a preposition: "may", "march" and
# "2048" are also other things.
_AFTER = "(?:(?<=in )|(?<=of )|(?<=during )|(?<=since )|(?<=between )|(?<=from )|(?<=early )|(?<=late )|(?<=mid-))"

_AGO = re.compile(rf"\b(?:(?<!before )yesterday|last night|{_COUNT} ago)\b")
# A project's end is only quoted, so these need not capture its parts.
_ANY_MONTH, _ANY_DAY = _MONTH.replace("?P<month>", "?:"), _DAY.replace("?P<day>", "?:")
_DATE = (
    rf"(?:\d{{4}}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d{{2,4}}"
    rf"|{_ANY_DAY} (?:of )?{_ANY_MONTH}|{_ANY_MONTH} (?:{_ANY_DAY}|\d{{4}}))"
)
_END = rf"(?:the )?(?:end of |next )?(?:{_DATE}|{_ANY_MONTH}|q[1-4]\b|20\d\d\b|(?:week|month|quarter|year)\b)"
_DATED_TITLE = re.compile(rf"\b(?:{_DATE}|q[1-4]\b|(?:by|before|until|in) {_END})", re.IGNORECASE)
_DEADLINE = re.compile(
    rf"\b(?:due|deadline|end date|ends|target date|by|before|until)\b[\s:*\[]{{1,6}}(?:(?:is|on|date:?) )?({_END})",
    re.IGNORECASE,
)
_OCCASION = re.compile(rf"\b(?:on|in|for) ({_DATE}|{_ANY_MONTH}|q[1-4]\b)", re.IGNORECASE)
_HAPPENED = re.compile(r"\b(?:\w{3,}ed|began|met|since)\b", re.IGNORECASE)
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
    rf"|(?:until|till|through) (?P<until>tomorrow|{'|'.join(_WEEKDAYS)})|for the next {_COUNT})\b"
)


_Reader: TypeAlias = Callable[[re.Match[str], date], list[Days]]


_DATE_FOLLOWS = re.compile(r"\b(?:in|on|during|since|until|before|after|early|late|mid|this)\W+$", re.IGNORECASE)


def find_dates(text: str, today: date) -> list[DateMention]:
    """The dates in `text`, in order. A day that is not on the calendar, such as 30 February, is left out."""
    found: list[DateMention] = []
    folded = text.lower()
    for pattern, read, relative in (form for cue, forms in _FORMS if cue.search(folded) for form in forms):
        for match in pattern.finditer(text):
            if any(overlaps(match.span(), mention.span) for mention in found):
                continue
            try:
                days = read(match, today)
            except (ValueError, OverflowError):
                continue
            if days:
                may_be_name = match[0].isalpha() and not relative and not _DATE_FOLLOWS.search(text, 0, match.start())
                found.append(DateMention(match.span(), tuple(days), relative, may_be_name))
    return list(_with_ranges(text, sorted(found), today))


def _with_ranges(text: str, found: list[DateMention], today: date) -> Iterator[DateMention]:
    """Stretches a date after "since" to today, and the first of "between A and B" or "A to B" to the second."""
    for mention, following in pairwise([*found, None]):
        assert mention is not None
        start, end = mention.span
        before = text[max(start - 8, 0) : start].lower()
        link = text[end : following.span[0]] if following else ""
        if following and (_RANGE.fullmatch(link) or (link == " and " and before == "between ")):
            yield _stretched(mention, following.days[0].last)
        else:
            yield _stretched(mention, today) if before.endswith("since ") else mention


def _stretched(mention: DateMention, last: date) -> DateMention:
    first = next((days.first for days in mention.days if days.first <= last), None)
    return mention._replace(days=(Days(first, last),)) if first else mention


def _calendar(match: re.Match[str], today: date) -> list[Days]:
    year, month, day = map(match.groupdict().get, ("year", "month", "day"))
    if month is None:
        return [_year(int(match["year"]))]
    number = int(month) if month.isdecimal() else _MONTHS.index(month[:3].lower()) + 1
    years = [int(year)] if year else range(today.year, today.year - _YEARS_BACK, -1)
    months = [_month(year, number) for year in years]
    if day is not None:
        months = [_day(m.first.replace(day=int(day))) for m in months if int(day) <= m.last.day]
    return [days for days in months if year or days.first <= today]


def _last_month_named(match: re.Match[str], today: date) -> list[Days]:
    return [days for days in _calendar(match, today) if days.last < today][:1]


def _ago(match: re.Match[str], today: date) -> list[Days]:
    # People round: "two weeks ago" is good to a few days.
    slack = timedelta(_UNIT_DAYS[match["unit"].lower()] // 2 + (match["count"].lower() == "few"))
    then = today - _length(match)
    return [Days(then - slack, then + slack)]


def _lately(match: re.Match[str], today: date) -> list[Days]:
    return [Days(today - _length(match), today)]


def _length(match: re.Match[str]) -> timedelta:
    count = (match["count"] or "a").lower() if "count" in match.groupdict() else "a"
    return timedelta((_COUNTS.get(count) or int(count)) * _UNIT_DAYS[match["unit"].lower()])


def _weekday(match: re.Match[str], today: date) -> list[Days]:
    back = (today.weekday() - _WEEKDAYS.index(match["weekday"].lower()) - 1) % 7 + 1
    return [_day(today - timedelta(back))]


def _weekday_if_past(match: re.Match[str], today: date) -> list[Days]:
    return _weekday(match, today) if PAST_TENSE.search(match.string) else []


def _weekend(_: re.Match[str], today: date) -> list[Days]:
    sunday = today - timedelta(today.weekday() + 1)
    return [Days(sunday - timedelta(1), sunday)]


def _this_or_last(match: re.Match[str], today: date) -> list[Days]:
    def around(day: date) -> Days:
        monday = day - timedelta(day.weekday())
        week = Days(monday, monday + timedelta(6))
        return {"week": week, "month": _month(day.year, day.month), "year": _year(day.year)}[match[2].lower()]

    current = around(today)
    return [current if match[1].lower() == "this" else around(current.first - timedelta(1))]


def _days_back(count: int) -> _Reader:
    return lambda _, today: [_day(today - timedelta(count))]


def _day(day: date) -> Days:
    return Days(day, day)


def _month(year: int, month: int) -> Days:
    return Days(date(year, month, 1), date(year + month // 12, month % 12 + 1, 1) - timedelta(1))


def _year(year: int) -> Days:
    return Days(date(year, 1, 1), date(year, 12, 31))


def _form(pattern: str, read: _Reader, *, relative: bool) -> tuple[re.Pattern[str], _Reader, bool]:
    return re.compile(rf"\b(?:{pattern})(?![a-z0-9])", re.I | re.A), read, relative


_ON_THE_CALENDAR = (
    _form(rf"{_YEAR}[-/.](?P<month>[01]?[0-9])[-/.]{_DAY}", _calendar, relative=False),
    _form(rf"(?:{_YEAR}年)?(?P<month>[01]?[0-9])月(?:(?P<day>[0-3]?[0-9])[日号])?", _calendar, relative=False),
    _form(rf"{_DAY} (?:of )?{_MONTH}(?:,? ?{_YEAR})?", _calendar, relative=False),
    _form(rf"{_MONTH} (?:the )?{_DAY}(?:,? ?{_YEAR})?", _calendar, relative=False),
    _form(rf"{_MONTH},? (?:of )?{_YEAR}", _calendar, relative=False),
    _form(rf"last {_MONTH}", _last_month_named, relative=True),
    _form(rf"(?:{_AFTER}|(?<=and )|(?<=to )(?!ma\w+ \w)){_MONTH}(?! i\b| you\b| be\b)", _calendar, relative=False),
    _form(rf"(?:{_AFTER}|(?<=and )|(?<=to )){_YEAR}", _calendar, relative=False),
)
_FROM_TODAY = (
    _form(rf"{_COUNT} (?:ago|back)", _ago, relative=True),
    _form(rf"(?:last|past) {_COUNT}", _lately, relative=True),
    _form(r"(?:past|(?<=the )last) (?P<unit>week|month|year)(?! of| before)", _lately, relative=True),
    _form(r"(?:last|past|over the) weekend(?! of| before)", _weekend, relative=True),
    _form(r"(this|last) (week|month|year)(?! of| before)", _this_or_last, relative=True),
    _form(rf"(?:last|past) {_WEEKDAY}(?! of| before)", _weekday, relative=True),
    _form(rf"(?<=on ){_WEEKDAY}", _weekday_if_past, relative=False),
    _form(r"day before yesterday", _days_back(2), relative=True),
    _form(r"yesterday|last night", _days_back(1), relative=True),
    _form(r"today|this (?:morning|afternoon)", _days_back(0), relative=True),
)
# Most texts name no date, and one look for a cue spares trying each form.
_FORMS = (
    (re.compile("|".join(("[0-9]", *_MONTHS))), _ON_THE_CALENDAR),
    (re.compile("day|week|month|year|night|morning|afternoon"), _FROM_TODAY),
)


def first_day_of(text: str, said: date) -> date | None:
    """The day that "yesterday" or "three weeks ago" names."""
    # "Two years ago" is too vague for a date.
    if not (match := _AGO.search(plain(text).lower())) or match["unit"] == "year":
        return None
    return _shifted(said, -_length(match).days if match["unit"] else -1)


def last_day_of(text: str, said: date) -> date | None:
    """The last day of the passing state that is all that `text` tells."""
    text = plain(text).lower()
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
    return _shifted(said, _length(period).days if period["unit"] else 1)


def date_in_title(title: str) -> str:
    """The words that date a title, as in "Launch by Q3", or ""."""
    return found[0] if (found := _DATED_TITLE.search(title)) else ""


def deadline_in(text: str, goal: str) -> str:
    """The words of a deadline anywhere in a project's `text`, else of a date that its `goal` is for, or ""."""
    found = _DEADLINE.search(text) or (None if _HAPPENED.search(goal) else _OCCASION.search(goal))
    return found[1] if found else ""


def _shifted(day: date, days: int) -> date | None:
    try:
        return day + timedelta(days)
    except OverflowError:
        return None
