"""Replays users' chats with agents through the graph, and scores what is then remembered and recalled.

    python -m benchmarks.agent_use [--users tuning|fresh] [--no-model | --mem0] [--crowded DATA] [-v]

Each user has `chats`, with a capable model's recorded `reply` to the extraction prompt and any `second_reply` to the
same prompt without outside text. The tuning users also have a `mem0_reply`, to mem0ai's prompt. What is `true` and
`no_longer_true` at the end, and what `later` messages `need`, are patterns. All of it is model-written.
"""

import argparse
import gzip
import json
import lzma
import re
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from itertools import zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from time_machine import travel

from factkeep import Memory, build_graph
from factkeep.testing import ScriptedChatModel

Record = dict[str, Any]
Answer = Callable[[Record, int, Sequence[BaseMessage]], str]
"""Given a chat, how many extraction calls it has had, and a prompt, gives the model's reply."""

KNOWN_FACT = re.compile(r'^(F\d+) \(.*?\) (".*")$', re.MULTILINE)
_CROWD = 150


def load_users(name: str) -> list[Record]:
    path = Path(__file__).with_name("agent_users") / f"{name}.json.gz"
    return json.loads(gzip.decompress(path.read_bytes()))


def recorded(chat: Record, calls: int, prompt: Sequence[BaseMessage]) -> str:
    """The recorded reply, with its targets under this prompt's handles. A fact that is not shown cannot be changed."""
    handles = {json.loads(text): handle for handle, text in KNOWN_FACT.findall(prompt[-1].text)}
    facts = []
    for fact in map(dict, chat.get("second_reply" if calls else "reply", chat["reply"])["facts"]):
        if (target := fact.pop("target_text", None)) in handles:
            fact["target"] = handles[target]
        elif target and fact["action"] in ("retire", "forget"):
            continue
        elif target:
            fact |= {"action": "add", "target": None}
        facts.append(fact)
    return json.dumps({"facts": facts}, ensure_ascii=False)


def play(memory: Memory, messages: Sequence[Record], ids: Record) -> None:
    """Runs a chat through the graph, with a real tool call for each of its tool results."""
    replies: list[str | AIMessage] = []
    results: list[str] = []

    def look_up() -> str:
        """Runs a tool."""
        return results.pop(0)

    graph = build_graph(ScriptedChatModel(lambda _: replies.pop(0)), [look_up], memory=memory)
    starts = [number for number, message in enumerate(messages) if message["role"] == "user"]
    for start, end in zip(starts, [*starts[1:], len(messages)], strict=True):
        text = ""
        for number, message in enumerate(messages[start + 1 : end], start):
            if message["role"] == "tool":
                replies.append(AIMessage(text, tool_calls=[{"name": "look_up", "args": {}, "id": f"call-{number}"}]))
                results.append(message["content"])
            text = message["content"] if message["role"] == "assistant" else ""
        replies.append(text or "OK.")
        said = HumanMessage(messages[start]["content"], name=messages[start].get("name"))
        graph.invoke({"messages": [said]}, {"configurable": ids})


def told(memory: Memory, message: str, ids: Record) -> str:
    """All that memory adds to the prompt for a message in a new, private thread."""
    model = ScriptedChatModel("OK.")
    build_graph(model, memory=memory).invoke({"messages": message}, {"configurable": {**ids, "memory_private": True}})
    return "\n".join(part.text for part in model.prompts[-1]).removesuffix(message)


def score(user: Record, facts: Sequence[str], prompts: Sequence[str], report: Callable[..., object]) -> Counter[str]:
    """A later message is complete if it gets all that it needs, and right if nothing stale comes uncorrected."""
    missing = [true["fact"] for true in user["true"] if not _has(true["re"], facts)]
    old = [fact["fact"] for fact in _stale(user, facts)]
    report(user["key"], "missing:", missing, "stale:", old)
    true, ended = len(user["true"]), len(user["no_longer_true"])
    counts = Counter(true=true, held=true - len(missing), ended=ended, stale=len(old))
    for later, text in zip(user["later"], prompts, strict=True):
        current = (line for line in text.splitlines() if not re.search("no longer true|Today is", line))
        lines = [re.sub(r"^\W*\d{4}-\d\d-\d\d(?: [A-Z][a-z]{2}\b)?", "", line) for line in current]
        lacks = [need for need in later["need"] if not _has(need, lines)]
        misleads = [fact["fact"] for fact in _stale(user, lines) if not _has(fact["correction"], lines)]
        counts.update(later=1, complete=not lacks, right=not lacks and not misleads, tokens=len(text) // 4)
        if lacks or misleads:
            report("   ", later["message"], "lacks:", lacks, "misleads:", misleads)
    return counts


def replay(
    users: Sequence[Record],
    answer: Answer | None = recorded,
    tastes: Sequence[str] = (),
    report: Callable[..., object] = lambda *_: None,
) -> Counter[str]:
    """With no `answer` there is no model. Each user is first given some of `tastes`, to crowd their memory."""
    counts: Counter[str] = Counter()
    chat: Record = {}
    model = ScriptedChatModel(lambda prompt: answer(chat, len(model.prompts) - 1, prompt) if answer else "")
    with (
        TemporaryDirectory() as folder,
        Memory(folder, model=model if answer else None, policy="on_request", workers=0) as memory,
    ):
        for user in users:
            scope = {key: user[key] for key in ("user_id", "project_id") if user[key]}
            for day, taste in enumerate(_unrelated(user, tastes)):
                memory.remember(
                    taste, at=datetime(2025, 1, 1, tzinfo=UTC) + timedelta(days=day), user_id=user["user_id"]
                )
            for number, chat in enumerate(user["chats"]):
                with travel(at := datetime.fromisoformat(chat["at"])):
                    play(memory, chat["messages"], {**scope, "thread_id": f"{user['key']}-{number}"})
                    model.prompts.clear()
                    memory.flush(user_id=user["user_id"])
            with travel(at + timedelta(days=7)):
                names = {m.get("name") for one in user["chats"] for m in one["messages"] if m["role"] == "user"}
                facts = [f"{f.author} {f.text}" if len(names) > 1 else f.text for f in memory.facts(**scope)]
                threads = ({**scope, "thread_id": f"{user['key']}-later-{n}"} for n in range(len(user["later"])))
                prompts = [told(memory, one["message"], ids) for one, ids in zip(user["later"], threads, strict=True)]
                counts["waiting"] += len(memory.review.pending(user_id=user["user_id"]))
            counts.update(score(user, facts, prompts, report))
        counts.update(calls=memory.status().calls, chats=sum(len(user["chats"]) for user in users))
    return counts


def replay_mem0(users: Sequence[Record], tastes: Sequence[str], report: Callable[..., object]) -> Counter[str]:
    """mem0ai is given each chat whole. A later message gets the results of its default search, which are 20."""
    from benchmarks.systems import Site, open_mem0

    counts: Counter[str] = Counter()
    chat: Record = {}
    model = ScriptedChatModel(lambda _: json.dumps(chat["mem0_reply"]))
    with TemporaryDirectory() as folder, open_mem0(Site("chroma", Path(folder), None), model=model) as system:
        for user in users:
            memory, scope = system.memory, {"user_id": user["user_id"]}
            for taste in _unrelated(user, tastes):
                memory.add(taste, infer=False, **scope)
            for chat in user["chats"]:
                memory.add(chat["messages"], **scope)
            facts = [one["memory"] for one in memory.get_all(filters=scope, top_k=1000)["results"]]
            found = (memory.search(later["message"], filters=scope)["results"] for later in user["later"])
            counts.update(score(user, facts, ["\n".join(hit["memory"] for hit in hits) for hits in found], report))
    counts.update(calls=len(model.prompts), chats=sum(len(user["chats"]) for user in users))
    return counts


def _has(pattern: str, lines: Sequence[str]) -> bool:
    return any(re.search(pattern, line, re.IGNORECASE) for line in lines)


def _stale(user: Record, lines: Sequence[str]) -> list[Record]:
    ended = user["no_longer_true"]
    return [old for old in ended if any(_has(old["re"], [one]) and not _has(old["unless"], [one]) for one in lines)]


def _unrelated(user: Record, tastes: Sequence[str]) -> list[str]:
    """Tastes that neither answer one of the user's later messages nor count as one of their facts."""
    patterns = ["allerg", *(fact["re"] for fact in user["true"] + user["no_longer_true"])]
    patterns += (need for later in user["later"] for need in later["need"])
    return [taste for taste in tastes if not any(_has(pattern, [taste]) for pattern in patterns)][:_CROWD]


def _tastes(data: Path) -> list[str]:
    """PrefEval's tastes, one topic after another in turn."""
    topics = json.loads(lzma.decompress((data / "prefeval.json.xz").read_bytes()))
    return list(dict.fromkeys(item["preference"] for row in zip_longest(*topics.values()) for item in row if item))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", choices=["tuning", "fresh"], default="tuning")
    parser.add_argument("--no-model", action="store_true")
    parser.add_argument("--mem0", action="store_true", help="score mem0ai instead, on the tuning users")
    parser.add_argument("--crowded", type=Path, metavar="DATA", help=f"give each user {_CROWD} of PrefEval's tastes")
    parser.add_argument("-v", "--verbose", action="store_true")
    options = parser.parse_args()
    tastes = _tastes(options.crowded) if options.crowded else ()
    report = print if options.verbose else lambda *_: None
    if options.mem0:
        counts = replay_mem0(load_users("tuning"), tastes, report)
    else:
        counts = replay(load_users(options.users), None if options.no_model else recorded, tastes, report)
    print(
        "facts held {held}/{true}, stale {stale}/{ended}, in review {waiting}, {calls} calls for {chats} chats; "
        "later messages complete {complete}/{later}, right {right}/{later}, {mean} tokens".format_map(
            Counter(counts, mean=counts["tokens"] // counts["later"])
        )
    )


if __name__ == "__main__":
    main()
