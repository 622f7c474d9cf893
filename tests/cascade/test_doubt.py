"""Confidence from log-probabilities, the review share, and several labels."""

import json
import math
import re

import pytest

from coquina import Classifier, ConfigurationError
from coquina.testing import ScriptedModel
from simulator import completion, error
from support import LABELS, coquina, model_at, tickets, values


def scored(content, chance_of):
    """A completion cut into short tokens, each as likely as `chance_of(text before it, token)`."""
    reply, raw = completion(content), content.encode()
    pieces = [(raw[: m.start()], m[0]) for m in re.finditer(rb'[^"]{1,3}|"', raw)]
    reply["choices"][0]["logprobs"] = {
        "content": [
            {"token": "?", "bytes": list(token), "logprob": math.log(chance_of(before, token))}
            for before, token in pieces
        ]
    }
    return reply


@pytest.mark.parametrize(
    "content",
    [
        '{"answers":[{"id":1,"label":"café"},{"id":2,"label":"tea"}]}',
        '{"answers": [{"label": "tea", "id": "2"}, {"label": "café", "id": "1"}]}',
        '```json\n{"2": "tea", "1": {"label": "café"}}\n```',
    ],
)
def test_confidence_is_the_chance_of_that_rows_label(provider, content):
    chances = {b"caf": 0.5, "é".encode(): 0.8, b"tea": 0.9, b"ans": 0.1, b"id": 0.1}
    provider.intercept = lambda call: scored(content, lambda _, token: chances.get(token, 1))
    outcomes = Classifier(["café", "tea"], model_at(provider)).run_sync(["one", "two"])
    assert [(o.value, o.confidence) for o in outcomes] == [("café", 0.4), ("tea", 0.9)]
    assert provider.calls[0].body["logprobs"] is True


@pytest.mark.parametrize("junk", [None, {}, {"content": [{"token": 5}]}, {"content": 3}, "x"])
def test_without_log_probabilities_the_models_own_claim_is_ignored(provider, junk):
    def claim(call):
        reply = completion({"answers": [{"id": 1, "label": "other", "confidence": 0.99}]})
        reply["choices"][0]["logprobs"] = junk
        return reply

    provider.intercept = claim
    (outcome,) = Classifier(LABELS, model_at(provider)).run_sync(["hello"])
    assert (outcome.value, outcome.confidence) == ("other", None)


@pytest.mark.parametrize("status", [400, 403])
def test_a_model_that_refuses_log_probabilities_is_asked_once(provider, status):
    refusal = "You are not allowed to request logprobs from this model"
    provider.intercept = lambda call: error(status, refusal) if "logprobs" in call.body else None
    classifier = Classifier(LABELS, model_at(provider))
    assert all(classifier.run_sync(["billing a"]) + classifier.run_sync(["billing b"]))
    assert ["logprobs" in call.body for call in provider.calls] == [True, False, False]


def test_the_review_share_takes_the_least_confident_of_the_whole_job(provider):
    def doubting(call):
        entries = provider.entries(call)
        chances = [1 / (1 + int(text.rpartition("E")[2])) for text in call.pack.values()]

        def chance_of(before, token):
            return chances[before.count(b'"id"') - 1] if before.endswith(b'"label": "') else 1

        return scored(json.dumps({"answers": entries}), chance_of)

    provider.intercept = doubting
    classifier = Classifier(LABELS, model_at(provider), review_share=0.05, pack_size=10)
    outcomes = list(classifier.iterate_sync(tickets(400)))
    assert [o.needs_review for o in outcomes] == [False] * 380 + [True] * 20
    assert all(outcomes)
    assert "5%" in outcomes[-1].review_reason


def test_without_confidence_rows_unlike_the_rest_of_their_label_go_to_review():
    texts = [
        f"{about} number {n}" for n in range(50) for about in ("refund my invoice", "app crashes")
    ]
    slips = {texts[7], texts[20], texts[63]}

    def label(text):
        return "billing" if ("refund" in text) != (text in slips) else "technical"

    outcomes = Classifier(LABELS, ScriptedModel.for_items(label), review_share=0.03).run_sync(texts)
    assert {o.item for o in outcomes if o.needs_review} == slips
    assert {o.confidence for o in outcomes} == {None}


def test_several_labels_come_once_each_in_the_labels_order():
    answers = {"a": ["other", "Billing", "other"], "b": [], "c": ["nonsense"]}
    model = ScriptedModel.for_items(answers.get)
    outcomes = Classifier(LABELS, model, multi=True, retries=0).run_sync(list(answers))
    assert values(outcomes) == [["billing", "other"], [], None]
    with pytest.raises(ConfigurationError, match="divides several labels"):
        Classifier(["a;b", "c"], model, multi=True)


def test_the_embedded_model_gives_a_label_for_each_clause(tmp_path):
    labels = "refund,password reset,parcel delivery"
    (path := tmp_path / "in.csv").write_text(
        "text\nI want a refund please. Also I need to reset my password.\nWhere is my parcel?\n"
    )
    ran = coquina("classify", path, "--labels", labels, "--multi", "-o", "-")
    found = [line.split(",")[1] for line in ran.stdout.splitlines()[1:]]
    assert found == ["refund; password reset", "parcel delivery"]


@pytest.mark.parametrize(
    "examples",
    [[("a", "Billing; other")], [("a", "billing"), ("a", "other")]],
    ids=["cell", "pairs"],
)
def test_an_example_shows_all_of_its_labels_together(provider, examples):
    provider.answer = lambda text: {"labels": []}
    Classifier(LABELS, model_at(provider), multi=True, examples=examples).run_sync(["b"])
    assert '"a" -> billing; other\n' in provider.calls[0].system
