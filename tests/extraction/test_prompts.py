"""A change to a prompt changes everyone's memory, so it must show as a change to a snapshot."""

import json
from pathlib import Path

from langchain_core.messages.utils import count_tokens_approximately

from factkeep.extraction import open_extractor
from factkeep.extraction.llm import TOOL, system_prompt, user_prompt
from factkeep.extraction.mem0 import RECONCILIATION_PROMPT, _reconciliation_prompt
from factkeep.extraction.windows import Line
from factkeep.settings import Settings
from factkeep.testing import ScriptedChatModel
from tests.extraction.batches import batch, fact

SNAPSHOTS = Path(__file__).parent / "snapshots"


def extraction_prompt():
    said = batch('I got it!\nThey said "start Monday".', earlier=[("assistant", "Any news?")], known=[fact("Rows")])
    lines = [[Line(m, m.text) for m in messages] for messages in (said.earlier, said.messages)]
    system = system_prompt({"booking": "a trip that is booked"}, "Skip the weather.")
    return f"{system}\n---\n{user_prompt({'F1': fact('Rows')}, *lines)}\n---\n{json.dumps(TOOL)}\n"


def reconciliation_prompt():
    user = _reconciliation_prompt({"F1": "User lives in Leeds"}, {"N1": "User moved to York"})
    return f"{RECONCILIATION_PROMPT}\n---\n{user}\n"


def test_the_extraction_prompt_is_as_in_its_snapshot():
    assert extraction_prompt() == (SNAPSHOTS / "extraction.txt").read_text(encoding="utf-8")


def test_the_reconciliation_prompt_is_as_in_its_snapshot():
    assert reconciliation_prompt() == (SNAPSHOTS / "reconciliation.txt").read_text(encoding="utf-8")


def test_the_extraction_prompt_and_its_schema_are_under_1600_tokens():
    assert count_tokens_approximately([system_prompt({}, "")], tools=[TOOL]) < 1600


def test_the_prompts_own_example_is_read_in_full():
    example = system_prompt({}, "").splitlines()[-1]
    said = ("assistant", "Any news from Tessel?"), "I started there last Friday! Oh, and no prawns, I'm allergic."
    job = fact("Works at Brill")
    found = open_extractor("llm", ScriptedChatModel(example), Settings()).extract(batch(*said, known=[job]))
    assert [(p.action, p.target, len(p.quotes), p.category) for p in found.proposals] == [
        ("update", job.id, 2, None),
        ("add", None, 1, "allergy"),
    ]
