"""A team's run: under way, as it is stored, and held by one process at a time."""

from __future__ import annotations

import asyncio
import os
import socket
import time
from collections import deque
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import timedelta
from functools import partial
from itertools import takewhile
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypedDict, TypeVar

from coquina.concurrency import cancel_and_wait, to_its_end
from coquina.conversations import from_data, to_data
from coquina.cost import Budget
from coquina.errors import ConfigurationError, Failure, FailureKind
from coquina.events import Emit
from coquina.loop.performer import ToolRecord
from coquina.loop.prompts import checked_client
from coquina.memory_store import MemoryStore
from coquina.models import Message
from coquina.outcome import ToolUse, Usage
from coquina.teams.results import Halt, Status, StepResult, TeamOutcome, totals, visit_name
from coquina.teams.values import as_data, packed, unpacked
from coquina_privacy import Masker, Session, VaultError
from coquina_privacy.vault.record import Record
from coquina_prompts.prompt import stored_name

if TYPE_CHECKING:
    from coquina_privacy import Vault

T = TypeVar("T")
# A step, a session or a message as JSON data.
Data = dict[str, Any]

_LEASE_SECONDS = 30
_POLL_SECONDS = 0.5
# How long the database may be away. It is well inside the lease, so that no rival can begin.
_PATIENCE_SECONDS = _LEASE_SECONDS / 3
_FINISHED_IN_MEMORY = 1000
_LIVE = ("running", "waiting")
_RESUMABLE = ("interrupted", "failed", "timed_out", "gave_up")
_UNFINISHED: dict[Status, Failure] = {
    "running": Failure(FailureKind.WAITING, "The run is under way."),
    "interrupted": Failure(FailureKind.NOT_SENT, "The run was interrupted. It can be resumed."),
}
_CANCELLED = Failure(FailureKind.NOT_SENT, "The run was cancelled.")
_DATABASE_DOWN = Failure(
    FailureKind.UNAVAILABLE, "The run could not be saved. Resume it once its database is back."
)


class Overrides(TypedDict, total=False):
    """What a run changes of its team. It is stored, and holds again when the run goes on."""

    timeout: float | None
    budget: Budget | float | None
    pass_gates: bool | None
    to: str | None
    max_rounds: int | None


class GateDecision(NamedTuple):
    """A person's answer, and the gate that they meant it for if they named one."""

    approved: bool
    note: str
    gate: str | None


@dataclass(repr=False)
class Run:
    """A run under way, which nested teams share. It holds steps by their visits' ids."""

    id: str
    client: str | None
    user: str | None
    request_id: str
    item: Any
    variables: Mapping[str, object]
    session: Session
    emit: Emit | None = None
    streams_text: bool = False
    has_streamed: bool = False
    steps: dict[str, StepResult] = field(default_factory=dict)
    # Failed steps on which nothing has been built, so that they can be tried again.
    loose_ends: Collection[str] = ()
    # What the person saw, at each gate that was decided.
    shown: Mapping[str, Any] = field(default_factory=dict)
    # The gate at which it has come to wait.
    gate: str = ""
    # Where conditions led, since a function may say otherwise when the run is replayed.
    choices: dict[str, Sequence[str]] = field(default_factory=dict)
    # By team, the dollars and seconds that it spent before a wait.
    spent_before: dict[str, float] = field(default_factory=dict)
    # By team, its budget with that budget's reading at zero.
    budgets: dict[str, tuple[Budget, float]] = field(default_factory=dict)
    # A run that is kept has a `checkpoint`, which stores the `unsaved` steps.
    checkpoint: Callable[[], Awaitable[None]] | None = None
    unsaved: dict[str, Data] = field(default_factory=dict)
    # By step that has yet to succeed, the messages of its tool calls.
    tool_rounds: dict[str, list[Data]] = field(default_factory=dict)

    def tool_record(self, visit_id: str, checkpoint: Callable[[], Awaitable[None]]) -> ToolRecord:
        async def save(messages: Sequence[Message]) -> None:
            self.tool_rounds[visit_id] = to_data(list(messages))
            await checkpoint()

        return ToolRecord(from_data(self.tool_rounds.get(visit_id, [])), save)

    def record(self, visit_id: str, result: StepResult) -> None:
        # A step that is tried again keeps the bill and the tool calls of its failed attempt.
        if earlier := self.steps.pop(visit_id, None):
            calls = earlier.tool_calls + result.tool_calls
            result = replace(result, usage=earlier.usage + result.usage, tool_calls=calls)
        self.steps[visit_id] = result
        if result.ok:
            self.tool_rounds.pop(visit_id, None)
        if self.checkpoint:
            # As data at once, before a later step can alter the output.
            self.unsaved[visit_id] = _packed_step(result)

    def budget(self, team: str, given: Budget | float) -> Budget:
        """A number is the ceiling before and after a gate together."""
        if isinstance(given, Budget):
            self.budgets[team] = given, given.spent
            return given
        budget = Budget(given)
        budget.spent = self.spent_before.get(team, 0)
        self.budgets[team] = budget, 0
        return budget

    def spent(self) -> dict[str, float]:
        now = {team: budget.spent - zero for team, (budget, zero) in self.budgets.items()}
        return {**self.spent_before, **now}

    async def outcome(self, walking: Awaitable[Any]) -> TeamOutcome[Any]:
        """Await the walk through the team's graph, and return what came of it."""
        try:
            return self.ended(await walking, None)
        except Halt as halt:
            return self.ended(None, halt)

    def ended(self, value: Any, halt: Halt | None) -> TeamOutcome[Any]:
        steps, self.gate = tuple(self.steps.values()), halt.gate if halt else ""
        doubts = [f"Step {s.name}: {why}" for s in steps if (why := s.failure or s.review_reason)]
        return TeamOutcome(
            value,
            self.item,
            halt.failure if halt else None,
            needs_review=bool(halt or doubts),
            # A person at a gate must know that what they see may be doubtful.
            review_reason="" if halt and halt.status != "waiting" else " ".join(doubts),
            request_id=self.request_id,
            run_id=self.id,
            status=halt.status if halt else "done",
            gate=visit_name(self.gate),
            pending=halt.pending if halt else None,
            **totals(steps),
        )


@dataclass(frozen=True)
class Holder:
    """The process that has a run's lease. A new one stands for this process, from now."""

    token: str = field(default_factory=lambda: os.urandom(8).hex())
    host: str = field(default_factory=socket.gethostname)
    pid: int = field(default_factory=os.getpid)
    until: float = field(default_factory=lambda: time.time() + _LEASE_SECONDS)

    def is_gone(self) -> bool:
        """Say whether its process has died, or has long been silent."""
        if os.name == "posix" and self.host == socket.gethostname():
            try:
                with suppress(PermissionError):
                    os.kill(self.pid, 0)
            except ProcessLookupError:
                return True
        return self.until < time.time()


# Never changed in place. It is not frozen because each saved step builds two, and that is slower.
@dataclass(repr=False)
class RunRecord:
    """A run as it is stored, with its values `packed`. The fields' names are the stored format."""

    id: str
    client: str | None
    user: str | None
    request_id: str
    item: Any
    variables: Any
    session: Data
    # The fingerprint of the team that can go on with it.
    team: str
    overrides: Overrides
    origin: Any
    status: Status = "running"
    lease: Holder | None = field(default_factory=Holder)
    steps: dict[str, Data] = field(default_factory=dict)
    shown: dict[str, Any] = field(default_factory=dict)
    choices: dict[str, Sequence[str]] = field(default_factory=dict)
    tool_rounds: dict[str, list[Data]] = field(default_factory=dict)
    spent: dict[str, float] = field(default_factory=dict)
    seconds: float = 0
    value: Any = None
    failure: Failure | None = None
    review_reason: str = ""
    gate: str = ""
    pending: Any = None

    @classmethod
    def read(cls, data: Data) -> Self:
        lease, failure = data["lease"] and Holder(**data["lease"]), _failure_from(data["failure"])
        typed: Data = {"client": stored_name(data["client"]), "lease": lease, "failure": failure}
        # Other versions have stored fields that this one does not read.
        return cls(**{n: v for n, v in (data | typed).items() if n in cls.__dataclass_fields__})

    def written(self, mentions: Iterable[str]) -> Record:
        """`mentions` are the personal values by which `forget` finds the run."""
        plain = {"lease": self.lease and vars(self.lease), "failure": _failure_data(self.failure)}
        return Record(self.id.encode(), vars(self) | plain, mentions)

    @classmethod
    def beginning(cls, run: Run, team: str, overrides: Overrides, origin: Any) -> Self:
        whose = run.id, run.client, run.user, run.request_id
        given = packed(run.item), packed(dict(run.variables)), run.session.state()
        return cls(*whose, *given, team, overrides, origin)

    def resumed(self, masker: Masker) -> Run:
        steps = {visit_id: _unpacked_step(step) for visit_id, step in self.steps.items()}
        whose = self.id, self.client, self.user, self.request_id
        return Run(
            *whose,
            unpacked(self.item),
            unpacked(self.variables),
            masker.session(resuming=self.session),
            steps=steps,
            loose_ends=set(takewhile(lambda visit_id: steps[visit_id].failure, reversed(steps))),
            shown=unpacked(self.shown),
            choices=dict(self.choices),
            spent_before=dict(self.spent),
            tool_rounds=dict(self.tool_rounds),
        )

    def check_classes(self) -> None:
        """Raise `ConfigurationError` if a value that the run needs cannot have its type again."""
        outputs = [step["output"] for step in self.steps.values()]
        unpacked([outputs, self.item, self.variables, self.shown, self.pending], exactly=True)

    def present_status(self) -> Status:
        return "interrupted" if self.lease and self.lease.is_gone() else self.status

    def outcome(self) -> TeamOutcome[Any]:
        failure = _UNFINISHED.get(status := self.present_status()) or self.failure
        return TeamOutcome(
            unpacked(self.value),
            unpacked(self.item),
            failure,
            needs_review=bool(failure or self.review_reason),
            review_reason=self.review_reason,
            request_id=self.request_id,
            run_id=self.id,
            status=status,
            gate=visit_name(self.gate),
            pending=unpacked(self.pending),
            **totals(tuple(map(_unpacked_step, self.steps.values()))),
        )

    def cancelled(self) -> Self | None:
        """Return it stopped for good, or None if it had ended."""
        if self.status not in (*_LIVE, *_RESUMABLE):
            return None
        ended = replace(self, status="cancelled", failure=_CANCELLED, lease=None)
        return replace(ended, gate="", pending=None)

    def claimed(self, decision: GateDecision | None) -> Self:
        """Return it running again in this process, with a person's decision if it waits."""
        status, at = self.present_status(), visit_name(self.gate)
        running = replace(self, status="running", lease=Holder(), gate="", pending=None)
        if decision is None:
            if status not in _RESUMABLE:
                raise ConfigurationError(f"Run {self.id} cannot be resumed: it is {status}.")
            # A new attempt gets its time and its budget afresh.
            return replace(running, seconds=0, spent={})
        if status != "waiting":
            advice = " Resume it instead." if status == "interrupted" else ""
            raise ConfigurationError(f"Run {self.id} is not waiting: it is {status}.{advice}")
        if decision.gate is None and self.shown:
            # It may be a late or repeated answer to the earlier gate.
            raise ConfigurationError(
                f"Run {self.id} has had a decision already, and now waits at {at}. Nothing was "
                f'changed. Look at what is pending, then name the gate: `gate="{at}"`.'
            )
        if decision.gate not in (None, at):
            raise ConfigurationError(f"Run {self.id} waits at {at}, not at {decision.gate}.")
        path, _, number = self.gate.rpartition("#")
        step = StepResult(path, int(number), decision.approved, note=decision.note, is_gate=True)
        steps = self.steps | {self.gate: _packed_step(step)}
        return replace(running, steps=steps, shown=self.shown | {self.gate: self.pending})


class Runs:
    """Where a team keeps its runs, by client and id. Pass it to the team as `runs`.

    With a vault, each finished step is saved encrypted, and any process can go on with the run.
    Without one, runs are lost with the process, and only the last 1,000 that ended are kept.
    A run is found only under its own `client`: None does not mean every client.
    """

    def __init__(self, vault: Vault | None = None) -> None:
        self.is_durable = vault is not None
        # No longer than a lease lasts safely, or a rival could take up a run that is still going.
        self._records = vault.store("runs", wait=_LEASE_SECONDS / 6) if vault else MemoryStore()
        self._finished: deque[tuple[str, str | None]] = deque()

    def status(self, run_id: str, *, client: str | None = None) -> TeamOutcome[Any]:
        """Return the run as it stands, or raise `ConfigurationError` if there is none.

        An output whose class is not loaded in this process comes as plain data.
        """
        return self.load(run_id, client).outcome()

    def cancel(self, run_id: str, *, client: str | None = None) -> bool:
        """Stop a run for good, in whichever process. Say whether it could still have gone on.

        A step that is under way stops within a second, and what it has done is not undone.
        """
        return self.change(run_id, client, RunRecord.cancelled) is not None

    def waiting(self, *, client: str | None = None) -> list[TeamOutcome[Any]]:
        """List one client's runs that wait at a gate, oldest first, whichever team began them."""
        found = map(RunRecord.read, self._records.values(client=checked_client(client)))
        return [record.outcome() for record in found if record.status == "waiting"]

    def clients(self) -> list[str | None]:
        """List the clients that have runs. None stands for the runs that name no client."""
        return list(map(stored_name, self._records.clients()))

    def expire(self, older_than: timedelta, *, client: str | None = None) -> int:
        """Delete the runs that have not changed for this long, waiting ones too, and count them.

        It raises `ConfigurationError` for runs in memory.
        """
        if isinstance(self._records, MemoryStore):
            raise ConfigurationError("Only runs in a vault expire.")
        return self._records.expire(older_than, client=client)

    def find(self, run_id: str, client: str | None) -> RunRecord | None:
        """Return the stored record or None. Its fields are Coquina's own, so prefer `status`."""
        (data,) = self._records.get([run_id.encode()], client=checked_client(client))
        return RunRecord.read(data) if data else None

    def load(self, run_id: str, client: str | None) -> RunRecord:
        """`find`, but it raises `ConfigurationError` if there is no such run."""
        if (record := self.find(run_id, client)) is None:
            raise _unknown(run_id, client)
        return record

    def add(self, record: RunRecord, mentions: Iterable[str]) -> None:
        """Store a new run. This is for the team that runs it."""
        written = record.written(mentions)
        self._records.update(record.id.encode(), lambda _: written, client=record.client)

    def change(
        self,
        run_id: str,
        client: str | None,
        change: Callable[[RunRecord], RunRecord | None],
        mentions: Iterable[str] = (),
    ) -> RunRecord | None:
        """Replace a run by what `change` makes of it, if anything, with nobody writing in between.

        This is for the team that runs it.
        """
        client, changed = checked_client(client), None

        def update(data: Data | None) -> Record | None:
            nonlocal changed
            if data is None:
                raise _unknown(run_id, client)
            changed = change(RunRecord.read(data))
            return changed.written(mentions) if changed else None

        self._records.update(run_id.encode(), update, client=client)
        if not self.is_durable and changed and changed.status not in _LIVE:
            self._finished.append((run_id, client))
            if len(self._finished) > _FINISHED_IN_MEMORY:
                oldest, owner = self._finished.popleft()
                # It may have been resumed since it first ended.
                if (record := self.find(oldest, owner)) and record.status not in _LIVE:
                    self._records.delete([oldest.encode()], client=owner)
        return changed


class RunLease:
    """This process's hold on a stored run. It saves the steps, until it is cancelled or erased."""

    def __init__(self, runs: Runs, record: RunRecord, run: Run, masker: Masker) -> None:
        self.run, self.seconds_before = run, record.seconds
        self._runs, self._record = runs, record
        self._token = record.lease.token if record.lease else ""
        self._indexer = masker.session(resuming=record.session)
        self._indexed: set[str] = set()
        self._started, self._saving = time.monotonic(), asyncio.Lock()
        self._working: asyncio.Future[Any] | None = None
        self._is_lost = False
        run.checkpoint = self._save

    def begin(self) -> Self:
        """Store a new run. It blocks."""
        record = self._record
        mentions = self._mentions([record.item, record.variables], record.session)
        self._runs.add(record, [*filter(None, [record.user]), *mentions])
        return self

    @classmethod
    def claim(
        cls, runs: Runs, seen: RunRecord, masker: Masker, decision: GateDecision | None
    ) -> Self:
        """Take a stored run up again. Of rivals, exactly one succeeds. It blocks."""
        mentions = _values_in(decision.note if decision else "", masker.session())
        record = runs.change(seen.id, seen.client, lambda now: now.claimed(decision), mentions)
        record = record or seen
        return cls(runs, record, record.resumed(masker), masker)

    async def outcome(self, walking: Awaitable[Any]) -> TeamOutcome[Any]:
        """Await the walk while the run is still ours, and save how it ended."""
        try:
            outcome = await self.run.outcome(self._while_ours(walking))
            await self._save(partial(_ended_as, outcome, self.run.gate))
            if not self._is_lost:
                return outcome
            halt = Halt("cancelled", _CANCELLED)
        except BaseException as error:
            with suppress(VaultError):
                await self._save(lambda record: replace(record, status="interrupted", lease=None))
            if not isinstance(error, VaultError):
                raise
            halt = Halt("interrupted", _DATABASE_DOWN)
        return self.run.ended(None, halt)

    async def _while_ours(self, walking: Awaitable[T]) -> T:
        self._working = working = asyncio.ensure_future(walking)
        try:
            while not (await asyncio.wait([working], timeout=_POLL_SECONDS))[0]:
                now = await _patiently(lambda: self._runs.find(self.run.id, self.run.client))
                if not (lease := self._our_lease(now)):
                    self._lose()
                elif lease.until - time.time() < _LEASE_SECONDS * 2 / 3:
                    await self._save()
            if self._is_lost:
                raise Halt("cancelled", _CANCELLED)
            return working.result()
        finally:
            await cancel_and_wait(working)

    def _our_lease(self, record: RunRecord | None) -> Holder | None:
        lease = record.lease if record else None
        return lease if lease and lease.token == self._token else None

    def _lose(self) -> None:
        self._is_lost = True
        if self._working:
            self._working.cancel()

    async def _save(self, ending: Callable[[RunRecord], RunRecord] | None = None) -> None:
        async def save() -> None:
            async with self._saving:
                run, steps = self.run, dict(self.run.unsaved)
                # A step that was tried again goes last, as the order tells what was built on what.
                earlier = {id_: s for id_, s in self._record.steps.items() if id_ not in steps}
                record = replace(
                    self._record,
                    steps=earlier | steps,
                    session=run.session.state(),
                    choices=dict(run.choices),
                    tool_rounds=dict(run.tool_rounds),
                    spent=run.spent(),
                    seconds=self.seconds_before + time.monotonic() - self._started,
                    lease=Holder(self._token),
                )
                written = ending(record) if ending else record
                if not await _patiently(lambda: self._write(written, steps.values())):
                    self._lose()
                self._record = record
                for visit_id in steps:
                    del run.unsaved[visit_id]

        # It is paid for, so it is saved even if the run is being stopped.
        await to_its_end(save())

    def _write(self, record: RunRecord, new_steps: Iterable[Data]) -> bool:
        new: list[Any] = [[step["output"], step["tool_calls"]] for step in new_steps]
        # An agent whose masking is off has real values in its rounds. The last is the new one.
        new += [record.pending, record.value, *map(_last_round, record.tool_rounds.values())]
        mentions = self._mentions(new, record.session)

        def change(now: RunRecord) -> RunRecord | None:
            return record if self._our_lease(now) else None

        try:
            saved = self._runs.change(record.id, record.client, change, mentions)
        except ConfigurationError:
            return False  # It was erased, and must not come back.
        self._indexed |= mentions
        return saved is not None

    def _mentions(self, data: Any, session: Data) -> set[str]:
        """Not all that a run holds has been masked, so it is searched for `forget`'s sake."""
        if not self._runs.is_durable:
            return set()
        found = _values_in(data, self._indexer)
        masked = (value for value, *_ in session["placeholders"])
        return found.union(masked, session["declared"]) - self._indexed


def _failure_data(failure: Failure | None) -> list[str] | None:
    return [failure.kind, failure.message] if failure else None


def _failure_from(data: list[str] | None) -> Failure | None:
    return Failure(FailureKind(data[0]), data[1]) if data else None


def _packed_step(step: StepResult) -> Data:
    return vars(step) | {
        "output": packed(step.output),
        "failure": _failure_data(step.failure),
        "tool_calls": [as_data(vars(call)) for call in step.tool_calls],
        "usage": asdict(step.usage),
    }


def _unpacked_step(data: Data) -> StepResult:
    typed: Data = {
        "output": unpacked(data["output"]),
        "failure": _failure_from(data["failure"]),
        "tool_calls": tuple(ToolUse(**call) for call in data["tool_calls"]),
        "usage": Usage(**data["usage"]),
    }
    return StepResult(**data | typed)


def _ended_as(outcome: TeamOutcome[Any], gate: str, record: RunRecord) -> RunRecord:
    return replace(
        record,
        status=outcome.status,
        value=packed(outcome.value) if outcome.ok else None,
        failure=outcome.failure,
        review_reason=outcome.review_reason,
        gate=gate,
        pending=packed(outcome.pending),
        lease=None,
    )


def _unknown(run_id: str, client: str | None) -> ConfigurationError:
    whose = f" for client {client}" if client else ""
    return ConfigurationError(f"There is no run {run_id}{whose}. It may have been erased.")


def _last_round(messages: list[Data]) -> list[Data]:
    return messages[max(place for place, each in enumerate(messages) if each["calls"]) :]


def _values_in(data: Any, session: Session) -> set[str]:
    try:
        session.mask_data(data)
    except Exception:
        # A user's detector that raises fails the step that masks, and the run is still saved.
        (session := Masker().session(joining=session)).mask_data(data)
    return {value for _, value in session.values()}


async def _patiently(use_database: Callable[[], T]) -> T:
    """Outlast a short outage, which would otherwise have a finished step run twice."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            return await asyncio.to_thread(use_database)
        except VaultError:
            if time.monotonic() > deadline:
                raise
        await asyncio.sleep(_POLL_SECONDS)
