"""Answers questions in concurrent packs, and halves a pack to isolate what breaks it."""

import asyncio
import json
import math
from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from time import monotonic

from more_itertools import divide

from coquina.batch.injection import may_steer
from coquina.batch.packs import PackLayout
from coquina.batch.stoppages import StoppageWatch
from coquina.errors import Failure, FailureKind
from coquina.loop.context import RunContext
from coquina.loop.exchange import MISCOUNTED, TRUNCATED, Exchange, line_to
from coquina.loop.items import Answer, Answered, Deliver, Question
from coquina.models import Model
from coquina.models.breaker import TRANSIENT, Traffic
from coquina.models.protocol import info_of
from coquina.outcome import estimate_tokens

_MOST_PACK_TOKENS = 16_000
_TOKENS_PER_ANSWER = 20
_ONE_ITEM_MAY_CAUSE = frozenset(
    {FailureKind.REFUSED, FailureKind.TOO_LONG, FailureKind.TRUNCATED, FailureKind.BAD_REQUEST}
)
# When so many items have failed this way and none is answered, the fault is in the request.
_HOPELESS_AFTER = {
    FailureKind.BAD_REQUEST: 8,
    FailureKind.TRUNCATED: 16,
    FailureKind.REFUSED: 100,
    FailureKind.TOO_LONG: 100,
    FailureKind.INVALID_REPLY: 200,
}
ITEM_FAULTS = _ONE_ITEM_MAY_CAUSE | {FailureKind.INVALID_REPLY, FailureKind.BLOCKED}


class Packer:
    """The `Answerer` that calls a chat model, for one job."""

    def __init__(
        self,
        context: RunContext,
        pack_size: int,
        concurrency: int,
        traffic: Traffic,
        watch: StoppageWatch,
    ) -> None:
        self._context = context
        self._watch, self._healths = watch, watch.healths
        # Answers that come hours later give nothing to adapt to, and need no turns.
        info = info_of(context.model)
        self.is_deferred, self._window = info.is_deferred, info.window
        self._bare_line = line_to(context, traffic)
        self._line = self._bare_line if self.is_deferred else watch.around(self._bare_line)
        self._layout = PackLayout(context)
        self._concurrency = concurrency
        self._under_way = 0
        self._pack_ended = asyncio.Event()
        self._in_order = asyncio.Lock()
        self._pack_size = self._most_items = self._most_in_time = pack_size
        self._most_tokens = _MOST_PACK_TOKENS
        self._overhead = estimate_tokens(
            self._layout.system + json.dumps(self._layout.schema().schema)
        )
        self._last_answered: float | None = None
        self._failed: Counter[FailureKind] = Counter()
        self._hopeless: Failure | None = None

    @property
    def width(self) -> float:
        """The packs to keep under way: one more than may be sent, so that none waits to be cut."""
        if self.is_deferred:
            return math.inf
        return min(self._concurrency, max(h.concurrency.limit for h in self._healths) + 1)

    @property
    def pack_size(self) -> int:
        return self._pack_size

    @pack_size.setter
    def pack_size(self, size: int) -> None:
        self._pack_size = self._most_items = size

    async def _take_slot(self) -> None:
        while self._under_way >= self.width:
            self._pack_ended.clear()
            await self._pack_ended.wait()
        self._under_way += 1

    async def ask_all(self, packs: Iterable[Sequence[Question]], deliver: Deliver) -> None:
        async with asyncio.TaskGroup() as group:
            for pack in packs:
                await self._take_slot()
                group.create_task(self._ask(list(pack), deliver))

    def bases(self, questions: Sequence[Question]) -> list[object]:
        return self._context.request_bases(self._layout.key)

    async def answer(self, questions: Sequence[Question], deliver: Deliver) -> None:
        together: deque[Question] = deque()
        alone: deque[Question] = deque()
        for question in questions:
            question.is_kept_apart = self._pack_size > 1 and may_steer(question.plain)
            (alone if question.is_kept_apart else together).append(question)
        async with asyncio.TaskGroup() as packs, self._in_order:
            while together or alone:
                await self._take_slot()
                # Cut only now, so that a pack's size reflects what earlier ones taught.
                pack = self.next_pack(together) if together else [alone.popleft()]
                packs.create_task(self._ask(pack, deliver))

    def next_pack(self, waiting: deque[Question]) -> list[Question]:
        pack, most = [waiting.popleft()], min(self._most_items, self._most_in_time)
        room = self._token_room() - _tokens(pack[0])
        while waiting and len(pack) < most and (room := room - _tokens(waiting[0])) >= 0:
            pack.append(waiting.popleft())
        return pack

    def _token_room(self) -> float:
        room = min(self._most_tokens, self._healths[0].pacer.most_tokens - self._overhead)
        if (window := self._window()) is None:
            return room
        # The margin covers the estimate's error.
        return min(room, window * 0.8 - self._overhead - (self._context.max_output_tokens or 0))

    async def _ask(self, pack: list[Question], deliver: Deliver) -> None:
        """Ask one pack in a slot that the caller acquired, and release that slot."""
        started = monotonic()

        async def note_and_deliver(answered: Answered) -> None:
            self._last_answered = monotonic()
            self._watch.answered(partial(self._ask_again, answered[0][0], len(answered) > 1))
            await deliver(answered)

        exchange = Exchange(
            self._context,
            self._line,
            self._layout,
            pack,
            note_and_deliver,
            split_after=self._failures_before_split,
        )
        try:
            if self._hopeless:
                await deliver([(question, Answer(failure=self._hopeless)) for question in pack])
                return
            await exchange.run()
        finally:
            self._under_way -= 1
            self._pack_ended.set()
        if not self.is_deferred:
            self._learn(pack, exchange)
        if self._should_halve(pack, exchange, started):
            rest = list(exchange.open)
            parts = max(2, math.ceil(len(rest) / self._most_in_time))
            await self.ask_all(map(list, divide(parts, rest)), deliver)
        elif exchange.open:
            self._count_failed(exchange)
            await deliver(list(exchange.open.items()))

    async def _ask_again(
        self, answered: Question, was_packed: bool, wrap: Callable[[Model], Model]
    ) -> Failure | None:
        """Ask once, in the form that worked, and return what went wrong."""

        async def discard(_: Answered) -> None:
            pass

        once, line = replace(self._context, retries=0), wrap(self._bare_line)
        layout = PackLayout(once, packs_one=was_packed)
        exchange = Exchange(once, line, layout, [copy(answered)], discard)
        await exchange.run()
        return exchange.failure

    def _should_halve(self, pack: list[Question], exchange: Exchange, started: float) -> bool:
        failure = exchange.failure
        if not failure or len(exchange.open) == 1 or (exchange.error and exchange.error.lasting):
            return False
        kind = failure.kind
        is_turned_away = exchange.error and exchange.error.is_unconfirmed
        if kind in _ONE_ITEM_MAY_CAUSE or exchange.wants_split or is_turned_away:
            return True
        # Every attempt failed outright while other packs got answers: something in this one.
        others_succeed = self._last_answered is not None and self._last_answered > started
        nothing_answered = kind in TRANSIENT or len(exchange.open) == len(pack)
        return bool(self._context.retries) and others_succeed and nothing_answered

    def _failures_before_split(self, kind: FailureKind) -> int:
        if self._last_answered is not None:
            return 2
        # With no answer yet, a slow server or an outage is likelier than an item that breaks it.
        return 1 if kind is FailureKind.TIMEOUT else 4

    def _count_failed(self, exchange: Exchange) -> None:
        if (failure := exchange.failure) and self._last_answered is None:
            self._failed[failure.kind] += len(exchange.open)
            if self._failed[failure.kind] >= _HOPELESS_AFTER.get(failure.kind, math.inf):
                self._hopeless = failure

    def _learn(self, pack: list[Question], exchange: Exchange) -> None:
        failure = exchange.failure
        if failure is None:
            self._most_items = min(self._most_items + self._most_items // 8 + 1, self._pack_size)
            # One outsize item may have been the cause, and then the window is not that small.
            self._most_tokens = min(self._most_tokens * 9 // 8 + 1, _MOST_PACK_TOKENS)
        elif len(pack) == 1:
            return
        elif failure.kind is FailureKind.TIMEOUT and self._last_answered is None:
            # By much, since each try takes minutes and three in a row pass for an outage.
            self._most_in_time = min(self._most_in_time, max(len(pack) // 5, 1))
        elif failure.kind is FailureKind.TOO_LONG and len(pack) > 3:
            self._most_tokens = min(self._most_tokens, sum(map(_tokens, exchange.open)) * 3 // 5)
        elif failure in (TRUNCATED, MISCOUNTED.failure) and len(pack) >= self._most_items:
            self._most_items = max(len(pack) - len(exchange.open), len(pack) // 2)


def _tokens(question: Question) -> int:
    return estimate_tokens(question.masked) + _TOKENS_PER_ANSWER
