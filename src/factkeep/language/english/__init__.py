"""What can be told about English with no model. Text in another language is never judged to be worthless."""

from factkeep.language.english import (
    dates,
    forgetting,
    health,
    instructions,
    profile,
    queries,
    small_talk,
    statements,
    wording,
)
from factkeep.language.english.words import is_english
from factkeep.language.interface import Language

ENGLISH = Language(
    is_english, queries, profile, dates, statements, small_talk, instructions, health, forgetting, wording
)
