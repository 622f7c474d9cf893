"""A team: a graph of steps with the face of an agent."""

import asyncio
import os
from collections.abc import (
    AsyncGenerator,
    Awaitable,
    Callable,
    Generator,
    Iterable,
    Mapping,
    Sequence,
)
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import Any, ClassVar, TypedDict, Unpack

from coquina import telemetry
from coquina.batch.agent import checked_items
from coquina.concurrency import gather, run_blocking, run_detached
from coquina.cost import Budget, Meter
from coquina.errors import ConfigurationError, Failure, FailureKind
from coquina.events import Emit, TextDelta, blocking, events_of, text_of
from coquina.listeners import notify
from coquina.loop.items import as_text
from coquina.loop.options import check_run_options, checked_number
from coquina.loop.performer import NOBODY, Caller, Defined, Performer, Profile
from coquina.loop.prompts import checked_client
from coquina.models.specs import AnyModel
from coquina.outcome import Outcome
from coquina.teams.graph import Graph, mermaid
from coquina.teams.members import described, is_agent, item_type
from coquina.teams.plan import Plan, Run, Scope
from coquina.teams.results import Halt, TeamOutcome, totals, visit_name
from coquina.teams.runner import Walk
from coquina.teams.runs import CANCELLED, Data, Keeper, Runs
from coquina.teams.steps import Source, name_of
from coquina.teams.terms import TeamOptions, Terms
from coquina.teams.values import as_data, revived, unpacked
from coquina.telemetry import log
from coquina.tools import Tool, ToolContext, ToolError, tool
from coquina_privacy import Session, VaultError
from coquina_privacy.vault.work import as_work

# The options of a run that go to each agent as they are.
PASSED_ON = ("model", "meter", "services")
_DATABASE_DOWN = Failure(
    FailureKind.UNAVAILABLE, "The run could not be saved. Resume it once its database is back."
)


def new_run(plan: Plan, item: Any, joining: Session | None, options: Mapping[str, Any]) -> Run:
    check_run_options({name: options.get(name) for name in ("user", "request_id", "variables")})
    variables, client = options.get("variables") or {}, checked_client(options.get("client"))
    plan.check_variables(variables, client)
    session, run_id = plan.masker.session(joining=joining), os.urandom(8).hex()
    session.declare(item)
    if variables:
        session.declare(variables)
    passed = _passed(options) | {
        "client": client,
        "user": options.get("user"),
        "request_id": options.get("request_id") or run_id,
    }
    return Run(run_id, item, session, passed, variables)


def kept_run(plan: Plan, data: Data, options: Mapping[str, Any]) -> Run:
    passed = _passed(options) | {n: data[n] for n in ("client", "user", "request_id")}
    steps = {key: revived(step) for key, step in data["steps"].items()}
    return Run(
        data["id"],
        unpacked(data["item"]),
        plan.masker.session(resuming=data["session"]),
        passed,
        unpacked(data["variables"]),
        steps=steps,
        loose_ends=set(takewhile(lambda key: steps[key].failure, reversed(steps))),
        shown=unpacked(data["shown"]),
        choices=dict(data["choices"]),
        spent_before=dict(data["spent"]),
        tool_rounds=dict(data.get("tool_rounds", {})),
    )


@as_work
async def conduct(
    plan: Plan,
    terms: Terms,
    run: Run,
    keeper: Keeper | None,
    outer: Scope,
    turn: asyncio.Semaphore | None = None,
    caller: Caller = NOBODY,
) -> TeamOutcome[Any]:
    """`terms` are the plan's, with this run's overrides."""
    scope, seconds = outer.entering(terms, run, turn), terms.timeout
    if keeper:
        run.checkpoint = partial(keeper.checkpoint, run)
        seconds = seconds and max(seconds - keeper.data["seconds"], 0.001)
    about = {"coquina.client": run.passed["client"], "coquina.request.id": run.passed["request_id"]}
    with telemetry.operation("invoke_workflow", terms.name or "team", about) as traced:
        walking = Walk(plan, run, scope, run.item, run.variables).output(seconds)
        try:
            outcome = (
                await _kept(run, walking, keeper) if keeper else (await _walked(run, walking))[0]
            )
        except asyncio.CancelledError:
            for step in run.steps.values():
                caller.on_cancel and caller.on_cancel(step.usage, step.tool_calls)
            raise
        if outcome.failure and outcome.status != "waiting":
            traced.failed(outcome.failure.kind)
    if outcome.failure and terms.on_failure:
        outcome = replace(outcome, value=terms.on_failure(run.item))
    if run.emit and run.streams_text and outcome.ok and not run.has_streamed:
        run.emit(TextDelta(as_text(as_data(outcome.value))))
    await notify(terms.listeners, [outcome])
    return outcome


async def _walked(run: Run, walking: Awaitable[Any]) -> tuple[TeamOutcome[Any], str]:
    """Return the outcome, and the key of the gate at which it waits."""
    try:
        return _outcome(run, await walking, None), ""
    except Halt as halt:
        return _outcome(run, None, halt), halt.key


async def _kept(run: Run, walking: Awaitable[Any], keeper: Keeper) -> TeamOutcome[Any]:
    try:
        outcome, gate = await _walked(run, keeper.hold(run, walking))
        if await keeper.finish(run, outcome, gate):
            return outcome
        halt = Halt("cancelled", CANCELLED)
    except BaseException as error:
        await keeper.release(run)
        if not isinstance(error, VaultError):
            raise
        halt = Halt("interrupted", _DATABASE_DOWN)
    return _outcome(run, None, halt)


def _passed(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: options[name] for name in PASSED_ON if options.get(name) is not None}


def _outcome(run: Run, value: Any, halt: Halt | None) -> TeamOutcome[Any]:
    steps = tuple(run.steps.values())
    doubts = [f"Step {s.name}: {why}" for s in steps if (why := s.failure or s.review_reason)]
    return TeamOutcome(
        value,
        run.item,
        halt.failure if halt else None,
        needs_review=bool(halt or doubts),
        # A person at a gate must know that what they see may be doubtful.
        review_reason="" if halt and halt.status != "waiting" else " ".join(doubts),
        request_id=run.passed["request_id"],
        run_id=run.id,
        status=halt.status if halt else "done",
        gate=visit_name(halt.key) if halt else "",
        pending=halt.pending if halt else None,
        **totals(steps),
    )


class ResumeOptions(TypedDict, total=False):
    """What is not stored with a run. `on_event` is told of each step as it starts and ends."""

    client: str | None
    model: AnyModel | str | None
    meter: Meter | None
    services: object
    on_event: Callable[[Any], None] | None


class TeamRunOptions(ResumeOptions, total=False):
    """`to` is for a `Router`, and `max_rounds` for a `Goal`. `origin` is JSON data kept with it."""

    user: str | None
    request_id: str | None
    variables: Mapping[str, object] | None
    timeout: float | None
    budget: Budget | float | None
    pass_gates: bool | None
    to: str | None
    max_rounds: int | None
    origin: Any


_TERMS = ("timeout", "budget", "pass_gates")
_RESHAPING = ("to", "max_rounds")


class _TeamPerformer(Performer):
    def __init__(self, team: "Team") -> None:
        self._team = team

    @property
    def profile(self) -> Profile:
        team = self._team
        return Profile(team.key, team.description, team.capabilities, team.keywords)

    async def perform(self, item: Any, caller: Caller, options: Any) -> Outcome[Any]:
        options = options | {"services": caller.services}
        return await self._team._run_one(item, caller.session, None, caller=caller, **options)


class Team(Defined):
    """Any graph of steps and gates. It starts at the first, unless `start` says otherwise.

    Faults never raise: they give a failed outcome, whose `status` says what ended the run.
    """

    # The option of a run that changes this pattern's graph, if it has one.
    _reshaped_by: ClassVar[str] = ""

    def __init__(
        self,
        *steps: object,
        start: str | Sequence[str] | None = None,
        max_steps: int | None = None,
        output: Source | None = None,
        **options: Unpack[TeamOptions],
    ) -> None:
        self.graph = Graph(steps, [start] if isinstance(start, str) else start, max_steps, output)
        self.plan = Plan(self.graph, terms := Terms(**options))
        self.key, self.description = terms.name, terms.description
        self.capabilities, self.keywords = terms.capabilities, terms.keywords
        self.runs = terms.runs or Runs()
        self.coquina_definition = _TeamPerformer(self)

    async def run(self, item: Any, **options: Unpack[TeamRunOptions]) -> TeamOutcome[Any]:
        return await self._run_one(item, None, None, **options)

    def run_sync(self, item: Any, **options: Unpack[TeamRunOptions]) -> TeamOutcome[Any]:
        return run_blocking(self.run(item, **options))

    def stream(self, item: Any, **options: Unpack[TeamRunOptions]) -> AsyncGenerator[Any, None]:
        """Yield `StepStarted` and `StepEnded`, the last step's own events, and `Finished`."""
        return events_of(partial(self._run_one, item, None, **options))

    def stream_sync(self, item: Any, **options: Unpack[TeamRunOptions]) -> Generator[Any]:
        return blocking(self.stream(item, **options))

    def stream_text(self, item: Any, **options: Unpack[TeamRunOptions]) -> AsyncGenerator[str]:
        return text_of(self.stream(item, **options))

    def stream_text_sync(self, item: Any, **options: Unpack[TeamRunOptions]) -> Generator[str]:
        return blocking(self.stream_text(item, **options))

    async def run_each(
        self, items: Iterable[Any], **options: Unpack[TeamRunOptions]
    ) -> list[TeamOutcome[Any]]:
        """Give each item a run of its own, and return their outcomes in order."""
        waiting, outcomes = enumerate(checked_items(items)), {}
        turn = asyncio.Semaphore(width := self.plan.terms.concurrency)

        async def work() -> None:
            for number, item in waiting:
                outcomes[number] = await self._run_one(item, None, None, turn=turn, **options)

        await gather(work() for _ in range(width))
        return [outcomes[number] for number in range(len(outcomes))]

    def run_each_sync(
        self, items: Iterable[Any], **options: Unpack[TeamRunOptions]
    ) -> list[TeamOutcome[Any]]:
        return run_blocking(self.run_each(list(checked_items(items)), **options))

    def start(self, item: Any, **options: Unpack[TeamRunOptions]) -> str:
        """Begin a run in the background of this process, and return its id at once."""
        plan, terms = self._shaped(options)
        run = new_run(plan, item, None, options)
        run.emit = _heard_by(options.get("on_event"))
        run_detached(conduct(plan, terms, run, self._keep(plan, run, options), Scope()))
        return run.id

    def status(self, run_id: str, *, client: str | None = None) -> TeamOutcome[Any]:
        return self.runs.status(run_id, client=client)

    def cancel(self, run_id: str, *, client: str | None = None) -> bool:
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
        """
        if not (isinstance(approved, bool) and isinstance(note, str)):
            raise ConfigurationError("`approved` must be True or False, and `note` text.")
        return await self._take_up(run_id, (approved, note), gate, options)

    def decide_sync(
        self,
        run_id: str,
        approved: bool,
        *,
        note: str = "",
        gate: str | None = None,
        **options: Unpack[ResumeOptions],
    ) -> TeamOutcome[Any]:
        return run_blocking(self.decide(run_id, approved, note=note, gate=gate, **options))

    async def resume(self, run_id: str, **options: Unpack[ResumeOptions]) -> TeamOutcome[Any]:
        """Go on with a run that was interrupted or failed. Its finished steps stand."""
        return await self._take_up(run_id, None, None, options)

    def resume_sync(self, run_id: str, **options: Unpack[ResumeOptions]) -> TeamOutcome[Any]:
        return run_blocking(self.resume(run_id, **options))

    def mermaid(self) -> str:
        return mermaid(self.graph)

    def _graph_with(self, value: Any) -> Graph:
        """Return the graph for a run that gives this value to the `_reshaped_by` option."""
        return self.graph

    def _shaped(self, options: Mapping[str, Any]) -> tuple[Plan, Terms]:
        plan, terms = self.plan, self.plan.terms
        for name, value in options.items():
            is_foreign = name in _RESHAPING and name != self._reshaped_by
            if value is not None and (is_foreign or name not in TeamRunOptions.__optional_keys__):
                raise ConfigurationError(f"This team cannot apply `{name}` to a run.")
            if value is not None and name in _TERMS:
                terms = replace(terms, **{name: value})
            elif value is not None and name in _RESHAPING:
                plan = Plan(self._graph_with(value), plan.terms)
                plan.breaker = self.plan.breaker
        return plan, terms

    def _keep(self, plan: Plan, run: Run, options: Mapping[str, Any]) -> Keeper:
        overrides = {name: options.get(name) for name in (*_TERMS, *_RESHAPING)}
        if isinstance(budget := overrides["budget"], Budget):
            overrides["budget"] = max(budget.limit - budget.spent, 0)
        about = {"team": plan.fingerprint, "overrides": overrides, "origin": options.get("origin")}
        return Keeper.create(self.runs, run, plan.masker, **about)

    async def _run_one(
        self,
        item: Any,
        joining: Session | None,
        emit: Emit | None,
        *,
        caller: Caller = NOBODY,
        turn: asyncio.Semaphore | None = None,
        **options: Any,
    ) -> TeamOutcome[Any]:
        plan, terms = self._shaped(options)
        run = new_run(plan, item, joining, options)
        run.emit, run.streams_text = emit or _heard_by(options.get("on_event")), emit is not None
        keeper = None
        if self.runs.is_durable or (plan.has_gates and not terms.pass_gates):
            keeper = await asyncio.to_thread(self._keep, plan, run, options)
        return await conduct(
            plan,
            terms,
            run,
            keeper,
            Scope(budgets=caller.budgets, maskers=caller.maskers),
            turn,
            caller,
        )

    async def _take_up(
        self,
        run_id: str,
        decision: tuple[bool, str] | None,
        gate: str | None,
        options: Mapping[str, Any],
    ) -> TeamOutcome[Any]:
        if extra := options.keys() - {"client", "on_event", *PASSED_ON}:
            raise ConfigurationError(f"A run that has begun cannot take `{min(extra)}`.")
        client = options.get("client")
        data = await asyncio.to_thread(self.runs.load, run_id, client)
        plan, terms = self._shaped(data["overrides"])
        if plan.fingerprint != data["team"]:
            raise ConfigurationError(
                f"Run {run_id} began with other steps or edges than this team has. Put them back "
                "to go on with it, or cancel it."
            )
        # A variable or a class that is missing must not use up the decision.
        plan.check_variables(unpacked(data["variables"]), data["client"])
        outputs = [step["output"] for step in data["steps"].values()]
        unpacked([outputs, *map(data.get, ("item", "variables", "shown", "pending"))], exactly=True)
        claim = partial(Keeper.claim, self.runs, run_id, client, plan.masker, decision, gate)
        keeper = await asyncio.to_thread(claim)
        run = kept_run(plan, keeper.data, options)
        run.emit = _heard_by(options.get("on_event"))
        return await conduct(plan, terms, run, keeper, Scope())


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


_depth: ContextVar[int] = ContextVar("coquina_agent_depth", default=0)
# Is given each agent before it is asked. A tool's agent may not exist until then.
before_asking: ContextVar[Callable[[Any], None]] = ContextVar("coquina_before_asking")


def agent_tool(
    agent: Any,
    *,
    name: str | None = None,
    description: str | None = None,
    max_depth: int = 3,
    approval: bool = False,
) -> Tool:
    """It shares the caller's client, pseudonyms, budget and bill.

    For agents that call each other, pass a function that returns the agent, and a `name`. A call
    more than `max_depth` agents deep is an error for the model, so cycles end.
    """
    is_lazy = not is_agent(agent)
    if is_lazy and (isinstance(agent, type) or not (callable(agent) and name)):
        raise ConfigurationError(
            "Pass an agent object, or a function that returns one and a `name`."
        )
    if getattr(getattr(agent, "plan", None), "can_wait", False):
        raise ConfigurationError("A tool cannot wait at a gate. Make that team a step instead.")
    checked_number("max_depth", max_depth, least=1)
    name = name or name_of(agent)

    async def ask(request: Any, context: ToolContext) -> Any:
        if (depth := _depth.get()) >= max_depth or context.caller is None:
            raise ToolError("Too many agents have been asked in a row. Answer with what you have.")
        caller, question = context.caller
        asked = agent() if is_lazy else agent
        if prepare := before_asking.get(None):
            prepare(asked)
        token = _depth.set(depth + 1)
        try:
            shared = Caller(
                question.session,
                caller.budgets,
                caller.caller.maskers,
                context.services,
                on_cancel=caller.caller.on_cancel,
            )
            whose = {"client": context.client, "user": context.user, "meter": caller.meter}
            outcome: Outcome[Any] = await asked.coquina_definition.perform(
                request, shared, whose | {"request_id": context.request_id}
            )
        finally:
            _depth.reset(token)
        question.usage += outcome.usage
        # Its answer may hold a value that only its own tools showed to be personal.
        question.session = caller.masker.session(shared=caller.session, joining=question.session)
        if outcome.failure:
            # A guardrail's reason is masked, and a tool's error is about to be.
            raise ToolError(question.session.restore(str(outcome.failure)))
        if outcome.needs_review:
            question.doubt = question.doubt or f"{name}: {outcome.review_reason}"
        return outcome.value

    ask.__annotations__["request"] = item_type(agent) or str
    about = description or ("" if is_lazy else described(agent)) or "Ask this colleague."
    return tool(ask, name=name, description=about, timeout=None, approval=approval)
