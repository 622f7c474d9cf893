"""Where runs are kept, so that they can wait, outlive a process, and be asked about."""

from __future__ import annotations

import os
import socket
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from coquina.errors import ConfigurationError, Failure, FailureKind
from coquina.loop.prompting import checked_client
from coquina.shelf import Shelf
from coquina.teams.checkpoints import failure_data, failure_from, revived
from coquina.teams.results import Status, TeamOutcome, totals, visit_name
from coquina.teams.values import unpacked
from coquina_privacy.vault.record import Record
from coquina_prompts.clients import stored_name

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
        self._records = vault.store("runs", wait=LEASE_SECONDS / 6) if vault else Shelf()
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
        if isinstance(self._records, Shelf):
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
