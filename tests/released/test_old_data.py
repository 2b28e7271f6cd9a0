from pathlib import Path

import pytest

from factkeep import build_graph
from factkeep.graph import MemoryStore
from factkeep.memory.maintenance import restore
from factkeep.stores.ledger.migrations import FORMAT, checked_format
from factkeep.testing import ScriptedChatModel
from tests.released.sample import KEYS, THREAD, open_memory


def texts(records):
    return [record.text for record in records]


@pytest.mark.parametrize("kind", KEYS)
@pytest.mark.parametrize("format", range(1, FORMAT + 1))
def test_data_that_any_version_wrote_opens_whole(tmp_path, format, kind):
    memory = open_memory(tmp_path / "data", kind)
    restore(memory.settings, Path(__file__).with_name(f"format_{format}_{kind}.zip"))
    ana = {"user_id": "ana"}
    with memory:
        home, allergy, rule = memory.facts(**ana)
        assert texts([home, allergy, rule]) == ["Lives in York", "Is allergic to walnuts", "Always use pnpm"]
        assert (allergy.pinned, allergy.metadata) == (True, {"topic": "food"})
        assert (rule.kind, rule.project_id) == ("procedure", "shop")
        old, new = memory.history(home.id, **ana)
        assert (old.text, old.evidence[0].quote, new.reason) == ("Lives in Leeds", "I live in Leeds", "moved")
        assert old.valid_to.isoformat() == "2024-06-01T09:00:00+02:00"
        assert [item.proposed.text for item in memory.review.pending(**ana)] == ["Lives in Hull"]

        memory.add({"role": "user", "id": "gone", "content": "I play the oboe."}, thread_id="past", **ana)
        found = " ".join(texts(memory.search("Leeds hobby oboe ferry hives", limit=50, **ana)))
        assert all(kept in found for kept in ("Bees are my hobby", "ferry leaves at nine", "Three hives"))
        assert "Leeds" not in found and "oboe" not in found
        assert memory.blocks.get("human", **ana).text == "Goes by Ana"
        assert texts(memory.notes.history("Areas/bees.md", **ana)) == ["Two hives", "Three hives"]
        assert texts(memory.facts(user_id="bo", space="team")) == ["Stand-up is at 9"]
        assert memory.consent.get(user_id="bo") == "ask_always"
        assert MemoryStore(memory).get(("files",), "log").value == {"content": "Calm seas"}
        [reply] = memory.audit.replies(**ana)
        explanation = memory.audit.explain(reply.subject, **ana)
        assert (explanation.question, explanation.complete) == ("Which fruit can I eat?", format > 1)
        assert allergy.id in reply.used and allergy.text in texts(explanation.given)
        assert format == 1 or "Goes by Ana" in texts(explanation.given)
        with memory.ledger.db.connect() as connection:
            assert checked_format(connection) == FORMAT
        assert "forget" in [event.action for event in memory.audit.trail(**ana)]

        state = build_graph(ScriptedChatModel("Those too."), memory=memory).invoke({"messages": "Figs?"}, THREAD)
        assert texts(state["messages"]) == ["Which fruit can I eat?", "Pears.", "Figs?", "Those too."]
        memory.flush()
        assert [len(batch.messages) for batch in memory.extractor.batches] == [4]

        memory.forget(rule.id, **ana)
        assert len(memory.review.pending(**ana)) == 1
        memory.forget(home.id, **ana)
        assert memory.review.pending(**ana) == []


def test_an_upgrade_that_is_interrupted_changes_nothing_and_is_done_again(tmp_path, monkeypatch, caplog):
    def interrupt(*_):
        raise KeyboardInterrupt

    memory = open_memory(tmp_path / "data", "plain")
    restore(memory.settings, Path(__file__).with_name("format_1_plain.zip"))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("alembic.op.create_index", interrupt)
        memory.facts(user_id="ana")
    assert "Upgrading the data from format 1" in caplog.text and "is upgraded" not in caplog.text

    with memory:
        assert len(memory.facts(user_id="ana")) == 3
    assert "is upgraded" in caplog.text
