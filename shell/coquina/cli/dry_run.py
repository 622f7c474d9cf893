"""`--dry-run`: the real job, up to the point of sending."""

import json
from collections import Counter
from collections.abc import Iterable
from typing import Any

from coquina.batch.classifier import Classifier
from coquina.cli.terminal import counted, say
from coquina.errors import FailureKind
from coquina.models import LocalModel, ModelError, Reply, Request
from coquina.tables import printable
from coquina.usage import estimate_tokens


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
        raise ModelError(FailureKind.NOT_SENT, "This is a dry run.")


def dry_run(classifier: Classifier, items: Iterable[Any], client: str | None) -> None:
    model = classifier.model_for(client)
    if isinstance(model, LocalModel):
        say("Dry run: nothing would be sent, because this model runs on this machine.")
        return
    printer = _Printer(model)
    outcomes = classifier.iterate_sync(items, client=client, model=printer)
    failures = Counter(outcome.failure for outcome in outcomes)
    if printer.output_error:
        raise printer.output_error
    for failure, count in failures.items():
        if failure and failure.kind is not FailureKind.NOT_SENT:
            say(f"{counted(count, 'row')} would not be sent: {failure.message}")
    say(
        f"Dry run: {counted(printer.requests, 'request')} for {counted(failures.total(), 'row')}, "
        f"about {printer.tokens:,} input tokens. Nothing was sent."
    )
