"""A ceiling on spending, kept by reserving each call's cost before it is sent."""

import asyncio
import math
import os
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any
from weakref import WeakSet

from coquina.cost.estimates import expected_usage
from coquina.cost.prices import Price, answerer_of, dollars, prices_of
from coquina.errors import ConfigurationError, FailureKind
from coquina.models import Model, ModelError, Reply, Request
from coquina.models.protocol import is_deferred
from coquina.usage import Usage

_MARGIN = 1.2
_POLL = 0.02


class Budget:
    """A most to spend, in US dollars, for all the runs that are given this object.

    Processes that are forked after it is made share it too.
    """

    def __init__(self, limit: float) -> None:
        if isinstance(limit, bool) or not isinstance(limit, int | float) or not limit >= 0:
            raise ConfigurationError("A budget is a number of US dollars, at least 0.")
        self.limit = float(limit)
        self._spent: Any = SimpleNamespace(value=0.0)
        self._reserved_by_all: Any = SimpleNamespace(value=0.0)
        self._processes_lock: AbstractContextManager[object] = nullcontext()
        # A lock and polling, not asyncio primitives, because several loops may share a budget.
        self._lock = threading.Lock()
        self._reserved: list[float] = []
        self._errors: dict[str, _Underestimate] = {}
        _budgets.add(self)

    @property
    def spent(self) -> float:
        """US dollars so far."""
        return float(self._spent.value)

    @spent.setter
    def spent(self, amount: float) -> None:
        self._spent.value = amount

    def __repr__(self) -> str:
        return f"<Budget: {dollars(self.spent)} of {dollars(self.limit)} spent>"

    @staticmethod
    def check(model: Model) -> None:
        """Raise unless every model that may answer for this one has a known price."""
        for name, price in prices_of(model).items():
            if price is None:
                raise ConfigurationError(
                    f"No price is known for {name}, so a budget cannot be kept. Leave the budget "
                    "out, or upgrade genai-prices if the model is new."
                )

    def wrapper(self, model: Model) -> Callable[[Model], Model]:
        """Return what puts a run's calls to `model` under this budget."""
        self.check(model)
        error = self._errors.setdefault(model.name, _Underestimate())
        return partial(_Prepaid if is_deferred(model) else _Budgeted, self, prices_of(model), error)

    def _reserve(self, amount: float, *, alone: bool) -> bool:
        """Say whether the call may go now. Raise if it never will."""
        with self._lock, self._processes_lock:
            # Another process's calls count as spent, since it may die and never settle them.
            taken = self.spent + self._reserved_by_all.value
            self._refuse_above(taken - sum(self._reserved) + amount)
            if self._reserved and (alone or taken + amount > self.limit):
                return False
            self._reserved.append(amount)
            self._reserved_by_all.value += amount
            return True

    def _settle(self, reserved: float, cost: float) -> None:
        with self._lock, self._processes_lock:
            self._reserved.remove(reserved)
            self._reserved_by_all.value -= reserved
            self.spent += cost

    def _spend(self, amount: float) -> None:
        with self._lock, self._processes_lock:
            self._refuse_above(self.spent + self._reserved_by_all.value + amount)
            self.spent += amount

    def _share(self) -> None:
        """Move the sums to memory that forked processes share, or each would spend it all."""
        with self._lock:
            if isinstance(self._processes_lock, nullcontext):
                import multiprocessing

                forking = multiprocessing.get_context("fork")
                self._processes_lock = forking.Lock()
                self._spent, self._reserved_by_all = (
                    _shared(self.spent),
                    _shared(sum(self._reserved)),
                )

    def _refuse_above(self, total: float) -> None:
        if total > self.limit:
            raise ModelError(
                FailureKind.BUDGET,
                f"The budget of {dollars(self.limit)} does not cover another call, so sending "
                "stopped.",
                lasting=True,
            )


def _shared(number: float) -> Any:
    import ctypes
    import mmap

    # Not multiprocessing's own values, whose memory is given out again while a child still uses it.
    shared = ctypes.c_double.from_buffer(mmap.mmap(-1, ctypes.sizeof(ctypes.c_double)))
    shared.value = number
    return shared


_budgets: WeakSet[Budget] = WeakSet()


def _share_all() -> None:
    for budget in list(_budgets):
        budget._share()


def _forget_parents_calls() -> None:
    for budget in _budgets:
        budget._lock, budget._reserved = threading.Lock(), []


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_share_all, after_in_child=_forget_parents_calls)


@dataclass
class _Underestimate:
    """The most by which a model's real token counts have exceeded our guesses."""

    sent: float = 1.0
    written: float = 1.0
    is_measured: bool = False

    def learn(self, guess: Usage, real: Usage) -> None:
        self.sent = max(self.sent, real.input_tokens / max(guess.input_tokens, 1))
        self.written = max(self.written, real.output_tokens / max(guess.output_tokens, 1))
        self.is_measured = True

    def worst_case(self, guess: Usage, output_limit: int | None) -> Usage:
        return Usage(
            math.ceil(guess.input_tokens * self.sent * _MARGIN),
            output_limit or math.ceil(guess.output_tokens * self.written * _MARGIN),
        )


class _Budgeted:
    def __init__(
        self,
        budget: Budget,
        prices: dict[str, Price | None],
        error: _Underestimate,
        model: Model,
    ) -> None:
        self.name = model.name
        self._budget, self._prices, self._error, self._model = budget, prices, error, model
        self._refusal: str | None = None

    async def complete(self, request: Request) -> Reply:
        guess = expected_usage(request)
        # An abandoned call may still be billed, so it keeps what it reserved.
        cost = reserved = await self._reserve(guess, request.max_output_tokens)
        try:
            reply = await self._model.complete(request)
            self._error.learn(guess, reply.usage)
            price = self._prices.get(answerer_of(reply.model, self._prices))
            # A server that reports no tokens is not taken to be free.
            if price and reply.usage.total_tokens:
                cost = price.of(reply.usage)
            return reply
        except ModelError as error:
            was_begun = request.stream and request.stream.has_shown_text
            if error.kind is not FailureKind.TIMEOUT and not was_begun:
                cost = 0
            raise
        finally:
            self._budget._settle(reserved, cost)

    async def _reserve(self, guess: Usage, output_limit: int | None) -> float:
        priced, amount = None, 0.0
        while self._refusal is None:
            if (worst := self._error.worst_case(guess, output_limit)) != priced:
                priced, amount = worst, self._dearest(worst)
            # Reasoning can make a reply many times dearer than guessed, so the first goes alone.
            try:
                if self._budget._reserve(amount, alone=not self._error.is_measured):
                    return amount
            except ModelError as error:
                self._refusal = error.failure.message
            else:
                await asyncio.sleep(_POLL)
        raise ModelError(FailureKind.BUDGET, self._refusal, lasting=True)

    def _dearest(self, usage: Usage) -> float:
        return max(price.of(usage) for price in self._prices.values() if price)


class _Prepaid(_Budgeted):
    """A batch is charged by estimate as it is submitted, since another run may get the reply."""

    async def complete(self, request: Request) -> Reply:
        from coquina.models.batch_api.approval import approvers

        before = approvers.set((*approvers.get(), self._charge))
        try:
            return await self._model.complete(request)
        finally:
            approvers.reset(before)

    def _charge(self, requests: Sequence[Request]) -> None:
        worst = (self._error.worst_case(expected_usage(r), r.max_output_tokens) for r in requests)
        self._budget._spend(sum(map(self._dearest, worst)))
