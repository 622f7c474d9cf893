"""After a wait or a failure, a run goes on just as an unbroken one would have."""

import itertools
import sys
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Annotated, NamedTuple
from uuid import uuid4

import pytest
from pydantic import AfterValidator, BaseModel, Field, SecretStr

from coquina import ConfigurationError
from coquina.cost import Budget
from coquina.teams import END, Edge, Gate, Parallel, Runs, Sequential, Step, Team
from coquina_privacy import Private, Vault, VaultError
from teams.members import DOWN, agent, path
from teams.test_patterns import priced


class Kind(Enum):
    REFUND = "refund"


class Payment(BaseModel):
    cents: Annotated[int, AfterValidator(lambda euros: euros * 100)] = Field(validation_alias="eur")


class Ticket(BaseModel):
    plan: Annotated[str, Private("ACCOUNT")]
    iban: SecretStr


@dataclass(frozen=True, slots=True)
class Order:
    kind: Kind
    total: Decimal


class Point(NamedTuple):
    x: int


@pytest.fixture
def runs(tmp_path):
    with Vault(f"sqlite:///{tmp_path / 'v.db'}", key=Vault.new_key()) as vault:
        yield Runs(vault)


@pytest.mark.parametrize(
    "value",
    [
        Ticket(plan="blue heron", iban="secret"),
        Order(Kind.REFUND, Decimal("1.10")),
        {1: (Point(2), {3}), "$class": [b"\xff", float("inf"), uuid4(), Path("a")]},
        [date(2020, 1, 2), datetime(2020, 1, 2, tzinfo=UTC)],
    ],
)
def test_inputs_outputs_and_variables_keep_their_types(runs, value):
    last = Step(list, input=lambda s: [s.input, s.previous, s.outputs["f"], s.variables["v"]])
    team = Sequential(Step(lambda x: x, name="f"), Gate("check"), last, runs=runs)
    run_id = team.run_sync(value, variables={"v": value}).run_id
    assert team.decide_sync(run_id, True).value == [value] * 4
    assert team.status(run_id).value == [value] * 4


def test_what_was_approved_is_what_runs(runs):
    team = Sequential(agent("a", {"eur": 5}, result=Payment), Gate("check"), runs=runs)
    assert team.decide_sync(team.run_sync("x").run_id, True).value.cents == 500

    ticks = itertools.count()
    team = Sequential(Step(agent("a"), input=lambda s: f"{next(ticks)}"), approve_each=True)
    assert team.decide_sync(team.run_sync("x").run_id, True).value == "a(0)"


def test_a_condition_that_changes_its_mind_cannot_go_round_a_rejection():
    answers, paid = iter([True, False]), []
    edges = [Edge("check", lambda output: next(answers)), Edge("append")]
    team = Team(Step(str, next=edges), Gate("check", approve="append"), paid.append)
    assert (team.decide_sync(team.run_sync("x").run_id, False).status, paid) == ("rejected", [])


def test_other_branches_or_a_missing_class_do_not_use_up_the_decision(runs, monkeypatch):
    def team(yes, no):
        return Team(Gate("check", approve=yes, reject=no), str, repr, runs=runs)

    run_id = team("str", "repr").run_sync(Kind.REFUND).run_id
    with pytest.raises(ConfigurationError, match="other steps"):
        team("repr", "str").decide_sync(run_id, False)
    monkeypatch.setattr(sys.modules[__name__], "Kind", Enum("Kind", "OTHER"))
    with pytest.raises(ConfigurationError, match="Kind"):
        team("str", "repr").decide_sync(run_id, True)
    assert (runs.status(run_id).status, runs.status(run_id).pending) == ("waiting", "refund")


def test_a_skipped_team_is_not_run_again_after_the_gate():
    inner = Sequential(flaky := agent("a", DOWN, "Unseen."), name="inner")
    team = Sequential(inner, Gate("check"), agent("b"), keep_going=True)
    outcome = team.decide_sync(team.run_sync("x").run_id, True, note="Fine.")
    assert (outcome.value, len(flaky.requests)) == ("b(x)", 1)
    assert team.status(outcome.run_id).steps == outcome.steps
    assert outcome.step("check").note == "Fine."


def test_a_team_with_a_gate_can_be_visited_twice():
    inner = Sequential(first := agent("a"), Gate("check"), name="inner")
    team = Team(Step(inner, next=[Edge("inner"), Edge(END)], max_visits=2))
    second = team.decide_sync(team.run_sync("x").run_id, True)
    assert second.gate == "inner#2/check"
    assert (team.decide_sync(second.run_id, True, gate=second.gate).value, len(first.requests)) == (
        "a(a(x))",
        2,
    )


@pytest.mark.parametrize(
    "team", [Parallel(Gate("one"), Gate("two")), Sequential(Gate("one", reject=END))]
)
def test_a_rejection_with_nowhere_to_go_ends_the_run_at_once(team):
    outcome = team.decide_sync(team.run_sync("x").run_id, False)
    assert (outcome.status, outcome.value) == ("rejected", None)


def test_a_failed_run_can_be_tried_again_or_cancelled(runs):
    team = Sequential(agent("a", DOWN, DOWN, "Now."), keep_going=True, runs=runs)
    one, two = team.run_sync("x").run_id, team.run_sync("y").run_id
    assert (team.resume_sync(one).value, team.cancel(two)) == ("Now.", True)
    with pytest.raises(ConfigurationError, match="cancelled"):
        team.resume_sync(two)


@pytest.mark.parametrize("is_nested", [False, True])
def test_a_gate_does_not_refill_a_budget(is_nested):
    steps = priced("a"), priced("b"), Gate("check"), priced("c"), priced("d")
    team = Sequential(Sequential(*steps, budget=0.02)) if is_nested else Sequential(*steps)
    waiting = team.run_sync("x", budget=None if is_nested else Budget(0.02))
    assert team.decide_sync(waiting.run_id, True).status == "gave_up"


@pytest.mark.parametrize(("patience", "status"), [(5, "done"), (-1, "interrupted")])
def test_a_database_outage_never_repeats_a_step(runs, monkeypatch, patience, status):
    change, errors, paid = runs.change, [VaultError("Down.")], []

    def flaky(*arguments):
        if errors:
            raise errors.pop()
        return change(*arguments)

    monkeypatch.setattr(runs, "change", flaky)
    monkeypatch.setattr("coquina.teams.runs._PATIENCE_SECONDS", patience)
    team = Sequential(paid.append, str, runs=runs)
    outcome = team.run_sync("x")
    assert outcome.status == status
    outcome = outcome or team.resume_sync(outcome.run_id)
    assert (path(outcome), paid) == (["append", "str"], ["x"])
