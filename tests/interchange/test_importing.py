from concurrent.futures import ThreadPoolExecutor

import pytest

from factkeep.domain.errors import ConflictError, NotAllowedError
from factkeep.interchange import import_from
from factkeep.testing import ScriptedChatModel
from tests.interchange.samples import chatgpt, entity, exported, facts, letta, records, row, said, saved, skipped

NO_FACTS = '{"facts": []}'


def test_an_import_is_searchable_with_its_dates_on_every_store(make_memory, storage):
    memory = make_memory(**storage)
    import_from(memory, saved([chatgpt("a", "I keep two beehives.", "Lovely.")]), user_id="ana")
    import_from(memory, saved([row("1", "Is allergic to walnuts")], "mem0.json"), user_id="ana")
    memory.flush()
    hit = memory.search("beehives", user_id="ana")[0]
    assert (hit.kind, hit.text, str(hit.at.date())) == ("fact", "I keep two beehives.", "2025-03-04")
    assert "walnuts" in memory.context("suggest a snack", user_id="ana").text
    assert memory.search("beehives", user_id="ben") == []


def test_a_dry_run_reports_the_same_and_stores_nothing(memory):
    for source in (
        saved([chatgpt("a", "I row.", "Good.")]),
        saved(letta(), "a.af"),
        saved(entity("Bo", "Skis"), "m.jsonl"),
    ):
        planned = import_from(memory, source, user_id=source.name, dry_run=True)
        assert source.name not in memory.ledger.user_ids()
        assert planned == import_from(memory, source, user_id=source.name)


def test_a_second_run_adds_only_what_is_new_and_a_blanked_text_overwrites_nothing(memory):
    import_from(memory, saved([chatgpt("a", "I row.", "On a lake?")]), user_id="ana")
    report = import_from(memory, saved([chatgpt("a", "I r", "", "On the sea.")]), user_id="ana")
    assert (report.messages, report.known) == (1, 1)
    assert [text for _, text in said(memory)] == ["I row.", "On a lake?", "On the sea."]


def test_a_second_run_brings_back_nothing_that_was_forgotten_or_changed(memory):
    chats, graph = saved([chatgpt("a", "I keep ferrets.")]), saved(entity("Bo", "Lives in Graz", "Skis"), "m.jsonl")
    sources = chats, graph, saved(letta(), "a.af"), saved([{"conversations_memory": "Likes zithers."}], "memories.json")
    for source in sources:
        import_from(memory, source, user_id="ana")
    memory.flush()
    for word in ("ferrets", "Skis", "zithers"):
        memory.forget(memory.search(word, user_id="ana")[0].id, user_id="ana")
    memory.update(memory.search("Graz", user_id="ana")[0].id, "Bo lives in Linz", user_id="ana")
    memory.notes.purge("system/human.md", user_id="ana")
    before = exported(memory)
    assert [import_from(memory, source, user_id="ana").new for source in sources] == [0] * 4
    memory.flush()
    assert exported(memory) == before


def test_an_interrupted_import_is_finished_by_the_next_and_two_at_once_make_no_copies(memory):
    source = saved([chatgpt(f"c{i}", *(f"Line {i} {j}" for j in range(10))) for i in range(70)])

    def interrupt(step, done, total):
        if memory.status(user_id="ana").messages:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        import_from(memory, source, user_id="ana", progress=interrupt)
    with ThreadPoolExecutor(2) as pool:
        reports = list(pool.map(lambda _: import_from(memory, source, user_id="ana"), range(2)))
    assert sorted(report.messages for report in reports) == [0, 200]
    assert [text for _, text in said(memory)] == [f"Line {i} {j}" for i in range(70) for j in range(10)]


def test_erasing_the_user_stops_their_import(memory):
    source = saved([chatgpt(f"c{i}", *["Hello."] * 10) for i in range(70)])

    def erase(step, done, total):
        if memory.status(user_id="ana").messages:
            memory.erase(user_id="ana")

    with pytest.raises(ConflictError, match="erased"):
        import_from(memory, source, user_id="ana", progress=erase)
    assert memory.ledger.user_ids() == []


@pytest.mark.parametrize("importer_has_model", [True, False])
def test_no_model_reads_an_import_until_that_is_agreed(make_memory, importer_has_model):
    model = ScriptedChatModel(NO_FACTS)
    app = make_memory(model=model)
    importer = app if importer_has_model else make_memory()
    source = saved([chatgpt(f"c{i}", f"I own {i} red canoes and paddle them daily.", "Nice.") for i in range(3)])
    other = saved([chatgpt("other", "I collect stamps from Peru.")], "other.json")
    for path in (source, other):
        import_from(importer, path, user_id="ana")
    importer.flush()
    app.flush()
    app.consolidate()
    assert model.prompts == []
    assert app.search("canoes", user_id="ana")

    cost = import_from(app, source, user_id="ana", dry_run=True).cost
    import_from(app, source, user_id="ana", use_model=True)
    app.flush()
    assert (cost.messages, cost.calls) == (6, len(model.prompts))
    sent = sum(len(message.text) for prompt in model.prompts for message in prompt) / 4
    assert sent <= cost.input_tokens <= 2 * sent
    assert import_from(app, source, user_id="ana", use_model=True).cost.calls == 0


def test_an_imported_request_to_forget_removes_nothing_that_is_stored(memory):
    memory.remember("I keep ferrets", user_id="ana")
    texts = "I play the oboe.", "OK.", "Forget what I just said.", "OK.", "Forget what I said about ferrets."
    import_from(memory, saved([chatgpt("a", *texts)]), user_id="ana")
    memory.flush()
    assert facts(memory) == ["I keep ferrets"]


def test_what_the_user_took_back_in_a_conversation_is_left_out_of_it(memory):
    chats = [
        chatgpt(
            "a", "My divorce is final.", "I see.", "I row.", "Good.", "Forget what I said about my divorce.", "OK."
        ),
        chatgpt("b", "I swim.", "Good.", "I owe Tom money.", "Oh.", "Forget what I just said.", "OK.", "I ski."),
        chatgpt("c", "I gamble.", "Oh.", "Forget everything you know about me.", "OK.", "A divorce lawyer is dear."),
    ]
    report = import_from(memory, saved(chats), user_id="ana")
    kept = ["I row.", "Good.", "I swim.", "Good.", "I ski.", "A divorce lawyer is dear."]
    assert ([text for _, text in said(memory)], report.messages) == (kept, 6)


def test_secrets_and_what_the_user_asked_not_to_be_remembered_stay_out(memory):
    key = "sk-proj-" + "Ab3dEf9h" * 6
    texts = f"My API key is {key}", "Noted.", "Don't remember this, but I'm job hunting.", "Good luck job hunting."
    report = import_from(memory, saved([chatgpt("a", *texts)]), user_id="ana")
    import_from(memory, saved([row("1", f"Uses the key {key}")], "mem0.json"), user_id="ana")
    import_from(memory, saved(letta(f"Key: {key}"), "a.af"), user_id="ana")
    assert key not in exported(memory)
    assert "hunting" not in exported(memory)
    assert (report.messages, skipped(report)) == (2, {"messages that ask not to be remembered, and their replies": 2})


def test_an_import_keeps_to_the_users_consent(memory):
    dump = saved([row("1", "Has diabetes"), row("2", "Likes jazz")], "mem0.json")
    memory.consent.set("off", user_id="ana")
    with pytest.raises(NotAllowedError):
        import_from(memory, dump, user_id="ana")
    memory.consent.set("ask_sensitive", user_id="ana")
    report = import_from(memory, dump, user_id="ana")
    import_from(memory, saved([chatgpt("a", "I was diagnosed with asthma.")]), user_id="ana")
    memory.flush()
    assert (report.facts, report.reviews, facts(memory)) == (1, 1, ["Likes jazz"])
    assert [record["text"] for record in records(memory, "review")] == ["Has diabetes", "I was diagnosed with asthma."]
    assert "asthma" not in str(memory.search("asthma", user_id="ana"))
