import asyncio
import pickle
import threading
from datetime import date
from functools import partial
from typing import Annotated

import pytest
from pydantic import BaseModel, EmailStr

from coquina import ConfigurationError, FailureKind, Journal, load_agent
from coquina.listeners import on_tool
from coquina.testing import ScriptedModel, calling
from coquina.tools import ToolContext, register_tools, tool
from coquina_privacy import Masker, Private, Vault
from support import Judge, Triage, Writer, agent_for

QUESTION = "Dana Whitlock, dana@example.com, phone 020 7946 0958"


def results(model):
    return [message.text for message in model.requests[-1].messages if message.role == "tool"]


def test_a_signature_and_docstring_describe_the_tool():
    def book(email: EmailStr, day: date, context: ToolContext, schema: int = 2) -> str:
        """Book a table.

        Args:
            day: When to come.
        """
        return f"{email} {day.year} {schema} {context.client} {context.user} {context.services}"

    model = ScriptedModel(calling(("book", {"email": "[EMAIL_1]", "day": "2027-03-01"})), "Done.")
    outcome = Writer(model, tools=[book]).run_sync(QUESTION, client="Acme", user="u7", services=5)
    assert outcome.tool_calls[0].result == "dana@example.com 2027 2 acme u7 5"
    assert results(model) == ["[EMAIL_1] 2027 2 acme u7 5"]
    (spec,) = model.requests[0].tools
    assert (spec.description, spec.parameters["required"]) == ("Book a table.", ["email", "day"])
    assert list(spec.parameters["properties"]) == ["email", "day", "schema"]
    assert "format" not in spec.parameters["properties"]["email"]
    assert spec.parameters["properties"]["day"]["description"].startswith("When to come.")
    assert pickle.loads(pickle.dumps(outcome)) == outcome
    assert "dana" not in repr(outcome.tool_calls)


@pytest.mark.parametrize(
    ("name", "arguments", "problem"),
    [
        ("count", {"times": "[PERSON_1]"}, "times: int_parsing"),
        ("count", {"times": 1, "context": {"client": "globex"}}, "extra_forbidden"),
        ("count", {"times": 1, "scale": 9}, "extra_forbidden"),
        ("count", {"times": 1, "who": "[PERSON_7]"}, "placeholder"),
        ("count", [1], "not a JSON object"),
        ("erase", {}, "no such tool"),
    ],
)
def test_a_bad_call_goes_back_to_the_model_without_running(name, arguments, problem):
    def count(times: int, scale: int, context: ToolContext, who: str = "") -> None:
        pytest.fail("It ran.")

    model = ScriptedModel(calling((name, arguments)), "Sorry.")
    outcome = Writer(model, tools=[partial(count, scale=1)]).run_sync(QUESTION)
    assert (outcome.value, outcome.tool_calls[0].status) == ("Sorry.", "invalid")
    assert problem in results(model)[0]
    assert "Dana" not in results(model)[0]


def test_results_and_errors_are_masked_and_an_untrusted_tool_gets_pseudonyms():
    class Account(BaseModel):
        holder: Annotated[str, Private("ACCOUNT")]

    def account() -> Account:
        return Account(holder="blue heron")

    def fail(who: str):
        raise LookupError(f"no {who.upper()} at postgresql://app:hunter2hunter2@db/x")

    def outside(who: str):
        return f"{who} is known to Emeka Obuya"

    given = {"who": "[PERSON_1]"}
    model = ScriptedModel(calling(("account", {}), ("fail", given), ("outside", given)), "Done.")
    tools = [account, fail, tool(outside, trusted=False)]
    outcome = Writer(model, tools=tools).run_sync(QUESTION)
    assert outcome.tool_calls[0].result == Account(holder="blue heron")
    assert outcome.tool_calls[2].arguments == given
    first, second, third = results(model)
    assert (first, third) == ('{"holder":"[ACCOUNT_1]"}', "[PERSON_1] is known to [PERSON_3]")
    assert second.startswith("LookupError: no [PERSON_2] at")
    assert "hunter2" not in second


def test_a_result_that_cannot_be_masked_is_not_sent_and_a_long_one_is_cut():
    def detector(text):
        if "trap" in text:
            raise RuntimeError(text)
        return []

    model = ScriptedModel(calling(("read", {})), "Done.")
    agent = Writer(model, masker=Masker(detectors=[detector]))
    outcome = agent.run_sync("Go.", tools=[tool(lambda: "trap", name="read")])
    assert (outcome.failure.kind, len(model.requests)) == (FailureKind.MASKING, 1)

    model = ScriptedModel(calling(("read", {})), "Done.")
    long = tool(lambda: "write to kim@example.com " * 50_000, name="read")
    assert Writer(model, tools=[long]).run_sync("Go.")
    assert len(results(model)[0]) < 100_000
    assert "kim" not in results(model)[0]
    assert results(model)[0].endswith("Ask for less.]")


def test_calls_run_in_parallel_and_a_hung_one_times_out():
    both = threading.Barrier(2, timeout=60)

    @tool(timeout=0.05)
    async def hang():
        await asyncio.sleep(60)

    tools = [tool(lambda: both.wait(), name="meet"), hang]
    model = ScriptedModel(calling(("meet", {}), ("hang", {}), ("meet", {})), "Done.")
    outcome = Writer(model, tools=tools).run_sync("Go.")
    assert [call.status for call in outcome.tool_calls] == ["ok", "timeout", "ok"]


def test_the_step_limit_is_a_typed_failure():
    ran = []
    agent = Writer(ScriptedModel(calling(("again", {}))), max_steps=3)
    outcome = agent.run_sync("Go.", tools=[tool(lambda: ran.append(1), name="again")])
    assert (outcome.failure.kind, len(ran), len(outcome.tool_calls)) == ("step_limit", 3, 3)


def test_a_model_that_starts_over_after_a_retry_does_not_refund_twice():
    paid = []

    def refund(amount: int):
        paid.append(amount)

    refunding = calling(("refund", {"amount": 5}))
    model = ScriptedModel(refunding, "not JSON", refunding, {"label": "billing", "reason": "paid"})
    assert Judge(model, tools=[refund]).run_sync("Go.")
    assert paid == [5]


def test_methods_are_tools_and_the_journal_never_answers_for_one(tmp_path):
    class Counter(agent_for(str)):
        count = 0

        def step(self, by: int):
            self.count += by

        @tool(name="reset")
        async def _reset(self):
            self.count = 100

        tools = (step, _reset)

    model = ScriptedModel(*[calling(("reset", {})), calling(("step", {"by": 2})), "Done."] * 2)
    journal = Journal(Vault(f"sqlite:///{tmp_path / 'v.db'}", key=Vault.new_key()))
    agent = Counter(model, journal=journal)
    assert [agent.run_sync("Go.").source for _ in range(2)] == ["model", "model"]
    assert (agent.count, Counter.count) == (102, 0)


@pytest.mark.parametrize("answer", [True, False, "no", RuntimeError()])
def test_only_a_yes_runs_a_tool_that_needs_approval(answer):
    asked, ran = [], []

    @tool(approval=True)
    def send(to: str, note: str):
        ran.append(to)

    async def approve(request):
        asked.append(request.summary)
        if isinstance(answer, Exception):
            raise answer
        return answer

    arguments = {"to": "[EMAIL_1]", "note": "a\n\x1b[2J\u202e\x9b [SECRET_1]"}
    model = ScriptedModel(calling(("send", arguments)), "Done.")
    question = f"{QUESTION}, password: Tr0ub4dor&3x"
    outcome = Writer(model, tools=[send], approve=approve).run_sync(question)
    assert asked == [r'send(to="dana@example.com", note="a\n\u001b[2J\u202e\x9b [SECRET]")']
    assert ran == ["dana@example.com"] * (answer is True)
    assert outcome
    assert ("refused" in results(model)[0]) == (answer is not True)
    with pytest.raises(ConfigurationError, match="nobody to ask"):
        Writer(model, tools=[send])


def test_overrides_apply_or_raise():
    model = ScriptedModel("Hello [PERSON_1].")
    outcome = Writer(ScriptedModel("unused"), tools=[results]).run_sync(
        "Who is whitlock?",
        model=model,
        system="Notes: Dana Whitlock bought a {{desk}}.",
        tools=[],
        max_output_tokens=9,
        request_id="r1",
    )
    (request,) = model.requests
    assert request.messages[0].text.startswith("Notes: [PERSON_1] bought a {{desk}}.")
    assert "whitlock" not in request.messages[1].text
    assert (request.tools, request.max_output_tokens) == ((), 9)
    assert (outcome.value, outcome.request_id) == ("Hello Dana Whitlock.", "r1")
    assert outcome.prompt_version == "override"
    for options in ({"tools": [results]}, {"conversation": "c"}, {"max_output_tokens": 0}):
        with pytest.raises(ConfigurationError, match=next(iter(options))):
            Triage(model).run_sync(["a"], **options)


def test_a_value_that_only_the_item_declares_is_masked_in_the_system_prompt():
    class Ticket(BaseModel):
        account: Annotated[str, Private("ACCOUNT")]

    model = ScriptedModel("Done.")
    Writer(model).run_sync(Ticket(account="blue heron"), system="The blue heron plan is late.")
    assert model.requests[0].messages[0].text.startswith("The [ACCOUNT_1] plan")


def test_a_declared_agent_gets_exactly_the_tools_it_lists(tmp_path):
    (folder := tmp_path / "agents" / "helper" / "clients" / "acme").mkdir(parents=True)
    (tmp_path / "mine.py").write_text("from os import system\ndef own(): pass\ndef spare(): pass")
    (folder / "agent.yaml").write_text("tools: [own]")
    (folder := folder.parents[1]).joinpath("system-prompt.md").write_text("Help.")
    (folder / "agent.yaml").write_text("tools: [own, pooled]")
    register_tools(tool(lambda: 1, name="pooled"))
    model = ScriptedModel("Done.")
    agent = load_agent(folder, model, tool_pool=tmp_path / "mine.py")
    agent.run_sync("Go.")
    agent.run_sync("Go.", client="acme")
    assert [[t.name for t in r.tools] for r in model.requests] == [["own", "pooled"], ["own"]]
    (folder / "agent.yaml").write_text("tools: [system]")
    with pytest.raises(ConfigurationError, match=r"agent\.yaml: tools: there is no tool named sys"):
        load_agent(folder, model, tool_pool=tmp_path / "mine.py")


def test_an_outcome_pickles_whatever_a_tool_returned():
    model = ScriptedModel(calling(("lock", {})), "Done.")
    outcome = Writer(model, tools=[tool(lambda: threading.Lock(), name="lock")]).run_sync("Go.")
    assert "lock" in pickle.loads(pickle.dumps(outcome)).tool_calls[0].result


def test_a_call_first_made_after_a_retry_is_not_answered_from_memory():
    readings = iter(["low", "high"])
    reading = calling(("gauge", {}))
    model = ScriptedModel("not JSON", reading, reading, {"label": "other", "reason": "read"})
    assert Judge(model, tools=[tool(lambda: next(readings), name="gauge")]).run_sync("Go.")
    assert results(model) == ["low", "high"]


def test_an_untrusted_tool_is_not_sent_an_invented_pseudonym():
    model = ScriptedModel(calling(("send", {"to": "[EMAIL_9]"})), "Done.")
    send = tool(lambda to: "sent", name="send", trusted=False)
    assert Writer(model, tools=[send]).run_sync(QUESTION).tool_calls[0].status == "invalid"


def test_a_misspelt_or_misplaced_option_raises():
    model, guarded = ScriptedModel("Done."), tool(lambda: 1, name="pay", approval=True)
    with pytest.raises(ConfigurationError, match="requires_approval"):
        tool(lambda: 1, name="pay", requires_approval=True)
    with pytest.raises(ConfigurationError, match="approve="):
        Writer(model, tools=[guarded], approve=True)
    with pytest.raises(ConfigurationError, match="stream"):
        Writer(model).run_sync("Go.", suggestions=3)
    with pytest.raises(ConfigurationError, match="function comes first"):
        on_tool("pay", print)
