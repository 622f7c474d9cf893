import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from coquina import ConfigurationError
from coquina.batch.journal import Journal
from coquina.teams import Gate, Parallel, Runs, Sequential, Step
from coquina.testing import calling
from coquina.tools import tool
from coquina_privacy import Masker, Vault
from teams.members import DOWN, Claim, agent, path

KEY = Vault.new_key()
CLAIM = {"kind": "refund", "amount": 5, "customer": "[PERSON_1]"}


@pytest.fixture
def vault(database_url):
    with Vault(database_url, key=KEY) as made:
        yield made


def until(team, run_id, status):
    deadline = time.monotonic() + 20
    while (outcome := team.status(run_id)).status != status:
        assert time.monotonic() < deadline, outcome.status
        time.sleep(0.01)
    return outcome


def test_of_many_approvals_exactly_one_goes_on_with_typed_outputs(vault):
    paid = []

    def team():
        inner = Sequential(agent("a", CLAIM, result=Claim), Gate("check"), name="inner")
        return Sequential(inner, paid.append, Step(agent("b"), input="{{input}}"), runs=Runs(vault))

    waiting = team().run_sync("I am Dana Whitlock", client="acme")
    assert (waiting.ok, waiting.status, waiting.gate) == (False, "waiting", "inner/check")
    assert [run.run_id for run in Runs(vault).waiting(client="acme")] == [waiting.run_id]
    with pytest.raises(ConfigurationError, match="no run"):
        team().decide_sync(waiting.run_id, True, client="globex")

    def approve(_):
        try:
            return asyncio.run(team().decide(waiting.run_id, True, client="acme")).value
        except ConfigurationError:
            return None

    with ThreadPoolExecutor(6) as pool:
        assert list(filter(None, pool.map(approve, range(6)))) == ["b(I am Dana Whitlock)"]
    assert paid == [waiting.pending] == [Claim(kind="refund", amount=5, customer="Dana Whitlock")]
    assert team().status(waiting.run_id, client="acme").steps[0].output == paid[0]


def test_a_rejection_takes_its_branch_or_ends_the_run():
    writer = Step(agent("writer"), input="{{input}}{{check.note}}", max_visits=2)
    team = Sequential(writer, Gate("check", reject="writer"), Gate("send"))
    run_id = team.run_sync("x").run_id
    assert team.decide_sync(run_id, False, note=", shorter").pending == "writer(x, shorter)"
    with pytest.raises(ConfigurationError, match="waits at check#2"):
        team.decide_sync(run_id, True, gate="check")
    assert team.decide_sync(run_id, True, gate="check#2").gate == "send"
    with pytest.raises(ConfigurationError, match="waits at send"):
        team.decide_sync(run_id, True, gate="check")
    outcome = team.decide_sync(run_id, False, gate="send")
    assert (outcome.status, outcome.failure.kind) == ("rejected", "rejected")
    assert len(writer.work.requests) == 2

    team = Sequential(Gate("check", reject=agent("sorry")), agent("pay"))
    assert team.decide_sync(team.run_sync("x").run_id, False).value == "sorry(x)"
    assert team.run_sync("x", pass_gates=True).value == "pay(x)"


def test_approval_before_each_agent():
    second = agent("b")
    team = Sequential(agent("a"), second, approve_each=True)
    outcome = team.decide_sync(team.run_sync("x").run_id, True)
    assert (outcome.gate, outcome.pending) == ("before b", "a(x)")
    assert (team.decide_sync(outcome.run_id, False, gate=outcome.gate).status, second.requests) == (
        "rejected",
        [],
    )


def test_resuming_repeats_only_what_did_not_finish(vault):
    good, flaky = agent("good"), agent("flaky", DOWN, "Now.")
    team = Parallel(flaky, good, runs=Runs(vault))
    failed = team.run_sync("x")
    assert team.resume_sync(failed.run_id).value == {"flaky": "Now.", "good": "good(x)"}
    assert len(good.requests) == 1
    with pytest.raises(ConfigurationError, match="it is done"):
        team.resume_sync(failed.run_id)
    with pytest.raises(ConfigurationError, match="other steps"):
        Sequential(good, runs=Runs(vault)).resume_sync(failed.run_id)


@pytest.mark.parametrize("is_durable", [False, True])
def test_start_status_and_cancel(tmp_path, is_durable):
    release, last = threading.Event(), agent("b")
    runs = Runs(Vault(f"sqlite:///{tmp_path / 'v.db'}", key=KEY)) if is_durable else None
    team = Sequential(lambda text: release.wait(20) and text, last, runs=runs)
    doomed, kept = team.start("x"), team.start("y")
    assert (team.status(kept).status, team.cancel(doomed)) == ("running", True)
    with pytest.raises(ConfigurationError, match="it is running"):
        team.resume_sync(kept)
    release.set()
    assert until(team, kept, "done").value == "b(y)"
    assert (team.status(doomed).status, last.asked()) == ("cancelled", ["y"])
    assert not team.cancel(kept)


async def test_a_run_whose_caller_is_cancelled_can_be_resumed(vault):
    started, first = asyncio.Event(), agent("a")

    async def slow(text):
        if not started.is_set():
            started.set()
            await asyncio.sleep(60)
        return text

    team, events = Sequential(first, slow, runs=Runs(vault)), []
    task = asyncio.create_task(team.run("x", on_event=events.append))
    await started.wait()
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)
    assert team.status(events[0].run_id).status == "interrupted"
    outcome = await team.resume(events[0].run_id)
    assert (outcome.value, path(outcome), len(first.requests)) == ("a(x)", ["a", "slow"], 1)


def test_a_detector_that_raises_fails_a_stored_run_which_forget_still_reaches(vault):
    masker = Masker(detectors=[lambda text: [int(text)]])
    team = Sequential(Gate("check"), last := agent("a"), masker=masker, runs=Runs(vault))
    outcome = team.decide_sync(team.run_sync("x").run_id, True, note="Ask kim@example.com")
    assert (outcome.failure.kind, last.requests) == ("masking", [])
    assert vault.forget(["kim@example.com"])["runs"] == 1


def test_a_resumed_step_still_lists_the_tools_of_its_failed_attempt(vault):
    flaky = agent("a", calling(("pay", {})), DOWN, "Done.", tools=[tool(lambda: 1, name="pay")])
    team = Sequential(flaky, runs=Runs(vault))
    outcome = team.resume_sync(team.run_sync("x").run_id)
    assert (outcome.value, [call.name for call in outcome.tool_calls]) == ("Done.", ["pay"])


def test_a_wrong_user_or_listener_is_refused_before_any_step(vault):
    with pytest.raises(ConfigurationError, match="on_outcome"):
        Sequential(str, listeners=[print])
    with pytest.raises(ConfigurationError, match="`user` must be text"):
        Sequential(str, runs=Runs(vault)).run_sync("x", user=17)


@pytest.mark.parametrize("value", ["Dana Whitlock", "kim@example.com", "user-7"])
def test_a_run_is_unreadable_on_disk_and_forget_reaches_it(tmp_path, value):
    vault = Vault(f"sqlite:///{tmp_path / 'v.db'}", key=KEY)
    team = Sequential(lambda text: "kim@example.com", Gate("check"), runs=Runs(vault))
    run_id = team.run_sync("I am Dana Whitlock", user="user-7").run_id
    assert not any(value.encode() in file.read_bytes() for file in tmp_path.iterdir())
    assert vault.forget([value])["runs"] == 1
    with pytest.raises(ConfigurationError, match="erased"):
        team.decide_sync(run_id, True)


def test_a_run_may_turn_its_teams_gates_back_on():
    team = Sequential(Gate("check"), agent("a"), pass_gates=True)
    assert team.decide_sync(team.run_sync("x", pass_gates=False).run_id, True).value == "a(x)"


@pytest.mark.parametrize("wrap", [lambda work: work, Sequential])
def test_a_rejected_draft_does_not_come_back_from_the_journal(vault, wrap):
    writer = wrap(agent("w", "First.", "Second.", journal=Journal(vault)))
    team = Sequential(
        Step(writer, name="w", input="{{input}}", max_visits=2), Gate("g", reject="w")
    )
    assert team.decide_sync(team.run_sync("x").run_id, False).pending == "Second."


def test_a_step_that_was_cut_short_is_resumed_and_never_skipped(clock, vault):
    cut = asyncio.Event()

    async def slow(text):
        if not cut.is_set():
            try:
                await asyncio.sleep(60)
            finally:
                cut.set()
        return "slow"

    async def later(text):
        await cut.wait()
        return "later"

    inner = Sequential(slow, name="inner", keep_going=True, timeout=20)
    team = Parallel(inner, later, runs=Runs(vault))
    stopped = team.status(team.run_sync("x").run_id)
    assert (stopped.status, path(stopped)) == ("timed_out", ["inner/slow", "later"])
    assert team.resume_sync(stopped.run_id).value == {"inner": "slow", "later": "later"}


def test_a_template_that_needs_a_new_variable_does_not_use_up_the_decision(vault):
    def team(template):
        return Sequential(Gate("check"), Step(agent("a"), input=template), runs=Runs(vault))

    run_id = team("{{input}}").run_sync("x").run_id
    with pytest.raises(ConfigurationError, match="language"):
        team("{{input}} in {{language}}").decide_sync(run_id, True)
    assert team("{{input}}!").decide_sync(run_id, True).value == "a(x!)"


def test_a_gate_tells_of_a_step_that_was_skipped():
    waiting = Sequential(agent("a", DOWN), Gate("check"), keep_going=True).run_sync("x")
    assert (waiting.pending, waiting.review_reason) == ("x", "Step a: refused: No.")


def test_a_gate_does_not_refill_a_nested_teams_time(monkeypatch):
    now = [0]
    monkeypatch.setattr("coquina.teams.runner.monotonic", lambda: now[0])

    def long(text):
        now[0] += 100
        return text

    async def short(text):
        await asyncio.sleep(5)

    team = Sequential(Sequential(long, Gate("check"), short, timeout=100))
    assert team.decide_sync(team.run_sync("x").run_id, True).status == "timed_out"


def test_a_failure_stops_the_teams_in_other_branches_until_it_is_resumed(vault):
    failed, pay = asyncio.Event(), agent("pay")

    async def first(text):
        await failed.wait()
        return text

    def on_event(event):
        if hasattr(event, "step"):
            failed.set()

    branch = Sequential(Sequential(first, pay), name="branch", keep_going=True)
    team = Parallel(agent("a", DOWN, "Now."), branch, runs=Runs(vault))
    outcome = team.run_sync("x", on_event=on_event)
    assert (outcome.status, pay.requests) == ("failed", [])
    assert team.resume_sync(outcome.run_id).value == {"a": "Now.", "branch": "pay(x)"}


@pytest.mark.parametrize("approved", [True, False])
def test_a_repeated_decision_does_not_answer_the_next_gate(approved):
    team = Sequential(Gate("check"), agent("draft"), Gate("send"), payer := agent("pay"))
    run_id = team.run_sync("x").run_id
    assert team.decide_sync(run_id, True).gate == "send"
    with pytest.raises(ConfigurationError, match='name the gate: `gate="send"`'):
        team.decide_sync(run_id, approved)
    assert (team.status(run_id).status, payer.requests) == ("waiting", [])
    assert team.decide_sync(run_id, True, gate="send").value == "pay(draft(x))"
