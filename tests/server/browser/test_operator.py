"""The inspector with a service key."""

import pytest
from playwright.sync_api import expect

from factkeep import ExtractionError
from tests.extractors import every_statement
from tests.server.browser.pages import HTML, press, settled
from tests.server.conftest import SERVICE_KEY


def open_tab(page, url, tab):
    page.goto(f"{url}/#key={SERVICE_KEY}")
    settled(page)
    page.get_by_role("navigation").get_by_role("link", name=tab).click()
    expect(page.get_by_role("heading", name=tab)).to_be_visible()


def test_an_operator_finds_a_user_and_each_look_is_in_that_users_audit_trail(page, ana):
    memory, user_id = ana.memory, f"Zoë 100% {HTML}"
    memory.remember("Keeps bees", user_id=user_id)

    def looks():
        return [event.actor for event in memory.audit.trail(user_id=user_id) if event.action == "look"]

    open_tab(page, ana.url, "Users")
    tabs = page.get_by_role("navigation").get_by_role("link")
    expect(tabs).to_have_text(["Users", "Failed jobs", "Cost"])
    page.get_by_role("searchbox").fill("ZOË 100")
    page.keyboard.press("Enter")
    expect(page.get_by_role("listitem")).to_have_count(1)
    assert looks() == []
    press(page, "Open")
    expect(page.get_by_text(f"You are in the memory of {user_id}")).to_be_visible()
    tabs.get_by_text("Memories").click()
    expect(page.get_by_text("Keeps bees")).to_be_visible()
    assert looks() == ["an operator"]

    page.get_by_role("link", name="Back to all users").click()
    expect(page.get_by_role("heading", name="Users")).to_be_visible()
    page.go_back()
    expect(page).to_have_url(f"{ana.url}/#/users")
    expect(page.get_by_text("Keeps bees")).to_have_count(0)


def test_an_operator_retries_a_users_jobs_and_sees_their_cost(page, ana):
    def refuse(_):
        raise ValueError(HTML)

    with pytest.raises(ExtractionError):
        ana.say("I keep bees.", rule=refuse)
    open_tab(page, ana.url, "Failed jobs")
    row = page.get_by_role("listitem", name=ana.id, exact=True)
    expect(row).to_contain_text(f"ValueError: {HTML}")
    row.get_by_role("button", name="Retry").press("Enter")
    expect(row).to_contain_text("2 attempts")
    ana.memory.extractor.rule = every_statement
    row.get_by_role("button", name="Retry").press("Enter")
    expect(row).to_have_count(0)
    assert ana.facts() == ["I keep bees."]

    [dearest] = ana.memory.operator.costs(limit=1)
    page.get_by_role("link", name="Cost").click()
    expect(page.get_by_role("listitem").first).to_contain_text(f"{dearest.user_id}{dearest.calls} model call")


def test_a_users_key_is_not_offered_the_operators_views(page, ana):
    page.goto(f"{ana.url}/#key={ana.key}")
    settled(page)
    home = page.url
    page.goto(f"{ana.url}/#/users")
    expect(page).to_have_url(home)
    expect(page.get_by_role("link", name="Failed jobs")).to_have_count(0)
