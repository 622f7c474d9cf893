"""A team as the runner sees it, and what the teams around a step impose on it."""

from __future__ import annotations

import asyncio
from collections.abc import Collection
from typing import NamedTuple

from coquina.cost import Budget, Meter
from coquina.errors import ConfigurationError
from coquina.teams.breaker import StepBreaker
from coquina.teams.graph import Graph
from coquina.teams.handoffs import Handoffs
from coquina.teams.members import prompt_variables
from coquina.teams.run import Run
from coquina.teams.steps import Step
from coquina.teams.terms import Terms
from coquina_privacy import Masker


class Plan:
    def __init__(self, graph: Graph, terms: Terms) -> None:
        self.graph, self.terms = graph, terms
        self.breaker = StepBreaker(terms.breaker) if terms.breaker else None
        # Even with masking off, the run carries pseudonyms between the agents that do mask.
        self.masker = (terms.masker or Masker()).without_exceptions()
        steps = [step for step in graph.steps.values() if isinstance(step, Step)]
        self.handoffs = {s.name: Handoffs(s, graph.steps) for s in steps if s.handoff or s.delegate}
        self.nested: dict[str, Plan] = {
            s.name: s.work.plan for s in steps if hasattr(s.work, "plan")
        }
        inner = self.nested.values()
        has_own = terms.approve_each or len(steps) < len(graph.steps)
        self.has_gates: bool = has_own or any(plan.can_wait for plan in inner)
        self.can_wait: bool = self.has_gates and not terms.pass_gates
        own = graph.fingerprint + "+" * terms.approve_each
        self.fingerprint: str = own + "".join(plan.fingerprint for plan in inner)
        self._steps = steps

    def check_variables(self, given: Collection[str], client: str | None) -> None:
        """Find one that is missing now, and not once steps are paid for and gates answered."""
        if missing := self._variables(client).difference(given):
            raise ConfigurationError(
                f"{{{{{min(missing)}}}}} is neither a step nor a variable of this run. A run is "
                f"given its variables as it starts: `variables=`, or --var {min(missing)}=VALUE."
            )

    def _variables(self, client: str | None) -> set[str]:
        names = set(self.graph.variables)
        for step in self._steps:
            inner = self.nested.get(step.name)
            if own := inner._variables(client) if inner else prompt_variables(step.work, client):
                names |= {*own} - step.variables.keys()
        return names


class Scope(NamedTuple):
    prefix: str = ""
    is_last: bool = True
    budgets: tuple[Budget, ...] = ()
    turns: tuple[asyncio.Semaphore, ...] = ()
    maskers: tuple[Masker, ...] = ()
    meter: Meter | None = None
    retries: int | None = None
    approve_each: bool = False
    pass_gates: bool = False

    def entering(self, terms: Terms, run: Run, turn: asyncio.Semaphore | None = None) -> Scope:
        """Add a team's own terms to those of the teams around it."""
        budgets = () if terms.budget is None else (run.budget(self.prefix, terms.budget),)
        return Scope(
            self.prefix,
            self.is_last,
            self.budgets + budgets,
            (*self.turns, turn or asyncio.Semaphore(terms.concurrency)),
            (*self.maskers, terms.masker) if terms.masker else self.maskers,
            self.meter or terms.meter,
            self.retries if terms.retries is None else terms.retries,
            self.approve_each or terms.approve_each,
            self.pass_gates or terms.pass_gates,
        )
