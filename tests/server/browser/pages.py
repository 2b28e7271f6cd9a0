"""Chromium on the inspector, over memories that would run as scripts if they were ever read as HTML."""

from contextlib import contextmanager

from playwright.sync_api import expect

HTML = "<img src=x onerror=alert(1)><script>alert(2)</script>"
TAG = "</text><b id=x>#?/&"

expect.set_options(timeout=30_000)


@contextmanager
def watched_page(browser, **options):
    """Fails on an alert, a script's error, a breach of the policy, or an element made of memory text."""
    faults = []
    with browser.new_context(**{"locale": "en-GB", "timezone_id": "UTC", **options}) as context:
        page = context.new_page()
        page.on("dialog", lambda dialog: faults.append(dialog.type) or dialog.dismiss())
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Failed to load resource" in line.text or faults.append(line.text))
        page.on("request", lambda sent: sent.url.startswith("http://127.0.0.1:") or faults.append(sent.url))
        yield page
        assert page.locator("main img, main script, main b").count() == 0
    assert not faults, faults


def visit(page, user, tab="Memories"):
    page.goto(f"{user.url}/#key={user.key}")
    settled(page)
    page.get_by_role("navigation").get_by_role("link", name=tab).click()
    settled(page)


def open_at(page, user, address):
    """Goes straight to a view, such as "memory?id=...", and signs in first if the page is new."""
    if page.url == "about:blank":
        page.add_init_script(f"sessionStorage.setItem('key', {user.key!r})")
    page.evaluate("document.querySelector('main')?.replaceChildren()")
    if page.url == (url := f"{user.url}/#/{address}"):
        page.reload()
    page.goto(url)
    expect(page.locator("h1")).to_be_visible()
    expect(page.locator("[aria-busy]")).to_have_count(0)


def settled(page):
    expect(page.locator("h1")).to_be_focused()
    expect(page.locator("[aria-busy]")).to_have_count(0)


def press(within, name):
    within.get_by_role("button", name=name, exact=True).first.click()


def write(page, text, verb="Save"):
    page.locator("dialog textarea").fill(text)
    press(page, verb)
