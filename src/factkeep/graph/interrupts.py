"""A tool can ask the user something with `interrupt`. Neither the question nor the answer is in the thread."""

from collections.abc import Mapping

from langgraph.config import get_config
from langgraph.errors import GraphInterrupt

from factkeep.langgraph_internals import CONFIG_KEY_SCRATCHPAD
from factkeep.language import LANGUAGE

# What an app's buttons send.
_DECISIONS = frozenset({"approve", "accept", "reject", "edit", "ignore", "continue", "cancel"})
_QUESTION_KEYS = ("question", "message", "prompt")


def answers_so_far() -> list[object]:
    """What the run was resumed with, for each `interrupt` that the tool under way has passed."""
    scratchpad = get_config()["configurable"].get(CONFIG_KEY_SCRATCHPAD)
    return list(scratchpad.resume) if scratchpad else []


def typed_text(answer: object) -> str:
    """The answer if the user can have typed it and it says more than yes or no, and else nothing."""
    if not isinstance(answer, str) or answer.strip().lower() in _DECISIONS:
        return ""
    return "" if LANGUAGE.small_talk.is_pleasantry(answer) else answer


def question_of(paused: GraphInterrupt) -> str:
    return next(filter(None, (question_in(interrupt.value) for interrupt in paused.args[0])), "")


def question_in(value: object) -> str:
    """The text of an interrupt's value, or of a tool's arguments."""
    text = next(filter(None, map(value.get, _QUESTION_KEYS)), "") if isinstance(value, Mapping) else value
    return text if isinstance(text, str) else ""
