import json
import os
import select
import shutil
import signal
import subprocess
import threading
from pathlib import Path

import pytest

from coquina import ConfigurationError
from coquina.teams import Runs, load_team
from coquina.testing import ScriptedModel
from coquina.workspace import Workspace
from forking import warm_python
from models.turns import Turn, in_order
from models.wire import Server
from support import coquina, forked_command

DESK = Path(__file__).parents[2] / "samples/desk"
TICKET = "Dana Whitlock was charged twice."
HANDOFF = Turn(calls=[("transfer_to_billing", {})])
UNTIL_KILLED = """
import sys, time
from coquina.workspace import Workspace
from coquina.teams import Runs, load_team

outcome = load_team(sys.argv[1], runs=Runs(Workspace().vault)).run_sync(sys.argv[2])
print(outcome.run_id, outcome.status, flush=True)
time.sleep(60)
"""
ONLY_A_TOOL = """
from coquina import Agent
from coquina.teams import agent_tool

class Inner(Agent[str, str]):
    fallback_prompt = "Help."
    def shape_input(self, item): return str(self.model_for().timeout)
    def on_failure(self, item): return ""

ask = agent_tool(lambda: Inner(), name="ask")
"""


@pytest.fixture
def server(monkeypatch):
    with Server() as running:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{running.url}/v1")
        monkeypatch.setenv("COQUINA_MODEL", "openai:sim")
        in_order(running, HANDOFF, Turn("Refund [PERSON_1]."), Turn("Dear [PERSON_1]."))
        yield running


def run(*arguments):
    ran = coquina(*arguments, "--json")
    return ran.returncode, json.loads(ran.stdout) if ran.stdout else ran.stderr


def test_the_sample_survives_a_kill_at_its_gate_without_repeating_a_call(server):
    program = [*warm_python(), "-c", UNTIL_KILLED, DESK / "refund", TICKET]
    with subprocess.Popen(program, stdout=subprocess.PIPE, text=True) as process:
        run_id, status = process.stdout.readline().split()
        process.kill()
    assert (status, len(server.calls)) == ("waiting", 2)
    outcome = load_team(DESK / "refund", runs=Runs(Workspace().vault)).decide_sync(run_id, True)
    assert (outcome.value, len(server.calls)) == ("Dear Dana Whitlock.", 3)
    assert server.calls[2].last_turn == (
        "Request: [PERSON_1] was charged twice.\n\nNotes: Refund [PERSON_1]."
    )


def test_a_run_waits_and_another_process_approves_it_once(server):
    code, waiting = run("run", DESK / "refund", TICKET, "--client", "acme")
    assert (code, waiting["status"], waiting["pending"]) == (3, "waiting", "Refund Dana Whitlock.")
    run_id = waiting["run_id"]
    assert run("status")[1][0]["run_id"] == run_id
    code, done = run("approve", run_id)
    assert (code, done["output"], len(server.calls)) == (0, "Dear Dana Whitlock.", 3)
    assert run("reject", run_id) == (2, f"Error: Run {run_id} is not waiting: it is done.\n")
    assert run("status", run_id)[1]["output"] == "Dear Dana Whitlock."


def test_a_rejection_that_is_killed_midway_is_resumed(server):
    run_id = run("run", DESK / "refund", TICKET)[1]["run_id"]
    asked = threading.Event()
    server.reply = lambda seen: asked.set()
    with subprocess.Popen(forked_command("reject", run_id, "--note", "Too late.")) as process:
        assert asked.wait(60)
        process.send_signal(signal.SIGKILL)
    assert "Resume it" in run("approve", run_id)[1]
    in_order(server, Turn("Sorry."))
    code, done = run("resume", run_id)
    assert (code, done["output"], len(server.calls)) == (0, "Sorry.", 4)
    assert server.calls[-1].last_turn.endswith("No refund can be given. Too late.")


@pytest.fixture
def two_gates(server, tmp_path):
    """The id of a run that waits at the first."""
    shutil.copytree(DESK, tmp_path / "desk")
    (tmp_path / "desk/refund/team.yaml").write_text("steps: [{gate: one}, sales, {gate: two}]")
    in_order(server, Turn("Pay 900."))
    return run("run", tmp_path / "desk/refund", TICKET)[1]["run_id"]


def test_a_repeated_approval_does_not_land_on_the_next_gate(two_gates):
    assert run("approve", two_gates)[1]["gate"] == "two"
    for verb in ("approve", "reject"):
        code, message = run(verb, two_gates)
        assert (code, "now waits at two. Nothing was changed" in message) == (2, True)
    assert run("approve", two_gates, "--gate", "two")[1]["status"] == "done"


def test_at_a_terminal_a_later_gate_is_shown_before_it_is_approved(two_gates):
    ours, theirs = pytest.importorskip("pty").openpty()
    assert run("approve", two_gates)[0] == 3
    for answer, code in ((b"n\n", 2), (b"y\n", 0)):
        os.write(ours, b"y\n")  # Typed ahead, so it is no answer.
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        with subprocess.Popen(forked_command("approve", two_gates), **streams) as process:
            shown = b""
            while b"[y/N]" not in shown:
                assert select.select([ours], [], [], 60)[0], shown
                shown += os.read(ours, 4096)
            os.write(ours, answer)
        assert (b"Pay 900." in shown, process.returncode) == (True, code)
    os.close(ours)
    os.close(theirs)


@pytest.mark.parametrize("call", [("run", "bot", "x"), ("run", "team", "x"), ("chat", "bot")])
def test_the_timeout_reaches_an_agent_that_is_only_a_tool(server, tmp_path, call):
    for name, text in {
        "bot/system-prompt.md": "Help.",
        "bot/agent.yaml": "tools: [ask]",
        "team/team.yaml": "steps: [bot]",
        "mine.py": ONLY_A_TOOL,
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    in_order(server, Turn(calls=[("ask", {"request": "x"})]), Turn("Inner."), Turn("Done."))
    ran = coquina(*call, "--tools", "mine.py", "--timeout", "77", cwd=tmp_path, input="x")
    assert (ran.returncode, server.calls[1].last_turn) == (0, "77.0")


def test_the_graph_is_printed_without_a_model():
    lines = coquina("run", DESK / "refund", "--graph").stdout.splitlines()
    assert lines[0] == "flowchart TD"
    assert {'    s4{"approve-refund"}', '    s4 -->|"reject"| s6', "    s1 -.-> s2"} <= set(lines)


@pytest.fixture
def declare(tmp_path):
    shutil.copytree(DESK, tmp_path / "desk")

    def load(text):
        (tmp_path / "desk/refund/team.yaml").write_text(text)
        return load_team(tmp_path / "desk/refund", ScriptedModel("Accepted."))

    return load


@pytest.mark.parametrize(
    ("text", "steps"),
    [
        ("steps: [{agent: billing}, {gate: check-draft}, writer]", "billing check-draft writer"),
        ("pattern: parallel\nsteps: [billing, sales]\njoin: writer", "billing sales writer"),
        ("pattern: Hub and spoke\nsteps: [triage, sales]", "triage"),
        ("pattern: handoff\nsteps: [triage, sales]\nmax_transfers: 1", "triage"),
        ("pattern: group-chat\nsteps: [sales, press]\nmax_rounds: 1", "sales press"),
        ("pattern: goal\nsteps: [writer, press]\nmax_rounds: 2\nretries: 0", "writer press"),
        ("steps: [front-desk]", "front-desk/route front-desk/delivery front-desk"),
        ("steps: [{agent: sales, next: {to: end, when: output contains Acc}}, press]", "sales"),
    ],
)
def test_each_pattern_from_a_file(declare, text, steps):
    outcome = declare(text).run_sync("Where is my parcel?", pass_gates=True)
    assert (outcome.value, [step.name for step in outcome.steps]) == ("Accepted.", steps.split())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("steps: [biling]", "no agent biling. Did you mean billing"),
        ("steps: [../desk/billing]", "no agent"),
        ("steps: [refund]", "contains itself"),
        ("steps: [{agent: sales, nxt: press}]", "step 1 nxt"),
        ("steps: [{agent: sales, gate: check}]", "either agent or gate"),
        ("steps: [sales]\nmax_rounds: 2", "sequential has no max_rounds"),
        ("step: [sales]", "steps"),
        ("pattern: graph\nsteps: [sales, press]", "No edge leads to step press"),
        ("pattern: graph\nsteps: [{agent: sales, next: sales}]", "cycle"),
        ("steps: [{agent: sales, input: '{{press}}'}, press]", "never comes before"),
    ],
)
def test_a_faulty_file_fails_at_load_and_is_named(declare, text, message):
    with pytest.raises(ConfigurationError, match=message) as raised:
        declare(text)
    assert "team.yaml" in str(raised.value)


def test_status_shows_a_decision_and_cancel_reports_as_json(server):
    run_id = run("run", DESK / "refund", TICKET)[1]["run_id"]
    assert run("reject", run_id, "--gate", "approve-refund", "--note", "Too late.")[0] == 0
    assert "approve-refund: rejected" in coquina("status", run_id).stderr
    code, report = run("cancel", run_id)
    assert (code, report["status"], report["steps"][2]["note"]) == (0, "done", "Too late.")


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def test_a_clients_own_files_cannot_lead_round_a_gate(tmp_path, declare):
    schema = "output_schema: {type: object, properties: {%s: {type: number}}}"
    files = {"agent.yaml": schema % "amount", "clients/acme/agent.yaml": schema % "total"}
    write(tmp_path / "desk/sales", files)
    with pytest.raises(ConfigurationError, match="for client acme has no field amount"):
        declare("steps: [{agent: sales, next: {to: end, when: amount < 9}}, {gate: check}]")
    write(tmp_path / "desk/refund", {"clients/acme/team.yaml": "steps: [press, {gate: check}]"})
    with pytest.raises(ConfigurationError, match="same for every client"):
        declare("steps: [press]")


def test_a_label_or_a_variable_may_be_one_clients_alone(tmp_path, declare):
    own = {
        "sort/agent.yaml": "labels: [low, high]",
        "sort/clients/acme/agent.yaml": "labels: [low, vip]",
        "press/clients/acme/system-prompt.md": "Be {{tone}}.",
    }
    write(tmp_path / "desk", own)
    text = "steps: [{agent: sort, next: {to: end, when: output == %s}}, press]"
    declare(text % "vip")
    with pytest.raises(ConfigurationError, match="never 'vipp'"):
        declare(text % "vipp")
    team = declare("steps: [{gate: check}, press]")
    assert team.run_sync("x", client="globex").status == "waiting"
    with pytest.raises(ConfigurationError, match="tone"):
        team.run_sync("x", client="Acme")


def test_a_run_that_is_out_of_rounds_is_not_told_to_resume(server, tmp_path):
    in_order(server, Turn("Draft."), Turn("No."))
    team = "pattern: goal\nsteps: [a, a]\nmax_rounds: 1"
    write(tmp_path, {"a/system-prompt.md": "Write.", "goal/team.yaml": team})
    ran = coquina("run", tmp_path / "goal", "x")
    assert (ran.returncode, "step_limit" in ran.stderr, "resume" in ran.stderr) == (1, True, False)
