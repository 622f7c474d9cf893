"""What takes the place of a client's model: the Batch API, or a dry run's preview."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from coquina.cost import Budget
from coquina.cost.budget import expected_usage
from coquina.cost.prices import dollars, prices_of
from coquina.errors import ConfigurationError, Failure, FailureKind, counted
from coquina.labelling.report import Saving
from coquina.models import Model, ModelError, Reply, Request
from coquina.models.protocol import ModelInfo, Previewable, identities_of, info_of, members_of
from coquina.models.specs import AnyModel
from coquina.outcome import NO_USAGE, Usage
from coquina_privacy.vault.record import Record

if TYPE_CHECKING:
    from coquina.batch.deferred import BatchApiModel
    from coquina_privacy import Vault

OnRequest = Callable[[dict[str, Any]], object]

DRY = Failure(FailureKind.NOT_SENT, "This is a dry run.")
STAYS_HERE = Failure(FailureKind.NOT_SENT, "The embedded model runs on this machine.")
_STORE = "batch jobs"


class BatchPending(Exception):
    """The Batch API has not answered `requests` yet, so no output was written.

    Make the same call again later. Nothing is paid for twice.
    """

    def __init__(self, requests: int) -> None:
        super().__init__(requests)
        self.requests = requests

    def __str__(self) -> str:
        return (
            f"Waiting for {counted(self.requests, 'request')} at the provider, so no output was "
            "written. Run the same command again later, or add `wait=True`."
        )


def refuse_if_waiting(vault: Vault, names: Sequence[bytes], *, give_up: bool) -> None:
    """Stop an ordinary labelling from paying for rows that it has already put in a batch."""
    store = vault.store(_STORE)
    if give_up:
        store.delete(names, client=None)
    elif any(store.get(names, client=None)):
        raise ConfigurationError(
            "This job began in the Batch API, and its answers have not been collected. Add "
            "`batch_api=True` to go on with it, or `batch_api=False` to pay for them again now."
        )


class BatchApiModels:
    """Those of one labelling, one for each client. It is found by any name, and saved by the first.

    The labelling lasts until its output is written, so its start and spending outlive a process.
    """

    def __init__(self, vault: Vault, names: Sequence[bytes], *, wait: bool, fresh: bool) -> None:
        from coquina.batch.deferred.records import RETENTION

        self._vault, self._names, self._wait, self._fresh = vault, names, wait, fresh
        self._models: list[BatchApiModel] = []
        self._store = vault.store(_STORE)
        saved = next(filter(None, self._store.get(names, client=None, max_age=RETENTION)), None)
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
        """Go on from where the labelling was left. Leaving without an error ends it."""
        if budget:
            # The caller's own budget may have counted it already.
            budget.spent = max(budget.spent, self._spent)
        self._save(self._spent)
        try:
            yield
        except BaseException:
            self._save(budget.spent if budget else self._spent)
            raise
        self._store.delete(self._names, client=None)

    def refuse_if_pending(self) -> None:
        if pending := sum(model.pending for model in self._models):
            raise BatchPending(pending)

    def _save(self, spent: float) -> None:
        record = Record(self._names[0], {"began": self._began, "spent": spent})
        self._store.put([record], client=None)


class Preview:
    """Hands each request's body to `on_request`, in place of posting it."""

    def __init__(self, model: Model, price_factor: float, on_request: OnRequest | None) -> None:
        self.name, real = model.name, info_of(model)
        self.info = ModelInfo(
            window=real.window,
            pack_size=real.pack_size,
            unsupported=real.unsupported,
            provider=None,
            is_dry_run=True,
            identities=identities_of(model),
        )
        self.requests, self.usage, self.cost = 0, NO_USAGE, 0.0
        self.error: Exception | None = None
        # A chain asks its first member, unless that fails.
        self._model = members_of(model)[0]
        self.price = prices_of(self._model)[self._model.name]
        self._price_factor, self._on_request = price_factor, on_request

    async def complete(self, request: Request) -> Reply:
        self.requests += 1
        self.usage += (usage := expected_usage(request))
        self.cost += self.price.of(usage) * self._price_factor if self.price else 0
        if isinstance(self._model, Previewable):
            body = self._model.body(request)
        else:
            body = {"model": self._model.name, "texts": list(request.texts())}
        try:
            if self._on_request:
                self._on_request(body)
        except Exception as error:
            # Raised here, it would pass for the model's failure.
            self.error = error
        raise ModelError(DRY.kind, DRY.message)


@dataclass(frozen=True)
class DryRunReport:
    """What a labelling would send. Rows that the journal can answer need no request."""

    rows: int
    """The number of data rows."""
    requests: int
    """The calls that would be made, if none had to be repeated."""
    usage: Usage
    """An estimate of the tokens. A model that reasons writes more."""
    cost: float | None
    """An estimate in US dollars, or None if a model has no known price."""
    unsent: Counter[Failure]
    """The rows that would fail before any call, by reason."""
    notices: list[str] = field(repr=False)
    """What was assumed or chosen, and then these figures in words."""
    saving: Saving = field(default_factory=Saving)
    """What would be left out of mail threads and HTML. `usage` does not count it."""


def estimate(
    previews: Sequence[Preview], failures: Counter[Failure | None], budget: Budget | None
) -> DryRunReport:
    """`failures` counts every row. The notices are only the figures in words."""
    for preview in previews:
        if preview.error:
            raise preview.error
    unsent = Counter({why: count for why, count in failures.items() if why and why != DRY})
    lines = [f"{counted(n, 'row')} would not be sent: {why.message}" for why, n in unsent.items()]
    requests, usage = sum(p.requests for p in previews), sum((p.usage for p in previews), NO_USAGE)
    lines.append(
        f"Dry run: {counted(requests, 'request')} for {counted(failures.total(), 'row')}, "
        f"about {usage.input_tokens:,} input tokens. Nothing was sent."
    )
    cost = None
    if unpriced := sorted({p.name for p in previews if p.requests and not p.price}):
        lines.append(f"Estimated cost: unknown (no price for {', '.join(unpriced)}).")
    else:
        cost = sum(preview.cost for preview in previews)
        lines.append(
            f"Estimated cost: {dollars(cost)}, with about {usage.output_tokens:,} output tokens. "
            "A model that reasons writes more."
        )
        if budget and cost > budget.limit:
            limit = dollars(budget.limit)
            lines.append(f"That is more than the budget of {limit}: the job would stop early.")
    return DryRunReport(failures.total(), requests, usage, cost, unsent, lines)
