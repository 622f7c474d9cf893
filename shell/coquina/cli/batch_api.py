"""`--batch-api`: a job that may end before its answers are ready."""

from __future__ import annotations

from typing import TYPE_CHECKING

import typer

from coquina.cli.terminal import counted, say
from coquina.models.specs import AnyModel

if TYPE_CHECKING:
    from coquina.models.batch_api import BatchApiModel
    from coquina_privacy import Vault


class Batches:
    """The Batch API models of one job, one for each client."""

    def __init__(self, vault: Vault, *, wait: bool, fresh: bool, has_budget: bool) -> None:
        self._vault, self._wait, self._fresh, self._has_budget = vault, wait, fresh, has_budget
        self._models: list[BatchApiModel] = []

    def stand_in(self, model: AnyModel, client: str | None) -> BatchApiModel:
        from coquina.models.batch_api import BatchApiModel

        made = BatchApiModel(model, self._vault, client=client, wait=self._wait, fresh=self._fresh)
        self._models.append(made)
        return made

    def leave_if_pending(self) -> None:
        if pending := sum(model.pending for model in self._models):
            if self._has_budget:
                say(
                    "Warning: --budget counts each run afresh, so the run that collects these "
                    "also sends rows that it stopped. With --wait, it covers the whole job."
                )
            say(
                f"Waiting for {counted(pending, 'request')} at the provider, so no output was "
                "written. Run the same command again later, or add --wait."
            )
            raise typer.Exit(3)
