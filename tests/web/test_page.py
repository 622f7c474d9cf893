import shutil

import pytest

sync_api = pytest.importorskip("playwright.sync_api")
expect = sync_api.expect

CHROMIUM = shutil.which("chromium")
FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync"),
]
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")
expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)


@pytest.fixture
def visit(browser):
    page, errors = browser.new_page(), []
    page.on("pageerror", lambda error: errors.append(error))

    def go(running):
        page.goto(running.link)
        expect(page.locator("#text")).to_be_visible()
        return page

    yield go
    page.close()
    assert not errors


def test_a_review_by_keyboard(labelled, review, visit):
    out = labelled()
    page = visit(review(out.path))
    # A failed row has no label for Enter to accept.
    for key in ("Enter", "s", "Enter", "1", "u"):
        page.keyboard.press(key)
    expect(page.locator("#last")).to_have_text("Row 2: undone")
    assert out.decisions() == {"hard to say": ("other",)}
    expect(page.locator("#count")).to_have_text("1 of 4 doubtful rows decided")
    page.keyboard.type("bb")
    expect(page.locator("#text")).to_have_text("no answer came")


def test_search_and_several_labels(labelled, review, visit):
    labels = [f"topic_{n}" for n in range(150)]
    out = labelled([("some text", "topic_3", "review", "0.2")], labels=labels, multi=True)
    page = visit(review(out.path))
    page.keyboard.type("/topic 14")
    expect(page.locator(".choice")).to_have_count(12)
    page.keyboard.type("9\n\n")
    expect(page.locator("#end")).to_be_visible()
    assert out.rows()[0]["label"] == "topic_3; topic_149"


def test_markup_is_shown_as_text(labelled, review, visit):
    text, label = "<img src=x><script>document.title=1</script>", "<b>bold</b>"
    page = visit(review(labelled([(text, label, "review", "")], labels=[label, "b"]).path))
    expect(page.locator("#text")).to_have_text(text)
    expect(page.locator(".name").first).to_have_text(label)
    assert page.locator("main img, main b, main script").count() == 0


def test_trouble_shows_on_the_page(labelled, review, visit):
    out = labelled()
    running = review(out.path)
    page = visit(running)
    out.edit(1, "billing")
    expect(page.get_by_role("alert")).to_contain_text("another program")
    running.stop()
    page.keyboard.press("1")
    expect(page.get_by_role("alert")).to_contain_text("Not saved")
    expect(page.locator("#text")).to_have_text("no answer came")
