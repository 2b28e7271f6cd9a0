"""A real `langgraph dev` with two logins."""

import json
from uuid import uuid4

import httpx
import pytest
from langgraph_sdk import get_sync_client

from factkeep import Memory, build_graph
from factkeep.testing import ScriptedChatModel
from tests.app.server import copy_app, dev_server
from tests.providers import Provider

AUTH = """
from factkeep.graph.auth import build_auth
from stores.memory import memory

async def authenticate(authorization):
    return {"identity": authorization}

auth = build_auth(memory, authenticate)
"""


def test_one_login_reaches_nothing_of_anothers(tmp_path):
    folder = copy_app(tmp_path / "app")
    (folder / "auth.py").write_text(AUTH)
    config = json.loads((folder / "langgraph.json").read_text()) | {"auth": {"path": "./auth.py:auth"}}
    (folder / "langgraph.json").write_text(json.dumps(config))
    from_a_notebook = str(uuid4())
    with Memory(folder / ".factkeep") as memory:
        build_graph(ScriptedChatModel(), memory=memory).invoke(
            {"messages": "My boat is called Tern."}, {"configurable": {"thread_id": from_a_notebook, "user_id": "ana"}}
        )
    settings = {"FACTKEEP_MODEL": "openai:gpt-6-luna", "FACTKEEP_EXTRACTOR": "verbatim"}

    with Provider() as provider, dev_server(folder, provider.env | settings) as url:
        provider.script("Noted.")
        ana, ben = (get_sync_client(url=url, api_key=None, headers={"authorization": name}) for name in ("ana", "ben"))
        thread, hers = ana.threads.create()["thread_id"], ["memories", "ana"]
        ana.runs.wait(thread, "agent", input={"messages": "What is my boat called?"})
        assert "Tern" in json.dumps(provider.requests[-1])
        ana.store.put_item([*hers, "files"], "log", {"content": "Tern's log"})
        [run], [assistant] = ana.runs.list(thread), ben.assistants.search()

        for attempt in (
            lambda: ben.threads.get(thread),
            lambda: ben.threads.get_state(thread),
            lambda: ben.threads.update(thread, metadata={"owner": "ben"}),
            lambda: ben.threads.update_state(thread, {"messages": "Hi"}),
            lambda: ben.threads.copy(thread),
            lambda: ben.threads.delete(thread),
            lambda: ben.threads.create(thread_id=from_a_notebook),
            lambda: ben.runs.get(thread, run["run_id"]),
            lambda: ben.runs.wait(thread, "agent", input={"messages": "Hi"}),
            lambda: ben.runs.wait(from_a_notebook, "agent", input={"messages": "Hi"}, if_not_exists="create"),
            lambda: ben.store.get_item([*hers, "files"], "log"),
            lambda: ben.store.search_items(hers),
            lambda: ben.store.put_item(hers, "job", {"text": "Is a pirate"}),
            lambda: ben.store.delete_item([*hers, "files"], "log"),
            lambda: ben.store.list_namespaces(prefix=["*", "ana"]),
            lambda: ben.assistants.update(assistant["assistant_id"], context={"user_id": "ana"}),
        ):
            with pytest.raises(httpx.HTTPStatusError) as refusal:
                attempt()
            assert refusal.value.response.status_code in (403, 404, 409)

        planted = ben.threads.create(metadata={"owner": "ana"})["thread_id"]
        ben.runs.wait(planted, "agent", input={"messages": "What is my boat called?"}, context={"user_id": "ana"})
        seen = [ben.threads.search(), ben.store.search_items([]), ben.store.list_namespaces(), provider.requests[-1]]
        assert "Tern" not in json.dumps(seen) and thread not in json.dumps(seen) and hers not in seen[2]["namespaces"]
        assert [found["thread_id"] for found in ana.threads.search()] == [thread]
        assert len(ana.threads.get_state(thread)["values"]["messages"]) == 2
        assert "Tern" in json.dumps(ana.store.search_items([]))
