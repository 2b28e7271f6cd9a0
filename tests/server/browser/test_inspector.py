"""Chromium goes through each flow, over memories that would run as scripts if they were ever read as HTML."""

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from playwright.sync_api import expect

from factkeep.domain.scope import Scope
from factkeep.facts.speech import thread_drafts
from tests.extractors import every_statement
from tests.server.browser.pages import HTML, TAG, press, visit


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
