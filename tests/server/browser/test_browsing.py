"""Signing in, and finding things on the page."""

from dataclasses import replace

from playwright.sync_api import expect

from factkeep.domain.items import Entity, Link
from factkeep.domain.scope import Scope
from factkeep.recall.signals import WEIGHTS
from tests.extractors import adding, changing
from tests.server.browser.pages import HTML, TAG, open_at, press, visit, watched_page, write


def moved(ana):
    old, new = f"Lives in Leeds {HTML}", "Lives in Porto"
    ana.say(f"My home is in Leeds {HTML}", adding(old), at="2020-03-01T12:00Z", thread_id=TAG)
    ana.say(
        "We moved house to Porto", changing("update", old, new, reason=HTML), at="2024-05-01T12:00Z", thread_id="move"
    )
    return old, new


def rows(page):
    return page.locator(".rows .text")


def test_a_refused_key_is_explained_typing_survives_it_and_one_can_sign_out(page, ana):
    page.goto(f"{ana.url}/#key=wrong…")
    expect(page.locator(".notice:visible")).to_contain_text("does not accept your key")
    page.keyboard.type("still wrong\n")
    expect(page.get_by_role("alert")).to_contain_text("The server has no such key.")
    page.get_by_label("API key").fill(ana.key)
    press(page, "Open")
    press(page, "Add a fact")
    assert ana.key not in page.url

    page.evaluate("sessionStorage.setItem('key', 'one that the server has dropped')")
    write(page, "Keeps bees", "Remember")
    expect(page.locator(".notice:visible")).to_contain_text("What you typed is kept")
    page.keyboard.type(f"{ana.key}\n")
    press(page, "Add a fact")
    press(page, "Remember")
    expect(page.locator("h1")).to_have_text("Keeps bees")
    press(page, "Sign out")
    expect(page.locator("h1")).to_have_text("Open your memory")
    assert page.evaluate("sessionStorage.length") == 0


def test_the_first_page_has_the_profile_the_threads_and_what_a_message_would_get(page, ana):
    _, home = moved(ana)
    talk = [("user", f"Help me prune the quince {HTML}"), ("assistant", "Cut the crossing branches first.")]
    ana.say(talk, lambda _: [], thread_id=HTML)
    page.goto(f"{ana.url}/#key={ana.key}")
    expect(page.locator(".fact .text")).to_have_text([home])
    expect(page.locator(".title")).to_have_text([talk[0][1], "We moved house to Porto"])
    expect(page.locator(".digest .text")).to_have_text([talk[1][1], home])

    page.keyboard.type("/How did I prune the quince?\n")
    given = ana.memory.threads.prompt("How did I prune the quince?", user_id=ana.id).parts
    recalled, profile = (next(part.text for part in given if part.name == name) for name in ("recalled", "profile"))
    assert "quince" in recalled
    expect(page.locator(".part pre")).to_contain_text([recalled, profile])
    page.locator(".title").first.click()
    expect(rows(page)).to_have_text([text for _, text in talk])


def test_the_keyboard_alone_goes_from_a_search_and_its_reasons_to_an_edit(page, ana):
    fact = ana.remember(f"Keeps bees {HTML}")
    ana.remember("Plays the oboe")
    with ana.memory.storage.writing(Scope(ana.id)) as tx:
        [stored] = tx.history(fact.revision)
        tx.replace(stored, replace(stored, archived=True))
    visit(page, ana)
    page.keyboard.type("/zxqv wplk\n")
    expect(page.locator(".empty")).to_have_text("Nothing matches.")
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.type("bees\n")
    expect(rows(page)).to_have_text([fact.text])
    expect(page.locator(".hit .chip")).to_have_text("archived")
    expect(page.locator(".reasons")).to_contain_text("Has your words")
    expect(page.locator(".reasons")).not_to_contain_text("session")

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
    expect(page.locator("main a")).to_have_count(0)
    assert ana.facts() == ["Keeps wasps", "Plays the oboe"]


def test_every_ranking_signal_has_a_plain_name(page, ana):
    open_at(page, ana, "home")
    script = """async (keys) => {
        const { reasons } = await import("./inspector/reasons.js");
        return keys.filter((key) => reasons({ reasons: { [key]: 1 } }).textContent.includes("Other signs"));
    }"""
    assert page.evaluate(script, [*WEIGHTS, "no such signal"]) == ["no such signal"]


def test_memories_are_filtered_by_project_agent_kind_and_category(page, ana):
    ana.remember("Uses Falcon", project_id=TAG)
    ana.remember("Answer briefly", agent_id="coach", kind="procedure")
    ana.remember("Rows", category="sport")
    open_at(page, ana, "memories")
    for label, value, text in (
        ("Agent", "coach", "Answer briefly"),
        ("Kind", "procedure", "Answer briefly"),
        ("Category", "sport", "Rows"),
        ("Project", TAG, "Uses Falcon"),
    ):
        open_at(page, ana, "memories")
        page.get_by_label(label).select_option(value)
        expect(rows(page)).to_have_text([text])
    press(page, "Add a fact")
    write(page, "Deploys on Fridays", "Remember")
    expect(page.locator(".meta").first).to_contain_text(f"project {TAG}")


def test_dates_are_right_in_los_angeles(browser, ana):
    old, new = moved(ana)
    ana.remember("Rows", at="2022-03-05")
    ana.remember("Teaches in Oslo", at="2090-01-01")
    with watched_page(browser, timezone_id="America/Los_Angeles") as page:
        open_at(page, ana, "memories")
        expect(page.locator(".rows > li")).to_have_text([f"{new}since 1 May 2024", "Rowssince 5 Mar 2022"])
        page.get_by_label("State").select_option("upcoming")
        page.get_by_role("link", name="Teaches in Oslo").click()
        expect(page.locator(".notice:visible")).to_have_text("This is not true yet. It starts on 1 Jan 2090.")
        expect(page.locator("main")).not_to_contain_text("true now")

        open_at(page, ana, "memories")
        page.get_by_label("As of").fill("2022-03-04")
        expect(rows(page)).to_have_text([old])
        rows(page).click()
        expect(page.locator(".timeline .when")).to_have_text(["1 May 2024", "1 Mar 2020 to 1 May 2024"])
        expect(page.locator(".timeline [aria-current] blockquote p")).to_have_text(f"My home is in Leeds {HTML}")


def test_all_of_a_long_list_can_be_seen_and_the_place_in_it_is_kept(page, ana):
    texts = [f"Met Greta Lind on trip {number}" for number in range(46)]
    for text in texts:
        ana.remember(text)
    open_at(page, ana, "memories")
    expect(rows(page)).to_have_count(25)
    ana.remember("Rows")
    press(page, "Show more")
    expect(rows(page)).to_have_text(["Rows", *reversed(texts)])
    expect(page.get_by_role("button", name="Show more")).to_be_hidden()

    rows(page).nth(40).hover()
    scrolled = page.evaluate("scrollY")
    rows(page).nth(40).click()
    expect(page.locator("h1")).to_have_text(texts[6])
    page.go_back()
    expect(rows(page).nth(40)).to_be_focused()
    assert page.evaluate("scrollY") == scrolled > 0

    open_at(page, ana, "graph?around=greta")
    expect(page.locator("h2")).to_have_text("Did you mean")
    page.get_by_role("link", name="Greta Lind").click()
    for shown in (10, 20, 30, 45):
        expect(rows(page)).to_have_count(shown)
        page.get_by_role("button", name="Show more").press("Enter")
    expect(rows(page)).to_have_text(texts[::-1])


def test_the_graph_is_drawn_and_a_node_leads_to_its_facts(page, ana):
    text = f"Ines works at {TAG}"
    ana.say(text, adding(text, entities=(Entity("Ines", TAG), Entity(TAG)), links=(Link("Ines", "works at", TAG),)))
    open_at(page, ana, "graph")
    expect(page.locator(".edge text")).to_have_text(["works at"])
    page.locator("svg").get_by_role("link", name=TAG).press("Enter")
    expect(page.locator(".split h2")).to_have_text(TAG)
    expect(page.locator(".split .text")).to_have_text([text])
    page.get_by_label("As of").fill("2001-01-01")
    press(page, "Show")
    expect(page.locator(".empty")).to_have_text("No person, place or thing has a name like that.")


def test_no_view_is_wider_than_a_phone_even_in_the_dark(page, ana):
    moved(ana)
    fact = ana.remember("Ines met " + "W" * 300, project_id="W" * 200)
    page.set_viewport_size({"width": 340, "height": 700})
    page.emulate_media(color_scheme="dark")
    views = ["home?message=Ines", "memories?q=Ines", f"memory?id={fact.id}", "graph?around=Ines", "thread?id=move"]
    for view in (*views, "review", "notes", "activity"):
        open_at(page, ana, view)
        assert page.evaluate("document.documentElement.scrollWidth") <= 340, view
    assert page.evaluate("getComputedStyle(document.documentElement).backgroundColor") == "rgb(17, 20, 22)"
