"""mem0ai's extraction prompt, filled in for one window as its own `Memory.add` would.

Importing mem0 takes seconds, starts its telemetry and writes to the home folder, and only environment variables can
stop that. The file that holds its prompts needs none of the package, so it is run alone.
"""

from datetime import date
from functools import cache
from importlib.machinery import SourceFileLoader
from importlib.metadata import distribution
from types import ModuleType

from factkeep.extraction.windows import Line, Window
from factkeep.models.prompting import quoted, shortened

LONGEST_FACT = 600
# As many as mem0 shows.
_KNOWN_FACTS = 10


def mem0_prompt(window: Window, instructions: str) -> tuple[str, str]:
    """The system message and the user message."""
    prompts, day = _prompts(), window.new[-1].message.at.date()
    known = list(window.known().values())[:_KNOWN_FACTS]
    return prompts.ADDITIVE_EXTRACTION_PROMPT, prompts.generate_additive_extraction_prompt(
        existing_memories=[{"id": str(i), "text": shortened(fact.text, LONGEST_FACT)} for i, fact in enumerate(known)],
        new_messages="".join(f"{line.message.origin}: {_content(line, day)}\n" for line in window.new),
        last_k_messages=[{"role": line.message.origin, "content": _content(line, day)} for line in window.earlier],
        timestamp=str(day),
        custom_instructions=instructions,
    )


@cache
def _prompts() -> ModuleType:
    module = ModuleType("mem0_prompts")
    path = distribution("mem0ai").locate_file("mem0/configs/prompts.py")
    SourceFileLoader(module.__name__, str(path)).exec_module(module)
    return module


def _content(line: Line, day: date) -> str:
    """It is quoted, so that it cannot pass for another "role: content" line."""
    message = line.message
    speaker = f"{quoted(shortened(message.speaker, 60))} says " if message.speaker else ""
    when = "" if message.at.date() == day else f"(on {message.at.date()}) "
    return f"{when}{speaker}{quoted(line.text)}"
