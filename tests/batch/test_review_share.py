"""Confidence from log-probabilities, the review share, and several labels."""

import json
import math
import re

import pytest

from coquina import Classifier, ConfigurationError, Journal
from coquina.testing import ScriptedModel
from coquina_privacy import Vault
from simulator import completion, error
from support import LABELS, coquina, model_at, tickets, true_labels, values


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
        chances = [1 - int(text.rpartition("E")[2]) / 1000 for text in call.pack.values()]

        def chance_of(before, token):
            return chances[before.count(b'"id"') - 1] if before.endswith(b'"label": "') else 1

        return scored(json.dumps({"answers": entries}), chance_of)

    provider.intercept = doubting
    classifier = Classifier(LABELS, model_at(provider), review_share=0.05, pack_size=10)
    outcomes = list(classifier.iterate_sync(tickets(400)))
    assert [o.needs_review for o in outcomes] == [False] * 380 + [True] * 20
    assert all(outcomes)
    assert "5%" in outcomes[-1].review_reason


def as_sure_as(provider, chance_for):
    """Answers rightly, alone or in a pack, with the chance that `chance_for` gives each text."""

    def reply(call):
        texts, entries = list(call.pack.values()), provider.entries(call)
        content = {"label": entries[0]["label"]} if call.is_lone else {"answers": entries}

        def chance_of(before, token):
            is_label = before.endswith(b'"label": "')
            return chance_for(texts[before.count(b'"label"') - 1]) if is_label else 1

        return scored(json.dumps(content), chance_of)

    provider.intercept = reply


@pytest.mark.parametrize("pack_size", [1, 50])
@pytest.mark.parametrize(
    ("options", "doubted"),
    [
        ({}, [0]),
        ({"review_below": 0.7}, [0, 1]),
        ({"review_below": 0}, []),
        ({"review_share": 0.01}, [0]),
        ({"review_share": 0.5}, [0, 1]),
    ],
)
def test_an_unlikely_label_goes_to_review(provider, tmp_path, pack_size, options, doubted):
    chances = dict(zip(tickets(4), [0.3, 0.6, 0.9, 0.9], strict=True))
    as_sure_as(provider, chances.get)
    with Vault(f"sqlite:///{tmp_path / 'vault.db'}", key=Vault.new_key()) as vault:
        for source in ("model", "cache"):
            outcomes = Classifier(
                LABELS, model_at(provider), pack_size=pack_size, journal=Journal(vault), **options
            ).run_sync(list(chances))
            assert [(o.confidence, o.source) for o in outcomes] == [
                (chance, source) for chance in chances.values()
            ]
            assert [n for n, o in enumerate(outcomes) if o.needs_review] == doubted


def test_the_bar_for_review_is_an_option(provider, tmp_path):
    as_sure_as(provider, lambda text: 0.6)
    (path := tmp_path / "in.csv").write_text("text\nbilling trouble\n")
    job = "classify", path, "--labels", ",".join(LABELS), "--model", "openai:sim", "-o", "-"
    env = {"OPENAI_BASE_URL": provider.url}
    assert ",billing,ok,0.600," in coquina(*job, env=env).stdout
    assert ",billing,review,0.600," in coquina(*job, "--review-below", "0.7", env=env).stdout


@pytest.mark.parametrize(("labels", "confidence"), [(["card", "fee"], 1), (["card", "cards"], 0.2)])
def test_the_closing_quote_counts_only_if_another_label_could_go_on(provider, labels, confidence):
    provider.intercept = lambda call: scored(
        '{"label": "card"}', lambda before, _: 0.2 if before.endswith(b"card") else 1
    )
    assert Classifier(labels, model_at(provider)).run_sync(["a"])[0].confidence == confidence


def test_a_share_only_adds_to_what_the_embedded_model_doubts():
    texts = ["qwfp zxcv arst", "asdf jkl uiop", *(f"refund my invoice {n}" for n in range(8))]
    outcomes = Classifier(["billing", "delivery"], "local", review_share=0.05).run_sync(texts)
    assert [o.needs_review for o in outcomes[:3]] == [True, True, False]


def lost_in_packs(provider):
    """Unsure and wrong in a pack of any size, sure and right about a lone item."""

    def reply(call):
        if call.is_lone:
            return scored(json.dumps(provider.answer(call.pack["1"])), lambda *_: 1)
        entries = [{"id": int(n), "label": "other"} for n in call.pack]
        return scored(json.dumps({"answers": entries}), lambda *_: 0.6)

    provider.intercept = reply


@pytest.mark.parametrize("rows", [3, 50, 180])
def test_unsure_packs_set_off_the_packing_check_in_any_job(provider, rows):
    lost_in_packs(provider)
    texts = tickets(rows)
    outcomes = Classifier(LABELS, model_at(provider)).run_sync(texts)
    assert values(outcomes) == true_labels(texts)


def test_a_model_that_is_as_unsure_alone_keeps_its_packs(provider):
    as_sure_as(provider, lambda text: 0.3)
    outcomes = Classifier(LABELS, model_at(provider)).run_sync(tickets(200))
    assert all(outcome.needs_review for outcome in outcomes)
    assert sorted(len(call.pack) for call in provider.calls) == [1] * 12 + [50] * 4


def test_a_healthy_model_pays_for_no_check(provider):
    texts = tickets(102)
    as_sure_as(provider, lambda text: 0.3 if text in texts[::3] + texts[-2:] else 0.9)
    assert all(Classifier(LABELS, model_at(provider), concurrency=1).run_sync(texts))
    assert [len(call.pack) for call in provider.calls] == [50, 50, 2]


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


@pytest.mark.parametrize(
    ("server", "options", "sent"),
    [("fp_ollama", {}, [None, 0]), ("fp_ollama", {"temperature": 1}, [1, 1]), ("", {}, [None] * 2)],
)
def test_ollama_is_told_not_to_draw_labels_at_random(provider, server, options, sent):
    provider.intercept = lambda _: completion({"label": "other"}) | {"system_fingerprint": server}
    classifier = Classifier(LABELS, model_at(provider), **options)
    assert all(classifier.run_sync(["a"]) + classifier.run_sync(["b"]))
    assert [call.body.get("temperature") for call in provider.calls] == sent
