import asyncio
import pickle
import sys
from dataclasses import replace
from decimal import Decimal
from typing import Annotated

import numpy
import pytest
from pydantic import BaseModel

from coquina import Agent, Classifier, ConfigurationError, Meter, Outcome, Usage
from coquina.events import Finished, TextDelta
from coquina.guardrails import Block
from coquina.models import ModelError
from coquina.teams import (
    Edge,
    Gate,
    Goal,
    GroupChat,
    Handoff,
    HubAndSpoke,
    Judgement,
    Parallel,
    Router,
    Sequential,
    Step,
    StepEnded,
    StepStarted,
    Team,
    agent_tool,
)
from coquina.testing import ScriptedModel, calling
from coquina_privacy import Masker, Private
from support import agent_for
from teams.members import DOWN, Claim, agent, path


def test_a_sequence_shares_one_set_of_pseudonyms_and_reports_each_step():
    first = agent("a", {"kind": "refund", "amount": 5, "customer": "[PERSON_2]"}, result=Claim)
    last = agent("b", fallback_prompt="Be {{tone}} about {{sum}}.")
    step = Step(last, input="{{a.customer}} in: {{input}}", variables={"sum": "{{a.amount}}"})
    team = Sequential(first, step, str.upper)
    outcome = team.run_sync("Dana Whitlock and Emeka Obuya {{input}}", variables={"tone": "kind"})
    assert last.asked() == ["[PERSON_2] in: [PERSON_1] and [PERSON_2] {{input}}"]
    assert last.requests[0].messages[0].text.startswith("Be kind about 5.0.")
    assert outcome.value == "B(EMEKA OBUYA IN: DANA WHITLOCK AND EMEKA OBUYA {{INPUT}})"
    assert (outcome.status, path(outcome)) == ("done", ["a", "b", "upper"])
    assert outcome.step("a").output == Claim(kind="refund", amount=5, customer="Emeka Obuya")
    assert outcome.usage == sum(step.usage for step in outcome.steps)
    assert pickle.loads(pickle.dumps(outcome)) == outcome
    with pytest.raises(ConfigurationError, match="tone"):
        Sequential(Step(first, input="{{tone}}")).run_sync("Hello")


def test_each_agents_own_rules_and_private_fields_hold_in_later_steps():
    class Ticket(BaseModel):
        plan: Annotated[str, Private("ACCOUNT")]

    strict = agent("strict", masker=Masker(known={"ORG": ["night owl"]}))
    last = agent("last")
    team = Sequential(lambda ticket: f"{ticket.plan} at night owl", strict, last)
    assert team.run_sync(Ticket(plan="blue heron")).value == "last(strict(blue heron at night owl))"
    assert last.asked() == ["strict([ACCOUNT_1] at [ORG_1])"]


def test_parallel_branches_overlap_up_to_the_cap_and_are_joined():
    running = most = 0

    async def work(text):
        nonlocal running, most
        running += 1
        most = max(most, running)
        await asyncio.sleep(0.01)
        running -= 1
        return len(text)

    team = Parallel(work, work, Parallel(work, work, name="inner"), concurrency=3)
    expected = {"work": 2, "work-2": 2, "inner": {"work": 2, "work-2": 2}}
    assert (team.run_sync("ab").value, most) == (expected, 3)
    outcomes = team.run_each_sync("x" * size for size in range(20))
    assert ([outcome.value["work"] for outcome in outcomes], most) == (list(range(20)), 3)
    joined = Parallel(agent("a"), agent("b"), join=agent("c")).run_sync("x")
    assert joined.value == 'c({"a":"a(x)","b":"b(x)"})'


@pytest.mark.parametrize(("amount", "route"), [(500, ["big", "last"]), (5, ["small", "last"])])
def test_a_graph_follows_comparisons_and_joins_uneven_branches(amount, route):
    judge = agent("judge", {"kind": "refund", "amount": amount}, result=Claim)
    edges = [Edge("big", ["amount > 100", "kind in [refund, 'repair']"]), Edge("small")]
    last = agent("last")
    outcome = Team(
        Step(str, name="in", next=["judge", "last"]),
        Step(judge, next=edges),
        Step(agent("big"), next="last"),
        Step(agent("small"), next="last"),
        last,
    ).run_sync("x")
    assert path(outcome) == ["in", "judge", *route]


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        ("nobody", "nobody, which is not a step"),
        (None, "No edge leads to step b"),
        (["b", "a"], "cycle with no end"),
        (Edge("b", "amont > 1"), "no field amont"),
        (Edge("b", "amount > high"), "type number"),
        (Edge("b", "kind == Refund"), "never 'Refund'"),
        (Edge("b", "kind == 'refund' or True"), "one value"),
        (Edge("b", "__import__('os').getcwd()"), "not a comparison"),
    ],
)
def test_a_faulty_graph_fails_when_it_is_made(edges, message):
    with pytest.raises(ConfigurationError, match=message):
        Team(Step(agent("a", result=Claim), next=edges), agent("b"))


def test_handoff_reaches_only_declared_targets_and_is_capped():
    triage = agent("triage", calling(("transfer_to_billing", {})))
    outcome = Handoff(triage, agent("billing", description="Money."), agent("tech")).run_sync("x")
    assert (outcome.value, outcome.needs_review, len(triage.requests)) == ("billing(x)", False, 1)
    assert triage.requests[0].tools[0].description.endswith("Money.")

    sorter = Classifier(["billing", "tech"], ScriptedModel.for_items(lambda text: "tech"))
    assert Handoff(sorter, agent("billing"), agent("tech")).run_sync("x").value == "tech(x)"

    a, b = (agent(me, calling((f"transfer_to_{you}", {}))) for me, you in ("ab", "ba"))
    outcome = Handoff(Step(a, handoff=["b"]), Step(b, handoff=["a"]), max_transfers=2).run_sync("x")
    assert (outcome.failure.kind, path(outcome)) == ("step_limit", ["a", "b", "a"])


def test_a_hub_gives_tasks_and_reads_the_answers():
    asking = calling(("ask_a", {"task": "check [PERSON_1]"}), ("ask_b", {"task": "count"}))
    hub = agent("hub", asking, "All well.")
    outcome = HubAndSpoke(hub, agent("a"), agent("b")).run_sync("About Dana Whitlock")
    assert (outcome.value, outcome.step("a").output) == ("All well.", "a(check Dana Whitlock)")
    assert hub.asked()[1].endswith("a: a(check [PERSON_1])\n\nb: b(count)")
    endless = HubAndSpoke(agent("hub", asking), agent("a"), agent("b"), max_rounds=2).run_sync(
        "Dana Whitlock"
    )
    assert (endless.status, path(endless).count("a")) == ("gave_up", 2)


def test_a_group_chat_ends_at_its_cap_or_on_agreement():
    a, b = agent("a", "one", "three"), agent("b", "two", "AGREED")
    outcome = GroupChat(a, b, max_rounds=5, until="output contains AGREED").run_sync("x")
    assert (outcome.value, len(outcome.steps)) == ("AGREED", 4)
    assert a.asked()[1] == "Request: x\n\na: one\n\nb: two"
    capped = GroupChat(agent("a", "1"), agent("b", "2"), max_rounds=2).run_sync("x")
    assert (capped.value, path(capped)) == ("2", ["a", "b", "a", "b"])


def test_a_failure_stops_the_run_or_is_skipped_and_flagged():
    last = agent("c")
    stopped = Sequential(agent("a"), agent("b", DOWN), last, on_failure=len).run_sync("x")
    assert (stopped.status, stopped.failure.kind, stopped.value) == ("failed", "refused", 1)
    assert ("Step b" in stopped.failure.message, last.requests) == (True, [])

    went_on = Sequential(agent("a"), agent("b", DOWN), last, keep_going=True).run_sync("x")
    assert (went_on.value, went_on.needs_review) == ("c(a(x))", True)
    assert not Parallel(agent("a", DOWN), agent("b", DOWN), keep_going=True).run_sync("x")
    assert Parallel(agent("a", DOWN), agent("b"), keep_going=True).run_sync("x").value == {
        "b": "b(x)"
    }


def test_retries_timeouts_and_the_breaker(clock):
    flaky = agent("a", ModelError("provider_error", "Oops."), "Fine.")
    assert not Sequential(flaky, retries=0).run_sync("x")

    async def slow(text):
        await asyncio.sleep(60)

    assert Sequential(slow, step_timeout=10).run_sync("x").step("slow").failure.kind == "timeout"
    late = Sequential(agent("a"), slow).run_sync("x", timeout=30)
    assert (late.status, path(late)) == ("timed_out", ["a", "slow"])

    broken = agent("a", DOWN)
    team = Sequential(broken, breaker=2, concurrency=1)
    kinds = [outcome.failure.kind for outcome in team.run_each_sync(list("wxyz"), client="acme")]
    assert kinds == ["refused", "refused", "unavailable", "unavailable"]
    assert team.run_sync("x", client="globex").failure.kind == "refused"


def priced(name):
    model = ScriptedModel("word " * 500)
    model.name, model.provider = "gpt-4o", "openai"
    return agent_for(str, key=name)(model)


def test_one_budget_spans_nested_teams_and_gates():
    inner = Sequential(priced("b"), priced("c"), priced("d"))
    team, meter = Sequential(priced("a"), Gate("check"), inner, budget=0.02), Meter()
    outcome = team.decide_sync(team.run_sync("x", meter=meter).run_id, True, meter=meter)
    assert (outcome.status, outcome.failure.kind) == ("gave_up", "budget")
    assert 0.01 < meter.cost <= 0.02


def test_a_stream_tells_of_each_step_and_gives_only_the_last_ones_text():
    team = Sequential(agent("a"), Sequential(agent("b"), name="inner"))
    events = list(team.stream_sync("Dana Whitlock"))
    kinds = [type(event) for event in events if not isinstance(event, TextDelta)]
    assert kinds == [StepStarted, StepEnded, StepStarted, StepEnded, Finished]
    assert events[2].name == "inner/b"
    assert "".join(e.text for e in events if isinstance(e, TextDelta)) == "b(a(Dana Whitlock))"


def test_an_agent_as_a_tool_shares_pseudonyms_and_the_bill_and_cycles_end():
    expert = agent("expert", "Ask [PERSON_2].", description="Knows things.")
    asking = calling(("expert", {"request": "[PERSON_2]?"}))
    boss = agent("boss", asking, "Done.", tools=[agent_tool(expert)])
    outcome = boss.run_sync("Dana Whitlock and Emeka Obuya", meter=(meter := Meter()))
    assert (expert.asked(), outcome.tool_calls[0].result) == (["[PERSON_2]?"], "Ask Emeka Obuya.")
    assert outcome.usage == meter.usage

    def recurse(request):
        return "Out." if request.messages[-1].role == "tool" else calling(("me", {"request": "x"}))

    me: Agent = agent("me", recurse, tools=[agent_tool(lambda: me, name="me", max_depth=2)])
    assert (me.run_sync("x").value, len(me.requests)) == ("Out.", 6)


def test_a_cycle_of_agents_ends_though_it_passes_through_a_function():
    def always(tool):
        asking = calling((tool, {"request": "x"}))
        return lambda request: "Out." if request.messages[-1].role == "tool" else asking

    async def relay(request: str) -> str:
        """Ask the first again."""
        return (await first.run(request)).value

    second = agent("second", always("relay"), tools=[relay])
    first = agent("first", always("second"), tools=[agent_tool(second, max_depth=2)])
    assert (first.run_sync("x").value, len(second.requests)) == ("Out.", 4)


def test_a_goal_carries_a_bounded_list_of_lessons_until_it_is_accepted():
    worker = agent("worker", "1", "2", "3", "4")
    goal = Goal(worker, lambda attempt: attempt == "4" or f"not {attempt}", max_lessons=2)
    outcome = goal.run_sync("Count.")
    assert (outcome.status, outcome.value) == ("done", "4")
    assert worker.asked()[-1].endswith("accepted:\n3\n\nLessons so far:\n- not 2\n- not 3")


def test_a_goal_tells_gave_up_from_timed_out_and_a_call_overrides_its_caps():
    checker = agent("checker", {"accepted": False, "lesson": "Shorter."}, result=Judgement)
    goal = Goal(agent("worker", "Try."), checker)
    outcome = goal.run_sync("x", max_rounds=2)
    assert (outcome.status, outcome.value, len(outcome.steps)) == ("gave_up", None, 4)

    async def ponder(task, attempt):
        await asyncio.sleep(60)

    assert Goal(agent("worker"), ponder).run_sync("x", timeout=0.05).status == "timed_out"
    assert Goal(priced("worker"), lambda text: False).run_sync("x", budget=0.01).status == "gave_up"


def test_a_queue_of_tasks_passes_its_lessons_on():
    worker = agent("worker", "Try.")
    goal = Goal(worker, agent("checker", "Not accepted: be polite.", "Accepted."))
    assert [outcome.status for outcome in goal.run_queue_sync(["x", "y"])] == ["done", "done"]
    assert worker.asked()[-1] == "y\n\nLessons so far:\n- Not accepted: be polite."


@pytest.fixture
def desk():
    return (
        agent("billing", description="Invoices and payments", keywords=["credit note"]),
        agent("delivery", description="Parcels", capabilities=["Where is my package?"]),
    )


@pytest.mark.parametrize(
    ("options", "text", "expected"),
    [
        ({}, "The courier has not come yet", "delivery"),
        ({}, "My package came without its Credit  Notes", "billing"),
        ({"by": "model"}, "Where is my package with the credit note?", "delivery"),
        ({"by": "keywords"}, "a question on payment", "billing"),
        ({"by": "keywords"}, "The courier has not come yet", None),
        ({}, "Who won the chess final?", None),
        ({"default": "delivery"}, "Who won the chess final?", "delivery"),
        ({"model": ScriptedModel.for_items(lambda text: "none of these")}, "Hello", None),
    ],
)
def test_routing(desk, options, text, expected):
    outcome = Router(*desk, **options).run_sync(text)
    assert outcome.value == (expected and f"{expected}({text})")
    assert outcome.ok or outcome.failure.kind == "no_route"


def test_routing_by_name_and_an_outage_that_is_not_a_poor_match(desk):
    router = Router(*desk, default="billing", model=ScriptedModel(ModelError("auth", "No.")))
    assert router.run_sync("Hello", to="delivery").value == "delivery(Hello)"
    assert router.run_sync("Hello").failure.kind == "auth"
    with pytest.raises(ConfigurationError, match="no agent sales"):
        router.run_sync("Hello", to="sales")
    with pytest.raises(ConfigurationError, match="`to`"):
        Sequential(*desk).run_sync("Hello", to="billing")


def test_blank_keywords_win_no_request(desk):
    router = Router(*desk, agent("blank", keywords=["", " "]), by="keywords")
    assert router.run_sync("Hello, there. Hello!").failure.kind == "no_route"


@pytest.mark.parametrize("attribute", ["keywords", "capabilities"])
def test_a_router_refuses_a_text_where_a_list_belongs(desk, attribute):
    with pytest.raises(ConfigurationError, match=f"`{attribute}` of legal"):
        Router(*desk, agent("legal", **{attribute: "a lawsuit"}), by="keywords")


def test_keep_going_never_skips_a_check_or_answers_with_the_input():
    def status(*steps, **options):
        return Sequential(*steps, keep_going=True, **options).run_sync("x", pass_gates=True).status

    pay, down = agent("pay"), agent("down", DOWN)
    assert status(Step(down, next=Edge("end", "output == fraud")), pay) == "failed"
    assert status(priced("a"), pay, budget=0) == "gave_up"
    assert pay.requests == []
    assert status(down, Gate("check")) == status(down, str, output="{{down}}") == "failed"
    assert Goal(agent("worker"), down, keep_going=True).run_sync("x").status == "failed"
    chat = GroupChat(down, agent("b", "AGREED"), until="output == AGREED", keep_going=True)
    assert chat.run_sync("x").value == "AGREED"


def test_a_function_that_exits_or_returns_a_failed_outcome_fails_its_step():
    assert Sequential(sys.exit).run_sync("x").status == "failed"
    assert Sequential(agent("a", DOWN).run).run_sync("x").failure.kind == "refused"


def test_a_teams_masker_adds_to_its_agents_and_never_takes_away():
    inner = Sequential(first := agent("a"), masker=Masker(known={"ORG": ["night owl"]}))
    assert Sequential(inner).run_sync("at night owl").value == "a(at night owl)"
    assert first.asked() == ["at [ORG_1]"]

    finder = agent("a", '"blue heron"', result=Annotated[str, Private("ACCOUNT")])
    Sequential(finder, last := agent("b"), masker=Masker.off()).run_sync("x").unwrap()
    assert "heron" not in last.asked()[0]


def test_a_team_has_the_face_of_an_agent(desk):
    legal, events = Sequential(agent("a"), name="legal", keywords=["lawsuit"]), []
    assert Router(*desk, legal, by="keywords").run_sync("A lawsuit").value == "a(A lawsuit)"
    assert "".join(legal.stream_text_sync("x")) == "a(x)"
    legal.run_sync("x", on_event=events.append)
    assert [type(event) for event in events] == [StepStarted, StepEnded]


def test_a_checker_may_answer_with_numpy_and_lessons_may_be_one_text():
    goal = Goal(worker := agent("w"), lambda attempt: numpy.float64(0.9) > 0.8)
    assert goal.run_sync("x", variables={"lessons": "Be kind."}).status == "done"
    assert worker.asked() == ["x\n\nLessons so far:\n- Be kind."]


def test_a_private_value_stays_hidden_in_the_lessons_of_later_tasks():
    class Task(BaseModel):
        project: Annotated[str, Private("ACCOUNT")]
        room: Annotated[str, Private("ADDRESS")] = "east wing"

    answers = iter(["Name the blue table.", True, True, True])
    goal = Goal(worker := agent("w", "Draft."), lambda attempt: next(answers))
    assert all(goal.run_queue_sync([Task(project="blue table"), "Other.", "The east wing."]))
    assert "blue" not in str(worker.asked())
    assert worker.asked()[-1].startswith("The east wing.")


@pytest.mark.parametrize("limit", ["step_timeout", "timeout"])
def test_a_step_that_times_out_reports_its_tokens_and_the_tools_that_ran(clock, limit):
    async def slow() -> None:
        await asyncio.sleep(60)

    async def refund() -> str:
        return "paid"

    reply = replace(calling(("refund", {}), ("slow", {})), usage=Usage(100, 10))
    outcome = Sequential(agent("a", reply, tools=[refund, slow]), **{limit: 10}).run_sync("x")
    assert (outcome.failure.kind, outcome.usage) == ("timeout", Usage(100, 10))
    assert [call.result for call in outcome.tool_calls] == ["paid"]


class Plan(BaseModel):
    code: Annotated[str, Private("ACCOUNT")]
    phone: str


@pytest.mark.parametrize("wrap", [lambda expert: expert, Sequential])
def test_what_an_agent_tool_learns_to_hide_stays_hidden_from_its_caller(wrap):
    def look():
        return Plan(code="blue table", phone="5550123")

    expert = agent("expert", calling(("look", {})), "[ACCOUNT_1], [PHONE_1]", tools=[look])
    ask = agent_tool(wrap(expert), name="ask")
    boss = agent("boss", calling(("ask", {"request": "?"})), "[ACCOUNT_1]", tools=[ask])
    assert boss.run_sync("Which plan?").value == "blue table"
    assert boss.requests[-1].messages[-1].text == "[ACCOUNT_1], [PHONE_1]"


def test_an_agent_tools_failure_keeps_its_pseudonyms():
    expert = agent("expert", input_checks=[lambda text: Block(f"not for {text}")])
    asking = calling(("expert", {"request": "[PERSON_1]"}))
    boss = agent("boss", asking, lambda r: r.messages[-1].text, tools=[agent_tool(expert)])
    assert boss.run_sync("Dana Whitlock").value.endswith("not for Dana Whitlock")


def test_an_agent_tools_doubt_reaches_its_caller():
    def unsure(text: str):
        return Outcome("Perhaps.", needs_review=True, review_reason="It is a guess.")

    ask = agent_tool(Sequential(unsure), name="ask")
    outcome = agent("boss", calling(("ask", {"request": "?"})), "Yes.", tools=[ask]).run_sync("?")
    assert (outcome.value, outcome.needs_review) == ("Yes.", True)
    assert outcome.review_reason.startswith("ask: ")
    assert outcome.review_reason.endswith("It is a guess.")


def test_a_step_that_times_out_reports_what_a_team_among_its_tools_had_spent(clock):
    async def slow(text):
        await asyncio.sleep(60)

    helpers = agent_tool(Sequential(agent("b"), slow), name="ask")
    boss = agent("a", calling(("ask", {"request": "x"})), tools=[helpers])
    outcome = Sequential(boss, step_timeout=30).run_sync("x", meter=(meter := Meter()))
    assert outcome.usage == meter.usage != Usage()


def test_a_long_lesson_is_never_cut_through_a_private_value():
    class Task(BaseModel):
        project: Annotated[str, Private("ACCOUNT")]

    answers = iter(["Old. " * 300, "word " * 199 + "blue table" + " word" * 99, True])
    goal = Goal(worker := agent("w", "Draft."), lambda attempt: next(answers), max_lessons=2)
    assert goal.run_sync(Task(project="blue table"))
    assert "blue" not in str(worker.asked())
    assert "Old." not in worker.asked()[-1]


def test_a_checking_function_may_return_an_agents_outcome():
    def checked_by(reply):
        return Goal(agent("w"), lambda attempt: agent("c", reply).run_sync(attempt)).run_sync("x")

    assert checked_by("ACCEPTED").value == "w(x)"
    assert checked_by(DOWN).failure.kind == "refused"


@pytest.mark.parametrize(
    ("output", "when"),
    [
        ({"country": None}, "country not in [US, CA]"),
        ({"country": None}, "country in [null, US]"),
        ({"amount": Decimal("19.99")}, "amount <= 19.99"),
        ({"amount": Decimal("19.99")}, "amount in [5, 19.99]"),
    ],
)
def test_a_condition_holds_for_a_null_or_a_decimal(output, when):
    team = Team(Step(lambda _: output, name="a", next=Edge("check", when)), Gate("check"))
    assert team.run_sync("x").status == "waiting"


def test_an_agent_is_not_asked_about_nothing():
    outcome = Sequential(Step(asked := agent("a"), input="{{input.body}}")).run_sync("x")
    assert (outcome.failure.kind, asked.requests) == ("empty_input", [])


def test_a_step_gives_variables_to_its_team():
    inner = Sequential(Step(agent("a"), input="{{tone}}"))
    assert Sequential(Step(inner, variables={"tone": "kind"})).run_sync("x").value == "a(kind)"


def test_a_variable_that_a_later_prompt_lacks_is_found_before_any_step():
    team = Sequential(first := agent("a"), agent("b", fallback_prompt="Be {{tone}}."))
    with pytest.raises(ConfigurationError, match="tone"):
        team.run_sync("x")
    assert not first.requests
