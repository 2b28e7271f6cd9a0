"""An import accounts for every file and record: imported, or skipped with the reason."""

import io
import json
import random
import zipfile
from pathlib import Path

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState, StateGraph
from typer.testing import CliRunner

from factkeep import InvalidInputError, NotAllowedError
from factkeep.cli import app
from factkeep.interchange import import_from
from tests.interchange.samples import (
    chatgpt,
    claude,
    entity,
    facts,
    letta,
    node,
    records,
    row,
    said,
    saved,
    skipped,
    turn,
)

MEMORIES = {
    "account_uuid": "7f3a",
    "conversations_memory": "The user is a potter.",
    "memory_files": [{"path": "/kiln.md", "content": "Fires at cone 6.", "updated_at": "2026-03-01T10:00:00Z"}],
}


def packed(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content if isinstance(content, str | bytes) else json.dumps(content))
    return data.getvalue()


def counted(report):
    return report.new + report.history + report.known + sum(skipped(report).values())


def places(report):
    return [place for skips in report.skipped.values() for place in skips.examples]


class RandomExport:
    """Each method makes the files of an export with faults in it. `records` counts what was put in them."""

    def __init__(self, seed):
        self.chance = random.Random(seed)
        self.records = 0

    def some(self, least=0):
        return range(self.chance.randint(least, 5))

    def pick(self, *options):
        return self.chance.choice(options)

    def text(self):
        """The text of one record. Some are blank, repeated or unwanted."""
        self.records += 1
        return self.pick("", " ", "I row.", "Don't save that.", *[f"I own boat {self.records}."] * 6)

    def broken(self):
        self.records += 1
        return self.pick(7, {"shape": "unknown"})

    def envelope(self, **lists):
        return lists | {"unheard_of": [{"text": self.text()} for _ in self.some()]}

    def conversations(self, make):
        listed = [make(self.pick("a", "b", "c", "x" * 600)) for _ in self.some(1)]
        listed += [self.broken() for _ in self.some()]
        lines = "\n".join(json.dumps(one) for one in listed)
        return self.pick(lambda: listed, lambda: lines, lambda: self.envelope(conversations=listed))()

    def chatgpt(self):
        def conversation(id):
            mapping = {}
            for number in self.some():
                role, parent = self.pick("user", "user", "assistant", "tool", "system"), self.pick(None, *mapping)
                mapping[f"n{number}"] = node(role, self.text(), parent, self.pick(1_741_082_400, None, "1/2/24"))
            self.records += not mapping
            return {"id": id, "mapping": mapping}

        return {f"conversations-00{number}.json": self.conversations(conversation) for number in range(2)}

    def claude(self):
        def conversation(id):
            senders = ("human", "assistant", "system", None)
            turns = [turn(self.pick(*"abcdefg"), self.pick(*senders), self.text()) for _ in self.some()]
            self.records += not turns
            return claude(id, *turns)

        files = [self.broken() if number == 3 else {"path": "a.md", "content": self.text()} for number in self.some()]
        memories = {"conversations_memory": self.text(), "memory_files": files, "novel": [self.text()]}
        return {"conversations.json": self.conversations(conversation), "memories/7f3a.json": memories}

    def mem0(self):
        ids = [None, None, None, *"01234"]
        rows = [
            row(str(n), self.text(), self.pick("ana", "ana", "bo", None), replaced_by=self.pick(*ids))
            | self.pick({}, {}, {"agent_id": "ferry"}, {"created_at": "1/2/24"})
            for n in range(8)
        ]
        return {"dump.json": self.envelope(results=[row("9", self.text()), *rows, self.broken()])}

    def letta(self):
        def agent(number):
            roles = ("user", "assistant", "tool", "system", None)
            messages = [{"role": self.pick(*roles), "content": self.text()} for _ in self.some()]
            kind = self.pick("letta_v1_agent", "sleeptime_agent")
            return {"agent_type": kind, "block_ids": [f"b{number}"], "messages": messages}

        blocks = [
            {"id": f"b{n}", "label": self.pick("human", "goal", "../x"), "value": self.text()} for n in self.some()
        ]
        tools = [{"name": self.text()} for _ in self.some()]
        return {"agent.af": self.envelope(agents=[agent(n) for n in self.some(1)], blocks=blocks, tools=tools)}

    def mcp(self):
        lines = [entity(self.pick("Noor", "Bo"), self.text(), f"Rows {self.text()}") for _ in self.some(1)]
        lines += [json.dumps(self.broken())[: self.pick(3, 99)] for _ in self.some()]
        return {"memory.jsonl": "\n".join(lines)}

    def memfs(self):
        return {f"{folder}/{n}.md": self.text() for folder in ("system", "reference") for n in self.some(1)}

    def strays(self):
        names = self.chance.sample(["photo.png", "chat.html", ".DS_Store", "up/a.pdf", "up/b.wav"], 3)
        self.records += len(names)
        return dict.fromkeys(names, "?")


@pytest.mark.parametrize("format", ["chatgpt", "claude", "mem0", "letta", "mcp", "memfs"])
def test_every_file_and_record_of_a_random_export_is_counted_once(memory, format):
    for seed in range(12):
        export, user = RandomExport(seed), {"user_id": str(seed), "source_user": "ana"}
        files = getattr(export, format)() | export.strays()
        for name, content in files.items():
            saved(content, f"{seed}/{name}")
        source = packed(files) if seed % 2 else str(seed)
        planned, first, again = (import_from(memory, source, dry_run=dry, **user) for dry in (True, False, False))

        assert [counted(report) for report in (planned, first, again)] == [export.records] * 3, seed
        assert files.keys() <= {*first.files, *places(first)}, seed
        if first.new:
            stored = [len(records(memory, kind, str(seed))) for kind in ("message", "note")]
            assert stored == [first.messages + first.passages, first.notes + first.blocks], seed
        assert again.new == 0, seed


def test_every_message_of_a_random_checkpointer_is_counted_once(memory):
    for seed in range(6):
        export, saver = RandomExport(seed), InMemorySaver()
        graph = StateGraph(MessagesState).add_node("idle", lambda _: {}).set_entry_point("idle").compile(saver)
        kinds = (HumanMessage, HumanMessage, AIMessage, SystemMessage, lambda text: ToolMessage(text, tool_call_id="1"))
        for thread in export.some(1):
            messages = [export.pick(*kinds)(export.text()) for _ in export.some(1)]
            graph.invoke({"messages": messages}, {"configurable": {"thread_id": f"{seed} {thread}", "user_id": "ana"}})
        assert counted(import_from(memory, saver, user_id="ana")) == export.records, seed


@pytest.mark.parametrize("unzip", ["nothing", "conversations", "each into its own folder"])
def test_claudes_split_export_is_imported_and_the_parts_left_out_are_named(memory, unzip):
    parts = {
        "conversations-000": {"conversations.json": [claude("c", turn("a", "human", "I knit."))]},
        "memories-000": {"memories/7f3a.json": MEMORIES},
        "light_metadata-000": {"users.json": [{"name": "Ana"}]},
    }
    Path("export").mkdir()
    for name, files in parts.items():
        if unzip == "nothing" or (unzip == "conversations" and name != "conversations-000"):
            Path(f"export/{name}.zip").write_bytes(packed(files))
        else:
            zipfile.ZipFile(io.BytesIO(packed(files))).extractall(
                "export" if unzip == "conversations" else f"export/{name}"
            )
    report = import_from(memory, "export", user_id="ana")
    assert [text for _, text in said(memory)] == ["I knit.", "The user is a potter.", "/kiln.md\nFires at cone 6."]
    assert records(memory, "message")[2]["at"] == "2026-03-01T10:00:00+00:00"
    assert [place.startswith("light_metadata-000") for place in places(report)] == [True]


@pytest.mark.parametrize(
    ("record", "format"),
    [
        (claude("c", turn("a", "human", "I knit.")), "claude"),
        ({"conversations_memory": "Knits."}, "claude"),
        (chatgpt("c", "I knit."), "chatgpt"),
        (row("1", "Knits"), "mem0"),
    ],
)
def test_a_bare_record_is_imported(memory, record, format):
    report = import_from(memory, saved(json.dumps(record, indent=2), "one.json"), user_id="ana")
    assert (report.format, report.new, report.skipped) == (format, 1, {})


@pytest.mark.parametrize(
    "text", ['{"a": 1}\n{"a": 2}\n', '[1]\n["b"]', '{"pod": "api", "memory": "512Mi"}\n{"pod": "db"}']
)
def test_valid_json_lines_of_another_shape_are_an_unknown_format(memory, text):
    with pytest.raises(InvalidInputError, match=r"The format of log\.jsonl is not known"):
        import_from(memory, saved(text, "log.jsonl"), user_id="ana")


def test_a_damaged_part_is_named_and_the_others_are_imported(memory):
    saved([chatgpt("a", "I row.")], "export/conversations-000.json")
    saved(json.dumps([chatgpt("b", "I ski."), chatgpt("c", "Cut.")])[:-30], "export/conversations-001.json")
    saved("[{", "export/conversations-002.json")
    saved("PK", "export/conversations-003.zip")
    report = import_from(memory, "export", user_id="ana")
    assert said(memory) == [("user", "I row."), ("user", "I ski.")]
    assert [place.partition(" (")[0] for place in sorted(places(report))] == [
        "conversations-001.json is not valid JSON at record 2",
        "conversations-002.json is not valid JSON at record 1",
        "conversations-003.zip is damaged",
    ]


def test_a_folder_of_several_peoples_dumps_is_refused_with_their_names(memory):
    for user in ("ana", "bo"):
        saved([row("1", "Rows", user)], f"backups/{user}.json")
    with pytest.raises(InvalidInputError, match=r"It has ana\.json, bo\.json; if one of those"):
        import_from(memory, "backups", user_id="ana")


def test_the_command_names_what_it_read_and_what_it_passed_over():
    strays = {f"pictures/{number}.png": "" for number in range(40)}
    Path("export.zip").write_bytes(
        packed({"conversations.json": [], "memories/a.json": MEMORIES, "users.json": {}} | strays)
    )
    printed = CliRunner().invoke(app, ["import", "export.zip", "--dry-run"]).stdout
    assert all(
        part in printed for part in ("2 passages", "empty files (conversations.json)", "(users.json)", "22 more")
    )
    listed = CliRunner().invoke(app, ["import", "export.zip", "--dry-run", "--json"]).stdout
    assert all(name in listed for name in ("memories/a.json", *strays))


def test_bytes_are_never_a_path_and_can_go_into_a_space(memory):
    with pytest.raises(InvalidInputError, match=r"format of upload\.json is not known"):
        import_from(memory, bytes(saved([row("1", "Rows")])), name="upload.json", user_id="ana")
    memory.spaces.create("farm", user_id="ana")
    memory.spaces.grant("farm", "bo", access="read", user_id="ana")
    agent, dump = json.dumps(letta()).encode(), json.dumps([row("1", "The barn is red")]).encode()
    with pytest.raises(NotAllowedError):
        import_from(memory, dump, user_id="bo", space="farm", dry_run=True)
    report = import_from(memory, agent, user_id="ana", space="farm")
    assert (report.blocks, skipped(report)["messages, which a shared space does not hold"]) == (2, 3)
    assert memory.blocks.get("human", user_id="bo", space="farm").text == "Keeps goats."
    import_from(memory, dump, user_id="ana", space="farm")
    assert (facts(memory, "bo", space="farm"), facts(memory), said(memory)) == (["The barn is red"], [], [])
