"""`--batch-api`: a job that may end before its answers are ready."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import typer

from coquina.cli.terminal import counted, say
from coquina.cost import Budget
from coquina.errors import ConfigurationError
from coquina.models.specs import AnyModel
from coquina_privacy.vault.record import Record

if TYPE_CHECKING:
    from coquina.batch.deferred import BatchApiModel
    from coquina_privacy import Vault

_JOBS = "batch jobs"


def refuse_if_waiting(vault: Vault, job: bytes, *, give_up: bool) -> None:
    """Stop an ordinary run from paying for rows that this job has already put in a batch."""
    jobs = vault.store(_JOBS)
    if give_up:
        jobs.delete([job], client=None)
    elif jobs.get([job], client=None)[0]:
        raise ConfigurationError(
            "This job began in the Batch API, and its answers have not been collected. Add "
            "--batch-api to go on with it, or --no-batch-api to pay for them again now."
        )


class Batches:
    """The Batch API models of one job, one for each client.

    The job lasts until its output is written, so its start and its spending outlive a command.
    """

    def __init__(self, vault: Vault, job: bytes, *, wait: bool, fresh: bool) -> None:
        from coquina.batch.deferred.records import RETENTION

        self._vault, self._key, self._wait, self._fresh = vault, job, wait, fresh
        self._models: list[BatchApiModel] = []
        self._jobs = vault.store(_JOBS)
        (saved,) = self._jobs.get([self._key], client=None, max_age=RETENTION)
        self._began: float = saved["began"] if saved else time.time()
        self._spent: float = saved["spent"] if saved else 0.0

    def stand_in(self, model: AnyModel, client: str | None) -> BatchApiModel:
        from coquina.batch.deferred import BatchApiModel

        made = BatchApiModel(
            model, self._vault, client=client, wait=self._wait, fresh=self._fresh, since=self._began
        )
        self._models.append(made)
        return made

    @contextmanager
    def resumed(self, budget: Budget | None) -> Iterator[None]:
        """Go on from where the last command left the job. Leaving without an error ends it."""
        if budget:
            budget.spent = self._spent
        self._save(self._spent)
        try:
            yield
        except BaseException:
            self._save(budget.spent if budget else self._spent)
            raise
        self._jobs.delete([self._key], client=None)

    def _save(self, spent: float) -> None:
        self._jobs.put([Record(self._key, {"began": self._began, "spent": spent})], client=None)

    def leave_if_pending(self) -> None:
        if pending := sum(model.pending for model in self._models):
            say(
                f"Waiting for {counted(pending, 'request')} at the provider, so no output was "
                "written. Run the same command again later, or add --wait."
            )
            raise typer.Exit(3)
