"""One process's hold on a kept run: it alone saves steps, until it ends or loses the run."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable
from typing import Any, Self, TypeVar

from coquina.cost import Budget
from coquina.errors import ConfigurationError
from coquina.teams.checkpoints import as_data, failure_data, stored
from coquina.teams.results import Halt, StepResult, TeamOutcome
from coquina.teams.run import Run
from coquina.teams.runs import CANCELLED, LEASE_SECONDS, Data, Runs, new_lease, status_of
from coquina_privacy import Masker

T = TypeVar("T")

_POLL_SECONDS = 0.5
_RESUMABLE = ("interrupted", "failed", "timed_out", "gave_up")


class Keeper:
    def __init__(self, runs: Runs, data: Data, masker: Masker) -> None:
        self.data, self._runs = data, runs
        self._token, self._indexer = data["lease"]["token"], masker.without_exceptions()
        self._started, self._seconds_before = time.monotonic(), data["seconds"]
        self._saving = asyncio.Lock()
        self._working: asyncio.Future[Any] | None = None
        self._is_lost = False
        self.budget: Budget | None = None

    @classmethod
    def create(cls, runs: Runs, run: Run, masker: Masker, **about: Any) -> Self:
        """`about` is what the team needs to take the run up again. It blocks."""
        data = {
            "id": run.id,
            **{name: run.passed[name] for name in ("client", "user", "request_id")},
            "item": as_data(run.item),
            "variables": as_data(run.variables),
            "session": run.session.state(),
            "steps": {},
            "decisions": {},
            "status": "running",
            "lease": new_lease(os.urandom(8).hex()),
            "value": None,
            "failure": None,
            "review_reason": "",
            "gate": "",
            "pending": None,
            "seconds": 0,
            "spent": 0,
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
            status, at = status_of(data), data["gate"].rpartition("#")[0]
            if decision is None and status not in _RESUMABLE:
                raise ConfigurationError(f"Run {run_id} cannot be resumed: it is {status}.")
            if decision and status != "waiting":
                advice = " Resume it instead." if status == "interrupted" else ""
                raise ConfigurationError(f"Run {run_id} is not waiting: it is {status}.{advice}")
            if gate not in (None, at):
                raise ConfigurationError(f"Run {run_id} waits at {at}, not at {gate}.")
            decided = {data["gate"]: list(decision)} if decision else {}
            return data | {
                "decisions": data["decisions"] | decided,
                "status": "running",
                "lease": new_lease(os.urandom(8).hex()),
                "gate": "",
                "pending": None,
                # A new attempt gets its time and its budget afresh.
                **({} if decision else {"seconds": 0, "spent": 0}),
            }

        indexed = masker.without_exceptions().session()
        indexed.mask(decision[1] if decision else "")
        claimed = runs.change(run_id, client, change, [value for _, value in indexed.values()])
        return cls(runs, claimed or {}, masker)

    async def hold(self, work: Awaitable[T]) -> T:
        """Do the work while the run is still ours. Raises `Halt` if it is cancelled or erased."""
        self._working = working = asyncio.ensure_future(work)
        try:
            while not (await asyncio.wait([working], timeout=_POLL_SECONDS))[0]:
                now = await asyncio.to_thread(self._runs.find, self.data["id"], self.data["client"])
                if not self._is_ours(now):
                    self._lose()
                elif now and now["lease"]["until"] - time.time() < LEASE_SECONDS * 2 / 3:
                    await self._save(lambda data: {})
            if self._is_lost:
                raise Halt("cancelled", CANCELLED)
            return working.result()
        finally:
            working.cancel()
            await asyncio.gather(working, return_exceptions=True)

    async def checkpoint(self, run: Run, key: str, step: StepResult) -> None:
        run.session.declare(step.output)
        saved, session = stored(step), run.session.state()
        # It is paid for, so it is saved even if the run is being stopped.
        await asyncio.shield(
            self._save(
                lambda data: {"steps": data["steps"] | {key: saved}, "session": session},
                lambda: self._mentions([saved["output"], saved["tool_calls"]], session),
            )
        )

    async def finish(self, outcome: TeamOutcome[Any], gate: str) -> bool:
        """Save how the run ended, and say whether it was still ours."""
        ending = {
            "status": outcome.status,
            "value": as_data(outcome.value) if outcome.ok else None,
            "failure": failure_data(outcome.failure),
            "review_reason": outcome.review_reason,
            "gate": gate,
            "pending": as_data(outcome.pending),
            "lease": None,
        }
        await self._save(lambda data: ending)
        return not self._is_lost

    async def release(self) -> None:
        await self._save(lambda data: {"status": "interrupted", "lease": None})

    def _is_ours(self, data: Data | None) -> bool:
        return bool(data and data["lease"] and data["lease"]["token"] == self._token)

    def _lose(self) -> None:
        self._is_lost = True
        if self._working:
            self._working.cancel()

    async def _save(
        self, changes: Callable[[Data], Data], mentions: Callable[[], list[str]] = list
    ) -> None:
        def change(data: Data) -> Data | None:
            if not self._is_ours(data):
                return None
            seconds = self._seconds_before + time.monotonic() - self._started
            used = {"seconds": seconds, "spent": self.budget.spent if self.budget else 0}
            return data | used | {"lease": new_lease(self._token)} | changes(data)

        def write() -> Data | None:
            try:
                return self._runs.change(self.data["id"], self.data["client"], change, mentions())
            except ConfigurationError:
                return None  # It was erased, and must not come back.

        async with self._saving:
            if not await asyncio.to_thread(write):
                self._lose()

    def _mentions(self, data: Any, session: Data) -> list[str]:
        """Not all that a run holds has been masked, so it is searched for `forget`'s sake."""
        if not self._runs.is_durable:
            return []
        indexed = self._indexer.session(resuming=session)
        indexed.mask_data(data)
        return [value for _, value in indexed.values()] + list(session["declared"])
