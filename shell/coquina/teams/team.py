"""A team: a graph of steps with the face of an agent. And an agent or a team as a tool."""

import asyncio
import os
from collections.abc import AsyncGenerator, Callable, Generator, Iterable, Mapping, Sequence
from contextvars import ContextVar
from copy import copy
from dataclasses import replace
from typing import Any, Self, TypedDict, Unpack, cast

from coquina import telemetry
from coquina.batch.agent import checked_items
from coquina.concurrency import gather, run_blocking, run_detached
from coquina.cost import Budget, Meter
from coquina.errors import ConfigurationError
from coquina.events import Emit, TextDelta, blocking, events_of, text_of
from coquina.listeners import Listener, notify
from coquina.loop.items import as_text
from coquina.loop.options import check_run_options, checked_number
from coquina.loop.performer import (
    NOBODY,
    Caller,
    Defined,
    PassedOptions,
    Performer,
    Profile,
    performer_of,
)
from coquina.loop.prompts import checked_client
from coquina.models.specs import AnyModel
from coquina.outcome import Outcome
from coquina.teams.graph import Graph, mermaid_lines
from coquina.teams.results import TeamOutcome
from coquina.teams.runner import Plan, Scope, Terms, Walk
from coquina.teams.runs import GateDecision, Overrides, Run, RunLease, RunRecord, Runs
from coquina.teams.steps import Source, name_of
from coquina.teams.values import as_data, unpacked
from coquina.telemetry import log
from coquina.tools import Tool, ToolContext, ToolError, tool
from coquina_privacy import Masker, Session
from coquina_privacy.vault.work import as_work


class TeamOptions(TypedDict, total=False):
    """Constructor keywords of every team. `Team` explains each."""

    name: str
    description: str
    capabilities: Sequence[str]
    keywords: Sequence[str]
    keep_going: bool
    retries: int | None
    step_timeout: float | None
    timeout: float | None
    concurrency: int
    breaker: int | None
    budget: Budget | float | None
    approve_each: bool
    pass_gates: bool
    runs: Runs | None
    meter: Meter | None
    masker: Masker
    listeners: Sequence[Listener]
    on_failure: Callable[[Any], Any] | None


class ResumeOptions(TypedDict, total=False):
    """What is not stored with a run. `on_event` is told of each step as it starts and ends."""

    client: str | None
    model: AnyModel | str | None
    meter: Meter | None
    services: object
    on_event: Callable[[Any], None] | None


class TeamRunOptions(ResumeOptions, Overrides, total=False):
    """`to` is for a `Router`, and `max_rounds` for a `Goal`. `origin` is JSON data kept with it."""

    user: str | None
    request_id: str | None
    variables: Mapping[str, object] | None
    origin: Any


_NO_OVERRIDES = TeamRunOptions.__optional_keys__ - Overrides.__optional_keys__


class Team(Defined):
    """Any graph of steps and gates. It starts at the first, unless `start` says otherwise.

    `max_steps` bounds the visits of a whole run. `output` is a template or a function of the
    `State`, and stands for the last step's output. A faulty graph raises `ConfigurationError` at
    once. Faults in a run never raise: they give a failed outcome, whose `status` says why.

    Every pattern takes these options too. `name`, `description`, `capabilities` and `keywords` say
    what the team is for. With `keep_going`, a failed step is skipped and the outcome needs review.
    `retries` replaces each agent's own. `step_timeout` and `timeout` are in seconds, without waits
    at gates, and `budget` is in US dollars. `concurrency` caps the steps at once. `breaker` rests a
    step after that many failures in a row. `approve_each` puts a gate before each agent, and
    `pass_gates` approves every gate. `masker` adds to each agent's own, and `meter` counts every
    step. `runs`, `listeners` and `on_failure` apply only to the outermost team.

    A subclass may use any name that is not documented here, but `coquina_definition`.
    """

    coquina_definition: "TeamDefinition"

    def __init__(
        self,
        *steps: object,
        start: str | Sequence[str] | None = None,
        max_steps: int | None = None,
        output: Source | None = None,
        **options: Unpack[TeamOptions],
    ) -> None:
        graph = Graph(steps, [start] if isinstance(start, str) else start, max_steps, output)
        self.coquina_definition = TeamDefinition(graph, Terms(**options), type(self).__name__)

    @property
    def runs(self) -> Runs:
        """Where its runs are kept: the `runs` that it was given, or else its own in memory."""
        return self.coquina_definition.runs

    async def run(self, item: Any, **options: Unpack[TeamRunOptions]) -> TeamOutcome[Any]:
        """Run the team until it ends or comes to a gate. Test the outcome's `status`.

        `client`, `user`, `request_id`, `variables`, `model`, `meter` and `services` reach every
        agent. `timeout`, `budget` and `pass_gates` replace the team's own. A variable that a
        template or a prompt lacks raises `ConfigurationError`, if possible before any step.
        """
        return await self.coquina_definition.run(item, NOBODY, options)

    def run_sync(self, item: Any, **options: Unpack[TeamRunOptions]) -> TeamOutcome[Any]:
        """`run`, from any thread, inside a running event loop or not."""
        return run_blocking(self.run(item, **options))

    def stream(self, item: Any, **options: Unpack[TeamRunOptions]) -> AsyncGenerator[Any, None]:
        """Yield `StepStarted` and `StepEnded`, the last step's own events, and `Finished`.

        Text may be shown before a run fails, so only the outcome in `Finished` is the answer.
        Closing the stream interrupts the run.
        """
        return events_of(lambda emit: self.coquina_definition.run(item, Caller(emit=emit), options))

    def stream_sync(self, item: Any, **options: Unpack[TeamRunOptions]) -> Generator[Any]:
        """`stream`, as a plain generator."""
        return blocking(self.stream(item, **options))

    def stream_text(self, item: Any, **options: Unpack[TeamRunOptions]) -> AsyncGenerator[str]:
        """Yield the answer's text alone. A run that fails or waits ends with `RunFailed`."""
        return text_of(self.stream(item, **options))

    def stream_text_sync(self, item: Any, **options: Unpack[TeamRunOptions]) -> Generator[str]:
        """`stream_text`, as a plain generator."""
        return blocking(self.stream_text(item, **options))

    async def run_each(
        self, items: Iterable[Any], **options: Unpack[TeamRunOptions]
    ) -> list[TeamOutcome[Any]]:
        """Give each item a run of its own, and return their outcomes in order.

        The runs share `concurrency`. A `budget` that is a number holds for each, not for all.
        """
        team, waiting, outcomes = self.coquina_definition, enumerate(checked_items(items)), {}
        slots = asyncio.Semaphore(width := team.terms.concurrency)

        async def work() -> None:
            for number, item in waiting:
                outcomes[number] = await team.run(item, NOBODY, options, slots)

        await gather(work() for _ in range(width))
        return [outcomes[number] for number in range(len(outcomes))]

    def run_each_sync(
        self, items: Iterable[Any], **options: Unpack[TeamRunOptions]
    ) -> list[TeamOutcome[Any]]:
        """`run_each`, from any thread. It reads all the items first."""
        return run_blocking(self.run_each(list(checked_items(items)), **options))

    def start(self, item: Any, **options: Unpack[TeamRunOptions]) -> str:
        """Begin a run in the background of this process, and return its id for `status`.

        If the process ends first, only a run that is kept in a vault can be resumed.
        """
        team = self.coquina_definition.overridden(options)
        run = team.new_run(item, None, options)
        run_detached(team.conduct(run, team.keep(run, options), NOBODY, options))
        return run.id

    def status(self, run_id: str, *, client: str | None = None) -> TeamOutcome[Any]:
        """Return a run as it stands. Without a vault, a run that could not wait is not kept."""
        return self.runs.status(run_id, client=client)

    def cancel(self, run_id: str, *, client: str | None = None) -> bool:
        """Stop a run for good, and say whether it could still have gone on. Nothing is undone."""
        return self.runs.cancel(run_id, client=client)

    async def decide(
        self,
        run_id: str,
        approved: bool,
        *,
        note: str = "",
        gate: str | None = None,
        **options: Unpack[ResumeOptions],
    ) -> TeamOutcome[Any]:
        """Answer the gate at which a run waits, and go on. A second answer is an error.

        After a run's first decision, `gate` is required: that of the outcome which the person saw.
        Later steps can read `note`. `model`, `meter` and `services` are not stored with a run, so
        pass them again, with its `client`.
        """
        if not (isinstance(approved, bool) and isinstance(note, str)):
            raise ConfigurationError("`approved` must be True or False, and `note` text.")
        decision = GateDecision(approved, note, gate)
        return await self.coquina_definition.take_up(run_id, decision, options)

    def decide_sync(
        self,
        run_id: str,
        approved: bool,
        *,
        note: str = "",
        gate: str | None = None,
        **options: Unpack[ResumeOptions],
    ) -> TeamOutcome[Any]:
        """`decide`, from any thread."""
        return run_blocking(self.decide(run_id, approved, note=note, gate=gate, **options))

    async def resume(self, run_id: str, **options: Unpack[ResumeOptions]) -> TeamOutcome[Any]:
        """Go on with a run that was interrupted or failed. Its finished steps stand.

        Its time and budget start afresh. A step that failed or was under way runs again, so make
        a step that pays or sends safe to repeat. The team must have the same steps and edges.
        """
        return await self.coquina_definition.take_up(run_id, None, options)

    def resume_sync(self, run_id: str, **options: Unpack[ResumeOptions]) -> TeamOutcome[Any]:
        """`resume`, from any thread."""
        return run_blocking(self.resume(run_id, **options))

    def mermaid(self) -> str:
        """Return the graph as a Mermaid flowchart. A nested team is drawn as one box."""
        return "\n    ".join(["flowchart TD", *mermaid_lines(self.coquina_definition.graph)])


class TeamDefinition(Plan):
    """Begins, keeps and continues a team's runs, so that `Team` needs no helper methods."""

    def __init__(self, graph: Graph, terms: Terms, class_name: str) -> None:
        super().__init__(graph, terms)
        self.runs, self._class_name = terms.runs or Runs(), class_name
        # Even with masking off, the run carries pseudonyms between the agents that do mask.
        self.masker: Masker = (terms.masker or Masker()).without_exceptions()
        # For a run's option that only this pattern has, what makes the graph for its value.
        self.graph_makers: dict[str, Callable[[Any], Graph]] = {}

    @property
    def profile(self) -> Profile:
        terms = self.terms
        name = terms.name or self._class_name.lower()
        return Profile(name, terms.description, terms.capabilities, terms.keywords)

    async def perform(self, item: Any, caller: Caller, options: PassedOptions) -> Outcome[Any]:
        # Any option that a team cannot apply is refused there.
        return await self.run(item, caller, cast(TeamRunOptions, options))

    def overridden(self, options: Overrides) -> Self:
        """Return the team as a run with these options changes it. It shares the breaker."""
        team = self
        for name, value in cast(Mapping[str, Any], options).items():
            if value is None or name in _NO_OVERRIDES:
                continue
            team = copy(team)
            if name in ("timeout", "budget", "pass_gates"):
                team.terms = replace(team.terms, **{name: value})
            elif name in self.graph_makers:
                team.graph = self.graph_makers[name](value)
            else:
                raise ConfigurationError(f"This team cannot apply `{name}` to a run.")
        return team

    async def run(
        self,
        item: Any,
        caller: Caller,
        options: TeamRunOptions,
        slots: asyncio.Semaphore | None = None,
    ) -> TeamOutcome[Any]:
        team = self.overridden(options)
        run, lease = team.new_run(item, caller.session, options), None
        if self.runs.is_durable or team.can_wait:
            lease = await asyncio.to_thread(team.keep, run, options)
        return await team.conduct(run, lease, caller, options, slots)

    def new_run(self, item: Any, joining: Session | None, options: TeamRunOptions) -> Run:
        user, request_id = options.get("user"), options.get("request_id")
        variables = options.get("variables")
        check_run_options(PassedOptions(user=user, request_id=request_id, variables=variables))
        variables, client = variables or {}, checked_client(options.get("client"))
        self.check_variables(variables, client)
        session, run_id = self.masker.session(joining=joining), os.urandom(8).hex()
        session.declare(item)
        if variables:
            session.declare(variables)
        return Run(run_id, client, user, request_id or run_id, item, variables, session)

    def keep(self, run: Run, options: TeamRunOptions) -> RunLease:
        """Store a new run. It blocks."""
        overrides = cast(Overrides, {name: options.get(name) for name in Overrides.__annotations__})
        if isinstance(budget := overrides["budget"], Budget):
            overrides["budget"] = max(budget.limit - budget.spent, 0)
        record = RunRecord.beginning(run, self.fingerprint, overrides, options.get("origin"))
        return RunLease(self.runs, record, run, self.masker).begin()

    async def take_up(
        self, run_id: str, decision: GateDecision | None, options: ResumeOptions
    ) -> TeamOutcome[Any]:
        if extra := options.keys() - ResumeOptions.__optional_keys__:
            raise ConfigurationError(f"A run that has begun cannot take `{min(extra)}`.")
        record = await asyncio.to_thread(self.runs.load, run_id, options.get("client"))
        team = self.overridden(record.overrides)
        if team.fingerprint != record.team:
            raise ConfigurationError(
                f"Run {run_id} began with other steps or edges than this team has. Put them back "
                "to go on with it, or cancel it."
            )
        # A variable or a class that is missing must not use up the decision.
        team.check_variables(unpacked(record.variables), record.client)
        record.check_classes()
        lease = await asyncio.to_thread(RunLease.claim, self.runs, record, self.masker, decision)
        return await team.conduct(lease.run, lease, NOBODY, options)

    @as_work
    async def conduct(
        self,
        run: Run,
        lease: RunLease | None,
        caller: Caller,
        options: ResumeOptions,
        slots: asyncio.Semaphore | None = None,
    ) -> TeamOutcome[Any]:
        """Take a run, new or resumed, as far as it can go."""
        terms, services = self.terms, options.get("services", caller.services)
        run.emit = caller.emit or _heard_by(options.get("on_event"))
        run.streams_text = caller.emit is not None
        passed = PassedOptions(client=run.client, user=run.user, request_id=run.request_id)
        passed |= {"model": options.get("model"), "meter": options.get("meter")}
        scope = Scope(run, replace(caller, session=run.session, services=services), passed)
        before = lease.seconds_before if lease else 0
        seconds = terms.timeout and max(terms.timeout - before, 0.001)
        about = {"coquina.client": run.client, "coquina.request.id": run.request_id}
        with telemetry.operation("invoke_workflow", terms.name or "team", about) as traced:
            walk = Walk(self, scope.entering(terms, slots), run.item, run.variables)
            try:
                outcome = await (lease or run).outcome(walk.output(seconds))
            except asyncio.CancelledError:
                for step in run.steps.values():
                    caller.on_cancel and caller.on_cancel(step.usage, step.tool_calls)
                raise
            if outcome.failure and outcome.status != "waiting":
                traced.failed(outcome.failure.kind)
        if outcome.failure and terms.on_failure:
            outcome = replace(outcome, value=terms.on_failure(run.item))
        if caller.emit and outcome.ok and not run.has_streamed:
            caller.emit(TextDelta(as_text(as_data(outcome.value))))
        await notify(terms.listeners, [outcome])
        return outcome


def _heard_by(on_event: Emit | None) -> Emit | None:
    """Like any listener, it cannot fail the run."""
    if on_event is None:
        return None

    def emit(event: object) -> None:
        try:
            on_event(event)
        except Exception as error:
            log.warning("`on_event` raised %s.", type(error).__name__)

    return emit


# Not an argument, since a cycle may pass through a user's function that runs an agent itself.
_depth = ContextVar("coquina_agent_depth", default=0)


def agent_tool(
    agent: Any,
    *,
    name: str | None = None,
    description: str | None = None,
    max_depth: int = 3,
    approval: bool = False,
) -> Tool:
    """Make an agent or a team a tool, which shares its caller's client, pseudonyms and bill.

    For agents that call each other, pass a function that returns the agent, and a `name`. A call
    more than `max_depth` agents deep is an error for the model, so cycles end. The agent is given
    none of the run's `variables`, and a team that can wait at a gate is refused.
    """
    known = performer_of(agent)
    if not known and (isinstance(agent, type) or not (callable(agent) and name)):
        raise ConfigurationError(
            "Pass an agent object, or a function that returns one and a `name`."
        )
    if known and known.can_wait:
        raise ConfigurationError("A tool cannot wait at a gate. Make that team a step instead.")
    checked_number("max_depth", max_depth, least=1)
    if known:
        name, description = name or name_of(known), description or known.profile.description

    async def ask(request: Any, context: ToolContext) -> Any:
        if context.caller is None or (depth := _depth.get()) >= max_depth:
            raise ToolError("Too many agents have been asked in a row. Answer with what you have.")
        asker, question = context.caller
        outer, asked = asker.caller, agent if known else agent()
        if outer.prepare:
            outer.prepare(asked.coquina_definition)
        caller = Caller(
            question.session,
            asker.budgets,
            outer.maskers,
            context.services,
            on_cancel=outer.on_cancel,
        )
        options = PassedOptions(
            client=context.client,
            user=context.user,
            meter=asker.meter,
            request_id=context.request_id,
        )
        performer: Performer = asked.coquina_definition
        _depth.set(depth + 1)  # For this call alone, since each has a task of its own.
        outcome = await performer.perform(request, caller, options)
        question.usage += outcome.usage
        # Its answer may hold a value that only its own tools showed to be personal.
        question.session = asker.masker.session(shared=asker.session, joining=question.session)
        if outcome.failure:
            # A guardrail's reason is masked, and a tool's error is about to be.
            raise ToolError(question.session.restore(str(outcome.failure)))
        if outcome.needs_review:
            question.doubt = question.doubt or f"{name}: {outcome.review_reason}"
        return outcome.value

    ask.__annotations__["request"] = (known and known.item_type) or str
    about = description or "Ask this colleague."
    return tool(ask, name=name, description=about, timeout=None, approval=approval)
