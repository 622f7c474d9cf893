import csv
import json

import pytest

from support import LABELS, coquina, python, tickets, true_labels

TEXTS = tickets(6)
# The command has no option for the two seconds in which requests gather.
COMMAND = """
from coquina.cli import main
from coquina.models.batch_api import BatchApiModel

BatchApiModel.__init__.__kwdefaults__.update(gather_seconds={}, poll_seconds=0.05)
main()
"""


@pytest.fixture
def classify(provider, tmp_path):
    source, target = tmp_path / "in.csv", tmp_path / "out.csv"
    rows = [f"{text},{'acme' if n % 2 else 'globex'}" for n, text in enumerate(TEXTS)]
    source.write_text("\n".join(["text,account", *rows]))

    def run(*options, how=("--batch-api",), gathering=0.05):
        ran = python(
            *("-c", COMMAND.format(gathering)),
            *("classify", source, "-o", target, "--column", "text", "--labels", ",".join(LABELS)),
            *("--model", "openai:gpt-4o", *how, *options),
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


@pytest.mark.slow
def test_a_long_file_of_mixed_clients_sends_every_row_before_it_waits(classify, provider, tmp_path):
    rows = ["text,account", *["billing first,acme"] * 20_000, "other last,acme"]
    (tmp_path / "in.csv").write_text("\n".join(rows))

    def finish_once_the_last_row_is_sent(request):
        if any("other last" in file["content"] for file in provider.uploads):
            provider.finish()

    provider.before["retrieve"] = finish_once_the_last_row_is_sent
    code, labels = classify("--wait", "--client-column", "account")
    assert (code, labels[-2:]) == (0, ["billing", "other"])


def to_the_end(classify, provider, *options, at_a_time=None):
    """Run the command until it writes its output, ending so many batches after each run."""
    for _ in range(8):
        if (ended := classify(*options, gathering=0.5))[0] != 3:
            return ended
        waiting = [b for b in provider.batches.values() if b["status"] == "in_progress"]
        later = waiting[at_a_time:] if at_a_time else []
        for batch in later:
            batch["status"] = "validating"
        provider.finish()
        for batch in later:
            batch["status"] = "in_progress"
    raise AssertionError("The job never ends.")


def spent():
    return json.loads(coquina("usage", "--json").stdout)["total"]["cost"]


@pytest.mark.slow
@pytest.mark.parametrize("more", [(), ("--client-column", "account"), ("--wait",)])
def test_a_budget_covers_the_job_until_its_output_is_written(classify, provider, tmp_path, more):
    rows = [f"{text},{'acme' if n % 2 else 'globex'}" for n, text in enumerate(tickets(1000))]
    (tmp_path / "in.csv").write_text("\n".join(["text,account", *rows]))
    provider.prompt = "--wait" in more
    options = "--budget", "0.02", *more
    code, labels = to_the_end(classify, provider, *options, at_a_time=1)
    assert (code, 0 < spent() <= 0.02) == (1, True)
    assert sum(map(bool, labels)) == len(provider.items_asked)
    _, later = to_the_end(classify, provider, *options)
    assert sum(map(bool, labels)) < sum(map(bool, later)) == len(provider.items_asked)


@pytest.mark.slow
@pytest.mark.parametrize("more", [("--fresh",), ()])
def test_a_client_that_is_done_is_not_asked_again_while_another_waits(classify, provider, more):
    provider.poison = "question" if not more else provider.poison
    options = "--client-column", "account", "--pack-size", "1", *more
    code, _ = to_the_end(classify, provider, *options, at_a_time=1)
    assert (code, len(provider.batches)) == (0 if more else 1, 2)


def test_leaving_the_option_out_does_not_pay_for_waiting_rows_again(classify, provider):
    assert classify()[0] == 3
    assert (classify(how=()), provider.calls) == ((2, []), [])
    assert classify(how=["--no-batch-api"]) == (0, true_labels(TEXTS))
    assert classify(how=())[0] == 0
