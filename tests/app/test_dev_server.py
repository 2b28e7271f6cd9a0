import json
import subprocess
import sys
import threading
from contextlib import ExitStack

import pytest
from langchain_core.messages import AIMessage
from langgraph_sdk import get_sync_client

from factkeep import Memory
from factkeep.graph import build_graph
from factkeep.testing import ScriptedChatModel
from tests.app.server import copy_app, dev_server
from tests.providers import Call, Data, Provider, messages_of

FERRETS = {"action": "add", "text": "Keeps ferrets", "quotes": [{"message": 1, "text": "I keep ferrets"}]}


def text_of(message):
    return AIMessage(message["content"]).text


class App:
    """The shipped app, with one scripted model as its agent and its extractor."""

    def __init__(self, folder, provider):
        self.folder, self.provider = folder, provider
        self.extracted = threading.Event()
        self.waiting, self.overtaken = threading.Event(), threading.Event()
        self.running = ExitStack()
        provider.script(self._answer)

    def restart(self):
        self.running.close()
        env = self.provider.env | {"FACTKEEP_MODEL": "openai:gpt-6-luna", "FACTKEEP_POLICY": "every_turn"}
        self.client = get_sync_client(url=self.running.enter_context(dev_server(self.folder, env)), api_key=None)

    def prompt_for(self, text, thread_id=None, **options):
        """What the model was given for `text`."""
        thread_id = thread_id or self.client.threads.create()["thread_id"]
        self.client.runs.wait(thread_id, "agent", input={"messages": text}, **options)
        return self.prompt

    def _answer(self, request):
        last = str(messages_of(request)[-1].get("content", ""))
        if "helpful assistant" not in messages_of(request)[0]["content"]:
            if "I keep ferrets" not in last:
                return Data({"facts": []})
            self.extracted.set()
            return Data({"facts": [FERRETS]})
        self.prompt = last
        # Held back, so that the extractor runs while the client's stream is open.
        if last.endswith("I keep ferrets"):
            self.extracted.wait(60)
        if last.endswith("Wait for it"):
            self.waiting.set()
            self.overtaken.wait(60)
        if last.endswith("Never mind"):
            self.overtaken.set()
        return "Good to know."


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    with Provider() as provider:
        app = App(copy_app(tmp_path_factory.mktemp("app")), provider)
        with app.running:
            app.restart()
            yield app


def test_a_reply_streams_alone_and_its_fact_survives_a_restart(app):
    thread_id = app.client.threads.create()["thread_id"]

    parts = app.client.runs.stream(
        thread_id, "agent", input={"messages": "I keep ferrets"}, stream_mode="messages-tuple"
    )

    chunks = [part.data[0] for part in parts if part.event == "messages"]
    assert list(filter(None, map(text_of, chunks))) == ["Good", " to", " know."]
    assert app.extracted.is_set()
    assert "Keeps ferrets" not in str(chunks)
    assert "ferrets" in app.prompt_for("What animals do I keep?")

    app.restart()

    assert "Keeps ferrets" in app.prompt_for("Suggest a toy for a ferret")
    assert len(app.client.threads.get_state(thread_id)["values"]["messages"]) == 2
    items = app.client.store.search_items(["memories", "local"])["items"]
    assert [item["value"] for item in items] == [{"text": "Keeps ferrets"}]


def test_studio_offers_a_user_id_and_a_typed_one_is_that_user(app):
    [assistant] = app.client.assistants.search()
    schemas = app.client.assistants.get_schemas(assistant["assistant_id"])
    studio = {"headers": {"x-auth-scheme": "langsmith"}}

    app.prompt_for("My boat is called Tern", context={"user_id": "ana"}, **studio)

    assert "user_id" in schemas["context_schema"]["properties"]
    assert list(app.client.assistants.get_subgraphs(assistant["assistant_id"])) == ["agent"]
    assert "Tern" in app.prompt_for("What is my boat called?", config={"configurable": {"user_id": "ana"}})
    assert "Tern" not in app.prompt_for("What is my boat called?", context={"user_id": ""}, **studio)


def test_an_edit_in_studio_forks_the_thread_and_leaves_the_old_branch_out_of_the_prompt(app):
    thread_id, as_eve = app.client.threads.create()["thread_id"], {"context": {"user_id": "eve"}}
    app.prompt_for("Hello", thread_id, **as_eve)
    before = app.client.threads.get_state(thread_id)["checkpoint"]
    app.prompt_for("My dog is named Rex", thread_id, **as_eve)

    assert "Rex" not in app.prompt_for("My dog is named Fido", thread_id, checkpoint=before, **as_eve)


def test_a_run_that_is_rolled_back_leaves_the_thread_and_the_server_goes_on(app):
    thread_id, as_eve = app.client.threads.create()["thread_id"], {"context": {"user_id": "eve"}}
    app.client.runs.create(thread_id, "agent", input={"messages": "Wait for it"}, **as_eve)
    assert app.waiting.wait(60)

    app.prompt_for("Never mind", thread_id, multitask_strategy="rollback", **as_eve)

    messages = app.client.threads.get_state(thread_id)["values"]["messages"]
    assert [message["content"] for message in messages if message["type"] == "human"] == ["Never mind"]


def test_the_memory_view_lists_edits_and_deletes_facts(app):
    store, namespace, as_bo = app.client.store, ["memories", "bo@example%2Ecom"], {"user_id": "bo@example.com"}

    store.put_item(namespace, "job", {"text": "Works as a ferry captain"})

    assert namespace in store.list_namespaces()["namespaces"]
    assert store.get_item(namespace, "job")["value"] == {"text": "Works as a ferry captain"}
    assert [item["key"] for item in store.search_items(namespace, query="captain of a ship")["items"]] == ["job"]
    assert "ferry" in app.prompt_for("Am I a captain at work?", context=as_bo)

    store.delete_item(namespace, "job")

    assert "ferry" not in app.prompt_for("Am I a captain at work?", context=as_bo)


def test_the_server_another_process_and_the_cli_share_one_data_folder(app):
    def cli(*arguments):
        command = [sys.executable, "-m", "factkeep.cli", *arguments, "--user", "cy"]
        return subprocess.run(command, cwd=app.folder, check=True, capture_output=True, text=True).stdout

    thread_id = app.client.threads.create()["thread_id"]
    app.prompt_for("My favourite colour is teal", thread_id, context={"user_id": "cy"})
    with Memory(app.folder / ".factkeep") as memory:
        graph = build_graph(ScriptedChatModel(), memory=memory)
        config = {"configurable": {"thread_id": thread_id, "user_id": "cy"}}
        assert len(graph.invoke({"messages": "My favourite fruit is quince"}, config)["messages"]) == 4
        cli("remember", "Favourite bird is the wren")

        question = "What are my favourite colour, fruit and bird?"
        views = [memory.context(question, user_id="cy").text, cli("search", question, "--json")]
        views.append(app.prompt_for(question, context={"user_id": "cy"}))

    assert [[word in view for word in ("teal", "quince", "wren")] for view in views] == [[True] * 3] * 3
    assert len(app.client.threads.get_state(thread_id)["values"]["messages"]) == 4


AUTH = """
from langgraph_sdk import Auth

auth = Auth()

@auth.authenticate
async def authenticate(authorization):
    return {"identity": authorization}
"""
TOOL = """
from langchain.tools import ToolRuntime
from langgraph.types import interrupt

def look(runtime: ToolRuntime) -> str:
    "Lists the store."
    return f"{interrupt('May I?')} {runtime.store.list_namespaces()}"

tools = [look]
"""


def test_with_logins_the_identity_is_the_user_through_a_pause_and_a_resume(tmp_path):
    folder = copy_app(tmp_path / "app")
    (folder / "auth.py").write_text(AUTH)
    (folder / "nodes/agent.py").write_text((folder / "nodes/agent.py").read_text() + TOOL)
    config = json.loads((folder / "langgraph.json").read_text()) | {"auth": {"path": "./auth.py:auth"}}
    (folder / "langgraph.json").write_text(json.dumps(config))
    settings = {"FACTKEEP_MODEL": "openai:gpt-6-luna", "FACTKEEP_EXTRACTOR": "verbatim"}

    with Provider() as provider, dev_server(folder, provider.env | settings) as url:
        provider.script(Call("look"), "Done.")
        ana, ben = (get_sync_client(url=url, api_key=None, headers={"authorization": name}) for name in ("ana", "ben"))
        thread_id = ana.threads.create()["thread_id"]
        paused = ana.runs.wait(thread_id, "agent", input={"messages": "Private"}, context={"user_id": "ben"})
        assert paused["__interrupt__"][0]["value"] == "May I?"
        assert ana.threads.get_state(thread_id)["values"]["messages"][-1]["tool_calls"]

        refused = list(ben.runs.stream(thread_id, "agent", input={"messages": "Hi"}, context={"user_id": "ana"}))
        state = ana.runs.wait(thread_id, "agent", command={"resume": "yes"})

    assert [part.event for part in refused] == ["metadata", "error"]
    assert list(map(text_of, state["messages"])) == [
        "Private",
        "",
        "yes [('memories', 'ana')]",
        "Done.",
    ]
