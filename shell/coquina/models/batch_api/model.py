"""The `Model` that answers through batches."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Self

from coquina.errors import ConfigurationError
from coquina.models.batch_api.courier import Courier
from coquina.models.batch_api.desk import Desk, Terms
from coquina.models.batch_api.packs import PackReader
from coquina.models.batch_api.records import Records
from coquina.models.batch_api.remote import Remote
from coquina.models.openai import OpenAIModel
from coquina.models.protocol import Model, ModelInfo, Reply, Request

if TYPE_CHECKING:
    from coquina_privacy import Vault


class BatchApiModel:
    """Sends one client's packs through OpenAI's Batch API, and keeps track of them in a vault.

    Unless it is to `wait`, items that are not finished fail as `not_sent`, and the same job
    collects them when it is run again. Requests go as one batch once none has come for
    `gather_seconds`. With `fresh`, the results of earlier, finished jobs are not used.
    A job is finished once none of its client's batches is open. One that also waits for other
    clients gives the `time.time()` of its start as `since`, or each run would begin it anew.
    """

    provider = OpenAIModel.provider
    price_factor = 0.5

    def __init__(
        self,
        model: object,
        vault: Vault,
        *,
        client: str | None = None,
        wait: bool = False,
        poll_seconds: float = 30,
        gather_seconds: float = 2,
        fresh: bool = False,
        since: float = math.inf,
    ) -> None:
        if not isinstance(model, OpenAIModel):
            raise ConfigurationError('The Batch API needs an OpenAI model, such as "openai:NAME".')
        if not hasattr(vault, "store"):
            raise ConfigurationError("The Batch API needs a Vault to keep track of its batches.")
        if not (poll_seconds > 0 and gather_seconds > 0):
            raise ConfigurationError("`poll_seconds` and `gather_seconds` must be positive.")
        self.name, self.endpoint, self.client = model.name, model.endpoint, client
        self._model, self._vault = model, vault
        self._terms = Terms(wait, poll_seconds, gather_seconds, fresh, since)
        self._packs = PackReader(self.endpoint, self.name)
        self._pending: dict[str, int] = {}
        self._desks: dict[asyncio.AbstractEventLoop, Desk] = {}

    def __repr__(self) -> str:
        return f"{self._model!r}, by the Batch API"

    @property
    def context_window(self) -> int | None:
        return self._model.context_window

    @property
    def info(self) -> ModelInfo:
        """What the shell asks about this model."""
        return ModelInfo(
            endpoint=self.endpoint,
            window=lambda: self.context_window,
            provider=self.provider,
            prefix="openai",
            price_factor=self.price_factor,
            is_deferred=True,
            client=self.client,
        )

    @property
    def pending(self) -> int:
        """How many requests are in the unfinished batches that this model's runs need."""
        return sum(self._pending.values())

    def check(self) -> None:
        self._model.check()

    def with_credentials(self, *, api_key: str | None = None, base_url: str | None = None) -> Self:
        """Return a copy with a client's own key or endpoint. Its requests count in `pending`."""
        own = self._model.with_credentials(api_key=api_key, base_url=base_url)
        copy = type(self)(own, self._vault, client=self.client, **vars(self._terms))
        copy._pending = self._pending
        return copy

    def guarded(self, guard: Callable[[Model], Model]) -> Self:
        """Batches need no pacing. A run starts with this call, and should look at them anew."""
        self._desks = {loop: desk for loop, desk in self._desks.items() if desk.callers}
        return self

    async def complete(self, request: Request) -> Reply:
        pack, loop = self._packs.read(request), asyncio.get_running_loop()
        if (desk := self._desks.get(loop)) is None:
            records = Records(self._vault, self.client, self.endpoint)
            courier = Courier(Remote(self._model), records)
            desk = self._desks[loop] = Desk(
                self._model.body, courier, records, self._terms, self._pending
            )
        return await desk.complete(pack)
