import csv
import io
import json
from pathlib import Path

import pytest

from simulator import error
from support import coquina

SAMPLES = Path(__file__).parents[2] / "samples"
TICKETS = """id,text,label
007,billing mail kim@example.com,old
008,,old
009,"other, POISON",old
010,"technical ""quoted""
second line",old
"""


@pytest.fixture
def tickets(tmp_path):
    path = tmp_path / "tickets.csv"
    path.write_text(TICKETS)
    return path


@pytest.fixture
def classify(provider):
    def run(*arguments, **options):
        env = {"OPENAI_BASE_URL": provider.url, "COQUINA_MODEL": "openai:sim"}
        labels = ("--labels", "billing,technical,other")
        return coquina("classify", *labels, *arguments, env=env, **options)

    return run


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_output_is_the_input_plus_result_columns(classify, tickets, provider):
    ran = classify(tickets)
    written = rows(tickets.with_name("tickets.labelled.csv").read_text())
    assert ran.returncode == 1
    assert [dict(list(row.items())[:3]) for row in written] == rows(TICKETS)
    assert list(written[0])[3:] == [
        *("coquina_label", "status", "confidence", "source", "prompt_version", "note")
    ]
    assert [(row["coquina_label"], row["status"]) for row in written] == [
        *(("billing", "ok"), ("", "review"), ("", "failed"), ("technical", "ok"))
    ]
    assert "Model: sim at 127.0.0.1" in ran.stderr
    assert "4 rows: 2 ok, 1 review, 1 failed" in ran.stderr
    assert "kim@" not in ran.stderr + "".join(call.text for call in provider.calls)


def test_pipes(classify):
    ran = classify("-", input="text\nbilling question\n")
    assert (ran.returncode, rows(ran.stdout)[0]["label"]) == (0, "billing")


def test_a_dry_run_prints_exactly_what_a_real_run_sends(classify, tickets, provider):
    shown = classify(tickets, "--dry-run")
    assert (shown.returncode, provider.calls) == (0, [])
    assert list(tickets.parent.iterdir()) == [tickets]
    classify(tickets)
    assert [json.loads(line) for line in shown.stdout.splitlines()] == [provider.calls[0].body]


def test_allow_sends_a_kind_unmasked(classify, tickets):
    assert "kim@example.com" in classify(tickets, "--dry-run", "--allow", "email").stdout


def test_a_rejected_key_does_not_look_like_success(classify, tickets, provider):
    provider.intercept = lambda call: error(401)
    ran = classify(tickets, "-o", "-")
    assert ran.returncode == 1
    assert [row["status"] for row in rows(ran.stdout)] == ["failed", "review", "failed", "failed"]
    assert "rejected the API key" in ran.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-o", "tickets.csv"], "input"),
        (["-o", "missing/out.csv"], "missing"),
        (["--column", "body"], "body"),
        (["--model", "gpt"], "openai:NAME"),
        (["--model", "local:nowhere"], "nowhere"),
        (["--allow", "shoes"], "EMAIL"),
        (["--client", " "], "client"),
        (["--examples", "none.csv"], "none.csv"),
        (["--review-share", "5"], "--review-share"),
        (["--cascade", "0.98", "--multi"], "--multi"),
    ],
)
def test_a_wrong_call_exits_2_before_sending(classify, tickets, provider, arguments, cause):
    ran = classify("tickets.csv", *arguments, cwd=tickets.parent)
    assert (ran.returncode, provider.calls) == (2, [])
    assert cause in ran.stderr.splitlines()[-1]
    assert "Traceback" not in ran.stderr
    assert tickets.read_text() == TICKETS


def test_the_examples_file_is_not_overwritten(classify, tickets):
    examples = tickets.with_name("examples.csv")
    examples.write_text("text,label\nrefund,billing\n")
    assert classify(tickets, "--examples", examples, "-o", examples).returncode == 2
    assert "refund" in examples.read_text()


def test_the_sample_is_labelled_with_no_key():
    ran = coquina(
        "classify", SAMPLES / "tickets.csv", "--labels", SAMPLES / "labels.yaml", "-o", "-"
    )
    assert ran.returncode == 0
    assert "Model: local" in ran.stderr
    accepted = [row for row in rows(ran.stdout) if row["status"] == "ok"]
    assert len(accepted) > 80
    assert sum(row["label"] == row["expected"] for row in accepted) > 0.85 * len(accepted)
    assert {row["source"] for row in accepted} == {"local"}


def test_the_summary_owns_up_to_a_fallback_models_answers(classify, tickets, provider):
    provider.poison, provider.answer = "never said", lambda text: {"label": "other"}
    chain = tickets, "--model", "openai:big,openai:small"
    gone = error(404, code="model_not_found")
    provider.intercept = lambda call: gone if call.body["model"] == "big" else None
    for _ in ("asked", "from the journal"):
        assert "so small answered 3 rows" in classify(*chain).stderr
    provider.intercept = None
    assert "first model failed" not in classify(*chain, "--fresh").stderr


def test_it_says_when_a_stored_prompt_replaces_the_instructions(classify, tickets):
    coquina("prompts", "set", "triage", "Sort them.")
    ran = classify(tickets, "--key", "triage", "--instructions", "Be brief.", "--dry-run")
    assert "replaces --instructions" in ran.stderr
