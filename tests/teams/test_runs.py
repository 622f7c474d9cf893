import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from coquina import ConfigurationError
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
    outcome = team.decide_sync(run_id, False)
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
    assert (team.decide_sync(outcome.run_id, False).status, second.requests) == ("rejected", [])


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
