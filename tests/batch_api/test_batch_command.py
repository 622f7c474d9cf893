import csv
import json

import pytest

from support import LABELS, coquina, tickets, true_labels

TEXTS = tickets(6)


@pytest.fixture
def classify(provider, tmp_path):
    source, target = tmp_path / "in.csv", tmp_path / "out.csv"
    rows = [f"{text},{'acme' if n % 2 else 'globex'}" for n, text in enumerate(TEXTS)]
    source.write_text("\n".join(["text,account", *rows]))

    def run(*options):
        ran = coquina(
            *("classify", source, "-o", target, "--column", "text", "--labels", ",".join(LABELS)),
            *("--model", "openai:sim", "--batch-api", *options),
            env={"OPENAI_BASE_URL": provider.url, "OPENAI_API_KEY": "test-key"},
        )
        assert "Traceback" not in ran.stderr
        written = target.read_text("utf-8-sig").splitlines() if target.exists() else []
        return ran.returncode, [row["label"] for row in csv.DictReader(written)]

    return run


@pytest.mark.parametrize(("options", "batches"), [((), 1), (("--client-column", "account"), 2)])
def test_the_command_exits_with_3_until_the_batch_is_collected(
    classify, provider, options, batches
):
    assert classify(*options)[0] == 3
    provider.finish()
    assert classify(*options) == (0, true_labels(TEXTS))
    assert (len(provider.batches), provider.files) == (batches, {})
    assert sorted(provider.items_asked) == sorted(TEXTS)


def test_the_command_can_wait(classify, provider):
    provider.prompt = True
    assert classify("--wait") == (0, true_labels(TEXTS))


def test_a_long_file_of_mixed_clients_waits_for_one_batch_a_client(classify, provider, tmp_path):
    rows = ["text,account", *["billing first,acme"] * 20_000, "other last,acme"]
    (tmp_path / "in.csv").write_text("\n".join(rows))
    provider.prompt = True
    code, labels = classify("--wait", "--client-column", "account")
    assert (code, labels[-2:], len(provider.batches)) == (0, ["billing", "other"], 1)


def test_a_budget_covers_a_job_that_waits_and_warns_one_that_does_not(provider, tmp_path):
    (source := tmp_path / "in.csv").write_text("\n".join(["text", *tickets(400)]))
    job = "classify", source, "--labels", ",".join(LABELS), "--model", "openai:gpt-4o"
    options = "--batch-api", "--budget", "0.01"
    env = {"OPENAI_BASE_URL": provider.url, "OPENAI_API_KEY": "test-key"}
    assert "--budget counts each run afresh" in coquina(*job, *options, env=env).stderr
    provider.prompt = True
    assert coquina(*job, *options, "--wait", env=env).returncode == 1
    assert 0 < json.loads(coquina("usage", "--json").stdout)["total"]["cost"] <= 0.01
