"""Where runs are kept, so that they can wait, outlive a process, and be asked about."""

from __future__ import annotations

import asyncio
import os
import socket
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Self, TypeVar

from coquina.concurrency import cancel_and_wait, to_its_end
from coquina.errors import ConfigurationError, Failure, FailureKind
from coquina.loop.prompts import checked_client
from coquina.memory_store import MemoryStore
from coquina.teams.plan import Run
from coquina.teams.results import Halt, Status, StepResult, TeamOutcome, totals, visit_name
from coquina.teams.values import failure_data, failure_from, packed, revived, stored, unpacked
from coquina_privacy import Masker, Session, VaultError
from coquina_privacy.vault.record import Record
from coquina_prompts.prompt import stored_name

if TYPE_CHECKING:
    from coquina_privacy import Vault


Data = dict[str, Any]

LEASE_SECONDS = 30
RESUMABLE = ("interrupted", "failed", "timed_out", "gave_up")
_LIVE = ("running", "waiting")
_FINISHED_IN_MEMORY = 1000
_UNFINISHED: dict[Status, Failure] = {
    "running": Failure(FailureKind.WAITING, "The run is under way."),
    "interrupted": Failure(FailureKind.NOT_SENT, "The run was interrupted. It can be resumed."),
}
CANCELLED = Failure(FailureKind.NOT_SENT, "The run was cancelled.")


class Runs:
    """Runs by client and id, sealed in a vault. A team with none keeps its own in memory."""

    def __init__(self, vault: Vault | None = None) -> None:
        self.is_durable = vault is not None
        # No longer than a lease lasts safely, or a rival could take up a run that is still going.
        self._records = vault.store("runs", wait=LEASE_SECONDS / 6) if vault else MemoryStore()
        self._finished: deque[tuple[str, str | None]] = deque()

    def status(self, run_id: str, *, client: str | None = None) -> TeamOutcome[Any]:
        """Return the run as it stands. An output whose class is not loaded comes as plain data."""
        return _outcome_of(self.load(run_id, client))

    def cancel(self, run_id: str, *, client: str | None = None) -> bool:
        """Stop a run for good, in whichever process. Say whether it could still have gone on."""
        was_open = False

        def change(data: Data) -> Data | None:
            nonlocal was_open
            was_open = data["status"] in (*_LIVE, *RESUMABLE)
            ended = {"status": "cancelled", "failure": failure_data(CANCELLED), "lease": None}
            return data | ended | {"gate": "", "pending": None} if was_open else None

        self.change(run_id, client, change)
        return was_open

    def waiting(self, *, client: str | None = None) -> list[TeamOutcome[Any]]:
        """List one client's runs that wait at a gate, oldest first."""
        found = self._records.values(client=checked_client(client))
        return [_outcome_of(data) for data in found if data["status"] == "waiting"]

    def clients(self) -> list[str | None]:
        return list(map(stored_name, self._records.clients()))

    def expire(self, older_than: timedelta, *, client: str | None = None) -> int:
        """Delete the runs that have not changed for this long, waiting ones too, and count them."""
        if isinstance(self._records, MemoryStore):
            raise ConfigurationError("Only runs in a vault expire.")
        return self._records.expire(older_than, client=client)

    def find(self, run_id: str, client: str | None) -> Data | None:
        found: Data | None = self._records.get([run_id.encode()], client=checked_client(client))[0]
        return found and _as_stored(found)

    def load(self, run_id: str, client: str | None) -> Data:
        if (data := self.find(run_id, client)) is None:
            raise _unknown(run_id, client)
        return data

    def add(self, data: Data, client: str | None, mentions: Iterable[str]) -> None:
        key = data["id"].encode()
        self._records.update(key, lambda _: Record(key, data, mentions), client=client)

    def change(
        self,
        run_id: str,
        client: str | None,
        change: Callable[[Data], Data | None],
        mentions: Iterable[str] = (),
    ) -> Data | None:
        """Replace a run by what `change` makes of it, with nobody writing in between."""
        key, client, changed = run_id.encode(), checked_client(client), None

        def update(data: Data | None) -> Record | None:
            nonlocal changed
            if data is None:
                raise _unknown(run_id, client)
            changed = change(_as_stored(data))
            return None if changed is None else Record(key, changed, mentions)

        self._records.update(key, update, client=client)
        if not self.is_durable and changed and changed["status"] not in _LIVE:
            self._finished.append((run_id, client))
            if len(self._finished) > _FINISHED_IN_MEMORY:
                oldest, owner = self._finished.popleft()
                # It may have been resumed since it first ended.
                if (data := self.find(oldest, owner)) and data["status"] not in _LIVE:
                    self._records.delete([oldest.encode()], client=owner)
        return changed


def _as_stored(data: Data) -> Data:
    return data | {"client": stored_name(data["client"])}


def new_lease(token: str) -> Data:
    until = time.time() + LEASE_SECONDS
    return {"token": token, "host": socket.gethostname(), "pid": os.getpid(), "until": until}


def status_of(data: Mapping[str, Any]) -> Status:
    """A run whose process has died, or has long been silent, counts as interrupted."""
    status: Status = data["status"]
    lease = data["lease"]
    if status == "running" and (lease["until"] < time.time() or _has_died(lease)):
        return "interrupted"
    return status


def _outcome_of(data: Mapping[str, Any]) -> TeamOutcome[Any]:
    status, steps = status_of(data), tuple(map(revived, data["steps"].values()))
    failure = _UNFINISHED.get(status) or failure_from(data["failure"])
    return TeamOutcome(
        unpacked(data["value"]),
        unpacked(data["item"]),
        failure,
        needs_review=bool(failure or data["review_reason"]),
        review_reason=data["review_reason"],
        request_id=data["request_id"],
        run_id=data["id"],
        status=status,
        gate=visit_name(data["gate"]),
        pending=unpacked(data["pending"]),
        **totals(steps),
    )


def _has_died(lease: Mapping[str, Any]) -> bool:
    if os.name != "posix" or lease["host"] != socket.gethostname():
        return False
    try:
        os.kill(lease["pid"], 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


def _unknown(run_id: str, client: str | None) -> ConfigurationError:
    whose = f" for client {client}" if client else ""
    return ConfigurationError(f"There is no run {run_id}{whose}. It may have been erased.")


T = TypeVar("T")

_POLL_SECONDS = 0.5
# How long the database may be away. It is well inside the lease, so that no rival can begin.
_PATIENCE_SECONDS = LEASE_SECONDS / 3


class Keeper:
    def __init__(self, runs: Runs, data: Data, masker: Masker) -> None:
        self.data, self._runs = data, runs
        self._token = data["lease"]["token"]
        self._indexer = masker.session(resuming=data["session"])
        self._indexed: set[str] = set()
        self._started, self._seconds_before = time.monotonic(), data["seconds"]
        self._saving = asyncio.Lock()
        self._working: asyncio.Future[Any] | None = None
        self._is_lost = False

    @classmethod
    def create(cls, runs: Runs, run: Run, masker: Masker, **about: Any) -> Self:
        """`about` is what the team needs to take the run up again. It blocks."""
        data = {
            "id": run.id,
            **{name: run.passed[name] for name in ("client", "user", "request_id")},
            "item": packed(run.item),
            "variables": packed(dict(run.variables)),
            "session": run.session.state(),
            "steps": {},
            "shown": {},
            "choices": {},
            "status": "running",
            "lease": new_lease(os.urandom(8).hex()),
            "value": None,
            "failure": None,
            "review_reason": "",
            "gate": "",
            "pending": None,
            "seconds": 0,
            "spent": {},
            **about,
        }
        keeper = cls(runs, data, masker)
        mentions = keeper._mentions([data["item"], data["variables"]], data["session"])
        runs.add(data, data["client"], [*filter(None, [data["user"]]), *mentions])
        return keeper

    @classmethod
    def claim(
        cls,
        runs: Runs,
        run_id: str,
        client: str | None,
        masker: Masker,
        decision: tuple[bool, str] | None,
        gate: str | None,
    ) -> Self:
        """Take a run up, with a person's decision if it waits. Of rivals, exactly one succeeds."""

        def change(data: Data) -> Data:
            status, at = status_of(data), visit_name(data["gate"])
            if decision is None and status not in RESUMABLE:
                raise ConfigurationError(f"Run {run_id} cannot be resumed: it is {status}.")
            if decision and status != "waiting":
                raise _not_waiting(data)
            if decision and gate is None and data["shown"]:
                # It may be a late or repeated answer to the earlier gate.
                raise ConfigurationError(
                    f"Run {run_id} has had a decision already, and now waits at {at}. Nothing was "
                    f'changed. Look at what is pending, then name the gate: `gate="{at}"`.'
                )
            if gate not in (None, at):
                raise ConfigurationError(f"Run {run_id} waits at {at}, not at {gate}.")
            if decision:
                path, _, visit = (key := data["gate"]).rpartition("#")
                step = StepResult(path, int(visit), decision[0], note=decision[1], is_gate=True)
                data = data | {
                    "steps": data["steps"] | {key: stored(step)},
                    "shown": data["shown"] | {key: data["pending"]},
                }
            return data | {
                "status": "running",
                "lease": new_lease(os.urandom(8).hex()),
                "gate": "",
                "pending": None,
                # A new attempt gets its time and its budget afresh.
                **({} if decision else {"seconds": 0, "spent": {}}),
            }

        mentions = _values_in(decision[1] if decision else "", masker.session())
        claimed = runs.change(run_id, client, change, mentions)
        return cls(runs, claimed or {}, masker)

    async def hold(self, run: Run, work: Awaitable[T]) -> T:
        """Do the work while the run is still ours. Raises `Halt` if it is cancelled or erased."""
        self._working = working = asyncio.ensure_future(work)
        try:
            while not (await asyncio.wait([working], timeout=_POLL_SECONDS))[0]:
                now = await _patiently(lambda: self._runs.find(run.id, self.data["client"]))
                if not self._is_ours(now):
                    self._lose()
                elif now and now["lease"]["until"] - time.time() < LEASE_SECONDS * 2 / 3:
                    await self._save(run, {})
            if self._is_lost:
                raise Halt("cancelled", CANCELLED)
            return working.result()
        finally:
            await cancel_and_wait(working)

    async def checkpoint(self, run: Run) -> None:
        await self._save(run, {})

    async def finish(self, run: Run, outcome: TeamOutcome[Any], gate: str) -> bool:
        """Save how the run ended, and say whether it was still ours."""
        ending = {
            "status": outcome.status,
            "value": packed(outcome.value) if outcome.ok else None,
            "failure": failure_data(outcome.failure),
            "review_reason": outcome.review_reason,
            "gate": gate,
            "pending": packed(outcome.pending),
            "lease": None,
        }
        await self._save(run, ending)
        return not self._is_lost

    async def release(self, run: Run) -> None:
        with suppress(VaultError):
            await self._save(run, {"status": "interrupted", "lease": None})

    def _is_ours(self, data: Data | None) -> bool:
        return bool(data and data["lease"] and data["lease"]["token"] == self._token)

    def _lose(self) -> None:
        self._is_lost = True
        if self._working:
            self._working.cancel()

    async def _save(self, run: Run, changes: Data) -> None:
        # It is paid for, so it is saved even if the run is being stopped.
        await to_its_end(self._save_in_turn(run, changes))

    async def _save_in_turn(self, run: Run, changes: Data) -> None:
        async with self._saving:
            steps = dict(run.unsaved)
            progress = {
                "session": run.session.state(),
                "choices": dict(run.choices),
                "tool_rounds": dict(run.tool_rounds),
                "spent": run.spent(),
                "seconds": self._seconds_before + time.monotonic() - self._started,
            }
            if not await _patiently(lambda: self._write(steps, progress | changes)):
                self._lose()
            for key in steps:
                del run.unsaved[key]

    def _write(self, steps: Data, changes: Data) -> Data | None:
        def change(data: Data) -> Data | None:
            if not self._is_ours(data):
                return None
            # A step that was tried again goes last, as the order tells what was built on what.
            earlier = {key: step for key, step in data["steps"].items() if key not in steps}
            return data | {"steps": earlier | steps, "lease": new_lease(self._token)} | changes

        new: list[Any] = [[step["output"], step["tool_calls"]] for step in steps.values()]
        new += [changes.get("pending"), changes.get("value")]
        # An agent whose masking is off has real values there. The last round is the new one.
        new += [_last_round(messages) for messages in changes["tool_rounds"].values()]
        mentions = self._mentions(new, changes["session"])
        try:
            saved = self._runs.change(self.data["id"], self.data["client"], change, mentions)
        except ConfigurationError:
            return None  # It was erased, and must not come back.
        self._indexed |= mentions
        return saved

    def _mentions(self, data: Any, session: Data) -> set[str]:
        """Not all that a run holds has been masked, so it is searched for `forget`'s sake."""
        if not self._runs.is_durable:
            return set()
        found = _values_in(data, self._indexer)
        masked = (value for value, *_ in session["placeholders"])
        return found.union(masked, session["declared"]) - self._indexed


def _last_round(messages: list[Data]) -> list[Data]:
    return messages[max(place for place, each in enumerate(messages) if each["calls"]) :]


def _values_in(data: Any, session: Session) -> set[str]:
    try:
        session.mask_data(data)
    except Exception:
        # A user's detector that raises fails the step that masks, and the run is still saved.
        (session := Masker().session(joining=session)).mask_data(data)
    return {value for _, value in session.values()}


def _not_waiting(data: Data) -> ConfigurationError:
    status = status_of(data)
    advice = " Resume it instead." if status == "interrupted" else ""
    return ConfigurationError(f"Run {data['id']} is not waiting: it is {status}.{advice}")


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
