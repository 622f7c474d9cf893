"""The review page in Chromium, against the real command."""

import json
import re
import shutil
import threading
from datetime import date, timedelta
from html import escape
from pathlib import Path

import pytest

from batch.test_review_share import scored
from coquina import Classifier, Workspace
from coquina.batch.decisions import Decisions
from coquina.tables import read_labels, read_table
from support import LABELS, model_at, tickets

sync_api = pytest.importorskip("playwright.sync_api")
expect = sync_api.expect

CHROMIUM = shutil.which("chromium")
FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync"),
]
WIDE, SMALL = {"width": 1280, "height": 720}, {"width": 683, "height": 650}
DOUBTFUL = [(f"ticket {n}", "other", "review", f"0.{n + 10}") for n in range(12)]
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")
slow = pytest.mark.slow
expect.set_options(timeout=20_000)


class Tab:
    """The page, used as a person uses it: they wait for a row before they decide it."""

    def __init__(self, page):
        self.page, self.find = page, page.locator

    def settle(self):
        self.page.wait_for_selector("main[aria-busy=false]")

    def press(self, *keys):
        for key in keys:
            self.settle()
            self.page.keyboard.press(key)
        self.settle()

    def click(self, selector):
        self.settle()
        self.page.click(selector)
        self.settle()

    def name(self, reviewer=None):
        if reviewer:
            self.page.get_by_label("Your name").fill(reviewer)
        self.page.get_by_role("button", name="Start reviewing").click()
        expect(self.find("#naming")).to_be_hidden()
        self.settle()

    def open(self, text):
        self.click(f".row:has-text('{text}')")
        assert self.text == text

    def hold(self, call):
        """Keep these calls from the server. Returns a function that lets them through."""
        held = []
        self.page.route(f"**/api/{call}?*", lambda route: held.append(route))

        def release():
            while not held:
                self.page.wait_for_timeout(10)
            held.pop().continue_()
            self.page.unroute(f"**/api/{call}?*")

        return release

    @property
    def text(self):
        return self.find("#text").inner_text()


@pytest.fixture(scope="module")
def browser():
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)


@pytest.fixture
def visit(browser):
    """Open a link in a browser context of its own, or in another tab `beside` one."""
    contexts, errors = [], []

    def go(running, reviewer=None, *, size=WIDE, beside=None):
        if not beside:
            contexts.append(browser.new_context(viewport=size))
        tab = Tab((beside.page.context if beside else contexts[-1]).new_page())
        tab.page.on("pageerror", lambda error: errors.append(error))
        tab.page.on("console", lambda line: "Policy" in line.text and errors.append(line.text))
        tab.page.goto(running.link)
        if not beside:
            tab.name(reviewer)
        tab.settle()
        return tab

    yield go
    for context in contexts:
        context.close()
    assert not errors


def reviewers(out):
    return {each.text: each.reviewer for each in Decisions(out.vault, labels=LABELS).export()}


def test_a_review_by_keyboard(labelled, review, visit):
    out = labelled()
    tab = visit(review(out.path))
    # A failed row has no label for Enter to accept.
    tab.press("Enter", "ArrowRight", "Enter", "1", "Control+z")
    expect(tab.find("#last")).to_have_text("Row 2: undone")
    assert out.decisions() == {"hard to say": ("other",)}
    expect(tab.find("#count")).to_have_text("3 doubtful rows left")
    tab.press("ArrowLeft", "ArrowLeft")
    assert tab.text == "no answer came"


@slow
def test_two_browsers_get_different_rows_and_undo_only_their_own(
    labelled, review, visit, database_url, monkeypatch
):
    monkeypatch.setenv("COQUINA_DATABASE_URL", database_url)
    out = labelled(DOUBTFUL)
    running = review(out.path)
    anna, ben = visit(running, "anna"), visit(running, "ben")
    assert (anna.text, ben.text) == ("ticket 0", "ticket 1")
    anna.press("2")
    expect(ben.find("#undo")).to_be_disabled()
    ben.press("3")
    assert reviewers(out) == {"ticket 0": "anna", "ticket 1": "ben"}
    anna.press("Control+z", "Control+z")
    assert (anna.text, reviewers(out)) == ("ticket 0", {"ticket 1": "ben"})
    assert (running.stop(), "Kept 1 decision." in running.output) == (0, True)


@slow
def test_the_name_is_offered_remembered_and_can_be_changed(labelled, review, visit):
    out = labelled(DOUBTFUL)
    running = review(out.path, "--reviewer", "anna")
    first = visit(running)
    second = visit(running, beside=first)
    expect(second.find("#who")).to_have_text("anna")
    second.press("Enter")
    second.page.click("#who")
    second.name("Zoë")
    second.press("Enter")
    assert reviewers(out) == {"ticket 1": "anna", "ticket 2": "Zoë"}
    expect(first.find("#who")).to_have_text("anna")


@slow
def test_a_sitting_outlasts_a_reload_and_frees_its_row_on_leaving(labelled, review, visit):
    out = labelled(DOUBTFUL)
    running = review(out.path)
    anna = visit(running, "anna")
    anna.press("Enter", "ArrowRight")
    anna.page.reload()
    anna.settle()
    assert anna.text == "ticket 2"
    ben = visit(running, "ben")
    ben.press("ArrowRight")
    assert ben.text == "ticket 3"
    anna.press("Control+z")
    assert (anna.text, out.decisions()) == ("ticket 0", {})
    anna.page.goto("about:blank")
    assert visit(running, "cem").text == "ticket 0"


@slow
def test_an_open_tab_keeps_its_row_and_outlives_its_sitting(labelled, visit, monkeypatch):
    pytest.importorskip("uvicorn")
    from coquina.web.review import ReviewPage, listen

    out = labelled(DOUBTFUL)
    with Workspace().review(out.path, lease_seconds=4) as opened, listen(0) as listener:
        page = ReviewPage(opened, listener)
        serving = threading.Thread(target=page.serve)
        serving.start()
        try:
            tab = visit(page, "anna")
            tab.page.wait_for_timeout(5000)
            assert opened.next(wait=False).text == "ticket 1"
            with monkeypatch.context() as patch, tab.page.expect_request("**/api/start?*"):
                patch.setattr("coquina.web.sittings._IDLE_SECONDS", 1)
            tab.press("Enter")
        finally:
            page.stop()
            serving.join()
    assert reviewers(out) == {"ticket 0": "anna"}


@slow
def test_a_narrowed_list_is_worked_from_top_to_bottom(labelled, review, visit):
    out = labelled(DOUBTFUL)
    tab = visit(review(out.path))
    tab.press("Control+k", "1")
    expect(tab.find(".row")).to_have_count(3)
    tab.open("ticket 1")
    tab.press("ArrowRight", "Enter")
    assert (tab.text, list(out.decisions())) == ("ticket 11", ["ticket 10"])


@slow
def test_a_conflict_shows_both_choices_until_it_is_settled(labelled, review, visit):
    out = labelled(DOUBTFUL)
    running = review(out.path)
    anna, ben = visit(running, "anna"), visit(running, "ben")
    ben.open("ticket 0")
    expect(ben.find("#last")).to_have_text("A colleague has this row open.")
    anna.click(".choice:has-text('billing')")
    expect(ben.find("#last")).to_contain_text("A colleague has just decided")
    ben.click(".choice:has-text('technical')")
    anna.open("ticket 0")
    expect(anna.find("#status")).to_have_text("Conflict")
    expect(anna.find("#sides li")).to_contain_text(["anna chose billing", "ben chose technical"])
    anna.press("Enter")
    expect(anna.find("#last")).to_have_text("Choose a label first.")
    anna.click(".choice:has-text('technical')")
    assert [out.rows()[0][name] for name in ("label", "status")] == ["technical", "ok"]
    ben.open("ticket 0")
    expect(ben.find("#history li")).to_have_count(3)
    expect(ben.find("#history li").last).to_contain_text("anna chose billing, having seen other")


@slow
def test_the_list_is_searched_and_filtered(labelled, review, visit):
    rows = [(*row, "acme" if n % 2 else "zeta") for n, row in enumerate(DOUBTFUL)]
    rows += [(f"sure {n}", "billing", "ok", "0.9", "acme") for n in range(60)]
    out = labelled(rows, labels={"acme": LABELS, "zeta": LABELS})
    tab = visit(review(out.path, "--show", "client"), "anna")
    expect(tab.find("#cells")).to_have_text("clientzeta")
    tab.click(".choice:has-text('technical')")
    tab.click("#later")
    expect(tab.find(".row")).to_have_count(22)
    tab.click("#filters summary")
    today, day = date.today(), timedelta(days=1)
    for name, value, count in [
        ("label", "billing", 60),
        ("status", "review", 11),
        ("client", "zeta", 6),
        ("reviewer", "anna", 1),
        ("text", "TICKET 1", 3),
        ("since", today, 1),
        ("since", today + day, 0),
        ("until", today, 1),
        ("until", today - day, 0),
    ]:
        field = tab.find(f"[name={name}]")
        (field.fill if name in ("text", "since", "until") else field.select_option)(str(value))
        expect(tab.find("#found")).to_have_text(f"{count} found" if count else "No row matches")
        tab.click("#clear")
        expect(tab.find("#found")).to_have_text("72 found")
    tab.press("Control+k", *"sure 59")
    expect(tab.find(".row")).to_have_count(1)
    tab.press("Enter", "Enter", *"tech", "Enter")
    assert out.decisions("acme") == {"sure 59": ("technical",)}


@slow
def test_a_failed_row_can_have_none_of_the_labels(labelled, review, visit):
    out = labelled(multi=True)
    tab = visit(review(out.path))
    tab.press("Enter")
    expect(tab.find("#last")).to_contain_text("None of these")
    tab.press("1")
    tab.page.get_by_role("option", name="None of these").click()
    tab.press("Enter")
    assert out.decisions() == {"no answer came": ()}


@slow
@pytest.mark.parametrize("multi", [False, True])
def test_only_a_row_that_was_shown_is_decided(labelled, review, visit, multi):
    out = labelled(DOUBTFUL, multi=multi)
    tab = visit(review(out.path))
    tab.page.dblclick("#accept", delay=120)
    tab.settle()
    assert len(out.decisions()) == 1
    release = tab.hold("decide")
    for key in ("Enter", "Enter", "2", "Enter"):
        tab.page.keyboard.press(key)
    expect(tab.find("#saving")).to_have_text("Saving…")
    release()
    tab.settle()
    expect(tab.find("#saving")).to_have_text("All saved")
    release = tab.hold("skip")
    for key in ("ArrowRight", "2", "Enter"):
        tab.page.keyboard.press(key)
    release()
    tab.settle()
    assert (tab.text, out.decisions()) == (
        "ticket 3",
        {"ticket 0": ("other",), "ticket 1": ("other",)},
    )
    expect(tab.find("[aria-selected=true] .name")).to_have_text(["other"])


@slow
def test_the_highlight_stays_after_a_tick(labelled, review, visit):
    out = labelled(multi=True)
    tab = visit(review(out.path))
    names = tab.find(".choice .name").all_inner_texts()
    tab.press("ArrowDown", "ArrowDown", "Space", "ArrowDown", "Space", "Enter")
    assert set(out.decisions()["no answer came"]) == set(names[1:3])


@slow
@pytest.mark.parametrize("name", ["sub bus", "2fa", "tier 1", "?"])
def test_typing_a_labels_name_only_finds_it(labelled, review, visit, name):
    out = labelled(DOUBTFUL, labels=["other", "sub bus", "2fa", "tier 1", "?"])
    tab = visit(review(out.path))
    tab.press("Enter", *name)
    assert (tab.text, len(out.decisions())) == ("ticket 1", 1)
    tab.press("Enter")
    assert out.decisions()["ticket 1"] == (name,)


@slow
def test_all_that_is_needed_stays_in_view_in_a_small_window(labelled, review, visit):
    rows = [(f"mail {n}\n" + "and so on\n" * 200, "topic_0", "review", "0.1") for n in range(3)]
    out = labelled(rows, labels=[f"topic_{n}" for n in range(77)], multi=True)
    running = review(out.path)
    tab = visit(running, size=SMALL)
    tab.press(*["ArrowDown"] * 30)
    tab.click("#skip")
    running.stop()
    tab.click("#accept")
    expect(tab.find("#problem")).to_contain_text("Not saved")
    for part in ("#problem", "#text", "#search", "#skip", "#accept", "#count", ".none"):
        expect(tab.find(part)).to_be_in_viewport(ratio=0.99)
    assert tab.find("#text").bounding_box()["height"] > 80
    assert tab.page.evaluate("document.documentElement.scrollWidth") == SMALL["width"]


@slow
def test_the_search_recovers_and_forgives(labelled, review, visit):
    labels = ["other", "top_up_failed", "Refund_not_showing", "cardFee", "delivery", "signup"]
    labels += [f"topic {n}" for n in range(71)]
    out = labelled(DOUBTFUL, labels=labels)
    tab = visit(review(out.path))
    tab.press(*"qqzz")
    expect(tab.find(".choice")).to_have_count(0)
    tab.click("#text")
    expect(tab.find(".choice")).to_have_count(9)
    tab.press(*"qqzz", "Enter")
    assert out.decisions() == {}
    typed = ["topup", "refunds", "fees", "deliveries", "sign up"]
    for words, label in zip(typed, labels[1:], strict=False):
        tab.press(*words)
        expect(tab.find(".choice.active .name")).to_have_text(label)
        tab.press("Escape")
    tab.click("#all-labels")
    expect(tab.find(".choice")).to_have_count(77)


@slow
def test_a_search_ticks_one_of_many_labels(labelled, review, visit):
    labels = [f"topic_{n}" for n in range(150)]
    out = labelled([("some text", "topic_3", "review", "0.2")], labels=labels, multi=True)
    tab = visit(review(out.path))
    tab.press(*"/topic 149", "Enter", "Enter")
    expect(tab.find("#end")).to_be_visible()
    assert out.rows()[0]["label"] == "topic_3; topic_149"


@slow
def test_five_clicks_on_skip_are_five_steps(labelled, review, visit):
    tab = visit(review(labelled(DOUBTFUL).path))
    tab.page.click("#skip", click_count=5)
    tab.settle()
    assert tab.text == "ticket 5"
    tab.page.click("#back", click_count=3)
    tab.settle()
    assert tab.text == "ticket 2"


@slow
def test_the_totals_are_true_after_a_restart_and_at_the_end(labelled, review, visit):
    out = labelled([*DOUBTFUL[:3], ("", "", "failed", "")])
    running = review(out.path)
    visit(running).press("Enter", "Enter")
    running.stop()
    tab = visit(review(out.path))
    expect(tab.find("#settled")).to_have_text("2 of 4 decided")
    tab.press("ArrowRight")
    expect(tab.find("#left")).to_contain_text("skipped")
    tab.press("Enter", "Enter")
    expect(tab.find("#left")).to_contain_text("3 of 4 rows decided. 1 row cannot be decided here")


@slow
def test_similar_rows_are_decided_together_and_only_those_in_view(labelled, review, visit):
    rows = [(f"I was charged twice for order {n}", "other", "review", "0.2") for n in range(60)]
    out = labelled(rows)
    tab = visit(review(out.path), size=SMALL)
    tab.press("Shift+Enter")
    members = tab.find("#members li")
    expect(members.last).to_be_in_viewport(ratio=0.9)
    texts = members.locator(".text").all_inner_texts()
    members.nth(1).click()
    tab.press(*"bill", "Enter")
    assert len(texts) > 3
    assert out.decisions() == dict.fromkeys([texts[0], *texts[2:]], ("billing",))
    tab.press("Control+z")
    assert out.decisions() == {}
    tab.press("Shift+Enter")
    expect(members.last).to_be_in_viewport(ratio=0.9)
    texts = members.locator(".text").all_inner_texts()
    tab.press("Enter")
    assert out.decisions() == dict.fromkeys(texts, ("other",))


@slow
def test_a_chat_models_failures_doubts_and_audit(
    provider, review, visit, tmp_path, database_url, monkeypatch
):
    def doubting(call):
        chances = [0.3 if text.endswith("E1") else 0.95 for text in call.pack.values()]

        def chance_of(before, token):
            return chances[before.count(b'"id"') - 1] if before.endswith(b'"label": "') else 1

        if provider.poison in call.text or call.is_lone:
            return None
        return scored(json.dumps({"answers": provider.entries(call)}), chance_of)

    monkeypatch.setenv("COQUINA_DATABASE_URL", database_url)
    provider.intercept, source, out = doubting, tmp_path / "in.csv", tmp_path / "out.csv"
    lines = [f"acme,{text}" for text in [*tickets(8), "other POISON"]]
    source.write_text("\n".join(["account,text", *lines]))
    classifier = Classifier(LABELS, model_at(provider))
    Workspace().label(source, classifier, output=out, column="text", client_column="account")
    running = review(out, "--audit-share", "1")
    anna, ben = visit(running, "anna"), visit(running, "ben")
    expect(anna.find("#status")).to_have_text("Failed")
    expect(ben.find("#facts")).to_have_text("Row 2 · client acme · confidence 0.30")
    anna.press(*"other", "Enter")
    expect(anna.find("#status")).to_have_text("Spot check")
    anna.press("Enter", "Enter", "Enter", "2")
    expect(ben.find("#accuracy")).to_have_text("Accuracy for acme: 75% (30.1% to 95.4%)")
    ben.click("#figures")
    expect(ben.find("#clients tbody tr")).to_have_text(["acme475%30.1% to 95.4%"])
    assert running.stop() == 0
    with read_table(out) as table:
        assert sum("human" in row for row in table.rows()) == 5


@slow
def test_what_learning_settles_is_counted(review, visit, tmp_path):
    samples, out = Path(__file__).parents[2] / "samples", tmp_path / "out.csv"
    classifier = Classifier(read_labels(str(samples / "labels.yaml")), "local")
    Workspace().label(samples / "tickets.csv", classifier, output=out, column="text")
    running = review(out, "--show", "expected")
    tab = visit(running)
    for _ in range(50):
        item = running.call("next")["item"]
        running.decide(item["position"], dict(item["cells"])["expected"])
    expect(tab.find("#settled")).to_have_text(re.compile(r"50 of 200 .* \d+ settled by learning"))


@slow
def test_markup_is_shown_as_text(labelled, review, visit):
    text, label = "<img src=x><script>document.title=1</script>", "<b>bold</b>"
    out = labelled([(text, label, "review", "")], labels=[label, "b"])
    tab = visit(review(out.path, "--show", "text"), "<b>anna</b>")
    expect(tab.find("#text")).to_have_text(text)
    expect(tab.find(".choice .name").first).to_have_text(label)
    tab.press("Enter", "ArrowLeft")
    expect(tab.find("#history")).to_contain_text("<b>anna</b> chose <b>bold</b>")
    assert tab.find("body img, body b, body script").count() == 0


@slow
def test_trouble_shows_on_the_page(labelled, review, visit):
    out = labelled()
    running = review(out.path)
    tab = visit(running)
    out.edit(1, "billing")
    tab.press("1")
    expect(tab.page.get_by_role("alert")).to_contain_text("another program")
    running.stop()
    tab.press("1")
    expect(tab.page.get_by_role("alert")).to_contain_text("Not saved")
    assert tab.text == "hard to say"


@slow
def test_a_thread_is_shown_whole_with_the_read_part_marked(labelled, review, visit):
    newest = "😀 I was charged twice for <b>one</b> order, please refund it."
    history = "<p>I cannot log in to my account since the update.</p>" * 200
    html = (
        f"<html><body><p>{escape(newest)}</p><p>-----Original Message-----<br>"
        f"From: Help &lt;help@example.com&gt;<br>Subject: Login</p>{history}</body></html>"
    )
    out = labelled([(html, "billing", "review", "0.1"), ("bare", "other", "review", "0.2")])
    tab = visit(review(out.path))
    expect(tab.find("#text mark")).to_have_text(newest)
    assert tab.text.count("cannot log in") == 200
    assert tab.find("#text :not(mark)").count() == 0
    for size in (WIDE, SMALL):
        tab.page.set_viewport_size(size)
        for part in ("#accept", "#read", "#note", ".choice >> nth=0"):
            expect(tab.find(part)).to_be_in_viewport(ratio=0.99)
    tab.press("Enter")
    assert tab.text == "bare"
    expect(tab.find("#read")).to_be_hidden()
    assert out.decisions() == {html: ("billing",)}
