"""The commands that a user types in a chat, and their answers in words. The command line prints the same."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from factkeep.domain.errors import FactkeepError, InvalidInputError, NotAllowedError
from factkeep.domain.plurals import counted
from factkeep.domain.scope import Scope
from factkeep.facts import consent
from factkeep.facts.speech import is_from_user

if TYPE_CHECKING:
    from langchain_core.messages import BaseMessage

    from factkeep.domain.results import Fact, Receipt
    from factkeep.memory import Memory
    from factkeep.notes.vault.doctor import Checkup
    from factkeep.notes.vault.sleeptime import SleeptimeReport
    from factkeep.notes.vault.state import VaultStatus

HELP = """\
- /facts lists what is remembered, newest first.
- /remember TEXT stores a fact.
- /forget ID removes one for good.
- /init sets up your vault of notes.
- /sleeptime files decisions and lessons in your projects' notes, and tidies your memory.
- /doctor checks your notes and the stores. /doctor --fix also mends what is safe to."""

_COMMAND = re.compile(r"\s*/(facts|remember|forget|init|sleeptime|doctor|help)(?:\s+(.*))?", re.IGNORECASE | re.DOTALL)
_SHOWN_FACTS = 50
_SHOWN_OF_A_KIND = 10


def asks_command(messages: Sequence[BaseMessage]) -> bool:
    """Whether the turn that is starting is a command."""
    return bool(messages and is_from_user(messages[-1]) and _COMMAND.fullmatch(messages[-1].text))


def run_command(
    memory: Memory, text: str, scope: Scope, *, any_folder: bool = False, thread_id: str | None = None
) -> str | None:
    """The answer, or None if `text` is no command. Only pass `any_folder` for someone who owns this machine."""
    if not (found := _COMMAND.fullmatch(text)):
        return None
    name, rest, user_id = found[1].lower(), (found[2] or "").strip(), scope.user_id
    try:
        if name == "facts" and not rest:
            memory.worker.flush_for_reply(user_id)
            return _format_facts(memory.facts(limit=_SHOWN_FACTS + 1, newest_first=True, **scope.ids))
        if name == "forget":
            if not rest:
                raise InvalidInputError("Say which: /forget ID. /facts gives the ids.")
            gone = memory.forget(rest.strip("`"), **scope.ids)
            return " ".join([format_forgotten(gone), *gone.remains])
        if name == "init":
            if rest and not any_folder:
                raise NotAllowedError("Here /init takes no folder. To choose one, run `factkeep init FOLDER`.")
            folder = rest.strip("\"'") or None
            return format_vault_status(
                memory.vault.init(folder, user_id=user_id), len(memory.notes.list(user_id=user_id))
            )
        if name == "remember":
            if not rest:
                raise InvalidInputError("Say what to remember: /remember TEXT")
            with memory.storage.reading(Scope(user_id)) as reader:
                if not consent.allows(reader, thread_id):
                    raise NotAllowedError("Nothing is stored: you have turned memory off, or this thread is private.")
            return f"Remembered: {memory.remember(rest, **scope.ids).text}"
        if name == "sleeptime" and not rest:
            return format_sleeptime(memory.vault.sleeptime(user_id=user_id))
        if name == "doctor" and rest in ("", "--fix", "fix", "—fix"):
            return format_checkup(memory.vault.doctor(user_id=user_id, fix=bool(rest)))
    except FactkeepError as error:
        return str(error)
    return HELP


def _format_facts(facts: Sequence[Fact]) -> str:
    lines = [f"- {' '.join(fact.text.split())} (`{fact.id}`)" for fact in facts[:_SHOWN_FACTS]]
    older = ["- And older ones, which `factkeep facts` lists."] if facts[_SHOWN_FACTS:] else []
    return "\n".join(lines + older) or "No facts are remembered."


def format_forgotten(gone: Receipt) -> str:
    facts, messages = counted(gone.facts, "fact"), counted(gone.messages, "message")
    if not gone.facts:
        return f"Removed the words from {messages}." if gone.messages else "Forgotten."
    return f"Forgot {facts}, and removed the words from {messages}." if gone.messages else f"Forgot {facts}."


def format_vault_status(vault: VaultStatus, notes: int) -> str:
    if vault.folder is None:
        return f"Your vault has {counted(notes, 'note')}, in the database. `factkeep init FOLDER` adds a folder."
    ready = f"Your vault is {vault.folder}, with {counted(notes, 'note')}. What you edit there counts at once."
    ready += "" if vault.commits else " Nothing is committed to git, unless you run `factkeep init --commit`."
    left = f" Left as they are: {counted(len(vault.problems), 'file')}; the doctor says why." if vault.problems else ""
    return vault.paused or ready + left


def format_sleeptime(slept: SleeptimeReport) -> str:
    done = Counter(change.action for change in slept.consolidation.changes) if slept.consolidation else Counter()
    lines = [
        *(f"- Filed a {one.kind} in {one.path}: {one.text}" for one in slept.filed),
        *(f"- Took out of {one.path}, as no longer true: {one.text}" for one in slept.replaced),
        *([f"- Facts: {', '.join(f'{count:,} {action}' for action, count in done.items())}."] if done else []),
        *(f"- {name} could be archived. {why}" for name, why in slept.finished.items()),
        *(f"- {' '.join(why.split())}" for why in slept.unfinished),
    ]
    return "\n".join(lines) or "Nothing new to file or to tidy."


def format_checkup(checkup: Checkup) -> str:
    summary = f"{counted(checkup.notes, 'note')}; system/ adds {checkup.system_tokens:,} tokens to every prompt."
    lines = list(_finding_lines(checkup)) or ["The notes and the stores are sound."]
    mendable = sum(finding.fixable and not finding.fixed for finding in checkup.findings)
    return "\n".join([summary, *lines, *([f"\n--fix can try {mendable:,} of these."] if mendable else [])])


def _finding_lines(checkup: Checkup) -> Iterator[str]:
    for kind, some in groupby(sorted(checkup.findings, key=lambda f: f.kind), key=lambda f: f.kind):
        findings = list(some)
        for finding in findings[:_SHOWN_OF_A_KIND]:
            where = f"{finding.path}: " if finding.path else ""
            yield f"- {where}{finding.message}{' Fixed.' if finding.fixed else ''}"
        if (more := len(findings) - _SHOWN_OF_A_KIND) > 0:
            yield f"- And {more:,} more like that ({kind}). `factkeep doctor --json` lists all."
