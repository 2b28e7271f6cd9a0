import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from time_machine import travel

from factkeep import EmbeddingError, ExtractionError
from factkeep.memory import worker
from factkeep.testing import HashEmbeddings, ScriptedChatModel
from tests.extractors import Blocked, Proposing, every_statement


def facts(memory):
    return [fact.text for fact in memory.facts(user_id="ana")]


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def broken(batch):
    raise TimeoutError("the model is away")


def test_extraction_follows_by_itself(memory):
    memory.add("I keep ferrets.", user_id="ana")
    eventually(lambda: facts(memory) == ["I keep ferrets."])


def test_a_failure_is_raised_shown_and_kept_for_a_later_process(make_memory):
    with make_memory(extractor=Proposing(broken)) as memory:
        memory.add("I keep bees.", user_id="ana")
        with pytest.raises(ExtractionError, match="the model is away"):
            memory.flush()
        status = memory.status(user_id="ana")
        assert (status.queued, status.failed, status.last_error) == (1, 1, "TimeoutError: the model is away")
    with make_memory() as other_kind:
        other_kind.flush()
        assert (facts(other_kind), other_kind.status().queued) == ([], 1)
    memory = make_memory(extractor=Proposing(every_statement))
    memory.flush()
    memory.flush()
    assert (facts(memory), memory.status().queued, memory.status().calls) == (["I keep bees."], 0, 1)


def test_a_message_that_always_fails_is_set_aside_and_the_rest_go_on(make_memory):
    def refuses_one(batch):
        return broken(batch) if any("poison" in m.text for m in batch.messages) else every_statement(batch)

    memory = make_memory(extractor=Proposing(refuses_one), workers=0)
    memory.add(["poison", "next to it", *(f"Fact {n}" for n in range(10))], user_id="ana")
    for _ in range(6):
        with pytest.raises(ExtractionError):
            memory.flush(user_id="ana")
    assert (facts(memory), memory.status().failed) == ([f"Fact {n}" for n in range(10)], 2)


def pass_minutes(memory, clock, minutes):
    """Polls the queue as the background thread does, every 30 seconds of a clock that is moved by hand."""
    for _ in range(2 * minutes):
        clock.shift(timedelta(seconds=30))
        memory.worker._extract()


def test_the_queue_drains_in_whole_batches_within_minutes_of_the_end_of_an_hours_outage(make_memory):
    down = True

    def reply(prompt):
        if down:
            raise ConnectionError("no route")
        return '{"facts": []}'

    model = ScriptedChatModel(reply)
    memory = make_memory(model=model, embeddings=HashEmbeddings(), workers=0)
    with travel(datetime.now(UTC), tick=False) as clock:
        memory.add([f"I own {n} hives." for n in range(6)], user_id="ana")
        pass_minutes(memory, clock, 60)
        assert memory.status().failed == 6
        down, calls = False, len(model.prompts)
        pass_minutes(memory, clock, 5)
    assert (memory.status().queued, len(model.prompts) - calls) == (0, 2)


def test_a_batch_that_the_model_answers_badly_is_paid_for_only_a_few_times_an_hour(make_memory):
    model = ScriptedChatModel("Sorry, what?")
    memory = make_memory(model=model, embeddings=HashEmbeddings(), workers=0)
    with travel(datetime.now(UTC), tick=False) as clock:
        memory.add("I keep bees.", user_id="ana")
        pass_minutes(memory, clock, 60)
    assert (memory.status().failed, len(model.prompts)) == (1, 6)


def test_a_message_that_still_fails_after_an_outage_does_not_hold_back_the_rest(make_memory):
    def refuses_one(batch):
        return broken(batch) if any("poison" in m.text for m in batch.messages) else every_statement(batch)

    memory = make_memory(extractor=Proposing(broken), embeddings=HashEmbeddings(), workers=0, policy="every_turn")
    with travel(datetime.now(UTC), tick=False) as clock:
        memory.add(["poison" if n == 4 else f"Fact {n}" for n in range(10)], user_id="ana")
        pass_minutes(memory, clock, 8)
        memory.extractor.rule = refuses_one
        pass_minutes(memory, clock, 3)
    assert (sorted(facts(memory)), memory.status().queued) == ([f"Fact {n}" for n in (0, 1, 2, 3, 6, 7, 8, 9)], 2)


def test_turns_go_in_order_in_batches_of_one_thread(make_memory):
    memory = make_memory(extractor=Proposing(), workers=0)
    for thread_id, text in [("a", "1"), ("a", "2"), ("b", "3"), ("a", "4")]:
        memory.add(text, user_id="ana", thread_id=thread_id)
    memory.flush()
    batches = [([m.text for m in b.earlier], [m.text for m in b.messages]) for b in memory.extractor.batches]
    assert batches == [([], ["1", "2"]), ([], ["3"]), (["1", "2"], ["4"])]


@pytest.mark.parametrize(
    ("policy", "unasked", "on_closing"), [("every_turn", 1, 1), ("batched", 0, 1), ("on_request", 0, 0)]
)
def test_the_policy_says_when_a_turn_is_extracted(make_memory, policy, unasked, on_closing):
    extractor = Proposing()
    with make_memory(extractor=extractor, policy=policy) as memory:
        memory.add("I keep bees.", user_id="ana")
        time.sleep(1.5)
        eventually(lambda: len(extractor.batches) == unasked)
    assert len(extractor.batches) == on_closing


def test_many_flushes_in_two_memories_extract_a_turn_once(make_memory, storage):
    extractor = Proposing(every_statement)
    memories = [make_memory(extractor=extractor, **storage) for _ in range(2)]
    memories[0].add("I keep bees.", user_id="ana")
    with ThreadPoolExecutor(8) as pool:
        seen = list(pool.map(lambda memory: memory.flush(user_id="ana") or facts(memory), memories * 4))
    assert (seen, len(extractor.batches)) == ([["I keep bees."]] * 8, 1)


def test_closing_gives_up_on_a_hung_extractor_and_keeps_the_work(make_memory, monkeypatch):
    monkeypatch.setattr(worker, "_LAST_CALL_SECONDS", 0.3)
    monkeypatch.setattr(worker, "_CLOSING_SECONDS", 0.3)
    hung = Blocked(lambda batch: [])
    with make_memory(extractor=Proposing(hung)) as memory:
        memory.add("I keep bees.", user_id="ana")
    assert hung.entered.wait(60)
    assert make_memory().status().queued == 1
    hung.released.set()


def test_a_script_that_never_closes_its_memory_still_finishes_the_work(make_memory, tmp_path):
    script = (
        "from factkeep import Memory; from factkeep.testing import HashEmbeddings\n"
        "Memory('data', embeddings=HashEmbeddings()).add('I keep ferrets.', user_id='ana')"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert (done.stderr, facts(make_memory(workers=0))) == ("", ["I keep ferrets."])


EXITS_WHILE_THE_STORE_LOADS = """
import sys, threading
from factkeep import Memory
from factkeep.stores.vectors import indexer
from factkeep.testing import HashEmbeddings

class HoldsImportUntilExit:
    def find_spec(self, name, *_):
        if name == "langchain_chroma" and not loading.is_set():
            loading.set()
            threading.main_thread().join()

loading, indexer.FIRST_SYNC_DELAY_SECONDS = threading.Event(), 0
sys.meta_path.insert(0, HoldsImportUntilExit())
memory = Memory("data", embeddings=HashEmbeddings())
memory.add("I keep ferrets.", user_id="ana")
loading.wait()
"""


def test_a_script_that_exits_while_the_vector_store_is_loading_says_nothing(make_memory, caplog):
    done = subprocess.run([sys.executable, "-c", EXITS_WHILE_THE_STORE_LOADS], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    memory = make_memory(embeddings=HashEmbeddings())
    memory.flush()
    assert (facts(memory), caplog.text) == (["I keep ferrets."], "")


def test_with_the_embedder_away_keywords_serve_and_vectors_follow(make_memory, storage, caplog):
    class Flaky(HashEmbeddings):
        away = True

        def embed_query(self, text):
            if self.away:
                raise ConnectionError("no route")
            return super().embed_query(text)

    embeddings = Flaky()
    memory = make_memory(embeddings=embeddings, **storage)
    memory.remember("Keeps ferrets", user_id="ana")
    context = memory.context("What do ferrets eat?", user_id="ana")
    assert "Keeps ferrets" in context.text and "ConnectionError" in context.degraded
    assert "ferrets" not in caplog.text
    with pytest.raises(EmbeddingError, match="no route"):
        memory.flush()
    embeddings.away = False
    memory.flush()
    assert (memory.status().unembedded, memory.context("ferrets", user_id="ana").degraded) == (0, None)
