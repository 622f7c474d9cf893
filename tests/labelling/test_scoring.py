"""Scoring a file from Python."""

import asyncio

import pytest

from coquina import Classifier, Meter
from coquina.batch.evaluation import evaluate, evaluate_sync
from coquina.labelling import EarlierVersion, ScoredFile
from coquina.models import OpenAIModel
from coquina.testing import ScriptedModel
from support import LABELS, model_at

PAIRS = [
    ("billing twice", "billing"),
    ("billing page", "technical"),
    ("other day", "other"),
    ("other row", ""),
]


@pytest.fixture
def known(tmp_path):
    (tmp_path / "known.csv").write_text("\n".join(map(",".join, [("text", "truth"), *PAIRS])))
    return tmp_path / "known.csv"


def test_a_file_and_its_pairs_score_alike(workspace, known, provider):
    classifier = Classifier(LABELS, model_at(provider), examples=PAIRS[:1])

    scores = workspace.evaluate(known, classifier, label_column="truth").evaluation

    assert scores.to_json() == evaluate_sync(classifier, PAIRS).to_json()
    assert (scores.correct, scores.skipped, scores.examples_left_out) == (2, 1, 1)


def test_two_classifiers_are_compared(workspace, known, provider, tmp_path):
    old = Classifier(LABELS, ScriptedModel.for_items(lambda text: "other"))
    new, page = Classifier(LABELS, model_at(provider)), tmp_path / "page.html"

    scores = workspace.evaluate(known, new, label_column="truth", against=old, report=page)

    assert (scores.comparison.fixed, scores.comparison.broken) == (1, 0)
    assert "Rows that changed" in page.read_text()


def test_labels_can_come_from_the_file_and_a_prompt_be_rolled_back(workspace, known, provider):
    workspace.prompts.save("triage", "Early words.")
    workspace.prompts.save("triage", "Later words.")
    file, model = ScoredFile(workspace, known, "truth"), model_at(provider)
    labels, earlier = file.labels(), EarlierVersion(workspace.prompts, "triage", 1)

    scores = file.evaluate(
        Classifier(labels, model, key="triage"),
        Classifier(labels, model, key="triage", prompts=earlier),
    )

    assert sorted(labels) == sorted(LABELS)
    assert ["Early" in call.system for call in provider.calls] == [False, True]
    assert scores.comparison.old.name == "sim, prompt version 1"


async def test_evaluations_that_share_a_meter_each_have_their_own_cost(provider):
    meter, model = Meter(), OpenAIModel("gpt-4o", base_url=provider.url, api_key="test-key")
    classifier = Classifier(LABELS, model, meter=meter)

    both = await asyncio.gather(evaluate(classifier, PAIRS), evaluate(classifier, PAIRS[:1]))

    assert sum(each.cost for each in both) == pytest.approx(meter.cost)
    assert all(each.cost > 0 for each in both)
