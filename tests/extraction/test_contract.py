"""What the worker and the gate rely on, for every extractor."""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage

from factkeep.domain.errors import ConfigurationError, ExtractionError
from factkeep.domain.proposals import Batch, Extractor
from factkeep.testing import ScriptedChatModel
from tests.extraction.batches import ROOT, batch, reply

every = pytest.mark.parametrize("name", ["verbatim", "llm", "mem0"])
with_a_model = pytest.mark.parametrize("name", ["llm", "mem0"])


def faithful(prompt):
    """A model that records each boat in its prompt."""
    return reply(*({"text": boat, "quote": boat} for boat in re.findall(r"I own boat \d+", prompt[-1].text)))


@every
def test_a_statement_is_proposed_with_the_message_that_holds_it(opened, name):
    extractor = opened(name, ScriptedChatModel(faithful))
    (proposal,) = extractor.extract(batch("Hello", ("assistant", "Hi!"), "I own boat 7")).proposals
    assert isinstance(extractor, Extractor)
    assert extractor.name == name
    assert (proposal.action, proposal.text) == ("add", "I own boat 7")
    assert [quote.message for quote in proposal.quotes] == [3]


@every
@pytest.mark.parametrize(
    "said", [(), ("ok thanks",), (("assistant", "I own boat 1"),), (("tool", "I own boat 1"), "thanks")]
)
def test_a_batch_in_which_the_user_tells_nothing_is_free(opened, name, said):
    found = opened(name, ScriptedChatModel(faithful)).extract(batch(*said))
    assert (list(found.proposals), found.calls, found.input_tokens) == ([], 0, 0)


@every
def test_hidden_words_tools_and_documents_are_not_read(opened, name):
    *others, last = batch(("tool", "I own boat 1"), ("document", "I own boat 2"), "I own boat 3. I own boat 4").messages
    said = Batch([*others, replace(last, hidden=((0, 13),))], [], lambda *_: [])
    (proposal,) = opened(name, ScriptedChatModel(faithful)).extract(said).proposals
    assert proposal.text == "I own boat 4"


@every
def test_batches_on_several_threads_do_not_mix(opened, name):
    extractor, said = opened(name, ScriptedChatModel(faithful)), [f"I own boat {n}" for n in range(16)]
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda text: extractor.extract(batch(text)).proposals, said)
    assert [[proposal.text for proposal in proposals] for proposals in found] == [[text] for text in said]


@pytest.mark.parametrize("name", ["verbatim", "llm"])
@pytest.mark.parametrize("unit", ["i just ", "please ", '"', "```", ". ", "x"])
def test_a_long_run_of_one_pattern_does_not_hang(opened, name, unit):
    text = unit * (240_000 // len(unit)) + "\nI own boat 7"
    found = opened(name, ScriptedChatModel(faithful)).extract(batch(text))
    assert "I own boat 7" in [proposal.text for proposal in found.proposals]


@with_a_model
@pytest.mark.parametrize(
    "answer",
    [
        "",
        "I cannot help with that [].",
        '{"oops": 1}',
        '{"facts": null}',
        '{"facts": [{"oops": 1}]}',
        '{"memory": [{"text": "Owns a boat"}, {"te',
        "[" * 5000 + "{" + "]" * 5000,
        AIMessage(reply(), response_metadata={"finish_reason": "length"}),
        AIMessage(reply(), response_metadata={"stop_reason": "refusal"}),
        AIMessage(reply(), response_metadata={"incomplete_details": {"reason": "max_output_tokens"}}),
        TimeoutError("timed out"),
    ],
    ids=lambda answer: repr(answer)[:30],
)
def test_failure_raises_and_never_reads_as_no_facts(opened, name, answer):
    with pytest.raises(ExtractionError):
        opened(name, ScriptedChatModel(answer)).extract(batch("I own boat 7"))


@with_a_model
def test_an_error_does_not_repeat_what_the_user_said(opened, name):
    with pytest.raises(ExtractionError) as raised:
        opened(name, ScriptedChatModel("You own canary-plum.")).extract(batch("I own canary-plum"))
    assert "canary" not in str(raised.value)


@with_a_model
def test_tokens_are_the_providers_count_or_else_an_estimate(opened, name):
    usage = {"input_tokens": 11, "output_tokens": 3, "total_tokens": 14}
    extractor = opened(name, ScriptedChatModel([AIMessage(reply(), usage_metadata=usage), reply()]))
    counted, estimated = extractor.extract(batch("I row")), extractor.extract(batch("I row"))
    assert (counted.calls, counted.input_tokens, counted.output_tokens) == (1, 11, 3)
    assert estimated.input_tokens > 500


@with_a_model
def test_calls_are_tagged_to_stay_out_of_a_graphs_stream(opened, name):
    seen = []

    class Tags(BaseCallbackHandler):
        def on_chat_model_start(self, *_, tags, **__):
            seen.append(tags)

    opened(name, ScriptedChatModel(reply(), callbacks=[Tags()])).extract(batch("I row"))
    assert seen == [["nostream"]]


@with_a_model
def test_a_missing_model_is_refused_at_once(opened, name):
    with pytest.raises(ConfigurationError, match="FACTKEEP_MODEL"):
        opened(name, None)


@with_a_model
@pytest.mark.parametrize(
    ("model", "cure"), [("openai:gpt-6-luna", "OPENAI_API_KEY"), ("groq:llama", "langchain-groq"), ("x", "provider")]
)
def test_a_model_that_cannot_load_says_what_to_do(opened, monkeypatch, name, model, cure):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    extractor = opened(name, model)
    with pytest.raises(ConfigurationError, match=cure):
        extractor.extract(batch("I row"))


def test_opening_an_extractor_and_extracting_verbatim_import_nothing_heavy():
    script = """
import sys
from factkeep.extraction import open_extractor
from factkeep.settings import Settings
from tests.extraction.batches import batch
open_extractor("mem0", "openai:gpt-6-luna", Settings())
assert open_extractor("verbatim", None, Settings()).extract(batch("I keep bees")).proposals
assert not {"mem0", "langchain", "langchain_core"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], env={**os.environ, "PYTHONPATH": str(ROOT)}, check=True)
