"""Loggers, spans and metrics. None is given an input or a reply, masked or not."""

from __future__ import annotations

import logging
import os
import sys
from collections.abc import Mapping
from contextlib import ExitStack
from functools import cache, lru_cache
from hashlib import blake2b
from time import monotonic
from typing import Any, Self

from coquina.outcome import Usage

log = logging.getLogger("coquina")
waiting_log = logging.getLogger("coquina.waiting")


_PROCESS_KEY = os.urandom(32)
_SECONDS = [0.01 * 2**power for power in range(14)]
_TOKENS = [4**power for power in range(14)]


class Operation:
    """What `operation` gives when nobody is listening."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        pass

    def failed(self, kind: str) -> None:
        """Note the kind of an error. Its message is left out, since it may quote something."""

    def used(self, usage: Usage, finish: str = "") -> None:
        pass


UNTRACED = Operation()


def operation(name: str, subject: str, attributes: Mapping[str, str | None]) -> Operation:
    """Trace a `with` block. Whatever names a person must go through `fingerprint` first."""
    return _Traced(name, subject, attributes) if is_on() else UNTRACED


def is_on() -> bool:
    # A program that has set a provider up has imported the API, so we never need to.
    if trace := sys.modules.get("opentelemetry.trace"):
        idle = trace.ProxyTracerProvider | trace.NoOpTracerProvider
        if not isinstance(trace.get_tracer_provider(), idle):
            return True
    return "opentelemetry.sdk.metrics" in sys.modules


def fingerprint(value: str | None, client: str | None) -> str | None:
    """A keyed hash, which differs between clients."""
    if value is None:
        return None
    named = f"{client or ''}\0{value}".encode(errors="surrogatepass")
    return blake2b(named, key=_key(), digest_size=12).hexdigest()


@cache
def _key() -> bytes:
    from coquina.settings import Settings

    secret = Settings().coquina_trace_key
    return blake2b(secret.get_secret_value().encode()).digest() if secret else _PROCESS_KEY


@lru_cache(maxsize=1)
def _instruments() -> tuple[Any, Any, Any]:
    from opentelemetry import metrics, trace

    histogram = metrics.get_meter("coquina").create_histogram
    return (
        trace.get_tracer("coquina"),
        histogram(
            "gen_ai.client.operation.duration", "s", explicit_bucket_boundaries_advisory=_SECONDS
        ),
        histogram(
            "gen_ai.client.token.usage", "{token}", explicit_bucket_boundaries_advisory=_TOKENS
        ),
    )


class _Traced(Operation):
    def __init__(self, name: str, subject: str, attributes: Mapping[str, str | None]) -> None:
        self._title, self._is_call = f"{name} {subject}", name == "chat"
        self._attributes = {"gen_ai.operation.name": name}
        self._attributes |= {key: value for key, value in attributes.items() if value}
        # An id would make a time series of every run.
        self._series = {
            k: v for k, v in self._attributes.items() if not k.endswith((".id", ".hash"))
        }
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        from opentelemetry.trace import SpanKind

        tracer, self._durations, self._tokens = _instruments()
        self._started = monotonic()
        self._span = self._stack.enter_context(
            tracer.start_as_current_span(
                self._title,
                kind=SpanKind.CLIENT if self._is_call else SpanKind.INTERNAL,
                attributes=self._attributes,
                record_exception=False,
                set_status_on_exception=False,
            )
        )
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        if kind and "error.type" not in self._series:
            self.failed(kind.__name__)
        self._durations.record(monotonic() - self._started, self._series)
        self._stack.close()

    def failed(self, kind: str) -> None:
        from opentelemetry.trace import StatusCode

        self._series["error.type"] = str(kind)
        self._span.set_attribute("error.type", str(kind))
        self._span.set_status(StatusCode.ERROR)

    def used(self, usage: Usage, finish: str = "") -> None:
        for direction, count in (("input", usage.input_tokens), ("output", usage.output_tokens)):
            self._span.set_attribute(f"gen_ai.usage.{direction}_tokens", count)
            if self._is_call:
                self._tokens.record(count, self._series | {"gen_ai.token.type": direction})
        if finish:
            self._span.set_attribute("gen_ai.response.finish_reasons", [finish])
