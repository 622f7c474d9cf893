"""A classifier reads the newest message, by whichever door the text comes."""

import csv
import json
from html import escape
from itertools import cycle
from pathlib import Path
from typing import Annotated

import pytest
from pydantic import BaseModel

from coquina import BatchAgent, Classifier, ConfigurationError, Workspace
from coquina.batch.decisions import Decisions
from coquina.batch.evaluation import evaluate_sync
from coquina.batch.journal import Journal
from coquina.mail import newest_message
from coquina.outcome import estimate_tokens
from coquina.tables import read_labels, read_table
from coquina.testing import ScriptedModel
from coquina_privacy import Masker, Private
from support import LABELS, agent_for, coquina, model_at, values

SAMPLES = Path(__file__).parents[2] / "samples"
NEW = "billing went wrong: I was charged twice for my order, please refund it."
OLD = "I cannot log in to my account since the last update of the app."

HEADERS = [
    "-----Original Message-----\nFrom: {who} <{at}>\nSent: Monday, 2 November 2026 08:24\n"
    "To: Support\nSubject: RE: My request\n",
    "On Mon, 2 Nov 2026 at 08:24, {who} <{at}> wrote:",
    "Von: {who} <{at}>\nGesendet: Montag, 2. November 2026 08:24\n"
    "An: Support\nBetreff: AW: Frage\n",
    "Le 2 nov. 2026 à 08:24, {who} <{at}> a écrit :",
    "________________________________\nDe: {who} <{at}>\n"
    "Enviado: lunes, 2 de noviembre de 2026 8:24\nPara: Support\nAsunto: RE: Consulta\n",
    "Op ma 2 nov 2026 om 08:24 schreef {who} <{at}>:",
    "Il giorno lun 2 nov 2026 alle ore 08:24 {who} <{at}> ha scritto:",
    "##- Please type your reply above this line -##\n\n{who}, Nov 2, 2026, 08:24 CET\n",
    "Am 02.11.2026 um 08:24 schrieb {who} <{at}>:",
]
SIGNATURES = [
    "Kind regards,\nMaria Keller\nHead of Purchasing | Northwind Ltd\nTel: +44 20 7946 0958\n"
    "www.northwind.example",
    "-- \nTom Baker\nOffice manager, Contoso\n12 Mill Lane, Leeds LS1 4AB",
    "Sent from my iPhone",
    "Mit freundlichen Grüßen\nJonas Weber\nEinkauf\nFabrikam GmbH\nTelefon: +49 30 901820",
    "Thanks,\nPriya\n\nPriya Nair\nAccounts Payable\nM: +44 7700 900123\nE: priya@example.com",
]
DISCLAIMER = (
    "This e-mail and any attachments are confidential and intended solely for the addressee. If "
    "you have received it in error, please notify the sender and delete it. Any unauthorised use "
    "or disclosure is prohibited."
)


def thread(new=NEW, old=OLD, who="Maria Keller"):
    return f"{new}\n\n{HEADERS[0].format(who=who, at='help@example.com')}\n{old}"


def as_html(text, image=""):
    lines = "".join(f"<div>{escape(line) or '<br>'}</div>" for line in text.split("\n"))
    picture = f'<img src="data:image/png;base64,{image}">' if image else ""
    return f"<html><head><style>p {{margin: 0}}</style></head><body>{lines}{picture}</body></html>"


def hard_thread(number, text, others, *, html):
    """A signature, a disclaimer, and four earlier messages about something else."""
    header, signature = HEADERS[number % len(HEADERS)], SIGNATURES[number % len(SIGNATURES)]
    header = header.format(who="Support Team", at="help@example.com")
    earlier = [f"{other}\n\n{SIGNATURES[0]}\n\n{DISCLAIMER}" for other in others]
    top, history = f"{text}\n\n{signature}\n\n{DISCLAIMER}\n\n{header}", "\n\n".join(earlier)
    if not header.endswith(":"):
        return as_html(f"{top}\n{history}", "A" * 4000) if html else f"{top}\n{history}"
    if html:
        quote = f'<blockquote type="cite">{escape(history).replace(chr(10), "<br>")}</blockquote>'
        return as_html(top, "A" * 4000).replace("</body>", f"{quote}</body>")
    return "\n> ".join([top, *history.split("\n")])


@pytest.fixture
def seen():
    return []


@pytest.fixture
def model(seen):
    return ScriptedModel.for_items(lambda item: seen.append(item) or "billing")


@pytest.fixture
def workspace():
    return Workspace()


def saved(path, header, rows):
    with path.open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows([header, *rows])
    return path


def cells(path, name):
    with read_table(path) as table:
        return [row[table.column(name)] for row in table.rows()]


@pytest.mark.parametrize("text", [NEW, thread(), as_html(thread())])
def test_the_newest_message_is_read_and_the_item_kept(model, seen, text):
    (outcome,) = Classifier(LABELS, model).run_sync([text])
    assert (seen, outcome.item, bool(outcome.unread_tokens)) == ([NEW], text, text != NEW)


def test_whole_text_other_agents_and_own_shapes_get_it_all(model, seen):
    class Own(Classifier):
        def shape_input(self, item):
            return f"{item}\n\nPlan: gold"

    class Extended(Classifier):
        def shape_input(self, item):
            return f"{super().shape_input(item)}\n\nPlan: gold"

    off, text = Masker.off(), thread()
    Classifier(LABELS, model, masker=off, whole_text=True).run_sync([text])
    agent_for(str, BatchAgent)(model, masker=off).run_sync([text])
    Own(LABELS, model, masker=off).run_sync([text])
    Extended(LABELS, model, masker=off).run_sync([text])
    assert seen == [text, text, f"{text}\n\nPlan: gold", f"{NEW}\n\nPlan: gold"]
    with pytest.raises(ConfigurationError, match="whole_text"):
        Classifier(LABELS, model, whole_text="no")


def test_each_field_is_read_on_its_own_and_private_ones_stay_hidden(model, seen):
    class Ticket(BaseModel):
        account: Annotated[str, Private("PERSON")]
        mails: list[str]
        seats: int

    ticket = Ticket(account="bluefin", mails=[thread(f"{NEW} We are bluefin."), "urgent"], seats=3)
    Classifier(LABELS, model).run_sync([ticket])
    hidden = seen[0]["account"]
    assert hidden != "bluefin"
    assert seen == [{"account": hidden, "mails": [f"{NEW} We are {hidden}.", "urgent"], "seats": 3}]


def test_each_column_of_a_frame_is_read_on_its_own(model, seen):
    frame = pytest.importorskip("pandas").DataFrame(
        {"body": [as_html(thread())], "note": ["call back"]}
    )
    Classifier(LABELS, model).run_frame(frame, ["body", "note"])
    assert seen == [f"{NEW}\n\ncall back"]


@pytest.mark.parametrize(
    ("masker", "old"),
    [
        (Masker(), "Please ask Mr. Sandwich."),
        (Masker(known={"PERSON": ["Oak Sandwich"]}), "oak sandwich"),
    ],
)
def test_a_name_that_only_the_history_shows_is_hidden(model, seen, masker, old):
    new = f"{NEW} The Sandwich invoice is the wrong one."
    Classifier(LABELS, model, masker=masker).run_sync([new, thread(new, old)])
    assert ["Sandwich" in text for text in seen] == [True, False]
    taught = Classifier(LABELS, model, masker=masker, examples=[(thread(new, old), "billing")])
    taught.run_sync(["Where is my parcel?"])
    told = model.requests[-1].messages[0].text
    assert ("charged twice" in told, "Sandwich" in told, "Original" in told) == (True, False, False)


def test_saved_answers_go_by_what_was_read(model, workspace):
    def sources(**options):
        classifier = Classifier(LABELS, model, workspace=workspace, **options)
        return [each.source for each in classifier.run_sync([thread(), "Where is my parcel?"])]

    assert sources(whole_text=True) == ["model", "model"]
    assert sources() == ["model", "cache"]
    assert sources() == sources(whole_text=True) == ["cache", "cache"]


@pytest.mark.parametrize("whole_text", [False, True])
def test_a_decision_is_on_the_whole_ticket(model, workspace, whole_text):
    Decisions(workspace.vault, labels=LABELS).record([(thread(), "other")])
    classifier = Classifier(LABELS, model, workspace=workspace, whole_text=whole_text)
    outcomes = classifier.run_sync([thread(), thread(old="Where is my parcel?"), NEW])
    assert values(outcomes) == ["other", "billing", "billing"]


@pytest.mark.parametrize("masker", [Masker(), Masker.off()])
@pytest.mark.parametrize("name", ["Maria Keller", "Jonas Weber", "Priya Nair"])
def test_forget_reaches_a_row_by_its_history(model, workspace, masker, name):
    """The first is asked for, the second shares its answer, and the third finds it saved."""
    texts = [thread(who=who) for who in ("Maria Keller", "Jonas Weber", "Priya Nair")]
    classifier = Classifier(LABELS, model, journal=Journal(workspace.vault), masker=masker)
    classifier.run_sync(texts[:2])
    assert classifier.run_sync(texts[2:])[0].source == "cache"
    (decisions := Decisions(workspace.vault, labels=LABELS)).record((t, "other") for t in texts)
    workspace.vault.forget([name])
    assert {each.text for each in decisions.export()} == {t for t in texts if name not in t}
    assert classifier.run_sync([NEW])[0].source == "model"


@pytest.mark.parametrize("masker", [Masker(), Masker.off()])
@pytest.mark.parametrize("is_structured", [False, True])
def test_forget_reaches_a_row_by_a_link(model, workspace, masker, is_structured):
    text = f'<div>{NEW} <a href="mailto:bo.berg@example.com?subject=Hi">Write back</a></div>'
    item = {"body": text} if is_structured else text
    classifier = Classifier(LABELS, model, journal=Journal(workspace.vault), masker=masker)
    classifier.run_sync([item])
    Decisions(workspace.vault, labels=LABELS).record([(item, "other")])
    assert classifier.run_sync([item])[0].source == "human"
    workspace.vault.forget(["bo.berg@example.com"])
    assert classifier.run_sync([item])[0].source == "model"


def test_an_example_with_a_scored_rows_newest_message_is_left_out(model):
    classifier = Classifier(LABELS, model, examples=[(thread(old="Where is it?"), "billing")])
    assert evaluate_sync(classifier, [(thread(), "billing")]).examples_left_out == 1


@pytest.mark.parametrize("whole_text", [False, True])
def test_a_file_and_its_review_agree(model, seen, workspace, tmp_path, whole_text):
    body, out = as_html(thread()), tmp_path / "out.csv"
    source = saved(tmp_path / "in.csv", ["body", "note"], [[body, "call back"], ["late", ""]])
    classifier = Classifier(LABELS, model, masker=Masker.off(), whole_text=whole_text)
    report = workspace.label(source, classifier, output=out, column=["body", "note"])
    read = f"{body if whole_text else NEW}\n\ncall back"
    assert (seen, cells(out, "body")) == ([read, "late"], [body, "late"])
    left_out = estimate_tokens(f"{body}\n\ncall back") - estimate_tokens(read)
    assert (report.saving.rows, report.saving.tokens) == (int(not whole_text), left_out)
    assert any("saving" in line for line in report.summary()) is not whole_text
    with workspace.review(out) as review:
        (item,) = review.find("charged").items
        assert (item.text, item.thread.newest) == (f"{body}\n\ncall back", read)
        assert (OLD in item.thread.whole, "<div>" in item.thread.whole) == (True, whole_text)
        review.decide(review.open(item.position), "other")
    classifier.whole_text = not whole_text
    workspace.label(source, classifier, output=out, column=["body", "note"])
    assert cells(out, "label") == ["other", "billing"]
    # A decision that becomes an example is read cell by cell too.
    decided = Decisions(workspace.vault, labels=LABELS).examples()
    Classifier(LABELS, model, examples=decided).run_sync(["Where is my parcel?"])
    assert json.dumps(f"{NEW}\n\ncall back") in model.requests[-1].messages[0].text


def test_a_dry_run_shows_and_counts_what_would_be_sent(provider, workspace, tmp_path):
    def preview(text):
        source, bodies = saved(tmp_path / "in.csv", ["text"], [[text]]), []
        classifier = Classifier(LABELS, model_at(provider))
        return workspace.dry_run(source, classifier, on_request=bodies.append), bodies

    (bare, bare_bodies), (wrapped, bodies) = preview(NEW), preview(thread())
    assert (bodies, wrapped.usage) == (bare_bodies, bare.usage)
    assert (bare.saving.rows, wrapped.saving.rows) == (0, 1)


def test_a_dry_run_shows_what_the_embedded_model_reads(workspace, tmp_path):
    rows, shown = [[thread(f"{NEW} Write to bo@example.com")], ["late"]], []
    source = saved(tmp_path / "in.csv", ["text"], rows)
    report = workspace.dry_run(source, Classifier(LABELS, "local"), on_request=shown.append)
    assert shown == [{"model": "local", "sent": False, "reads": f"{NEW} Write to [EMAIL_1]"}]
    assert (report.requests, report.saving.rows) == (0, 1)


def test_the_flag(tmp_path):
    source = saved(tmp_path / "in.csv", ["text"], [[thread()]])
    command = "classify", source, "--labels", "a,b", "--model", "openai:sim", "--dry-run"
    env = {"OPENAI_API_KEY": "test-key"}
    newest, whole = coquina(*command, env=env), coquina(*command, "--whole-text", env=env)
    assert (OLD in newest.stdout, OLD in whole.stdout) == (False, True)
    assert ("use --whole-text" in newest.stderr, "saving" in whole.stderr) == (True, False)


@pytest.mark.slow
def test_an_inline_image_does_not_count_towards_the_size_limit(model, seen, workspace, tmp_path):
    text, out = as_html(NEW, "A" * 12_000_000), tmp_path / "out.csv"
    source = saved(tmp_path / "in.csv", ["text"], [[text]])
    assert workspace.label(source, Classifier(LABELS, model), output=out).ok == 1
    assert (seen, cells(out, "text") == [text]) == ([NEW], True)
    (outcome,) = Classifier(LABELS, model, whole_text=True).run_sync([text])
    assert outcome.failure.kind == "too_long"


def sample(*, html):
    """The sample tickets' labels, their texts, and those texts in threads."""
    texts, truth = (cells(SAMPLES / "tickets.csv", name) for name in ("text", "expected"))
    pairs, wrapped = list(zip(texts, truth, strict=True)), []
    others = {label: cycle([t for t, own in pairs if own == label]) for label in sorted({*truth})}
    after = dict(zip(others, [*others][1:] + [*others][:1], strict=True))
    for number, (text, label) in enumerate(pairs):
        history = [next(others[after[label]]) for _ in range(4)]
        wrapped.append(hard_thread(number, text, history, html=html))
    return truth, texts, wrapped


@pytest.mark.slow
@pytest.mark.parametrize("html", [False, True])
def test_threads_are_labelled_as_well_and_as_cheaply_as_bare_tickets(html, seen):
    truth, texts, wrapped = sample(html=html)
    labels = read_labels(SAMPLES / "labels.yaml")

    def accuracy(items):
        given = values(Classifier(labels, "local").run_sync(items))
        return sum(map(str.__eq__, given, truth)) / len(truth)

    def tokens(items):
        """Of the texts alone, since the prompt would flatter the ratio."""
        seen.clear()
        model = ScriptedModel.for_items(lambda item: seen.append(item) or truth[0])
        Classifier(labels, model, pack_size=50).run_sync(items)
        return sum(map(estimate_tokens, seen))

    assert accuracy(wrapped) >= accuracy(texts) - 0.02
    assert tokens(wrapped) <= 1.3 * tokens(texts)


@pytest.mark.slow
def test_learning_from_threads_is_as_from_their_newest_messages(tmp_path):
    truth, texts, _ = sample(html=False)
    labels, results = read_labels(SAMPLES / "labels.yaml"), []
    threads = list(map(thread, texts))
    for name, items in {"bare": list(map(newest_message, threads)), "threads": threads}.items():
        classifier = Classifier(labels, "local", whole_text=name == "bare")
        workspace, out = Workspace(tmp_path / name), tmp_path / f"{name}.out.csv"
        source = saved(tmp_path / f"{name}.csv", ["text"], [[item] for item in items])
        workspace.label(source, classifier, output=out)
        before = cells(out, "confidence")
        with workspace.review(out) as review:
            for _ in range(10):
                item = review.next()
                review.decide(item, truth[item.rows[0] - 1])
        reviewed = cells(out, "label"), cells(out, "source")
        workspace.label(source, classifier, output=out)
        assert cells(out, "confidence") != before
        results.append((reviewed, cells(out, "label"), cells(out, "confidence")))
    assert results[0] == results[1]
