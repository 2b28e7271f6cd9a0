import asyncio
import json
import secrets
import subprocess
import tomllib
from pathlib import Path

import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from starlette.applications import Starlette
from starlette.routing import Route
from typer.testing import CliRunner

from factkeep.cli import app
from factkeep.mcp import build_server, http_app
from factkeep.testing import HashEmbeddings
from factkeep.tools import memory_tools
from factkeep.tools.vault import vault_tools


@pytest.fixture
def quick(make_memory):
    return make_memory(embeddings=HashEmbeddings(), workers=0)


@pytest.fixture
def project():
    """Settings that a server started in another folder has to find."""
    key = secrets.token_urlsafe(32)
    Path(".env").write_text(f"FACTKEEP_DATA_DIR=data\nFACTKEEP_ENCRYPTION_KEY={key}\n")


async def answer(client, tool, *, fails=False, **arguments):
    result = await client.call_tool(tool, arguments)
    assert bool(result.is_error) == fails, result.content
    return result.content[0].text


def set_up(client, *options):
    result = CliRunner().invoke(app, ["mcp", "--user", "ana", "--config", client, *options], catch_exceptions=False)
    return result.stdout


async def test_a_client_gets_the_agents_own_tool_definitions(quick):
    async with Client(build_server(quick, user_id="ana")) as client:
        offered = {tool.name: tool for tool in (await client.list_tools()).tools}
    for tool in (*memory_tools(quick), *vault_tools(quick)):
        assert (offered[tool.name].description, offered[tool.name].input_schema) == (tool.description, tool.args_schema)
    assert offered["forget_fact"].annotations.destructive_hint
    assert offered["recall_storage_search"].annotations.read_only_hint


async def test_a_client_remembers_recalls_corrects_and_forgets_for_its_user_alone(quick):
    theirs = quick.remember("My dentist is Dr Banks", user_id="ben")
    async with Client(build_server(quick, user_id="ana")) as client:
        await answer(client, "remember_fact", text="My dentist is Dr Okoro", user_id="ben")
        await answer(client, "remember_fact", text="I am allergic to walnuts")
        await answer(client, "core_memory_append", label="human", content="Prefers short answers.")
        dentist, _ = quick.facts(user_id="ana")
        found = await answer(client, "recall_storage_search", query="dentist")
        assert dentist.id in found
        assert "Banks" not in found
        context = await answer(client, "recall_context", message="Suggest a snack")
        assert "walnuts" in context
        assert "Prefers short answers." in context
        await answer(client, "correct_fact", id=dentist.id, text="My dentist is Dr Lindqvist")
        assert "Lindqvist" in quick.fact(dentist.id, user_id="ana").text
        await answer(client, "forget_fact", id=dentist.id)
        await answer(client, "forget_fact", id=theirs.id, fails=True)
    assert [fact.text for fact in quick.facts(user_id="ana")] == ["I am allergic to walnuts"]
    assert quick.facts(user_id="ben") == [theirs]


async def test_bad_input_gets_a_readable_tool_error_and_good_searches_go_on_working(quick):
    async with Client(build_server(quick, user_id="ana")) as client:
        await answer(client, "remember_fact", text="Noor cycles to work")
        assert "text" in await answer(client, "remember_fact", text=" ", fails=True)
        assert "query: Field required" in await answer(client, "recall_storage_search", fails=True)
        assert "page" in await answer(client, "recall_storage_search", query="Noor", page="last", fails=True)
        assert "There are: recall_context" in await answer(client, "create_entities", fails=True)
        assert "Noor cycles to work" in await answer(client, "recall_storage_search", query="Noor")


async def test_a_read_only_server_cannot_be_made_to_write(quick):
    async with Client(build_server(quick, user_id="ana", read_only=True)) as client:
        assert all(tool.annotations.read_only_hint for tool in (await client.list_tools()).tools)
        await answer(client, "remember_fact", text="I row", fails=True)
    assert quick.facts(user_id="ana") == []


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_over_http_each_request_is_its_own_users(quick, mode):
    keys = {"Bearer a": "ana", "Bearer b": "ben"}
    site = Starlette(
        routes=[Route("/mcp", http_app(quick, lambda request: keys.get(request.headers["authorization"])))]
    )

    def web(key):
        return httpx2.AsyncClient(transport=httpx2.ASGITransport(site), headers={"Authorization": key})

    async def remember(key, text):
        async with (
            web(key) as http,
            Client(streamable_http_client("http://localhost/mcp", http_client=http), mode=mode) as client,
        ):
            await answer(client, "remember_fact", text=text)

    await asyncio.gather(remember("Bearer a", "I row"), remember("Bearer b", "I ski"))
    assert [[fact.text for fact in quick.facts(user_id=user)] for user in keys.values()] == [["I row"], ["I ski"]]
    async with web("Bearer c") as http:
        assert (await http.post("http://localhost/mcp", json={})).status_code == 401


def test_every_clients_set_up_names_the_same_command():
    servers = [
        json.loads(set_up(client))["mcpServers"]["factkeep"] for client in ("claude-desktop", "claude-code", "cursor")
    ]
    servers.append(json.loads(set_up("vscode"))["servers"]["factkeep"])
    servers.append(tomllib.loads(set_up("codex"))["mcp_servers"]["factkeep"])
    assert len({(server["command"], *server["args"]) for server in servers}) == 1


async def test_calls_sent_at_once_survive_a_restart_beside_a_running_app(make_memory, project):
    running_app = make_memory()
    running_app.remember("I keep ferrets", user_id="ana")
    running_app.flush()
    server = json.loads(set_up("claude-desktop"))["mcpServers"]["factkeep"]
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    calls = [{"name": "remember_fact", "arguments": {"text": f"Locker {n} holds kite {n}"}} for n in range(25)]
    sent = [
        {"id": "hello", "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        *({"id": n, "method": "tools/call", "params": call} for n, call in enumerate(calls)),
    ]
    lines = "".join(json.dumps({"jsonrpc": "2.0", **message}) + "\n" for message in sent)
    # Standard input closes at once, as when a client quits.
    command = [server["command"], *server["args"]]
    done = await asyncio.to_thread(subprocess.run, command, input=lines, text=True, capture_output=True, cwd="/")
    assert done.returncode == 0, done.stderr
    assert all(json.loads(line)["jsonrpc"] for line in done.stdout.splitlines())
    assert len(running_app.facts(user_id="ana")) == 26
    assert running_app.search("kite 17", user_id="ana")[0].text == "Locker 17 holds kite 17"

    async with Client(StdioServerParameters(command=server["command"], args=server["args"], cwd="/")) as client:
        assert "Locker 24 holds kite 24" in await answer(client, "recall_storage_search", query="kite 24")
        running_app.remember("My parrot is called Quill", user_id="ana")
        assert "Quill" in await answer(client, "recall_storage_search", query="parrot")
