import json
import secrets
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from factkeep import Entity, InvalidInputError, Link, build_graph
from factkeep.graph import MemoryStore
from factkeep.interchange import export_to, import_from
from factkeep.testing import ScriptedChatModel
from tests.extractors import Proposing, adding, changing
from tests.interchange.samples import chatgpt, exported, facts, records, row, said, saved, skipped


def store_one_of_everything(memory):
    """Gives Ana some of everything that the ledger can hold."""

    def tell(text, rule=lambda batch: [], **options):
        memory.extractor.rule = rule
        memory.add([("user", text), ("assistant", "I see.")], user_id="ana", thread_id="t", **options)
        memory.flush()

    links = {"entities": (Entity("Leeds", "city", ("LDS",)),), "links": (Link("user", "lives_in", "Leeds"),)}
    tell(
        "I live in Leeds. It rains.", adding("Lives in Leeds", "I live in Leeds.", **links), at="2024-01-05T09:00+01:00"
    )
    tell("I moved to York.", changing("update", "Lives in Leeds", "Lives in York"), at="2024-06-01")
    tell("I keep ferrets. I play the oboe.", adding("Keeps ferrets", "I keep ferrets."))
    memory.forget(memory.facts(user_id="ana")[-1].id, user_id="ana")
    memory.remember("Is allergic to peanuts", user_id="ana", metadata={"by": ["dr", 1.5]})
    memory.remember("Always use pnpm", user_id="ana", project_id="site", kind="procedure")
    tell("I had peanut butter.", changing("retire", "Is allergic to peanuts"))
    tell("York is where I live.", adding("Lives in York"))
    memory.archive.insert("Orchids like bark.\u2028And shade.", user_id="ana")
    memory.blocks.write("human", "Likes short answers.", user_id="ana")
    for text in ("Book flights.", "Book trains."):
        memory.notes.write("Projects/Porto.md", text, user_id="ana", revision=None, reason="plans")
    memory.notes.move("Projects/Porto.md", "Projects/Braga.md", user_id="ana")
    for remove in (memory.notes.delete, memory.notes.purge):
        memory.notes.write(f"{remove.__name__}.md", "Scrap.", user_id="ana")
        remove(f"{remove.__name__}.md", user_id="ana")
    memory.spaces.create("choir", user_id="ana")
    memory.spaces.grant("choir", "ben", user_id="ana")
    memory.remember("Rehearsal is at eight", user_id="ana", space="choir")
    memory.remember("Ben's key is under the mat", user_id="ben", space="choir")
    store = MemoryStore(memory)
    store.put(("memories", "ana"), "boat", {"text": "Owns a dinghy"})
    store.put(("memories", "ana", "files"), "/todo.md", {"content": ["Oil the hinge"]})
    store.put(("memories", "ben", "files"), "/todo.md", {"content": ["Ben's list"]})
    memory.consent.make_private("diary", user_id="ana")
    memory.consent.set("ask_sensitive", user_id="ana")
    memory.add("I am bankrupt.", user_id="ana")
    memory.flush()
    memory.remember("Ben's secret", user_id="ben")


@pytest.fixture
def source(make_memory):
    memory = make_memory(extractor=Proposing())
    store_one_of_everything(memory)
    return memory


def visible_state(memory, user_id):
    """What a user can see through the public calls, less ids."""
    current = memory.facts(user_id=user_id)
    notes = memory.notes.history("Projects/Braga.md", user_id=user_id)
    return (
        [replace(fact, id="", revision=0) for fact in current],
        [memory.history(fact.id, user_id=user_id) for fact in current],
        [(item.proposed, item.why) for item in memory.review.pending(user_id=user_id)],
        [(note.path, note.text, note.at, note.reason) for note in notes],
        [replace(block, revision=0) for block in memory.blocks.list(user_id=user_id)],
        sorted((e.at, e.action) for e in memory.audit.trail(user_id=user_id) if e.action != "import"),
        [memory.search(word, user_id=user_id)[0].text for word in ("oboe", "orchids", "trains", "rains")],
        memory.consent.get(user_id=user_id),
        [fact.text for fact in memory.facts(user_id=user_id, space="choir", author=user_id)],
        MemoryStore(memory).get(("memories", user_id), "boat").value,
        MemoryStore(memory).get(("memories", user_id, "files"), "/todo.md"),
    )


def test_an_export_imports_into_another_store_without_loss(source, make_memory, storage, monkeypatch):
    monkeypatch.setattr("factkeep.interchange.records.BATCH_RECORDS", 3)
    export_to(source, "ana.jsonl", user_id="ana")
    target = make_memory(data_dir="other", encryption_key=secrets.token_urlsafe(32), **storage)
    planned = import_from(target, "ana.jsonl", user_id="ana", dry_run=True)
    assert import_from(target, "ana.jsonl", user_id="ana") == planned
    text = Path("ana.jsonl").read_text(encoding="utf-8")
    assert exported(target) == text
    assert visible_state(target, "ana") == visible_state(source, "ana")
    assert target.add("Dear diary", user_id="ana", thread_id="diary") == []
    assert not any(word in text for word in ("ferrets", "Ben's", "purge.md"))


def test_importing_an_export_again_or_where_it_came_from_changes_nothing(source, make_memory):
    text = exported(source)
    target = make_memory(data_dir="other")
    import_from(target, saved(text), user_id="ana")
    for memory in (source, target):
        assert import_from(memory, saved(text), user_id="ana").new == 0
        assert exported(memory) == text


def test_an_old_export_brings_back_nothing_forgotten_and_loosens_no_consent(source, make_memory):
    old = saved(exported(source))
    target = make_memory(data_dir="other")
    import_from(target, old, user_id="ana")
    for memory in (source, target):
        memory.forget(memory.facts(user_id="ana")[0].id, user_id="ana")
        memory.review.reject(memory.review.pending(user_id="ana")[0].id, user_id="ana")
        memory.consent.set("ask_always", user_id="ana")
        before = exported(memory)
        import_from(memory, old, user_id="ana")
        assert exported(memory) == before


def test_what_was_forgotten_stays_so_in_the_store_that_the_user_moves_to(memory, make_memory):
    chat = [{"role": "user", "id": "1", "content": "I keep ferrets. I play the oboe."}]
    chat += [{"role": "user", "id": "2", "content": "I keep a walrus."}]
    sources = [
        saved([chatgpt("a", "I keep newts.")]),
        saved({"results": [row("1", "Keeps an axolotl")]}, "mem0.json"),
    ]
    memory.add(chat, user_id="ana", thread_id="t")
    memory.remember("Keeps a toad", user_id="ana")
    memory.notes.write("Pets.md", "I keep a gecko.", user_id="ana")
    memory.archive.insert("I keep a heron.", user_id="ana")
    for source in sources:
        import_from(memory, source, user_id="ana")
    memory.flush()
    sources.append(saved(exported(memory), "old.jsonl"))
    memory.notes.purge("Pets.md", user_id="ana")
    pets = ("ferrets", "walrus", "newts", "axolotl", "toad", "heron")
    for pet in pets:
        while hits := [hit for hit in memory.search(pet, user_id="ana") if pet in hit.text]:
            memory.forget(hits[0].id, user_id="ana")

    target = make_memory(data_dir="other", encryption_key=secrets.token_urlsafe(32))
    import_from(target, saved(exported(memory), "new.jsonl"), user_id="ana")
    for store in (memory, target):
        for source in sources:
            import_from(store, source, user_id="ana")
        store.add(chat, user_id="ana", thread_id="t")
        store.flush()
        assert [pet for pet in (*pets, "gecko") if pet in exported(store)] == []
    assert target.remember("Keeps a toad", user_id="ana").text in facts(target)


def test_what_was_rejected_is_not_proposed_again_in_the_store_that_the_user_moves_to(memory, make_memory):
    def tell(memory):
        memory.add("I keep ferrets.", user_id="ana")
        memory.flush()
        return memory.review.pending(user_id="ana")

    memory.consent.set("ask_always", user_id="ana")
    memory.review.reject(tell(memory)[0].id, user_id="ana")
    target = make_memory(data_dir="other")
    import_from(target, saved(exported(memory)), user_id="ana")
    assert tell(target) == []


def test_an_export_opens_no_space_and_writes_nothing_of_another_users(source, make_memory):
    text = exported(source)
    target = make_memory(data_dir="other")
    target.spaces.create("choir", user_id="cy")
    report = import_from(target, saved(text.replace('"ana","files"', '"cy","files"')), user_id="ana")
    assert (sum(skipped(report).values()), target.facts(user_id="cy", space="choir")) == (2, [])
    assert MemoryStore(target).search(("memories", "cy")) == []
    target.spaces.grant("choir", "ana", user_id="cy")
    import_from(target, saved(text), user_id="ana")
    assert facts(target, "cy", space="choir") == ["Rehearsal is at eight"]
    assert sum(skipped(import_from(source, saved(text), user_id="bo")).values()) == 4


def test_a_later_export_adds_to_the_histories_of_a_user_who_has_other_memories(source, make_memory):
    target = make_memory(data_dir="other")
    target.remember("Owns a kayak", user_id="bo")
    target.notes.write("Projects/Braga.md", "My own.", user_id="bo")
    import_from(target, saved(exported(source)), user_id="bo")
    source.update(source.facts(user_id="ana")[0].id, "Lives in Hull", user_id="ana")
    source.blocks.append("human", "Hates emoji.", user_id="ana")
    report = import_from(target, saved(exported(source)), user_id="bo")
    assert facts(target, "bo") == [
        "Owns a kayak",
        "Lives in Hull",
        "Is allergic to peanuts",
        "Always use pnpm",
        "Owns a dinghy",
    ]
    history = target.history(target.facts(user_id="bo")[1].id, user_id="bo")
    assert history == source.history(source.facts(user_id="ana")[0].id, user_id="ana")
    assert "York" not in target.context("Do I live in York?", user_id="bo").text
    assert target.blocks.get("human", user_id="bo").text == "Likes short answers.\nHates emoji."
    assert target.notes.get("Projects/Braga.md", user_id="bo").text == "My own."
    assert report.new


def test_messages_that_waited_for_extraction_still_do_but_reach_no_model_without_permission(memory, make_memory):
    memory.add("I keep two beehives.", user_id="ana")
    import_from(memory, saved([chatgpt("a", "I row on Sundays.")]), user_id="ana")
    export = saved(exported(memory))
    free = make_memory(data_dir="free")
    paid = make_memory(data_dir="paid", model=(model := ScriptedChatModel('{"facts": []}')))
    for target in (free, paid):
        import_from(target, export, user_id="ana")
        target.flush()
    assert facts(free) == ["I keep two beehives.", "I row on Sundays."]
    assert model.prompts == []
    assert import_from(paid, export, user_id="ana", use_model=True).cost.calls == 2
    paid.flush()
    assert len(model.prompts) == 2


def test_a_user_who_turned_memory_off_takes_their_memories_and_that_choice_along(memory):
    memory.remember("Rows", user_id="ana")
    memory.consent.set("off", user_id="ana")
    export = saved(exported(memory))
    assert [import_from(memory, export, user_id="bo").facts for _ in range(2)] == [1, 0]
    assert (facts(memory, "bo"), memory.consent.get(user_id="bo")) == (["Rows"], "off")


def test_any_text_survives_the_round_trip(memory, make_memory):
    target, users = make_memory(data_dir="other"), map(str, range(1000))

    @settings(max_examples=8)
    @given(st.lists(st.text(min_size=1).map("a{}".format), min_size=1, max_size=3))
    def check(texts):
        user = next(users)
        memory.add(texts, user_id=user, metadata={"texts": texts})
        fact = memory.remember(texts[0], user_id=user)
        memory.update(fact.id, texts[-1], user_id=user, at="1999-01-01")
        memory.notes.write("a.md", "\r\n".join(texts), user_id=user)
        import_from(target, saved(exported(memory, user)), user_id=user)
        assert exported(target, user) == exported(memory, user)

    check()


@pytest.mark.parametrize(
    ("type", "change", "complaint"),
    [
        (None, {"version": 2}, "format version 2"),
        ("message", {"hidden": [[0, 10**12]]}, "outside the text"),
        ("message", {"origin": "system"}, "origin"),
        ("message", {"at": "2024-01-01T00:00:00"}, "no time zone"),
        ("message", {"owner": "ben"}, "no field 'owner'"),
        ("version", {"fact": 999}, "no fact 999"),
        ("version", {"key": 1}, "must rise"),
        ("note", {"path": "../../.bashrc"}, "not a note's path"),
        ("end", {"type": "mark", "hash": "00"}, "hash"),
        ("end", {"type": "grant"}, "no record type 'grant'"),
        ("end", None, "cut short"),
    ],
)
def test_a_corrupt_export_is_refused_whole(memory, type, change, complaint):
    memory.add("Hello there.", user_id="ana")
    memory.remember("Rows", user_id="ana")
    memory.notes.write("a.md", "Text.", user_id="ana")
    lines = [json.loads(line) for line in exported(memory).splitlines()]
    spoiled = [change and line | change if line.get("type") == type else line for line in lines]
    with pytest.raises(InvalidInputError, match=complaint):
        import_from(memory, saved("\n".join(map(json.dumps, filter(None, spoiled)))), user_id="bo")
    assert memory.ledger.user_ids() == ["ana"]


def test_an_export_can_neither_refer_to_what_is_already_there_nor_bring_a_secret(memory):
    memory.add("My own words.", user_id="ana")
    key, at = "sk-proj-" + "Ab3dEf9h" * 6, "2024-01-01T00:00:00Z"
    citation = {"message": 1, "start": 0, "end": 12, "source_id": "x", "thread_id": None}
    lines = [
        {"format": "factkeep", "version": 1, "user": "ben", "consent": "automatic"},
        {"type": "message", "key": 2, "text": f"Use {key}", "at": at, "origin": "user", "source_id": "m"},
        {
            "type": "version",
            "key": 3,
            "fact": 3,
            "text": "Forged",
            "at": at,
            "recorded_at": at,
            "citations": [citation],
        },
        {"type": "end"},
    ]
    import_from(memory, saved("\n".join(map(json.dumps, lines))), user_id="ana")
    assert memory.history(memory.facts(user_id="ana")[0].id, user_id="ana")[0].evidence == ()
    assert key not in str(said(memory))


def test_an_export_is_a_consistent_snapshot(make_memory, storage):
    memory = make_memory(**storage)
    memory.remember("Rows", user_id="ana")
    before, lines = exported(memory), []

    class WritesDuringExport:
        def writelines(self, text):
            for line in text:
                lines.append(line)
                if len(lines) > 1:
                    memory.notes.write(f"{len(lines)}.md", "Later.", user_id="ana")

    export_to(memory, WritesDuringExport(), user_id="ana")
    assert "".join(lines) == before
    assert records(memory, "note")


def test_an_export_file_is_private_and_replaces_nothing(memory):
    with pytest.raises(InvalidInputError, match="Nothing is stored"):
        export_to(memory, "ana.md", user_id="ana")
    memory.remember("Rows", user_id="ana")
    export_to(memory, "ana.md", user_id="ana")
    with pytest.raises(InvalidInputError, match="exists already"):
        export_to(memory, "ana.md", user_id="ana", format="jsonl")
    assert Path("ana.md").read_text().startswith("# What is remembered of ana")
    assert Path("ana.md").stat().st_mode & 0o077 == 0


def test_markdown_also_has_what_only_a_threads_checkpoints_hold(memory):
    graph = build_graph(ScriptedChatModel(), memory=memory)
    for user_id, text in (("ana", "I row."), ("ana", "Off the record, I am job hunting."), ("ben", "I ski.")):
        graph.invoke({"messages": text}, {"configurable": {"thread_id": user_id, "user_id": user_id}})
    remembered, _, rest = exported(memory, format="markdown").partition("Only in the threads' transcripts")
    assert [("I row" in part, "job hunting" in part, "I ski" in part) for part in (remembered, rest)] == [
        (True, False, False),
        (False, True, False),
    ]


def test_markdown_tells_the_whole_story_and_remembered_text_stays_text(source):
    markup = "# Title\n<script>x</script> ![a](http://e.example/a.png) \\<b> &lt;\n1. one\n```\n````\n<i>"
    source.remember(markup, user_id="ana")
    source.add([markup, markup.replace("`", "")], user_id="ana", thread_id="<u>")
    source.notes.write("<s>.md", markup, user_id="ana")
    text = exported(source, format="markdown")
    assert "- Lives in York (since 2024-06-01)\n  - 2024-06-01: “I moved to York.”" in text
    assert "  - 2024-01-05 to 2024-06-01: Lives in Leeds" in text
    assert all(words in text for words in ("Waiting for approval", "Book trains.", "Likes short answers.", "Orchids"))
    assert ("Rehearsal is at eight (in choir" in text, "Oil the hinge" in text, "Ben" in text) == (True, True, False)
    html = MarkdownIt().render(text)
    assert not any(tag in html for tag in ("<script", "<img", "<b>", "<i>", "<u>", "<s>", "<ol", "<h1>Title"))


@pytest.mark.parametrize("user_id", ["ana", "cy"])
def test_every_line_of_an_export_is_counted_once(source, make_memory, user_id):
    text, target = exported(source), make_memory(data_dir="other")
    for file, dry_run in ((saved(text), True), (text.encode(), False), (saved(text), False), (saved(text), False)):
        report = import_from(target, file, user_id=user_id, dry_run=dry_run)
        assert report.new + report.history + report.known + sum(skipped(report).values()) == text.count("\n") - 2
    assert report.new + report.history == 0
