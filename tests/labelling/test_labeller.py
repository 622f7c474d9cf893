"""Labelling a file from Python, with the command's state and guards."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest

from coquina import Classifier, ConfigurationError, Journal, Meter, Workspace
from coquina.labelling import LabelsAtStake, Observer
from coquina.models import OpenAIModel
from coquina.tables import TableError
from coquina.testing import ScriptedModel
from coquina_privacy import Masker, Vault
from simulator import error
from support import LABELS, coquina, model_at


def priced(provider):
    return OpenAIModel("gpt-4o", base_url=provider.url, api_key="test-key")


def classify(provider, source):
    given = "--labels", ",".join(LABELS), "--model", "openai:sim", "--column", "body"
    return coquina("classify", source, *given, env={"OPENAI_BASE_URL": provider.url})


def test_the_report_counts_rows_and_money_and_nothing_is_printed(
    workspace, source, provider, capsys
):
    report = workspace.label(source, Classifier(LABELS, priced(provider)), client_column="account")

    assert (report.ok, report.review, report.failed) == (3, 1, 0)
    assert report.counts == {"acme": {"ok": 2, "review": 1}, "zeta": {"ok": 1}}
    assert report.notices[0] == 'Text column: "body" (change it with `column`).'
    assert capsys.readouterr().out == ""
    total = json.loads(coquina("usage", "--json").stdout)["total"]
    assert total["cost"] == pytest.approx(report.cost)
    assert report.cost > 0


def test_python_and_the_command_do_not_pay_for_each_others_answers(workspace, source, provider):
    classifier = Classifier(LABELS, model_at(provider))
    workspace.label(source, classifier, column="body")
    assert "3 answers came from the journal" in classify(provider, source).stderr

    source.write_text(source.read_text() + "5,acme,billing once more\n")
    classify(provider, source)

    assert workspace.label(source, classifier, column="body").sources["cache"] == 4
    assert len(provider.items_asked) == 4


def test_the_callers_classifier_is_not_changed(workspace, source, provider):
    classifier = Classifier(LABELS, model_at(provider))
    workspace.label(source, classifier)

    (outcome,) = classifier.run_sync(["other matters of the day"])

    assert (outcome.source, classifier.journal, classifier.meter) == ("model", None, None)


def test_each_labelling_is_a_run_of_its_own_in_the_usage(workspace, source, provider):
    classifier = Classifier(LABELS, priced(provider), workspace=workspace)
    reports = [workspace.label(source, classifier, fresh=True) for _ in range(2)]

    assert [charge.cost for charge in workspace.charges()] == [each.cost for each in reports]


def test_a_classifiers_own_meter_counts_too_but_the_report_has_only_this_file(
    workspace, source, provider
):
    meter = Meter()
    classifier = Classifier(LABELS, priced(provider), meter=meter)
    classifier.run_sync(["billing earlier"])
    earlier = meter.cost

    report = workspace.label(source, classifier)

    assert 0 < report.cost == pytest.approx(meter.cost - earlier)


def test_decisions_hold_when_the_classifier_has_a_journal_elsewhere(
    workspace, source, provider, labelled
):
    with Vault("sqlite://", key=Vault.new_key()) as vault:
        classifier = Classifier(LABELS, model_at(provider), journal=Journal(vault))
        workspace.label(source, classifier)
        labelled.edit(1, label="other")
        workspace.correct(labelled.path)
        workspace.label(source, classifier)

    assert labelled.column("source") == ["human", "cache", "", "cache"]
    assert labelled.column("label")[0] == "other"


def test_the_workspaces_prompts_and_credentials_are_used(workspace, source, provider):
    workspace.prompts.save("triage", "Sort for {{team}}.")
    workspace.credentials.set("openai", client="acme", api_key="acme-key", base_url=provider.url)
    nowhere = OpenAIModel("sim", base_url=f"{provider.url}/unused", api_key="shared")

    report = workspace.label(
        source,
        Classifier(LABELS, nowhere, key="triage"),
        client="acme",
        variables={"team": "support"},
    )

    assert report.ok == 3
    assert "Sort for support." in provider.calls[0].system


def test_a_classifiers_budget_is_for_the_whole_file(workspace, source, provider):
    classifier = Classifier(LABELS, priced(provider), budget=0)

    assert workspace.dry_run(source, classifier).requests == 1
    assert workspace.label(source, classifier, client_column="account").failed == 3
    assert provider.calls == []


def test_edits_and_inputs_are_not_written_over(workspace, source, provider, labelled):
    classifier = Classifier(LABELS, model_at(provider))
    workspace.label(source, classifier)
    labelled.edit(1, label="other")

    with pytest.raises(ConfigurationError, match="1 edited row that would be lost"):
        workspace.label(source, classifier)
    with pytest.raises(TableError, match="it is the input file"):
        workspace.label(source, classifier, output=source)
    with pytest.raises(ConfigurationError, match="is an input"):
        workspace.label(source, classifier, inputs=[labelled.path])
    assert labelled.column("label")[0] == "other"


def test_failures_do_not_replace_labels(workspace, source, provider, labelled):
    workspace.label(source, Classifier(LABELS, model_at(provider)))
    before, provider.intercept = labelled.path.read_bytes(), lambda call: error(401)

    with pytest.raises(LabelsAtStake, match="3 labels in it would be lost") as raised:
        workspace.label(source, Classifier(LABELS, model_at(provider)), fresh=True)

    assert (raised.value.report.failed, labelled.path.read_bytes()) == (3, before)


@pytest.mark.parametrize(
    ("options", "kind", "cause"),
    [
        ({"colunm": "body"}, TypeError, "`colunm`"),
        ({"client": "acme", "client_column": "account"}, ConfigurationError, "not both"),
        ({"client": " "}, ConfigurationError, "client"),
        ({"wait": True}, ConfigurationError, "`wait` needs `batch_api`"),
        ({"column": "text"}, TableError, 'no column "text"'),
    ],
)
def test_a_mistake_raises_before_anything_is_sent_or_stored(
    workspace, source, provider, options, kind, cause
):
    with pytest.raises(kind, match=cause):
        workspace.label(source, Classifier(LABELS, model_at(provider)), **options)
    assert (provider.calls, workspace.has_vault()) == ([], False)


def test_the_same_labelling_waits_and_pays_for_nothing(source, provider):
    asked, is_waiting = threading.Event(), threading.Event()

    class Second(Observer):
        def waiting(self, what):
            if what.startswith("Waiting"):
                is_waiting.set()
            return nullcontext()

    async def hold(call):
        asked.set()
        await asyncio.to_thread(is_waiting.wait, 60)
        await asyncio.sleep(0.5)

    provider.intercept, classifier = hold, Classifier(LABELS, model_at(provider))
    with ThreadPoolExecutor() as pool:
        first = pool.submit(Workspace().label, source, classifier)
        asked.wait(60)
        second = Workspace().label(source, classifier, observer=Second())

    assert (first.result().ok, second.sources["cache"], len(provider.calls)) == (3, 3, 1)
    assert list(Workspace().folder.glob("*.lock")) == []


def test_token_columns_can_be_revealed(workspace, source, provider, labelled):
    workspace.label(source, Classifier(LABELS, model_at(provider)), tokenise="body")

    written = labelled.column("body")[0]
    assert "kim@" not in written
    assert workspace.vault.reveal_data([written]) == ["billing mail to kim@example.com"]


def test_a_dry_run_gives_the_real_requests_and_stores_nothing(workspace, source, provider):
    classifier, bodies = Classifier(LABELS, priced(provider)), []

    report = workspace.dry_run(source, classifier, on_request=bodies.append)

    assert (report.rows, report.requests, workspace.has_vault()) == (4, 1, False)
    assert report.cost > 0
    workspace.label(source, classifier)
    assert bodies == [call.body for call in provider.calls]
    assert workspace.dry_run(source, classifier).requests == 0


def test_a_dry_run_of_ones_own_model_does_not_call_it(workspace, source):
    model, bodies = ScriptedModel("unused"), []

    report = workspace.dry_run(source, Classifier(LABELS, model), on_request=bodies.append)

    assert (report.requests, report.cost, model.requests) == (1, None, [])
    assert "[EMAIL_1]" in str(bodies)


def test_the_notice_does_not_promise_masking_that_is_off(workspace, source):
    classifier = Classifier(LABELS, ScriptedModel("unused"), masker=Masker.off())
    assert "Model: scripted (nothing is masked)." in workspace.dry_run(source, classifier).notices
