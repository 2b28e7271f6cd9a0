from langgraph_sdk import get_sync_client

from factkeep import Memory
from tests.app.server import copy_app, dev_server
from tests.providers import Call, Provider, messages_of


def test_the_app_has_the_memory_tools_and_pages_a_long_thread(tmp_path):
    settings = {"FACTKEEP_MODEL": "openai:gpt-6-luna", "FACTKEEP_EXTRACTOR": "verbatim"}
    with Provider() as provider:
        provider.script(Call("core_memory_append", {"label": "human", "content": "Keeps ferrets"}), "OK.")
        with dev_server(copy_app(tmp_path), provider.env | settings | {"FACTKEEP_CONTEXT_WINDOW": "4000"}) as url:
            client = get_sync_client(url=url)
            thread = client.threads.create()["thread_id"]
            for turn in range(5):
                said = f"Turn {turn}. I keep ferrets. " + "They sleep all day. " * 70
                state = client.runs.wait(thread, "agent", input={"messages": [{"role": "user", "content": said}]})
            history = client.threads.get_history(thread, limit=100)
    assert all(part in messages_of(provider.requests[-1])[0]["content"] for part in ("Keeps ferrets", "<summary>"))
    assert {snapshot["checkpoint"]["checkpoint_ns"] for snapshot in history} == {""}
    with Memory(tmp_path / ".factkeep") as memory:
        assert len(state["messages"]) < len(memory.threads.transcript(thread, user_id="local")) == 12
