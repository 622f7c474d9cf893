"""One large job, through every stoppage at once."""

import csv
import subprocess
import time
from collections import Counter

import pytest

from own_postgres import own_postgres  # noqa: F401
from simulator import error
from support import LABELS, command, coquina, tickets, true_labels

ROWS, OUTAGE_SECONDS = 20_000, 60


@pytest.mark.slow
def test_an_outage_a_database_restart_and_a_new_key_fail_no_row_and_cost_nothing(
    provider,
    own_postgres,  # noqa: F811
    tmp_path,
    monkeypatch,
):
    texts, paid, down_until = tickets(ROWS), Counter(), [0.0]
    lines = [f"{text},client {n * 10 // ROWS}" for n, text in enumerate(texts)]
    (path := tmp_path / "in.csv").write_text("\n".join(["text,client", *lines]))

    def answer_unless_down(call):
        if time.monotonic() < down_until[0]:
            return error(503)
        paid.update(call.pack.values())
        return None

    def once_paid_for(rows):
        while paid.total() < rows and job.poll() is None:
            time.sleep(0.01)
        assert job.poll() is None

    provider.intercept, provider.latency = answer_unless_down, 0.3
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    monkeypatch.setenv("COQUINA_DATABASE_URL", own_postgres.url)
    labelling = (
        *("classify", path, "--labels", ",".join(LABELS), "--model", "openai:sim"),
        *("--column", "text", "--client-column", "client"),
        # A set size, since the packing check asks its sample twice by design.
        *("--pack-size", 50, "--concurrency", 2),
    )
    with subprocess.Popen(command(*labelling), stderr=subprocess.PIPE, text=True) as job:
        once_paid_for(1000)
        assert coquina("vault", "rotate", "--yes").returncode == 0
        once_paid_for(paid.total() + 500)
        own_postgres.restart(3)
        once_paid_for(paid.total() + 500)
        down_until[0] = time.monotonic() + OUTAGE_SECONDS
        said = job.communicate(timeout=300)[1]

    assert job.returncode == 0, said
    assert "sim is not answering. The job waits" in said
    with (tmp_path / "in.labelled.csv").open() as output:
        assert [row["label"] for row in csv.DictReader(output)] == true_labels(texts)
    assert "20,000 answers came from the journal" in coquina(*labelling).stderr
    assert paid == Counter(texts)
