"""An agent for many items at a time."""

import math
from collections.abc import (
    AsyncGenerator,
    AsyncIterator,
    Callable,
    Generator,
    Iterable,
    Mapping,
    Sequence,
)
from contextlib import aclosing, closing
from dataclasses import replace
from typing import Any, TypeVar, Unpack, cast

from coquina.batch.columns import frame_items, with_results
from coquina.batch.duplicates import Deduplicator
from coquina.batch.job import Feed, Job, Progress, handfuls
from coquina.batch.journal import Journal
from coquina.batch.pack_check import LARGE_JOB, SelfCheck, can_be_checked
from coquina.batch.packer import Packer
from coquina.batch.stoppages import Stoppages
from coquina.concurrency import iterate_blocking, run_blocking
from coquina.cost import Budget
from coquina.errors import ConfigurationError, Failure
from coquina.events import Emit
from coquina.loop.base import Item, Result, Shell
from coquina.loop.context import RunContext
from coquina.loop.items import Answerer, Question, to_question
from coquina.loop.options import AgentOptions, RunOptions, checked_number
from coquina.models import Model
from coquina.models.breaker import Traffic
from coquina.models.pacing import MOST_CALLS
from coquina.models.specs import AnyModel
from coquina.outcome import Interrupted, Outcome
from coquina.tables.frames import Frame
from coquina_privacy import Session

FrameType = TypeVar("FrameType")

_QUESTIONS_REMEMBERED = 25_000
_PACKS_IN_A_BLOCK = 20
_DEFERRED_ROWS = 200_000


class BatchOptions(AgentOptions, total=False):
    pack_size: int | None
    concurrency: int | None
    max_outage: float | None


class JobOptions(RunOptions, total=False):
    """`progress` is called, from any thread, with the number of items done so far.

    For a job that is run in parts, `part_of` is the number of items in the whole. If the parts
    share one `stoppages`, a part that begins in an outage waits as the others do.
    """

    progress: Callable[[int], object] | None
    part_of: int
    stoppages: Stoppages


class BatchAgent(Shell[Item, Result]):
    """Like `Agent`, with many items to a call. It gives one outcome per item, in order."""

    pack_size: int = 50
    concurrency: int = MOST_CALLS
    # More than for one item: nobody waits on a job, and a failed call costs a whole pack.
    retries: int = 6
    # The seconds for which a job that has had answers waits for a provider that is down.
    max_outage: float = 600
    _value_column = "value"

    def __init__(
        self,
        model: AnyModel | str | None = None,
        *,
        pack_size: int | None = None,
        concurrency: int | None = None,
        max_outage: float | None = None,
        **options: Unpack[AgentOptions],
    ) -> None:
        subclasses = type(self).__mro__[: type(self).__mro__.index(BatchAgent)]
        self._is_pack_size_chosen = bool(pack_size) or any(
            "pack_size" in vars(c) for c in subclasses
        )
        self._set_number("pack_size", pack_size, least=1)
        self._set_number("concurrency", concurrency, least=1)
        given = self.max_outage if max_outage is None else max_outage
        self.max_outage = checked_number("max_outage", given, least=0, kind=int | float)
        if getattr(self, "tools", None):
            raise ConfigurationError("Tools need an Agent: a BatchAgent's items share each call.")
        super().__init__(model, **options)

    async def run(
        self, items: Iterable[Item], **options: Unpack[JobOptions]
    ) -> list[Outcome[Result]]:
        outcomes: list[Outcome[Result]] = []
        await _collect(await self._job(None, **options), list(checked_items(items)), outcomes)
        return outcomes

    def run_sync(
        self, items: Iterable[Item], **options: Unpack[JobOptions]
    ) -> list[Outcome[Result]]:
        """`run`, from any thread. Ctrl-C raises `Interrupted`, which holds what was finished."""
        listed = list(checked_items(items))
        outcomes: list[Outcome[Result]] = []
        job = run_blocking(self._job(None, **options))
        job.keeps_late_answers = True
        try:
            run_blocking(_collect(job, listed, outcomes))
        except KeyboardInterrupt:
            rest = job.abandon(listed[len(outcomes) :])
            raise Interrupted(outcomes + rest) from None
        return outcomes

    async def iterate(
        self, items: Iterable[Item], **options: Unpack[JobOptions]
    ) -> AsyncGenerator[Outcome[Result], None]:
        """Yield outcomes in order, reading only a bounded number of items ahead.

        `items` is read on the event loop, so use `iterate_sync` for a source that blocks.
        """
        source = _stream(checked_items(items))
        job = await self._job(_QUESTIONS_REMEMBERED, **options)
        async with aclosing(job.outcomes(source)) as ready:
            async for outcomes in ready:
                for outcome in outcomes:
                    yield outcome

    def iterate_sync(
        self, items: Iterable[Item], **options: Unpack[JobOptions]
    ) -> Generator[Outcome[Result], None, None]:
        """`iterate`, from any thread. `items` is read in the calling thread."""
        source = handfuls(checked_items(items))
        job = run_blocking(self._job(_QUESTIONS_REMEMBERED, **options))
        return _flattened(iterate_blocking(job.outcomes, source))

    def run_frame(
        self,
        frame: FrameType,
        column: str | Sequence[str] | None = None,
        **options: Unpack[JobOptions],
    ) -> FrameType:
        """Return a copy of a pandas or polars frame with the result columns. It blocks.

        Several columns make one text. With none named, the item is the one obvious text column,
        or the whole row if this agent's items are not text.
        """
        rows = Frame(frame)
        items = frame_items(rows, column, self._item_type())
        labelled: FrameType = with_results(
            rows, self.run_sync(items, **options), self._value_column
        )
        return labelled

    async def _run_one(
        self,
        item: Item,
        joining: Session | None,
        emit: Emit | None,
        *,
        services: object = None,
        maskers: object = (),
        within: tuple[Budget, ...] = (),
        **options: Unpack[RunOptions],
    ) -> Outcome[Result]:
        outcomes: list[Outcome[Result]] = []
        job = await self._job(None, self._masker.session(joining=joining), within, **options)
        await _collect(job, [item], outcomes)
        return outcomes[0]

    async def _job(
        self,
        memory: int | None,
        session: Session | None = None,
        within: tuple[Budget, ...] = (),
        *,
        progress: Callable[[int], object] | None = None,
        part_of: int = 0,
        stoppages: Stoppages | None = None,
        **options: Unpack[RunOptions],
    ) -> Job:
        context, meter = await self._start(session, within, **options), Progress(progress)
        traffic = Traffic()
        asker, feed = self._answerer(context, meter, traffic, stoppages or Stoppages())
        if isinstance(asker, SelfCheck):
            asker.foresee(part_of)
        answerer: Answerer = Deduplicator(context, self._remembering(context, asker), memory)
        if journal := self._vault_journal:
            answerer = journal.indexing(context, answerer)
        chain, feed = self._in_front(context, answerer, asker, feed, meter)
        if memory is None and feed.overlaps:
            # The items are in memory anyway, so they are masked while replies are awaited.
            feed = replace(feed, ahead=lambda: math.inf)
        job = Job(context, self._prepare, chain, feed, meter, traffic)
        job.keeps_late_answers = self._journal is not None and session is None
        return job

    @property
    def _vault_journal(self) -> Journal | None:
        """Any `Layer` may stand in for a journal, but only a real one keeps notes."""
        return self._journal if isinstance(self._journal, Journal) else None

    def _in_front(
        self, context: RunContext, chain: Answerer, asker: Answerer, feed: Feed, progress: Progress
    ) -> tuple[Answerer, Feed]:
        """Add what must see every row before duplicates are merged. `chain` ends in `asker`."""
        return chain, feed

    async def _prepare(self, context: RunContext, item: Item) -> Question | Failure:
        return await to_question(context, item)

    def _answerer(
        self, context: RunContext, progress: Progress, traffic: Traffic, stoppages: Stoppages
    ) -> tuple[Answerer, Feed]:
        model = cast(Model, context.model)
        size = self.pack_size if self._is_pack_size_chosen else getattr(model, "pack_size", None)
        watch = stoppages.watch(model, self.max_outage)
        packer = Packer(context, size or self.pack_size, self.concurrency, traffic, watch)
        feed = Feed(
            block=packer.pack_size * _PACKS_IN_A_BLOCK,
            ahead=lambda: packer.pack_size * packer.width * 2,
            patience=1.0,
        )
        if packer.is_deferred:
            return packer, replace(feed, held=_DEFERRED_ROWS, patience=math.inf)
        if size or getattr(model, "is_dry_run", False) or not can_be_checked(context):
            return packer, feed
        # Enough to tell a large job before any row is answered, even if some are in the journal.
        feed = replace(feed, first_block=LARGE_JOB * 3)
        return SelfCheck(context, packer, self._vault_journal), feed


async def _collect(job: Job, items: list[Any], outcomes: list[Outcome[Any]]) -> None:
    async with aclosing(job.outcomes(_stream(items))) as ready:
        async for finished in ready:
            outcomes += finished


async def _stream(items: Iterable[Any]) -> AsyncIterator[list[Any]]:
    for handful in handfuls(items):
        yield handful


def _flattened(
    ready: Generator[list[Outcome[Any]], None, None],
) -> Generator[Outcome[Any], None, None]:
    with closing(ready):
        for outcomes in ready:
            yield from outcomes


def checked_items(items: Iterable[Item]) -> Iterable[Item]:
    """Refuse what iterates over something other than its rows."""
    kind = type(items).__name__
    if hasattr(items, "columns"):
        raise TypeError(f"Use run_frame for a {kind}, or pass one of its columns.")
    is_one_item = isinstance(items, str | bytes | Mapping) or hasattr(items, "model_dump")
    if is_one_item or not isinstance(items, Iterable):
        raise TypeError(f"Expected an iterable of items but got one {kind}. Pass [item].")
    return items
