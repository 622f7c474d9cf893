"""What a step's tools did outlives its failure, and a team's masker covers their results."""

import asyncio

import pytest

from coquina.teams import Runs, Sequential, Step, agent_tool
from coquina.testing import calling
from coquina_privacy import Masker, Vault
from teams.members import DOWN, agent

REFUND = calling(("refund", {"customer": "[PERSON_1]"}))
TICKET = "Dana Whitlock was charged twice."


@pytest.fixture
def vault(database_url):
    with Vault(database_url, key=Vault.new_key()) as made:
        yield made


def team_of(vault, *replies, **members):
    """Made anew for each attempt, as in another process."""
    clerk = agent("clerk", *replies, **members)
    return Sequential(Sequential(clerk, name="inner"), runs=Runs(vault)), clerk


def test_a_resumed_step_is_shown_its_calls_and_cannot_repeat_them(vault):
    paid = []

    def refund(customer: str) -> str:
        paid.append(customer)
        return "Paid to kim@example.com"

    failed = team_of(vault, REFUND, DOWN, tools=[refund])[0].run_sync(TICKET)
    assert not team_of(vault, DOWN, tools=[refund])[0].resume_sync(failed.run_id)
    team, clerk = team_of(vault, REFUND, "Told [EMAIL_1].", tools=[refund])
    outcome = team.resume_sync(failed.run_id)
    assert paid == ["Dana Whitlock"]
    assert (outcome.value, outcome.needs_review) == ("Told kim@example.com.", False)
    assert "Paid to [EMAIL_1]" in [message.text for message in clerk.requests[0].messages]


def test_a_call_is_on_record_before_it_starts_and_is_not_made_again(vault):
    paid, stored = [], []

    async def refund(customer: str) -> str:
        paid.append(customer)
        stored.extend(await asyncio.to_thread(vault.store("runs").values, client=None))
        if len(paid) == 1:
            running.cancel()
            await asyncio.sleep(60)
        return "Paid."

    async def crashing():
        nonlocal running
        running = asyncio.ensure_future(team_of(vault, REFUND, tools=[refund])[0].run(TICKET))
        await asyncio.wait([running])

    running = None
    asyncio.run(crashing())
    assert "may have taken effect" in str(stored)
    outcome = team_of(vault, REFUND, "Done.", tools=[refund])[0].resume_sync(stored[0]["id"])
    assert paid == ["Dana Whitlock"]
    assert outcome.ok and outcome.needs_review and "refund" in outcome.review_reason


def test_a_call_that_raised_may_be_made_again(vault):
    replies = [ConnectionError(), "Paid."]

    def refund(customer: str) -> str:
        if isinstance(reply := replies.pop(0), Exception):
            raise reply
        return reply

    failed = team_of(vault, REFUND, DOWN, tools=[refund])[0].run_sync(TICKET)
    outcome = team_of(vault, REFUND, "Done.", tools=[refund])[0].resume_sync(failed.run_id)
    assert [call.status for call in outcome.tool_calls] == ["error", "ok"]


def test_a_second_visit_makes_its_own_calls(vault):
    paid = []

    def refund(customer: str) -> None:
        paid.append(customer)

    clerk = agent("clerk", REFUND, "[PERSON_1]", REFUND, "[PERSON_1]", tools=[refund])
    assert Sequential(clerk, Step(clerk, name="again"), runs=Runs(vault)).run_sync(TICKET)
    assert len(paid) == 2


@pytest.mark.parametrize("depth", ["a step", "an agent as a tool", "a team as a tool"])
def test_a_teams_masker_covers_the_results_of_tools(depth):
    def look_up() -> dict:
        return {"note": "project bluebird is late, see ORD-17"}

    finder = agent("finder", calling(("look_up", {})), "[PROJECT_1]", tools=[look_up])
    step = finder
    if depth != "a step":
        asked = finder if depth == "an agent as a tool" else Sequential(finder)
        asking = calling(("ask", {"request": "What is late?"}))
        step = agent("front", asking, "[PROJECT_1]", tools=[agent_tool(asked, name="ask")])
    masker = Masker(known={"PROJECT": ["bluebird"]}, patterns={"ORDER": r"ORD-\d+"})
    outcome = Sequential(step, masker=masker).run_sync("What is late?")
    sent = str([request.texts() for request in finder.requests + step.requests])
    assert "bluebird" not in sent and "ORD-17" not in sent
    assert outcome.value == "bluebird"
