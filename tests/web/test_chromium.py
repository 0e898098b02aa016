import threading

import pytest

from nested_memory.hooks import events
from nested_memory.store import lineage, review
from nested_memory.store import memories as memory_store
from scripts.harness.model_server import faithful
from tests.web.support import HOSTILE, chromium

pytestmark = pytest.mark.hosts

BACKGROUND = "getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]"


@pytest.fixture
def server(home, model):
    home.env["NESTED_MEMORY_PROJECT"] = "all"
    return home.start_ui("--no-open")


@pytest.fixture
def page(server):
    """A tab on the overview. It may show no dialog or error, and ask no other server."""
    _, link = server
    origin = link.partition("/?")[0]
    faults = []
    with chromium() as browser:
        tab = browser.new_page(viewport={"width": 1280, "height": 800})
        tab.set_default_timeout(90_000)
        tab.on("dialog", faults.append)
        tab.on("pageerror", faults.append)
        tab.on("console", lambda line: "Security Policy" in line.text and faults.append(line))
        tab.on("request", lambda sent: sent.url.startswith(f"{origin}/") or faults.append(sent))
        tab.goto(link)
        yield tab
    assert faults == []


def go(page, path, **parameters):
    query = "".join(f"&{name}={value}" for name, value in parameters.items())
    page.goto(page.evaluate("location.origin") + path + page.evaluate("location.search") + query)


def press(page, key="Enter"):
    with page.expect_navigation():
        page.keyboard.press(key)


def tab_to(page, words):
    for _ in range(40):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.textContent").startswith(words):
            return
    pytest.fail(f"Tab never reached {words}.")


def test_find_edit_pin_and_forget_by_keyboard_alone(page, ctx, shop):
    page.keyboard.press("/")
    page.keyboard.type("who approves refunds?")
    press(page)
    for key in "jjk":
        page.keyboard.press(key)
    press(page)
    assert page.inner_text(".content") == shop["refunds"].content

    tab_to(page, "Edit")
    press(page)
    page.wait_for_selector("textarea:focus")
    page.keyboard.press("ControlOrMeta+A")
    page.keyboard.type("Jack approves refunds/returns.")
    tab_to(page, "Save")
    press(page)
    tab_to(page, "Pin")
    press(page)
    edited = lineage.latest(ctx.db, shop["refunds"].id)
    assert (edited.content, edited.pinned) == ("Jack approves refunds/returns.", True)

    for words in ("Forget…", "Forget "):
        tab_to(page, words)
        press(page)
    assert memory_store.get(ctx.db, edited.id) is None


def test_markup_is_text_and_survives_the_form(page, ctx, remember, distill):
    text = f"\n{HOSTILE}\r\n\x1b[31m\u202e\0 订单"
    memory = remember(text, tags=(HOSTILE.lower(),), source=HOSTILE)
    distill(HOSTILE, [memory])
    for path in ("/", "/memories", "/briefing", "/forget", "/memory", "/edit"):
        go(page, path, id=memory.id)
        assert page.locator("main script, main img").count() == 0
    page.fill("[name=importance]", "0.9")
    press(page)
    assert HOSTILE in page.inner_text(".content")
    saved = lineage.latest(ctx.db, memory.id)
    assert (saved.content, saved.tags, saved.importance) == (text, memory.tags, 0.9)


def test_the_graph_fits_and_its_boxes_are_links(page, shop):
    go(page, "/memory", id=shop["careful"].id)
    assert page.locator(".graph").evaluate("graph => graph.scrollWidth <= graph.clientWidth")
    page.click(".box:has-text('Order 48211')")
    assert "Order 48211" in page.inner_text(".content")


def test_a_job_moves_on_without_a_reload(page, home, model, remember):
    second_batch = threading.Event()
    model.script = [faithful, lambda request: second_batch.wait(90) and faithful(request)]
    for n in range(120):
        remember(f"Shard {n} holds customer {n * 7}")
    go(page, "/jobs")
    page.click("text=Distill 120 pending notes now")
    page.wait_for_selector(".badge.queued")
    page.click("nav >> text=Jobs")
    page.focus("a.text")
    home.start("worker", "--once")
    page.wait_for_selector("progress.running:not([value='0'])")
    assert "Distill L1" in page.evaluate(
        "document.activeElement.matches('a') && document.activeElement.text"
    )
    second_batch.set()
    page.wait_for_selector(".badge.done")


def test_the_page_says_when_the_server_has_gone(page, server):
    go(page, "/jobs")
    server[0].terminate()
    assert "still running?" in page.wait_for_selector("#lost").inner_text()


def test_the_theme_follows_the_system_until_it_is_switched(page):
    assert int(page.evaluate(BACKGROUND)) > 200
    page.emulate_media(color_scheme="dark")
    assert int(page.evaluate(BACKGROUND)) < 50
    page.click("#theme")
    page.reload()
    assert int(page.evaluate(BACKGROUND)) > 200


def test_the_project_menu_opens_closes_and_chooses_by_keyboard(page, shop):
    page.reload()
    tab_to(page, "Project:")
    page.keyboard.press("Enter")
    page.keyboard.press("Escape")
    assert page.is_hidden(".projects ul")
    page.keyboard.press("Enter")
    tab_to(page, "github.com/acme/shop")
    press(page)
    assert page.inner_text(".projects summary span") == "acme/shop"


def test_no_page_is_wider_than_a_phone(page, shop, remember):
    remember("x" * 500, project="p" * 200, tags=("t" * 200,), pinned=True)
    page.set_viewport_size({"width": 340, "height": 700})
    for path in (
        "",
        "memories",
        "memory",
        "add",
        "edit",
        "move",
        "forget",
        "entities",
        "briefing",
        "jobs",
    ):
        go(page, f"/{path}", id=shop["careful"].id, project="p" * 200)
        assert page.evaluate("document.documentElement.scrollWidth") <= 340, path


def test_select_all_and_forget_then_reload(page, memory, remember):
    for n in range(3):
        remember(f"junk {n}")
    go(page, "/memories")
    assert page.is_hidden(".actions")
    page.check("#select-all")
    for key in "jx":
        page.keyboard.press(key)
    assert page.inner_text("#selected") == "2 selected"
    page.click("text=Forget…")
    page.click("button:has-text('Forget 2 memories')")
    page.wait_for_selector("text=Forgot 2 memories")
    assert page.reload().request.method == "GET"
    assert page.locator("a.text").all_inner_texts() == ["junk 2"]


def test_on_a_phone_the_graph_opens_on_its_memory_and_cuts_no_label(page, shop):
    page.set_viewport_size({"width": 340, "height": 700})
    for memory in shop.values():
        go(page, "/memory", id=memory.id)
        if page.locator(".graph").count():
            box, frame = (page.locator(each).bounding_box() for each in (".box.focus", ".graph"))
            for start, size in (("x", "width"), ("y", "height")):
                assert 0 <= box[start] - frame[start] <= frame[size] - box[size]
            cut = "labels => labels.filter(each => each.scrollWidth > each.clientWidth).length"
            assert page.locator(".box small").evaluate_all(cut) == 0


def test_one_key_answers_a_review_item_and_a_line_is_steered_in_place(
    page, home, ctx, remember, memory
):
    for rule in ("Use tabs " + "x" * 300, "Use pnpm", "Use ruff"):
        said = remember(f"User: {rule}", origin="conversation")
        review.propose(ctx.db, "rule", said.id, said.created_at, text=rule)
    page.set_viewport_size({"width": 340, "height": 700})
    go(page, "/review")
    assert page.evaluate("document.documentElement.scrollWidth") <= 340
    for key in "ruae":
        press(page, key)
    page.locator("textarea").fill("Use pnpm and")
    page.keyboard.type(" refuse npm")
    tab_to(page, "Save")
    press(page)
    page.keyboard.press("j")
    press(page, "a")
    assert "Use pnpm and refuse npm" in memory.briefing()
    assert "Use ruff" in memory.briefing()

    start = {"hook_event_name": "SessionStart", "session_id": "today", "cwd": str(home.work)}
    events.answer(start)
    go(page, "/conversation")
    assert page.evaluate("document.documentElement.scrollWidth") <= 340
    line = page.locator(".told li", has_text="Use ruff")
    for button, is_told in (("Wrong", False), ("Undo Wrong", True), ("Don't tell me this", False)):
        with page.expect_navigation():
            line.get_by_role("button", name=button, exact=True).click()
        assert ("Use ruff" in memory.briefing()) == is_told


def test_no_key_answers_past_an_open_form_and_ticks_outlast_a_page(page, ctx, remember, memory):
    for number in range(30):
        said = remember(f"User: Use tool{number}", origin="conversation")
    review.propose(ctx.db, "rule", said.id, said.created_at, text="Use pnpm")
    go(page, "/review")
    press(page, "e")
    page.locator("h1").click()
    page.keyboard.press("r")
    assert page.locator("textarea").input_value() == "Use pnpm"
    press(page, "Escape")
    assert len(memory.review()["items"]) == 1 and not page.locator("textarea").count()

    go(page, "/memories")
    page.locator("[name=id]").first.check()
    with page.expect_navigation():
        page.get_by_text("Older").click()
    page.locator("[name=id]").first.check()
    assert page.locator("#selected").text_content() == "2 selected"
