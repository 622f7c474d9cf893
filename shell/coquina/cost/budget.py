"""A ceiling on spending, kept by reserving each call's cost before it is sent."""

import asyncio
import json
import math
import os
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from types import SimpleNamespace
from typing import Any
from weakref import WeakSet

from coquina.cost.meter import Meter
from coquina.cost.prices import Price, answerer_of, dollars, prices_of
from coquina.errors import ConfigurationError, FailureKind
from coquina.models import LocalModel, Model, ModelError, Reply, Request
from coquina.models.protocol import info_of
from coquina.models.specs import AnyModel
from coquina.outcome import Usage, estimate_tokens

_TOKENS_PER_MESSAGE = 4
_TOKENS_PER_PACKED_ANSWER = 12
_TOKENS_PER_REPLY = 300

_MARGIN = 1.2
_POLL = 0.02
# The output tokens that a reply may have. More would hold up other calls, and use up rate limits.
_FIRST_ALLOWANCE, _LEAST_ALLOWANCE, _HEADROOM = 16_384, 4096, 4
_FEWEST_AT_ONCE = 4


def expected_usage(request: Request) -> Usage:
    """Assume short answers, no reasoning and no help from the provider's cache."""
    sent = sum(estimate_tokens(text) + _TOKENS_PER_MESSAGE for text in request.texts())
    if request.schema:
        sent += estimate_tokens(json.dumps(request.schema.schema))
    items = len(request.items)
    written = (items + 1) * _TOKENS_PER_PACKED_ANSWER if items else _TOKENS_PER_REPLY
    return Usage(sent, min(written, request.max_output_tokens or written))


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
        return partial(
            _Prepaid if info_of(model).is_deferred else _Budgeted, self, prices_of(model), error
        )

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


class _Allowance(int):
    """An output limit that a budget has set, and that another budget may lower."""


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
        self._callers = 0
        self._dearest = lru_cache(maxsize=1024)(self._dearest_now)

    async def complete(self, request: Request) -> Reply:
        self._callers += 1
        try:
            return await self._complete(request)
        finally:
            self._callers -= 1

    async def _complete(self, request: Request) -> Reply:
        guess = expected_usage(request)
        allowed = await self._reserve(guess, request.max_output_tokens)
        # An abandoned call may still be billed, so it keeps what it reserved.
        cost = reserved = self._dearest(allowed)
        try:
            reply = await self._limited(request, allowed.output_tokens)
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

    async def _limited(self, request: Request, tokens: int) -> Reply:
        if tokens != request.max_output_tokens:
            try:
                limited = replace(request, max_output_tokens=_Allowance(tokens))
                return await self._model.complete(limited)
            except ModelError as error:
                # A model that rejects the limit has a lower one of its own.
                if error.lasting or error.kind not in (
                    FailureKind.BAD_REQUEST,
                    FailureKind.TOO_LONG,
                ):
                    raise
        return await self._model.complete(request)

    async def _reserve(self, guess: Usage, output_limit: int | None) -> Usage:
        """Wait for room, and return the tokens that were reserved."""
        is_ours = output_limit is None or isinstance(output_limit, _Allowance)
        may_widen = is_ours
        while self._refusal is None:
            worst = self._error.worst_case(guess, None if is_ours else output_limit)
            worst = self._widened(worst) if may_widen else worst
            worst = Usage(worst.input_tokens, min(worst.output_tokens, output_limit or sys.maxsize))
            # Reasoning can make a reply many times dearer than guessed, so the first goes alone.
            try:
                if self._budget._reserve(self._dearest(worst), alone=not self._error.is_measured):
                    return worst
            except ModelError as error:
                self._refusal, may_widen = None if may_widen else error.failure.message, False
            else:
                await asyncio.sleep(_POLL)
        raise ModelError(FailureKind.BUDGET, self._refusal, lasting=True)

    def _widened(self, worst: Usage) -> Usage:
        """Leave room for a reply far longer than expected, as far as the money goes."""
        sent, least, is_first = worst.input_tokens, worst.output_tokens, not self._error.is_measured
        most = max(_HEADROOM * least, _FIRST_ALLOWANCE if is_first else _LEAST_ALLOWANCE)
        shares = 1 if is_first else min(self._callers, _FEWEST_AT_ONCE)
        spare = (self._budget.limit - self._budget.spent) / shares - self._dearest(worst)
        wanted = self._dearest(Usage(sent, most)) - self._dearest(worst)
        if wanted > 0 and spare < wanted:
            most = least + max(int((most - least) * spare / wanted) - 1, 0)
        return Usage(sent, most)

    def _dearest_now(self, usage: Usage) -> float:
        return max(price.of(usage) for price in self._prices.values() if price)


class _Prepaid(_Budgeted):
    """A batch is charged by estimate as it is submitted, since another run may get the reply."""

    async def complete(self, request: Request) -> Reply:
        approvers = (*request.approvers, self._charge)
        return await self._model.complete(replace(request, approvers=approvers))

    def _charge(self, requests: Sequence[Request]) -> None:
        worst = (self._error.worst_case(expected_usage(r), r.max_output_tokens) for r in requests)
        self._budget._spend(sum(map(self._dearest, worst)))


def as_budget(budget: Budget | float) -> Budget:
    """A number is the ceiling of one run; only a `Budget` spans several."""
    return budget if isinstance(budget, Budget) else Budget(budget)


def spending_wrappers(
    model: AnyModel, client: str | None, meter: Meter | None, budgets: tuple[Budget, ...]
) -> tuple[Callable[[Model], Model], ...]:
    """Return what counts a run's calls and keeps them within its budgets, innermost first."""
    if isinstance(model, LocalModel):
        return ()
    metered = () if meter is None else (meter.wrapper(model, client),)
    return (*metered, *(budget.wrapper(model) for budget in budgets))
