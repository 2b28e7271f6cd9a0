"""Chromium, for the tests of the inspector."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.server.browser.pages import watched_page


# Playwright keeps an event loop running on this thread, so it must stop before other tests run.
@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser):
    with watched_page(browser) as page:
        yield page
