"""`--dry-run`: the real job, up to the point of sending."""

import json
import sys
from collections import Counter
from contextlib import nullcontext
from typing import Any

from coquina.cli.batch_api import Batches
from coquina.cli.labelling import Labelling
from coquina.cli.terminal import counted, say
from coquina.cost import Budget
from coquina.cost.budget import expected_usage
from coquina.cost.prices import dollars, prices_of
from coquina.errors import Failure, FailureKind
from coquina.models import LocalModel, ModelError, Reply, Request
from coquina.models.protocol import ModelInfo, identities_of, info_of, members_of
from coquina.models.specs import AnyModel
from coquina.outcome import NO_USAGE
from coquina.tables import printable

_DRY = Failure(FailureKind.NOT_SENT, "This is a dry run.")
_STAYS_HERE = Failure(FailureKind.NOT_SENT, "The embedded model runs on this machine.")


class _Printer:
    """Stands in for a provider's model, and prints each request's body instead of posting it."""

    def __init__(self, model: Any, price_factor: float) -> None:
        self.name: str = model.name
        real = info_of(model)
        self.info = ModelInfo(
            window=real.window,
            pack_size=real.pack_size,
            unsupported=real.unsupported,
            provider=None,
            is_dry_run=True,
            identities=identities_of(model),
        )
        self.requests, self.usage, self.cost = 0, NO_USAGE, 0.0
        self.output_error: OSError | None = None
        # A chain asks its first member, unless that fails.
        self._model = members_of(model)[0]
        self.price = prices_of(self._model)[self._model.name]
        self._price_factor = price_factor

    async def complete(self, request: Request) -> Reply:
        body = json.dumps(self._model.body(request), ensure_ascii=False)
        self.requests += 1
        self.usage += (usage := expected_usage(request))
        self.cost += self.price.of(usage) * self._price_factor if self.price else 0
        try:
            print(printable(body))
        except OSError as error:
            self.output_error = error
        raise ModelError(_DRY.kind, _DRY.message)


def stand_in(batches: Batches | None, model: AnyModel, client: str | None) -> AnyModel:
    price_factor = batches.stand_in(model, client).price_factor if batches else 1.0
    return model if isinstance(model, LocalModel) else _Printer(model, price_factor)


def show_requests(job: Labelling, budget: Budget | None) -> None:
    printers = [model for model in job.stand_ins.values() if isinstance(model, _Printer)]
    for client, model in job.stand_ins.items():
        if isinstance(model, LocalModel):
            job.refused[client] = _STAYS_HERE
    if job.stand_ins and not printers:
        say(f"Dry run: nothing would be sent. {_STAYS_HERE.message}")
        return
    # On a terminal, the requests themselves show that it is at work.
    bar = nullcontext(lambda done: None) if sys.stdout.isatty() else job.progress("Masking")
    with bar as report:
        failures = Counter(outcome.failure for _, outcome in job.rows(report))
    for printer in printers:
        if printer.output_error:
            raise printer.output_error
    for failure, count in failures.items():
        if failure and failure != _DRY:
            say(f"{counted(count, 'row')} would not be sent: {failure.message}")
    requests, usage = sum(p.requests for p in printers), sum((p.usage for p in printers), NO_USAGE)
    say(
        f"Dry run: {counted(requests, 'request')} for {counted(failures.total(), 'row')}, "
        f"about {usage.input_tokens:,} input tokens. Nothing was sent."
    )
    if unpriced := sorted({p.name for p in printers if p.requests and not p.price}):
        say(f"Estimated cost: unknown (no price for {', '.join(unpriced)}).")
        return
    cost = sum(printer.cost for printer in printers)
    say(
        f"Estimated cost: {dollars(cost)}, with about {usage.output_tokens:,} output tokens. "
        "A model that reasons writes more."
    )
    if budget and cost > budget.limit:
        say(f"That is more than the budget of {dollars(budget.limit)}: the job would stop early.")
