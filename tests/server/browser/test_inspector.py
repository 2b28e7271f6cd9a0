"""Chromium goes through each flow, over memories that would run as scripts if they were ever read as HTML."""

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from playwright.sync_api import expect

from factkeep.domain.items import Entity, Link
from factkeep.domain.scope import Scope
from factkeep.facts.speech import thread_drafts
from tests.extractors import adding, changing, every_statement
from tests.server.browser.pages import HTML, TAG, press, settled, visit, write


def moved(ana):
    old, new = f"Lives in Leeds {HTML}", "Lives in Porto"
    ana.say(f"My home is in Leeds {HTML}", adding(old), at="2020-03-01T12:00Z", thread_id=TAG)
    ana.say("I moved to Porto", changing("update", old, new, reason=HTML), at="2024-05-01T12:00Z")
    return old, new


def test_a_key_is_asked_for_and_never_stays_in_the_address(page, ana):
    page.goto(ana.url)
    page.get_by_label("API key").fill("wrong")
    press(page, "Open")
    expect(page.get_by_role("alert")).to_contain_text("The server has no such key.")
    page.get_by_label("API key").fill(ana.key)
    press(page, "Open")
    expect(page.get_by_text(f"No facts yet for {ana.id}")).to_be_visible()
    visit(page, ana)
    assert ana.key not in page.url


def test_the_keyboard_alone_goes_from_a_search_and_its_reasons_to_an_edit(page, ana):
    ana.remember(f"Keeps bees {HTML}")
    ana.remember("Plays the oboe")
    visit(page, ana)
    page.keyboard.type("/bees\n")
    expect(page.locator(".hit").first).to_contain_text(f"Keeps bees {HTML}")
    expect(page.locator(".hit .reasons").first).to_contain_text("keywords")

    def tab_to(name):
        for _ in range(12):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.textContent").startswith(name):
                return page.keyboard.press("Enter")
        raise AssertionError(f"Tab does not reach {name}")

    tab_to("Keeps bees")
    expect(page.get_by_role("heading", name="Keeps bees")).to_be_focused()
    tab_to("Edit")
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.type("Keeps wasps")
    tab_to("Save")
    expect(page.locator("h1")).to_have_text("Keeps wasps")
    assert ana.facts() == ["Keeps wasps", "Plays the oboe"]


def test_a_day_in_the_past_shows_the_fact_as_it_was_with_its_quote(page, ana):
    old, new = moved(ana)
    visit(page, ana)
    expect(page.locator(".rows .text")).to_have_text([new])
    page.get_by_label("As of").fill("2022-01-01")
    press(page, "Search")
    page.get_by_role("link", name=old).click()
    expect(page.locator(".timeline .when")).to_have_text(["1 May 2024", "1 Mar 2020 to 1 May 2024"])
    expect(page.locator(".timeline [aria-current] blockquote p")).to_have_text(f"My home is in Leeds {HTML}")
    page.get_by_label("As of").fill("2019-01-01")
    press(page, "Show")
    expect(page.get_by_text("This is not true on 1 Jan 2019.")).to_be_visible()


def test_a_fact_is_added_pinned_kept_from_a_stale_edit_and_forgotten(page, ana):
    visit(page, ana)
    press(page, "Add a fact")
    write(page, HTML, "Remember")
    press(page, "Pin")
    expect(page.get_by_role("button", name="Unpin")).to_be_visible()
    [fact] = ana.memory.facts(user_id=ana.id)
    assert (fact.text, fact.pinned) == (HTML, True)

    ana.memory.update(fact.id, "Changed elsewhere", user_id=ana.id)
    press(page, "Edit")
    write(page, "Mine")
    expect(page.get_by_role("dialog")).to_contain_text("changed elsewhere")
    expect(page.locator("dialog textarea")).to_have_value("Mine")
    page.keyboard.press("Escape")

    press(page, "Forget")
    press(page, "Cancel")
    assert ana.facts() == ["Changed elsewhere"]
    press(page, "Forget")
    press(page, "Forget for good")
    expect(page.get_by_text("No facts yet")).to_be_visible()
    page.go_back()
    expect(page.locator("h1")).to_have_text("Not found")


def test_facts_come_a_page_at_a_time_newest_first(page, ana):
    for number in range(27):
        ana.remember(f"Fact number {number}")
    visit(page, ana)
    expect(page.locator(".rows > li")).to_have_count(25)
    press(page, "Show more")
    expect(page.locator(".rows .text")).to_have_text([f"Fact number {number}" for number in reversed(range(27))])
    expect(page.get_by_role("button", name="Show more")).to_be_hidden()


def test_the_graph_is_drawn_and_a_node_leads_to_its_facts(page, ana):
    text = f"Ines works at {TAG}"
    ana.say(text, adding(text, entities=(Entity("Ines", TAG), Entity(TAG)), links=(Link("Ines", "works at", TAG),)))
    visit(page, ana, "Graph")
    expect(page.locator(".edge text")).to_have_text(["works at"])
    page.locator("svg").get_by_role("link", name=TAG).press("Enter")
    expect(page.locator(".split h2")).to_have_text(TAG)
    expect(page.locator(".split .text")).to_have_text([text])
    page.get_by_label("As of").fill("2001-01-01")
    press(page, "Show")
    expect(page.get_by_text("No entity goes by that name.")).to_be_visible()


def test_the_review_queue_approves_rewords_and_rejects(page, ana):
    visit(page, ana, "Review")
    page.get_by_label("Consent").select_option("ask_always")
    press(page, "Set")
    expect(page.get_by_role("status")).to_contain_text("Saved")
    ana.say([f"I keep bees {HTML}", "I play oboe", "I own a kayak"])
    page.reload()
    expect(page.locator("blockquote").first).to_contain_text(HTML)
    press(page, "Approve")
    expect(page.locator(".rows > li")).to_have_count(2)
    press(page, "Reword")
    write(page, "Plays the bassoon")
    expect(page.locator(".rows > li")).to_have_count(1)
    press(page, "Reject")
    expect(page.get_by_text("Nothing to review.")).to_be_visible()
    assert ana.facts() == [f"I keep bees {HTML}", "Plays the bassoon"]


def test_blocks_and_notes_are_edited(page, ana):
    path = "Projects/Porto #1 100%?.md"
    ana.memory.notes.write(path, "\r\n# Porto\r\n", user_id=ana.id)
    visit(page, ana, "Notes")
    press(page.get_by_role("region", name="human"), "Edit")
    write(page, HTML)
    expect(page.get_by_role("region", name="human")).to_contain_text(HTML)
    assert ana.memory.blocks.get("human", user_id=ana.id).text == HTML

    page.get_by_role("link", name=path).click()
    expect(page.locator("h1")).to_have_text(path)
    press(page, "Edit")
    write(page, page.locator("dialog textarea").input_value() + HTML)
    expect(page.locator("pre")).to_contain_text(HTML)
    assert ana.memory.notes.get(path, user_id=ana.id).text == f"\r\n# Porto\r\n{HTML}"
    press(page, "Delete")
    press(page, "Delete the note")
    press(page, "New note")
    page.get_by_label("Path").fill("Areas/Bees.md")
    write(page, "Two hives")
    expect(page.locator("pre")).to_have_text("Two hives")
    assert [note.path for note in ana.memory.notes.list(user_id=ana.id)] == ["Areas/Bees.md", "system/human.md"]


def test_a_reply_shows_its_memories_in_the_words_they_had_then(page, ana):
    fact = ana.remember(f"Likes quince {HTML}")
    turn = [HumanMessage("Fruit?", id="q"), AIMessage(f"Try this {HTML}", id="a")]
    scope, writer = Scope(ana.id), ana.memory.message_writer
    ana.memory.thread_registry.claim(ana.id, TAG)
    writer.save(scope, thread_drafts(scope, TAG, turn[:1]), dated=False)
    writer.save_replies(scope, thread_drafts(scope, TAG, turn), [fact.id])
    visit(page, ana, "Replies")
    expect(page.locator(".rows .text")).to_have_text([f"Try this {HTML}", f"Likes quince {HTML}"])
    ana.memory.update(fact.id, "Likes figs", user_id=ana.id)
    page.reload()
    expect(page.locator(".used .text")).to_have_text([f"Likes quince {HTML}"])
    expect(page.locator(".used")).to_contain_text("changed since")


def test_a_failed_job_is_shown_and_run_again_and_the_export_downloads(page, ana):
    def fail(_):
        raise RuntimeError(HTML)

    with pytest.raises(Exception, match="saved"):
        ana.say("I keep bees", fail)
    visit(page, ana, "Activity")
    expect(page.get_by_role("region", name="Queued")).to_contain_text("1 failed")
    expect(page.locator(".notice")).to_contain_text("RuntimeError")
    ana.memory.extractor.rule = every_statement
    press(page, "Run jobs now")
    expect(page.get_by_role("region", name="Model calls").locator(".figure")).to_have_text("1")
    expect(page.locator(".rows .text")).to_have_text(["I keep bees"])
    with page.expect_download() as download:
        press(page, "Export")
    assert "I keep bees" in download.value.path().read_text()


def test_no_view_is_wider_than_a_phone_even_in_the_dark(page, ana):
    moved(ana)
    fact = ana.remember("Ines met " + "W" * 300)
    page.set_viewport_size({"width": 340, "height": 700})
    page.emulate_media(color_scheme="dark")
    visit(page, ana)
    for view in ("memories?q=Ines", f"memory?id={fact.id}", "graph?around=Ines", "review", "notes", "activity"):
        page.goto(f"{ana.url}/#/{view}")
        expect(page.locator(f"main > .{view.partition('?')[0]}")).to_be_visible()
        settled(page)
        assert page.evaluate("document.documentElement.scrollWidth") <= 340, view
    assert page.evaluate("getComputedStyle(document.documentElement).backgroundColor") == "rgb(17, 20, 22)"


def test_forgetting_says_what_stays_in_the_vault(page, ana, tmp_path):
    ana.memory.vault.init(tmp_path / "vault", user_id=ana.id)
    ana.remember("Keeps bees on the roof")
    ana.memory.blocks.append("human", "Keeps bees on the roof", user_id=ana.id, writer="agent")
    visit(page, ana)
    page.get_by_role("link", name="Keeps bees").click()
    press(page, "Forget")
    press(page, "Forget for good")
    expect(page.locator("#toast")).to_contain_text("The git history of")
