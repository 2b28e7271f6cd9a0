"""Putting things right on the page, also while somebody else changes them."""

import base64
import os
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from tests.extractors import adding, changing
from tests.providers import Data, Failure, Provider
from tests.scan import files_holding
from tests.server.browser.pages import HTML, open_at, press, settled, visit, watched_page, write
from tests.server.conftest import User, serving


def first_user(url, memory, keys):
    key, id = next(keys)
    return User(id, key, url, memory, api=None)


@pytest.mark.parametrize("stored", ["on Postgres", "encrypted"])
def test_a_fact_is_added_edited_pinned_and_forgotten(page, stored, request, tmp_path):
    options = {"store": "lancedb", "encryption_key": base64.urlsafe_b64encode(os.urandom(32))}
    if stored == "on Postgres":
        options = {"store": "postgres", "database_url": request.getfixturevalue("database_url")}
    with serving(tmp_path / "data", **options) as served:
        ana = first_user(*served)
        open_at(page, ana, "memories")
        press(page, "Add a fact")
        write(page, "Keeps bees", "Remember")
        press(page, "Edit")
        write(page, f"Keeps wasps {HTML}")
        expect(page.locator("h1")).to_contain_text("wasps")
        press(page, "Pin")
        expect(page.locator("#toast")).to_contain_text("with every message")
        assert "wasps" in ana.memory.context("Hello", user_id=ana.id).text
        assert files_holding(ana.memory, "wasps") == []
        press(page, "Forget")
        press(page, "Cancel")
        assert [fact.pinned for fact in ana.memory.facts(user_id=ana.id)] == [True]
        press(page, "Forget")
        press(page, "Forget for good")
        expect(page.get_by_text("No facts yet")).to_be_visible()
        assert ana.memory.search("wasps", user_id=ana.id) == []


def test_a_providers_failure_is_shown_and_its_recovery_brings_the_fact(page, tmp_path):
    bees = {"action": "add", "text": "Keeps bees", "quotes": [{"message": 1, "text": "I keep bees"}]}
    with (
        Provider() as provider,
        serving(tmp_path / "data", store="lancedb", extractor="llm", model=provider.model("openai")) as served,
    ):
        ana = first_user(*served)
        provider.script(Failure(503))
        ana.memory.add("I keep bees", user_id=ana.id)
        open_at(page, ana, "activity")
        press(page, "Run jobs now")
        expect(page.locator("#toast")).to_contain_text("The model did not answer. Your messages are saved")
        expect(page.locator("main")).to_contain_text("1 failed")
        provider.script(Data({"facts": [bees]}))
        press(page, "Run jobs now")
        expect(page.locator("main")).not_to_contain_text("1 failed")
        open_at(page, ana, "home")
        expect(page.locator(".fact .text")).to_have_text(["Keeps bees"])


def test_a_fact_was_always_wrong_changed_on_a_day_or_is_no_longer_true(page, ana):
    def true_in(year):
        return [fact.text for fact in ana.memory.facts(user_id=ana.id, as_of=f"{year}-06-01")]

    open_at(page, ana, f"memory?id={ana.remember('Lives in Leads', at='2019-01-01').id}")
    press(page, "Edit")
    page.get_by_label("It was always wrong").check()
    write(page, "Lives in Leeds")
    expect(page.locator("s")).to_have_text("Lives in Leads")
    press(page, "Edit")
    page.get_by_label("Day of the change").fill("2021-03-01")
    write(page, "Lives in York")
    expect(page.locator("h1")).to_have_text("Lives in York")
    press(page, "No longer true")
    page.get_by_label("It stopped being true on").fill("2020-01-01")
    press(page, "End it")
    expect(page.get_by_role("alert").last).to_contain_text("only became true on 2021-03-01")
    page.get_by_label("It stopped being true on").fill("2023-01-01")
    press(page, "End it")
    expect(page.locator("main")).to_contain_text("This is no longer true.")
    assert list(map(true_in, (2020, 2022, 2024))) == [["Lives in Leeds"], ["Lives in York"], []]


def test_two_members_edit_one_shared_fact_and_neither_loses_a_word(browser, page, ana, new_user):
    bo, space = new_user(), f"team of {ana.id}"
    ana.memory.spaces.create(space, user_id=ana.id)
    ana.memory.spaces.grant(space, bo.id, user_id=ana.id)
    open_at(page, ana, "memories")
    page.get_by_label("Space").select_option(space)
    expect(page.locator(".empty")).to_contain_text(space)
    press(page, "Add a fact")
    write(page, "Standup is at nine", "Remember")
    expect(page.locator("main")).to_contain_text(f"shared in {space}")
    assert ana.facts() == []

    with watched_page(browser) as his:
        open_at(his, bo, page.url.partition("#/")[2])
        expect(his.get_by_role("button", name="Pin")).to_have_count(0)
        press(page, "Edit")
        press(his, "Edit")
        write(his, "Standup is at ten")
        expect(his.locator("h1")).to_have_text("Standup is at ten")
        write(page, "Standup is at noon")
        expect(page.locator(".theirs .text")).to_have_text("Standup is at ten")
        page.keyboard.press("Escape")
        press(page, "Edit")
        expect(page.locator("dialog textarea")).to_have_value("Standup is at noon")
        press(page, "Save")
        expect(page.locator("h1")).to_have_text("Standup is at noon")

        # His page is out of date, so he is shown the new words before he can end them.
        press(his, "No longer true")
        press(his, "End it")
        expect(his.locator("#toast")).to_contain_text("changed elsewhere")
        expect(his.locator("h1")).to_have_text("Standup is at noon")
        press(page, "Edit")
        press(his, "Forget")
        press(his, "Forget for good")
        expect(his.locator("#toast")).to_contain_text("Forgot 1 fact")
        write(page, "Standup is at one")
        expect(page.locator("dialog")).to_contain_text("removed elsewhere")
        press(page, "Save")
        expect(page.locator("h1")).to_have_text("Standup is at one")

        ana.memory.spaces.grant(space, bo.id, "read", user_id=ana.id)
        open_at(his, bo, page.url.partition("#/")[2])
        expect(his.locator(".heading button")).to_have_count(0)


def test_edits_to_a_note_or_a_block_are_merged_with_those_made_meanwhile(page, ana):
    memory, path = ana.memory, "Projects/Porto #1 100%?.md"
    memory.notes.write(path, "one\r\ntwo\r\nthree\r\n", user_id=ana.id)
    memory.blocks.write("human", "Likes tea", user_id=ana.id)
    visit(page, ana, "Notes")
    press(page.get_by_role("region", name="human"), "Edit")
    memory.blocks.write("human", "Likes coffee", user_id=ana.id)
    write(page, "Likes cocoa")
    expect(page.locator("dialog textarea")).to_have_value("Likes coffee\nLikes cocoa\n")
    write(page, "x" * 5001)
    expect(page.locator("dialog [role=alert]")).to_have_text(
        "The block 'human' would have 5,001 characters and its limit is 5,000."
    )
    write(page, HTML)
    expect(page.get_by_role("region", name="human")).to_contain_text(HTML)

    page.get_by_role("link", name=path).click()
    expect(page.locator("h1")).to_have_text(path)
    press(page, "Edit")
    write(page, f"{HTML}\ntwo\nthree\n", "Cancel")
    memory.notes.write(path, "one\r\ntwo\r\nthree\r\nfour\r\n", user_id=ana.id, revision=None)
    press(page, "Edit")
    press(page, "Save")
    expect(page.locator("pre")).to_contain_text("four")
    assert memory.notes.get(path, user_id=ana.id).text == f"{HTML}\r\ntwo\r\nthree\r\nfour\r\n"

    press(page, "Delete")
    press(page, "Delete the note")
    press(page, "New note")
    page.get_by_label("Name").fill("Shopping")
    write(page, "Eggs")
    expect(page.locator("h1")).to_have_text("Shopping.md")
    assert [note.path for note in memory.notes.list(user_id=ana.id)] == ["Shopping.md", "system/human.md"]


def test_a_slow_double_click_decides_one_item_and_keeps_the_place(page, ana):
    ana.memory.consent.set("ask_always", user_id=ana.id)
    ana.say([f"I own boat number {number} {HTML}" for number in range(9)])
    open_at(page, ana, "review")
    for position, verb in ((6, "Reject"), (7, "Approve")):
        card = page.locator(".rows > li").nth(position)
        card.get_by_role("button", name=verb).hover()
        scrolled = page.evaluate("scrollY")
        for _ in range(2):
            page.mouse.down()
            page.mouse.up()
            expect(card).to_be_focused()
        page.keyboard.press("Enter")
        assert page.evaluate("scrollY") == scrolled > 0
    ana.memory.review.reject(ana.memory.review.pending(user_id=ana.id)[0].id, user_id=ana.id)
    press(page, "Approve")
    expect(page.locator(".rows > li").first).to_contain_text("already decided elsewhere")
    expect(page.locator(".heading")).to_contain_text("6 memories wait")
    assert len(ana.memory.review.pending(user_id=ana.id)) == 6
    assert ana.facts() == [f"I own boat number 7 {HTML}"]


def test_a_review_card_shows_all_that_is_approved_and_does_it(page, ana):
    visit(page, ana, "Review")
    page.get_by_label("Consent").select_option("ask_always")
    press(page, "Set")
    expect(page.locator("#toast")).to_contain_text("Saved")
    for old in ("Lives in Leeds", "Rows"):
        ana.remember(old, at="2020-01-01")
        ana.say(f"No more: {old}", changing("retire", old))
    soon = datetime.now(UTC) + timedelta(days=9)
    ana.say("Speak Italian for now", adding("Speak Italian", kind="procedure", expires=soon), project_id="trip")
    page.reload()
    settled(page)
    home, sport, language = page.locator(".rows > li").all()

    press(home, "Replace")
    write(page, "Lives in York")
    press(sport, "Approve")
    expect(sport).to_contain_text("No longer true: Rows")
    expect(language).to_contain_text("You asked to approve every memory.")
    expect(language.locator(".chip")).to_contain_text(["instruction", f"ends {soon.day} ", "project trip"])
    press(language, "Reword")
    expect(page.get_by_label("True until")).to_have_value(str(soon.date()))
    page.get_by_label("True until").clear()
    write(page, "Speak Spanish")
    expect(language).to_contain_text("Approved")
    assert [(fact.text, fact.valid_to) for fact in ana.memory.facts(user_id=ana.id)] == [
        ("Lives in York", None),
        ("Speak Spanish", None),
    ]


def test_forgetting_says_what_stays_and_names_no_id(page, ana, tmp_path):
    ana.memory.vault.init(tmp_path / "vault", user_id=ana.id)
    fact = ana.remember("Keeps bees on the roof")
    ana.memory.blocks.append("human", fact.text, user_id=ana.id, writer="agent")
    ana.memory.spaces.create(ana.id, user_id=ana.id)
    ana.memory.spaces.share(fact.id, ana.id, user_id=ana.id)
    open_at(page, ana, f"memory?id={fact.id}")
    press(page, "Forget")
    press(page, "Forget for good")
    expect(page.locator("#toast")).to_contain_text("The git history of")
    expect(page.locator("#toast")).to_contain_text("keeps the copy that was shared with it.")
    open_at(page, ana, f"memory?id={fact.id}")
    expect(page.locator(".error")).to_contain_text("It may have been forgotten")
    expect(page.locator("main")).not_to_contain_text(fact.id)
