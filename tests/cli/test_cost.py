import asyncio
import csv
import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest
from typer.testing import CliRunner

from coquina.cli.commands import app
from coquina.models.http import HttpModel
from simulator import Provider, completion
from support import coquina, forked_command, tickets

KEY = "sk-acme-0123456789-wxyz"


@pytest.fixture
def classify(provider, tmp_path, monkeypatch):
    """The arguments that label 200 tickets of two clients."""
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    monkeypatch.setenv("OPENAI_API_KEY", "shared-key")
    monkeypatch.setenv("COQUINA_MODEL", "openai:gpt-4o")
    lines = [f"{('acme', 'zeta')[n % 2]},{text}" for n, text in enumerate(tickets(200))]
    (tmp_path / "in.csv").write_text("\n".join(["client,text", *lines]))
    labels = "--labels", "billing,technical,other"
    return "classify", tmp_path / "in.csv", *labels, "--pack-size", "10", "--column", "text"


def usage(*arguments):
    return json.loads(coquina("usage", "--json", *arguments).stdout)


def amount_after(words, text):
    return float(re.search(rf"{words}: \$([\d.]+\d)", text)[1])


def test_estimate_summary_and_report_agree(classify, provider):
    mixed = *classify, "--client-column", "client"
    estimate = amount_after("Estimated cost", coquina(*mixed, "--dry-run").stderr)
    assert not provider.calls
    shown, report = amount_after("Cost", coquina(*mixed).stderr), usage()
    assert report["total"]["input_tokens"] == provider.billed["prompt_tokens"]
    assert report["total"]["cost"] == pytest.approx(shown, abs=1e-4)
    assert estimate == pytest.approx(shown, rel=0.6)
    assert [(run["client"], run["calls"]) for run in report["runs"]] == [("acme", 10), ("zeta", 10)]
    assert usage("--client", "ACME", "--since", "1d")["total"]["calls"] == 10
    assert usage("--since", "2999-01-01")["runs"] == []
    assert re.search(r"^gpt-4o +20 ", coquina("usage").stdout, re.MULTILINE)
    assert coquina("usage", "--since", "lately").returncode == 2


def test_a_server_that_counts_no_tokens_is_not_said_to_lack_a_price(classify, provider):
    provider.intercept = lambda call: (
        completion({"answers": provider.entries(call)}) | {"usage": {}}
    )
    assert "unknown (no token counts from gpt-4o)" in coquina(*classify).stderr


def test_an_unknown_model_is_never_shown_as_free(classify, provider):
    unknown = *classify, "--model", "openai:sim"
    refused = coquina(*unknown, "--budget", "5", "--client-column", "client")
    assert (refused.returncode, provider.calls) == (2, [])
    assert "No price is known for sim" in refused.stderr
    assert "Cost: unknown (no price for sim)" in coquina(*unknown).stderr
    assert usage()["total"]["cost"] is None


def test_one_budget_spans_the_clients_and_a_rerun_goes_on(classify, provider):
    mixed = *classify, "--client-column", "client", "-o", "-"
    stopped = coquina(*mixed, "--budget", "0.015")
    notes = [row["note"].partition(":")[0] for row in csv.DictReader(stopped.stdout.splitlines())]
    assert (stopped.returncode, len(notes), set(notes)) == (1, 200, {"", "budget"})
    assert 0.01 < usage()["total"]["cost"] <= 0.015
    assert coquina(*mixed, "--budget", "1").returncode == 0
    assert len(provider.items_asked) == 200


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_is_still_reported(classify, provider, how):
    async def hang_after_three(call):
        if len(provider.calls) > 3:
            await asyncio.sleep(600)

    provider.intercept = hang_after_three
    with subprocess.Popen(forked_command(*classify, "--concurrency", "1")) as job:
        while job.poll() is None and (len(provider.calls) < 4 or usage()["total"]["calls"] < 3):
            time.sleep(0.1)
        job.send_signal(how)
    assert usage()["total"]["input_tokens"] == provider.billed["prompt_tokens"] > 0


def test_run_uses_credentials_and_is_reported(classify, provider, tmp_path):
    (folder := tmp_path / "agents" / "writer").mkdir(parents=True)
    (folder / "system-prompt.md").write_text("Write.")
    provider.intercept = lambda call: completion("Done.")
    coquina("credentials", "set", "openai", "--client", "acme", input=KEY)
    ran = json.loads(coquina("run", folder, "hello", "--client", "acme", "--json").stdout)
    (reported,) = usage()["runs"]
    assert (reported["run_id"], reported["cost"]) == (ran["run_id"], pytest.approx(ran["cost"]))
    assert provider.calls[0].headers["Authorization"] == f"Bearer {KEY}"


def test_credentials_are_sealed_listed_masked_used_and_removed(classify, provider):
    whose = "openai", "--client", "acme"
    with Provider() as own:
        stored = coquina("credentials", "set", *whose, "--base-url", own.url, input=f"{KEY}\n")
        assert coquina(*classify, "--client-column", "client").returncode == 0
    for server, key in ((own, KEY), (provider, "shared-key")):
        assert [call.headers["Authorization"] for call in server.calls] == [f"Bearer {key}"] * 10
    host = own.url.removesuffix("/v1")
    assert coquina("credentials", "list").stdout == f"acme\topenai\t****wxyz\t{host}\n"
    assert KEY not in stored.stderr
    state = Path(os.environ["COQUINA_HOME"]).iterdir()
    assert not any(KEY.encode() in file.read_bytes() for file in state)
    assert [coquina("credentials", "remove", *whose).returncode for _ in range(2)] == [0, 2]


def test_a_key_typed_as_an_argument_is_not_repeated():
    ran = coquina("credentials", "set", "openai", KEY, "--client", "acme", input="")
    assert ran.returncode == 2
    assert KEY not in ran.stderr


def test_dry_run_keeps_the_models_pack_size(tmp_path):
    (tmp_path / "in.csv").write_text("\n".join(["text", *tickets(3)]))
    labels = "--labels", "a,b"
    ran = coquina("classify", tmp_path / "in.csv", *labels, "--model", "ollama:x", "--dry-run")
    assert len(ran.stdout.splitlines()) == 3
    assert "Estimated cost: unknown" in ran.stderr


def test_a_pace_set_by_hand_reaches_every_model_of_a_chain(classify, monkeypatch):
    seen = []
    monkeypatch.setattr(HttpModel, "check", lambda model: seen.append(model))
    pace = "--requests-per-minute", "6000", "--tokens-per-minute", "9000000"
    ran = CliRunner().invoke(app, [*map(str, classify), *pace, "--model", "openai:a,openai:b"])
    assert ran.exit_code == 0
    paces = {(model.name, model.requests_per_minute, model.tokens_per_minute) for model in seen}
    assert paces == {("a", 6000, 9e6), ("b", 6000, 9e6)}
