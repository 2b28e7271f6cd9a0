"""The real OpenAI and Anthropic clients as the extraction model, against a strict loopback server."""

import pytest

from factkeep.domain.errors import ExtractionError
from tests.extraction.batches import batch
from tests.providers import APIS, OPENAI_MODEL, RATE_LIMIT, TIME_OUT, CutOff, Data, Failure, Provider, Refusal

BEES = Data({"facts": [{"action": "add", "text": "Keeps bees", "quotes": [{"message": 1, "text": "I keep bees"}]}]})
CALLS_TOOLS = {"openai": OPENAI_MODEL, "openai-chat": OPENAI_MODEL, "anthropic": "claude-haiku-4-5"}

both_apis = pytest.mark.parametrize("api", APIS)
both_extractors = pytest.mark.parametrize("name", ["llm", "mem0"])


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider


def texts(extractor):
    return [proposal.text for proposal in extractor.extract(batch("I keep bees")).proposals]


@both_apis
def test_a_model_that_calls_tools_is_made_to_fill_the_schema_in_one_call(opened, provider, api):
    provider.script(BEES)
    assert texts(opened("llm", provider.model(api, model=CALLS_TOOLS[api]))) == ["Keeps bees"]
    (request,) = provider.requests
    assert "record" in str(request["tool_choice"])


@both_apis
def test_a_model_that_is_not_known_to_call_tools_is_asked_for_json(opened, provider, api):
    provider.script(BEES)
    assert texts(opened("llm", provider.model(api, model="home-made", max_tokens=2000))) == ["Keeps bees"]
    assert "tools" not in provider.requests[0]


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    "options",
    [
        {"model": "claude-haiku-4-5", "thinking": {"type": "enabled", "budget_tokens": 1024}},
        {"model": "claude-opus-5-6"},
    ],
)
def test_a_call_is_not_forced_on_a_model_that_forbids_it(opened, provider, options):
    provider.script(BEES)
    assert texts(opened("llm", provider.model("anthropic", **options))) == ["Keeps bees"]
    assert "tool_choice" not in provider.requests[0]


@both_apis
def test_a_gateway_that_rejects_tools_is_asked_without_them_from_then_on(opened, provider, api):
    provider.script(Failure(400, "Tools are not supported."), BEES)
    extractor = opened("llm", provider.model(api, model=CALLS_TOOLS[api]))
    assert texts(extractor) == texts(extractor) == ["Keeps bees"]
    assert ["tools" in request for request in provider.requests] == [True, False, False]


@both_apis
@both_extractors
def test_a_model_named_by_a_string_is_loaded_on_first_use(opened, provider, monkeypatch, api, name):
    extractor = opened(name, f"{api.removesuffix('-chat')}:{CALLS_TOOLS[api]}")
    for variable, value in provider.env.items():
        monkeypatch.setenv(variable, value)
    provider.script(BEES)
    assert texts(extractor) == ["Keeps bees"]


@both_apis
@both_extractors
@pytest.mark.parametrize(
    ("answer", "cause"),
    [(RATE_LIMIT, "429"), (TIME_OUT, "(?i)time"), (Refusal(), "refused"), (CutOff(BEES), "cut off")],
)
def test_a_failure_names_its_cause_and_the_next_try_works(opened, provider, api, name, answer, cause):
    provider.script(answer)
    timeout = 0.1 if answer is TIME_OUT else 30
    with pytest.raises(ExtractionError, match=cause):
        texts(opened(name, provider.model(api, model=CALLS_TOOLS[api], timeout=timeout)))
    provider.script(BEES)
    assert texts(opened(name, provider.model(api, model=CALLS_TOOLS[api]))) == ["Keeps bees"]
