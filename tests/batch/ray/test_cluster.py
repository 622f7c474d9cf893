"""One run on a real cluster, in namespaces that hold it, its provider and its database."""

import importlib.util
import json
import os
import runpy
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
ROOT = HERE.parents[2]
JOB = SimpleNamespace(**runpy.run_path(str(HERE / "cluster_job.py")))
# With its own process ids too, so that nothing started inside can outlive the test.
ISOLATED = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc", "bash", "-ec"]
SCRIPT = """
ip link set lo up
source .ci/postgres.sh
trap stop_postgres EXIT
start_postgres
"$0" tests/batch/ray/cluster_job.py "$TEST_POSTGRES_URL" "$1"
"""


def skip_unless_possible():
    for module in ("ray", "psycopg"):
        if not importlib.util.find_spec(module):
            pytest.skip("needs the ray extra")
    if not list(Path("/usr/lib/postgresql").glob("*/bin/initdb")):
        pytest.skip("needs PostgreSQL's server in /usr/lib/postgresql")
    probe = [*ISOLATED, "ip link set lo up"]
    if not shutil.which("unshare") or subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("needs a network namespace: root, `unshare` and `ip`")


@pytest.fixture(scope="module")
def run():
    skip_unless_possible()
    # Not under pytest's folder, whose name is too long for Ray's sockets.
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        folder = Path(name)
        (folder / "ray_bootstrap_config.yaml").write_text("{}")
        environment = {
            "PATH": os.environ["PATH"],
            "HOME": name,
            "PYTHONPATH": os.pathsep.join([str(ROOT / "tests"), os.getenv("PYTHONPATH", ".")]),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            # Ray would otherwise kill workers of its own accord on a busy machine.
            "RAY_memory_monitor_refresh_ms": "0",
        }
        ran = subprocess.run(
            [*ISOLATED, SCRIPT, sys.executable, name],
            cwd=ROOT,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=600,
        )
        assert ran.returncode == 0, ran.stdout[-8000:]
        files = [path for path in folder.glob("ray/session_2*/logs/**/*") if path.is_file()]
        logs = [ran.stdout, *(path.read_text(errors="replace") for path in files)]
        return SimpleNamespace(logs=logs, **json.loads((folder / "report.json").read_text()))


def test_every_row_comes_back_once_in_order_and_untouched(run):
    assert [{name: row[name] for name in ("n", "status", "text")} for row in run.rows] == JOB.rows()


def test_every_row_has_its_own_label_and_only_the_refused_one_fails(run):
    *answered, refused = run.rows
    assert [row["label"] for row in answered] == [row["text"].split()[0] for row in answered]
    assert {row["coquina_status"] for row in answered} == {"ok"}
    assert (refused["label"], refused["coquina_status"]) == (None, "failed")
    assert refused["note"].startswith("refused")


def test_a_killed_worker_costs_only_its_calls_in_flight(run):
    paid = [call for call in run.calls if "POISON" not in str(call["items"])]
    asked = Counter(item for call in paid for item in call["items"])
    twice = {item for item, count in asked.items() if count > 1}
    by_victim = {i for call in paid if call["worker"] == run.victim for i in call["items"]}
    assert len(asked) == JOB.ROWS - 1
    assert max(asked.values()) == 2
    assert twice < by_victim
    assert len(twice) <= JOB.CONCURRENCY * JOB.PACK_SIZE
    assert any(row["source"] == "cache" for row in run.rows)


def test_the_workers_share_one_limit(run):
    assert len({call["worker"] for call in run.calls}) >= 2
    # A slow machine can only lower these counts. Two limits would nearly double them.
    times, rate = [call["at"] for call in run.calls], JOB.REQUESTS_PER_MINUTE / 60
    slack = 2 * rate + 2 * JOB.CONCURRENCY
    for first, start in enumerate(times):
        for count, end in enumerate(times[first:]):
            assert count <= (end - start) * rate + slack


def test_the_limiter_outlives_the_dataset_that_made_it(run):
    assert run.limiter_lives


def test_the_journal_serves_a_run_without_ray(run):
    assert run.sources_again == ["cache"]


def test_no_personal_data_is_sent_and_no_item_is_logged(run):
    assert "example.com" not in str(run.calls)
    assert len(run.logs) > 1
    assert not [log[:200] for log in run.logs if "zebrafish" in log]


def test_an_agent_object_with_typed_items_and_results(run):
    expected = [{"sku": "hat", "doubled": count * 2} for count in range(5)]
    assert [row["value"] for row in run.typed] == expected


def test_a_result_that_is_used_twice_is_paid_for_once(run):
    assert run.typed_asked == 5


def test_a_wrong_column_is_refused_before_the_job(run):
    assert 'called "txet"' in run.refusal
