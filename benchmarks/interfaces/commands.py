"""The `factkeep` command: its verbs, and what `mcp` and `serve` offer."""

import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import httpx
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters, types
from playwright.sync_api import sync_playwright

from benchmarks.interfaces.data import NOTE, USER, Data, Interface

_FACTKEEP = (sys.executable, "-m", "factkeep.cli")
_AS = f"--user={USER}"

# Most of a verb's time is its start, so `update`, `history`, `status` and `ingest` would only repeat their neighbours.
_VERBS = {
    "search": lambda d: ("search", d.talk.question(), _AS),
    "context": lambda d: ("context", d.talk.question(), _AS),
    "facts": lambda d: ("facts", _AS),
    "entities": lambda d: ("entities", _AS),
    "review list": lambda d: ("review", _AS),
    "export": lambda d: ("export", d.path(".jsonl"), _AS),
    "backup": lambda d: ("backup", d.path(".zip")),
    "doctor": lambda d: ("doctor", _AS),
    "remember": lambda d: ("remember", d.talk.statement(), _AS),
    "forget": lambda d: ("forget", d.fact(), _AS),
    "consolidate": lambda d: ("consolidate", _AS),
    "migrate": lambda d: ("migrate",),
    "import": lambda d: ("import", d.claude_export(), _AS),
    "erase": lambda d: ("erase", "--yes", _AS),
}
_TOOLS = {
    "search": lambda d: ("recall_storage_search", {"query": d.talk.question()}),
    "context": lambda d: ("recall_context", {"message": d.talk.question()}),
    "remember": lambda d: ("remember_fact", {"text": d.talk.statement()}),
    "update": lambda d: ("correct_fact", {"id": d.fact(), "text": d.talk.statement()}),
    "block write": lambda d: ("core_memory_append", {"label": "human", "content": d.talk.statement()}),
    "archive insert": lambda d: ("archival_memory_insert", {"content": d.talk.paragraph()}),
    "archive search": lambda d: ("archival_memory_search", {"query": d.talk.question()}),
    "note read": lambda d: ("read_note", {"path": NOTE}),
    "note write": lambda d: ("write_note", {"path": d.note(), "text": d.talk.paragraph()}),
    "note search": lambda d: ("search_resource", {"query": d.talk.question()}),
    "forget": lambda d: ("forget_fact", {"id": d.fact()}),
}
_ROUTES = {
    "search": lambda d: ("POST", "search", {"query": d.talk.question()}),
    "context": lambda d: ("POST", "context", {"query": d.talk.question()}),
    "profile": lambda d: ("GET", "profile"),
    "facts": lambda d: ("GET", "facts"),
    "browse": lambda d: ("GET", "browse/items"),
    "threads": lambda d: ("GET", "browse/threads?limit=10"),
    "replies": lambda d: ("GET", "replies"),
    "explain": lambda d: ("GET", f"replies/{d.reply}"),
    "history": lambda d: ("GET", f"facts/{d.fact()}/history"),
    "status": lambda d: ("GET", "status"),
    "audit": lambda d: ("GET", "audit?limit=25"),
    "entities": lambda d: ("GET", "entities"),
    "entity": lambda d: ("GET", f"entities/{d.entity}"),
    "entity graph": lambda d: ("GET", "graph"),
    "review list": lambda d: ("GET", "review"),
    "review approve": lambda d: ("POST", f"review/{d.pending_reviews()}/approve"),
    "export": lambda d: ("GET", "export"),
    "remember": lambda d: ("POST", "facts", {"text": d.talk.statement()}),
    "update": lambda d: ("PATCH", f"facts/{d.fact()}", {"text": d.talk.statement()}),
    "block write": lambda d: ("PUT", "blocks/human", {"text": d.talk.statement()}),
    "note list": lambda d: ("GET", "notes"),
    "note write": lambda d: ("PUT", f"notes/{d.note()}", {"text": d.talk.paragraph()}),
    "add": lambda d: ("POST", "messages", {"messages": d.talk.exchanges(1), "thread_id": d.thread()}),
    "forget": lambda d: ("DELETE", f"memories/{d.fact()}"),
    "erase": lambda d: ("POST", "erase"),
}
_PAGES = {
    "search": lambda d: ("memories", {"q": d.talk.question()}),
    "facts": lambda d: ("memories", {}),
    "history": lambda d: ("memory", {"id": d.fact()}),
    "entity graph": lambda d: ("graph", {}),
    "entity": lambda d: ("graph", {"around": d.entity}),
    "review list": lambda d: ("review", {}),
    "note list": lambda d: ("notes", {}),
    "replies": lambda d: ("replies", {}),
    "audit": lambda d: ("activity", {}),
}
# Resolves when the view has replaced the last one and has been drawn.
_SHOW = """([view, parameters]) => new Promise((resolve) => {
    const main = document.querySelector("main");
    const drawn = () => requestAnimationFrame(() => resolve(main.querySelector(".error")?.textContent));
    new MutationObserver((_, observer) => (observer.disconnect(), drawn())).observe(main, { childList: true });
    history.replaceState(null, "", `#/${view}?${new URLSearchParams(parameters)}`);
    dispatchEvent(new Event("hashchange"));
})"""


@contextmanager
def _cli(data: Data) -> Iterator[Callable[..., object]]:
    def run(*arguments: str) -> None:
        done = subprocess.run([*_FACTKEEP, *arguments], cwd=data.folder, env=data.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    yield run


@contextmanager
def _mcp(data: Data) -> Iterator[Callable[..., object]]:
    def call(name: str, arguments: dict[str, str]) -> None:
        result = portal.call(client.call_tool, name, arguments)
        assert not result.is_error, result.content

    async def agree(*_: object) -> types.ElicitResult:
        return types.ElicitResult(action="accept")

    program, *arguments = _FACTKEEP
    server = StdioServerParameters(command=program, args=[*arguments, "mcp", _AS], cwd=data.folder, env=data.env)
    client = Client(server, elicitation_callback=agree)
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(client):
        call(*_TOOLS["search"](data))
        yield call


@contextmanager
def _serving(data: Data) -> Iterator[tuple[httpx.Client, str]]:
    """A client of the API, and the inspector's link."""
    command = [*_FACTKEEP, "serve", "--port=0", _AS]
    with subprocess.Popen(command, cwd=data.folder, env=data.env, stdout=subprocess.PIPE, text=True) as server:
        try:
            link = re.search(r"(http\S+)#key=(\S+)", server.stdout.readline())
            headers = {"Authorization": f"Bearer {link[2]}"}
            with httpx.Client(base_url=f"{link[1]}api", headers=headers, timeout=120, trust_env=False) as client:
                client.post("search", json={"query": data.talk.question()}).raise_for_status()
                yield client, link[0]
        finally:
            server.terminate()


@contextmanager
def _http(data: Data) -> Iterator[Callable[..., object]]:
    with _serving(data) as (client, _):
        yield lambda method, path, body=None: client.request(method, path, json=body).raise_for_status()


@contextmanager
def _inspector(data: Data) -> Iterator[Callable[..., object]]:
    def show(*view: Any) -> None:
        error = page.evaluate(_SHOW, view)
        assert not error, error

    with _serving(data) as (_, link), sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(link)
        page.wait_for_selector("h1")
        yield show


INTERFACES = {
    "cli": Interface(_cli, _VERBS, calls=1),
    "mcp": Interface(_mcp, _TOOLS),
    "http": Interface(_http, _ROUTES),
    "inspector": Interface(_inspector, _PAGES, calls=3),
}
