import subprocess
import sys
from dataclasses import replace

import pandas as pd
import pytest

from coquina import Classifier
from coquina.batch.decisions import Decisions
from coquina.batch.evaluation import Confusion, evaluate, evaluate_sync, html_report
from coquina.batch.journal import Journal
from coquina.cost import Meter
from coquina.errors import ConfigurationError
from coquina.models import OpenAIModel
from coquina.testing import ScriptedModel
from coquina_privacy import Vault
from support import LABELS, model_at, tickets, true_labels

PAIRS = [
    *((f"billing question E{n}", "billing") for n in range(6)),
    *((f"technical question E{n}", " Technical") for n in range(2)),
    *((f"billing looking fault E{n}", "technical") for n in range(2)),
]


@pytest.fixture
def vault(tmp_path):
    return Vault(f"sqlite:///{tmp_path / 'vault.db'}", key=Vault.new_key())


def scored(answer, pairs=PAIRS, labels=LABELS, **options):
    return evaluate_sync(Classifier(labels, ScriptedModel.for_items(answer), **options), pairs)


def first_word(text):
    return text.split()[0]


async def test_accuracy_labels_and_confusions(provider):
    pairs = [*PAIRS, ("other unlabelled", " "), (None, "other")]
    result = await evaluate(Classifier(LABELS, model_at(provider)), pairs)
    assert (result.accuracy, result.failed, result.skipped) == (0.8, 0, 2)
    assert result.interval == pytest.approx((0.4902, 0.9433), abs=1e-4)
    assert {name: (s.precision, s.recall, s.support) for name, s in result.per_label.items()} == {
        "billing": (0.75, 1, 6),
        "technical": (1, 0.5, 4),
        "other": (None, None, 0),
    }
    assert result.confusions == [Confusion("technical", "billing", 2)]
    assert result.usage.input_tokens == provider.billed["prompt_tokens"]
    assert (result.cost, result.review_curve) == (None, None)


def test_cost_leaves_out_what_the_meter_counted_before(provider):
    meter = Meter()
    model = OpenAIModel("gpt-4o-mini", base_url=provider.url, api_key="test-key")
    first, second = (evaluate_sync(Classifier(LABELS, model, meter=meter), PAIRS) for _ in "ab")
    assert first.cost > 0
    assert second.cost == pytest.approx(first.cost) == meter.cost / 2


def test_a_failed_row_is_wrong_and_confuses_nothing(provider):
    pairs = [("billing POISON", "billing"), ("other words", "other")]
    result = evaluate_sync(Classifier(LABELS, model_at(provider)), pairs)
    assert (result.accuracy, result.failed, result.confusions) == (0.5, 1, [])
    assert "FAILED: 1 of 2 rows" in html_report(result)


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ([PAIRS[0], ("billing", "my secret")], "Pair 2"),
        ([("billing words", ["billing", "other"])], "multi"),
        (["my secret"], "not an .item, label. pair"),
        ([], "nothing to score"),
    ],
)
def test_bad_pairs_are_refused_unsent(provider, pairs, message):
    with pytest.raises(ConfigurationError, match=message) as raised:
        evaluate_sync(Classifier(LABELS, model_at(provider)), pairs)
    assert "secret" not in str(raised.value)
    assert not provider.calls


def test_several_labels_must_all_match():
    pairs = [("billing other", "Other; billing"), ("billing", ["billing", "technical"])]
    result = scored(str.split, pairs, multi=True)
    assert result.accuracy == 0.5
    assert (result.per_label["billing"].recall, result.per_label["technical"].recall) == (1, 0)
    assert result.confusions == [Confusion("technical", None, 1)]
    assert "technical → (none): 1" in html_report(result)


def test_the_curve_reviews_doubtful_rows_first_and_shares_ties():
    result = scored(first_word)
    ranked = [replace(row, confidence=0.9 if row.is_correct else 0.2) for row in result.rows]
    curve = replace(result, rows=ranked).review_curve
    assert [curve[n].error_rate for n in (0, 10, 20, 100)] == pytest.approx([0.2, 0.1, 0, 0])
    assert html_report(replace(result, rows=ranked)).count("<svg") == 3
    tied = replace(result, rows=[replace(row, confidence=1.0) for row in result.rows])
    assert tied.review_curve[30].errors_caught == pytest.approx(0.3)


def test_neither_decisions_nor_scored_examples_help(provider, vault):
    Decisions(vault, labels=LABELS).record([PAIRS[-1]])
    examples = [PAIRS[-1], ("a kept example", "other")]
    classifier = Classifier(LABELS, model_at(provider), journal=Journal(vault), examples=examples)
    result = evaluate_sync(classifier, PAIRS)
    assert (result.accuracy, result.examples_left_out) == (0.8, 1)
    assert "a kept example" in provider.calls[0].system
    assert PAIRS[-1][0] not in provider.calls[0].system
    assert classifier.run_sync([PAIRS[-1][0]])[0].source == "human"


def test_comparison_is_paired():
    new, old = scored(first_word), scored(lambda text: "technical")
    comparison = new.compare(old)
    assert (comparison.fixed, comparison.broken, comparison.difference) == (6, 2, 0.4)
    assert comparison.p_value == 2 * (1 + 8 + 28) / 256
    assert [change.number for change in comparison.changes] == [9, 10, 1, 2, 3, 4, 5, 6]
    assert new.compare(new).p_value == 1
    with pytest.raises(ConfigurationError, match="different rows"):
        new.compare(scored(first_word, [(f"{text} again", label) for text, label in PAIRS]))


def test_each_pack_size_keeps_answers_of_its_own(provider, vault):
    texts, model = tickets(8), model_at(provider)
    pairs = list(zip(texts, true_labels(texts), strict=True))
    job = Classifier(LABELS, model, journal=Journal(vault))
    job.run_sync(texts)
    provider.answer = lambda item: {"label": "other"}
    for size in (4, 2, 4):
        sized = Classifier(LABELS, model, journal=Journal(vault), pack_size=size)
        result = evaluate_sync(sized, pairs)
    assert [len(call.pack) for call in provider.calls] == [8, 4, 4, 2, 2, 2, 2]
    assert result.from_journal == 8
    assert evaluate_sync(job, pairs).accuracy == 1


def test_the_report_escapes_labels_and_holds_no_text():
    labels = ["<script>a</script>", 'b" onload="x']
    page = html_report(scored(lambda text: labels[0], [("private words", labels[1])], labels))
    assert "&lt;script&gt;" in page
    assert not [bad for bad in ("<script", '" onload', "private", "://") if bad in page]


def test_importing_loads_nothing_heavy():
    code = "import sys, coquina.batch.evaluation; print({'numpy', 'sqlalchemy'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_the_gaps_of_a_nullable_pandas_column_are_skipped():
    frame = pd.DataFrame([*PAIRS, (None, "billing"), ("other matters", None)], dtype="string")
    result = scored(first_word, zip(frame[0], frame[1], strict=True))
    assert (result.accuracy, result.skipped) == (0.8, 2)


def test_the_worst_labels_and_the_confusions_come_first():
    result = scored(first_word)
    page = html_report(result)
    assert list(result.to_json()["per_label"]) == ["technical", "billing", "other"]
    places = [page.index(part) for part in ("80.0%", ">technical<", "confusions", "<svg")]
    assert places == sorted(places)


def test_a_comparison_says_which_side_is_better_and_tells_them_apart():
    pairs = [(f"{label} words E{n}", label) for n in range(8) for label in LABELS[:2]]
    worse = scored(lambda text: "billing", pairs, examples=[("an example", "other")])
    comparison = worse.compare(scored(first_word, pairs))
    assert (comparison.better, comparison.to_json()["better"]) == ("old", "old")
    assert comparison.new.name.endswith(", 1 example")
    assert f"The old side ({comparison.old.name}) is better, by 50.0" in html_report(comparison)
    assert scored(first_word).compare(scored(lambda text: "billing")).better is None


def test_a_side_does_not_win_only_because_the_other_has_a_label_more():
    pairs = [*((f"billing words E{n}", "billing") for n in range(12)), ("other words", "other")]
    finer = scored(
        lambda text: first_word(text).replace("billing", "refund"), pairs, [*LABELS, "refund"]
    )
    comparison = scored(lambda text: "billing", pairs).compare(finer)
    assert (comparison.p_value < 0.05, comparison.better) == (True, None)
    assert "only since the labels differ" in html_report(comparison)


def test_the_page_says_which_side_has_no_curve():
    plain = scored(first_word)
    ranked = replace(plain, rows=[replace(row, confidence=0.9) for row in plain.rows])
    for new, old, lacking in [(plain, ranked, "new"), (ranked, plain, "old")]:
        page = html_report(new.compare(old))
        assert f"The {lacking} side gave no confidence" in page
        assert ("there is no curve" in page, page.count("<svg")) == (False, 3)


def test_decisions_as_pairs_are_no_random_sample(vault):
    decisions = Decisions(vault, labels=LABELS)
    decisions.record([("billing other", ["billing", "other"])])
    result = scored(str.split, decisions.examples(), multi=True)
    assert (result.accuracy, "no random sample" in result.caveat) == (1, True)
    assert not scored(first_word).caveat
