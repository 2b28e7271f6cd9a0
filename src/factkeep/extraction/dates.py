"""A fact's dates, from the days that a model names, in the time zone that the message was said in."""

import re
from calendar import monthrange
from datetime import date, datetime, time

_DAY = re.compile(r"([12]\d{3})(?:-(\d\d?)(?:-(\d\d?))?)?(?![\d/-])")


def began(day: str, said: datetime) -> datetime | None:
    """The start of a day, month or year before the day of `said`.

    A later date is that of a plan, and a plan is true from when it is told.
    """
    first = _day(day, last=False)
    return datetime.combine(first, time.min, said.tzinfo) if first and first < said.date() else None


def ends(day: str, said: datetime) -> datetime | None:
    """The end of a day, month or year, unless it had passed: a fact about the past stays true."""
    last = _day(day, last=True)
    return datetime.combine(last, time.max, said.tzinfo) if last and last >= said.date() else None


def _day(text: str, *, last: bool) -> date | None:
    if not (match := _DAY.match(text)):
        return None
    year, month = int(match[1]), int(match[2] or (12 if last else 1))
    try:
        return date(year, month, int(match[3] or (monthrange(year, month)[1] if last else 1)))
    except ValueError:
        return None
