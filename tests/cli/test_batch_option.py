import json
import runpy
from functools import partial
from pathlib import Path

import pytest
from genai_prices import Usage, calc_price

from coquina import Classifier, ConfigurationError, Workspace
from coquina.batch.journal import basis_digest
from coquina.labelling import BatchPending
from coquina.models import OpenAIModel
from coquina_privacy.vault.record import Record
from support import coquina, tickets

BatchProvider = runpy.run_path(Path(__file__).parents[1] / "batch/deferred/conftest.py")[
    "BatchProvider"
]


@pytest.fixture
def provider():
    with BatchProvider() as running:
        yield running


@pytest.fixture
def classify(provider, tmp_path):
    lines = [f"{('acme', 'zeta')[n % 2]},{text}" for n, text in enumerate(tickets(20))]
    (tmp_path / "in.csv").write_text("\n".join(["client,text", *lines]))

    def run(*arguments):
        env = {"OPENAI_BASE_URL": provider.url, "COQUINA_MODEL": "openai:gpt-4o"}
        given = "--labels", "billing,technical,other", "--client-column", "client"
        return coquina("classify", tmp_path / "in.csv", *given, *arguments, env=env)

    return run


def test_nothing_is_written_until_the_batches_end(classify, provider, tmp_path):
    output = tmp_path / "out.csv"
    for target in (output, "-"):
        waiting = classify("--batch-api", "-o", target, "--budget", "1")
        assert (waiting.returncode, waiting.stdout, output.exists()) == (3, "", False)
        assert "same command again" in waiting.stderr
    assert len(provider.batches) == 2
    provider.finish()
    done = classify("--batch-api", "-o", "-", "--budget", "1")
    assert (done.returncode, len(done.stdout.splitlines())) == (0, 21)
    sent, written = provider.billed.values()
    full = calc_price(Usage(input_tokens=sent, output_tokens=written), "gpt-4o").total_price
    total = json.loads(coquina("usage", "--json").stdout)["total"]
    assert total["cost"] == pytest.approx(float(full) / 2)


def test_a_dry_run_estimates_half_and_uploads_nothing(classify, provider):
    full, half = (
        float(classify("--dry-run", *more).stderr.partition("cost: $")[2].partition(",")[0])
        for more in ((), ("--batch-api",))
    )
    assert half == pytest.approx(full / 2, rel=0.1)
    assert not provider.uploads


@pytest.mark.parametrize("wrong", [["--wait"], ["--batch-api", "--model", "ollama:x"]])
def test_a_wrong_call_is_refused(classify, wrong):
    ran = classify(*wrong)
    assert ran.returncode == 2
    assert "batch" in ran.stderr.lower()


def test_python_and_the_command_share_a_batch(classify, provider, tmp_path):
    model = OpenAIModel("gpt-4o", base_url=provider.url, api_key="test-key")
    classifier = Classifier(["billing", "technical", "other"], model)
    label = partial(Workspace().label, tmp_path / "in.csv", classifier, client_column="client")
    assert classify("--batch-api").returncode == 3

    with pytest.raises(ConfigurationError, match="began in the Batch API"):
        label()
    with pytest.raises(BatchPending):
        label(batch_api=True)
    provider.finish()

    assert (label(batch_api=True).ok, len(provider.batches)) == (20, 2)
    assert classify().returncode == 0
    assert len(provider.items_asked) == 20


def test_a_batch_that_an_earlier_release_began_is_not_paid_for_again(classify, provider, tmp_path):
    typed = [
        str((tmp_path / "in.csv").resolve()),
        None,
        None,
        "billing,technical,other",
        None,
        False,
    ]
    waiting = Record(basis_digest(typed), {"began": 0, "spent": 0})
    Workspace().vault.store("batch jobs").put([waiting], client=None)

    assert "--no-batch-api to pay for them again" in classify().stderr
    assert provider.calls == []
    assert [classify("--no-batch-api").returncode, classify().returncode] == [0, 0]
