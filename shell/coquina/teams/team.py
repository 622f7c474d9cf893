"""A team: a graph of steps with the face of an agent."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, TypedDict, Unpack

from coquina.background import run_blocking, run_detached
from coquina.batch.agent import checked_items
from coquina.cost import Budget, Meter
from coquina.errors import ConfigurationError
from coquina.events import Emit
from coquina.logs import log
from coquina.loop.streaming import blocking, events_of, text_of
from coquina.models.specs import AnyModel
from coquina.teams.conducting import PASSED_ON, conduct, kept_run, new_run
from coquina.teams.graph import Graph
from coquina.teams.keeper import Keeper
from coquina.teams.mermaid import mermaid
from coquina.teams.plan import Plan, Scope
from coquina.teams.results import TeamOutcome
from coquina.teams.run import Run
from coquina.teams.runs import Runs
from coquina.teams.steps import Source
from coquina.teams.terms import TeamOptions, Terms
from coquina.teams.values import unpacked
from coquina_privacy import Masker, Session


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


class Team:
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

        workers = [asyncio.ensure_future(work()) for _ in range(width)]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()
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
        within: tuple[Budget, ...] = (),
        maskers: tuple[Masker, ...] = (),
        turn: asyncio.Semaphore | None = None,
        **options: Any,
    ) -> TeamOutcome[Any]:
        plan, terms = self._shaped(options)
        run = new_run(plan, item, joining, options)
        run.emit, run.streams_text = emit or _heard_by(options.get("on_event")), emit is not None
        keeper = None
        if self.runs.is_durable or (plan.has_gates and not terms.pass_gates):
            keeper = await asyncio.to_thread(self._keep, plan, run, options)
        return await conduct(plan, terms, run, keeper, Scope(budgets=within, maskers=maskers), turn)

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
