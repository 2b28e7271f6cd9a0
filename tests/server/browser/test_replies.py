"""The Replies and Activity pages: why a reply was given, the audit trail, and failed jobs."""

import re

import pytest
from playwright.sync_api import expect

from factkeep import build_graph, memory_tools, vault_tools
from factkeep.testing import ScriptedChatModel, tool_call
from tests.extractors import adding, every_statement
from tests.server.browser.pages import HTML, TAG, press, settled, visit, write

FOR_PROGRAMMERS = re.compile(r"[0-9a-f]{12}-\d|\(\)|`|\w_\w|Written by")


def chat(user, said, *replies):
    tools = [*memory_tools(user.memory), *vault_tools(user.memory)]
    graph = build_graph(ScriptedChatModel(list(replies)), tools, memory=user.memory)
    return graph.invoke({"messages": said}, {"configurable": {"user_id": user.id, "thread_id": user.id + TAG}})


def follow(page, name):
    link = page.get_by_role("main").get_by_role("link", name=name).first
    link.click()
    expect(link.and_(page.locator(":focus"))).to_have_count(0)
    settled(page)


def section(page, name):
    return page.get_by_role("region", name=name)


def test_a_reply_shows_a_search_a_note_a_block_and_a_shared_fact_and_each_leads_to_its_source(page, ana, new_user):
    memory, own, bo, club = ana.memory, {"user_id": ana.id}, new_user(), f"club of {ana.id}"
    ana.remember(f"Is a vegetarian {TAG}")
    memory.blocks.write("persona", f"Answer briefly {HTML}", **own)
    memory.notes.write("Areas/bees.md", "Sell honey at the fair.", **own)
    memory.archive.insert("The ferry leaves at nine." + " It is slow." * 60, **own)
    memory.spaces.create(club, user_id=bo.id)
    memory.spaces.grant(club, ana.id, user_id=bo.id)
    bo.remember("The honey fair is on Saturday", space=club)
    search = tool_call("archival_memory_search", query="ferry")
    state = chat(ana, f"When is the honey fair? {HTML}", search, f"On Saturday. {HTML}")

    visit(page, ana, "Replies")
    expect(page.locator(".rows .text")).to_have_text([f"When is the honey fair? {HTML}", f"On Saturday. {HTML}"])
    follow(page, "On Saturday.")
    expect(page.locator(".exchange .text")).to_have_text([f"When is the honey fair? {HTML}", f"On Saturday. {HTML}"])
    expect(section(page, "Profile")).to_contain_text("Is a vegetarian")
    expect(section(page, "Recalled")).to_contain_text(f"shared in {club}")
    expect(section(page, "Looked up")).to_contain_text("found in the archive")
    assert not FOR_PROGRAMMERS.search(page.get_by_role("main").inner_text())
    sources = {
        "persona": "Answer briefly",
        "Areas/bees.md": "Sell honey",
        "The honey fair is": club,
        "The ferry": "nine",
    }
    for name, there in sources.items():
        follow(page, name)
        expect(page.locator("main > :is(.memory, .note)")).to_contain_text(there)
        page.go_back()
        expect(page.locator("h1")).to_have_text("Why it said this")
    page.set_viewport_size({"width": 340, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 340

    memory.spaces.revoke(club, ana.id, user_id=bo.id)
    page.reload()
    expect(section(page, "Recalled")).to_contain_text("1 memory from a space that is no longer shared with you.")
    expect(page.get_by_role("main")).not_to_contain_text("fair is on Saturday")
    route, thread = f"replies/{state['messages'][-1].id}", {"thread_id": ana.id + TAG}
    assert ana.api.get(route, params=thread).json()["text"] == f"On Saturday. {HTML}"
    assert bo.api.get(route, params=thread).status_code == 404


def test_a_fact_is_corrected_from_the_reply_which_stays_as_it_was(page, ana):
    ana.remember("Lives in Leeds")
    oboe = ana.remember("Plays the oboe")
    chat(ana, "Hello", "How is Leeds?")
    visit(page, ana, "Replies")
    follow(page, "How is Leeds?")
    follow(page, "Lives in Leeds")
    press(page, "Edit")
    write(page, "Lives in York")
    expect(page.locator("h1")).to_have_text("Lives in York")
    ana.memory.forget(oboe.id, user_id=ana.id)

    page.go_back()
    expect(page.locator(".exchange .text")).to_have_text(["Hello", "How is Leeds?"])
    expect(section(page, "Profile").locator(".text")).to_have_text(["Lives in Leeds", "Lives in York"])
    expect(section(page, "Profile")).to_contain_text("1 memory, since forgotten or removed.")
    expect(page.get_by_role("link", name="Lives in Leeds")).to_be_focused()


def test_the_trail_tells_an_approval_an_edit_and_a_note_as_they_happened(page, ana):
    memory, own = ana.memory, {"user_id": ana.id}
    memory.forget(ana.remember("Plays the oboe").id, **own)
    memory.consent.set("ask_always", **own)
    ana.say("I keep bees", adding(f"Keeps bees {HTML}", "I keep bees"))
    fact = memory.review.approve(memory.review.pending(**own)[0].id, **own)
    memory.update(fact.id, "Keeps wasps", **own)
    memory.notes.write("hives.md", "Two hives\nOne smoker", **own)
    memory.notes.write("hives.md", "Three hives\nOne smoker", revision=None, writer="agent", **own)
    visit(page, ana, "Activity")
    told = [
        r"Note changed\s*by the assistant.*hives.md\s*Two hives\s*Three hives$",
        r"Note added\s*by you.*Two hives\s*One smoker$",
        r"Fact changed\s*by you.*Keeps bees .*Keeps wasps$",
        r"Memory approved\s*by you.*Keeps bees <img",
        r"Fact added.*Keeps bees <img",
        r"Privacy set to “Ask about everything”",
        r"A memory was forgotten",
    ]
    expect(page.locator(".rows > li")).to_have_text([re.compile(line, re.DOTALL) for line in told])
    assert not FOR_PROGRAMMERS.search(page.get_by_role("main").inner_text())


def test_both_lists_page_to_the_end_while_they_grow_and_keep_the_place(page, ana):
    def exchange(*numbers):
        turns = [(role, f"{role} {number}.") for number in numbers for role in ("user", "assistant")]
        ana.memory.add(turns, user_id=ana.id, thread_id="long")

    exchange(*range(40))
    for tab, total in (("Replies", 41), ("Activity", 42)):
        visit(page, ana, tab)
        exchange(total - 1)
        press(page, "Show more")
        expect(page.locator(".rows a.text")).to_have_text([f"assistant {n}." for n in reversed(range(total))])
        expect(page.get_by_role("button", name="Show more")).to_be_hidden()
        oldest = page.get_by_role("link", name="assistant 0.")
        oldest.press("Enter")
        expect(page.locator(".notice:visible")).to_contain_text("without a full record")
        page.go_back()
        expect(oldest).to_be_focused()
        expect(oldest).to_be_in_viewport()


def test_a_failed_job_is_shown_and_run_again_and_the_export_downloads(page, ana):
    def fail(_):
        raise RuntimeError(HTML)

    with pytest.raises(Exception, match="saved"):
        ana.say("I keep bees", fail)
    visit(page, ana, "Activity")
    expect(page.get_by_role("region", name="Queued")).to_contain_text("1 failed")
    expect(page.locator(".notice:visible")).to_contain_text("RuntimeError")
    ana.memory.extractor.rule = every_statement
    press(page, "Run jobs now")
    expect(page.get_by_role("region", name="Model calls").locator(".figure")).to_have_text("1")
    expect(page.locator(".rows .text")).to_have_text(["I keep bees"])
    with page.expect_download() as download:
        press(page, "Export")
    assert "I keep bees" in download.value.path().read_text()
