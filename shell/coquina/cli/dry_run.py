"""`--dry-run`: the real job, up to the point of sending."""

import json
from collections import Counter
from typing import Any

from coquina.cli.labelling import Labelling
from coquina.cli.terminal import counted, say
from coquina.errors import Failure, FailureKind
from coquina.models import LocalModel, ModelError, Reply, Request
from coquina.models.specs import AnyModel
from coquina.tables import printable
from coquina.usage import estimate_tokens

_DRY = Failure(FailureKind.NOT_SENT, "This is a dry run.")
_STAYS_HERE = Failure(FailureKind.NOT_SENT, "The embedded model runs on this machine.")


class _Printer:
    """Stands in for a provider's model, and prints each request's body instead of posting it."""

    def __init__(self, model: Any) -> None:
        self.name: str = model.name
        self.context_window = model.context_window
        self.endpoint = model.endpoint
        self.requests = self.tokens = 0
        self.output_error: OSError | None = None
        self._model = model

    async def complete(self, request: Request) -> Reply:
        body = json.dumps(self._model.body(request), ensure_ascii=False)
        self.requests += 1
        self.tokens += estimate_tokens(body)
        try:
            print(printable(body))
        except OSError as error:
            self.output_error = error
        raise ModelError(_DRY.kind, _DRY.message)


def stand_in(model: AnyModel) -> AnyModel:
    return model if isinstance(model, LocalModel) else _Printer(model)


def dry_run(job: Labelling) -> None:
    printers = [model for model in job.stand_ins.values() if isinstance(model, _Printer)]
    for client, model in job.stand_ins.items():
        if isinstance(model, LocalModel):
            job.refused[client] = _STAYS_HERE
    if job.stand_ins and not printers:
        say(f"Dry run: nothing would be sent. {_STAYS_HERE.message}")
        return
    failures = Counter(outcome.failure for _, outcome in job.rows(lambda done: None))
    for printer in printers:
        if printer.output_error:
            raise printer.output_error
    for failure, count in failures.items():
        if failure and failure != _DRY:
            say(f"{counted(count, 'row')} would not be sent: {failure.message}")
    requests, tokens = sum(p.requests for p in printers), sum(p.tokens for p in printers)
    say(
        f"Dry run: {counted(requests, 'request')} for {counted(failures.total(), 'row')}, "
        f"about {tokens:,} input tokens. Nothing was sent."
    )
