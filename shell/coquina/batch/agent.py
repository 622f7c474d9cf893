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
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, TypeVar, Unpack, cast

from coquina.batch.columns import frame_items, with_results
from coquina.batch.duplicates import Deduplicator
from coquina.batch.job import Feed, Job, Progress, handfuls
from coquina.batch.journal import Journal
from coquina.batch.pack_check import LARGE_JOB, PackSizeCheck
from coquina.batch.packer import Packer
from coquina.batch.stoppages import Stoppages
from coquina.concurrency import iterate_blocking, run_blocking
from coquina.errors import ConfigurationError, Failure
from coquina.loop.base import Item, Result, Shell
from coquina.loop.context import RunContext
from coquina.loop.definition import Definition, OpenSession
from coquina.loop.items import Answerer, Question, to_question
from coquina.loop.options import AgentOptions, RunOptions, checked_number
from coquina.loop.performer import NOBODY, Caller
from coquina.models import Model
from coquina.models.breaker import Traffic
from coquina.models.pacing import MOST_CALLS
from coquina.models.protocol import info_of
from coquina.models.specs import AnyModel
from coquina.outcome import Interrupted, Outcome
from coquina.tables.frames import Frame
from coquina_privacy import Masker, Session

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


class _Unchosen(int):
    """A pack size that nobody asked for, which the model or a check of packing may lower."""


class BatchAgent(Shell[Item, Result]):
    """Like `Agent`, with many items to a call. It gives one outcome for each item, in order.

    An item that fails gets a failed outcome, and its neighbours are not affected. Items that are
    alike once masked are asked about once. Write the prompt for one item: packing is added.
    """

    coquina_definition: "BatchDefinition"

    pack_size: int = _Unchosen(50)
    """The most items in one call. Setting it turns off the check that packing does no harm."""
    concurrency: int = MOST_CALLS
    """The most calls at once. A job starts with a few, and adds more while the server keeps up."""
    # More than for one item: nobody waits on a job, and a failed call costs a whole pack.
    retries: int = 6
    """Further attempts for each item after a fault or an invalid reply."""
    max_outage: float = 600
    """The seconds for which a job that has had answers waits for a provider that is down."""
    # Declared so that a subclass which lists some is refused.
    tools: Sequence[object] = ()

    def __init__(
        self, model: AnyModel | str | None = None, **options: Unpack[BatchOptions]
    ) -> None:
        BatchDefinition.define(self, BatchOptions, {"model": model, **options})

    async def run(
        self, items: Iterable[Item], **options: Unpack[JobOptions]
    ) -> list[Outcome[Result]]:
        """Return the outcome of each item, in order. All are held in memory: see `iterate`.

        It takes the options of `Agent.run`, less those for tools and conversations, and
        `progress`, which is called with the number of items done so far.
        """
        job = await self.coquina_definition.job(options)
        return await _collect(job, list(checked_items(items)), [])

    def run_sync(
        self, items: Iterable[Item], **options: Unpack[JobOptions]
    ) -> list[Outcome[Result]]:
        """`run`, from any thread. Ctrl-C raises `Interrupted`, which holds what was finished."""
        listed = list(checked_items(items))
        outcomes: list[Outcome[Result]] = []
        job = run_blocking(self.coquina_definition.job(options))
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
        job = await self.coquina_definition.job(options, memory=_QUESTIONS_REMEMBERED)
        async with aclosing(job.outcomes(source)) as ready:
            async for outcomes in ready:
                for outcome in outcomes:
                    yield outcome

    def iterate_sync(
        self, items: Iterable[Item], **options: Unpack[JobOptions]
    ) -> Generator[Outcome[Result], None, None]:
        """`iterate`, from any thread. `items` is read in the calling thread."""
        source = handfuls(checked_items(items))
        job = run_blocking(self.coquina_definition.job(options, memory=_QUESTIONS_REMEMBERED))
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
        rows, definition = Frame(frame), self.coquina_definition
        outcomes = self.run_sync(frame_items(rows, column, definition.item_type), **options)
        labelled: FrameType = with_results(rows, outcomes, definition.value_column)
        return labelled


@dataclass(frozen=True)
class JobState:
    """What the links of one job's chain share. `memory` is how many questions it remembers."""

    context: RunContext
    progress: Progress
    stoppages: Stoppages
    part_of: int
    memory: int | None
    traffic: Traffic = field(default_factory=Traffic)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class BatchDefinition(Definition):
    value_column: ClassVar[str] = "value"

    pack_size: int
    concurrency: int
    max_outage: float
    tools: Sequence[object]

    def check(self) -> None:
        if self.tools:
            raise ConfigurationError("Tools need an Agent: a BatchAgent's items share each call.")
        checked_number("pack_size", self.pack_size, least=1)
        checked_number("concurrency", self.concurrency, least=1)
        checked_number("max_outage", self.max_outage, least=0, kind=int | float)
        super().check()

    @property
    def chosen_pack_size(self) -> int | None:
        return None if isinstance(self.pack_size, _Unchosen) else self.pack_size

    @property
    def vault_journal(self) -> Journal | None:
        """Any `Layer` may stand in for a journal, but only a real one keeps notes."""
        return self.journal if isinstance(self.journal, Journal) else None

    async def perform(self, item: Any, caller: Caller, options: Any) -> Outcome[Any]:
        async def open_session(masker: Masker) -> Session:
            return masker.session(joining=caller.session)

        job = await self.job(options, caller, open_session)
        return (await _collect(job, [item], []))[0]

    async def job(
        self,
        options: JobOptions,
        caller: Caller = NOBODY,
        open_session: OpenSession | None = None,
        *,
        memory: int | None = None,
    ) -> Job:
        """Get a job ready. Without `memory`, all its items are in memory."""
        options = options.copy()
        progress, part_of = Progress(options.pop("progress", None)), options.pop("part_of", 0)
        stoppages = options.pop("stoppages", None) or Stoppages()
        context = await self.start(options, caller, open_session)
        chain, feed = self.chain(state := JobState(context, progress, stoppages, part_of, memory))
        if memory is None and feed.overlaps:
            # The items are in memory anyway, so they are masked while replies are awaited.
            feed = replace(feed, ahead=lambda: math.inf)
        job = Job(context, self.prepare, chain, feed, progress, state.traffic)
        job.keeps_late_answers = self.journal is not None and open_session is None
        return job

    async def prepare(self, context: RunContext, item: Any) -> Question | Failure:
        return await to_question(context, item)

    def chain(self, job: JobState) -> tuple[Answerer, Feed]:
        """Return what answers a job's questions, and how it likes to be given them."""
        asker, feed = self.packing(job)
        return self.asking_once(job, asker), feed

    def asking_once(self, job: JobState, asker: Answerer) -> Answerer:
        """Put the merging of duplicates, and behind it the journal, in front of an answerer."""
        if self.journal:
            asker = self.journal.around(job.context, asker)
        asker = Deduplicator(job.context, asker, job.memory)
        return self.vault_journal.indexing(job.context, asker) if self.vault_journal else asker

    def packing(self, job: JobState) -> tuple[Answerer, Feed]:
        """Return the packer, behind a check of its pack size if nobody has chosen one."""
        context, model = job.context, cast(Model, job.context.model)
        info = info_of(model)
        size = self.chosen_pack_size or info.pack_size
        watch = job.stoppages.watch(model, self.max_outage)
        packer = Packer(context, size or int(self.pack_size), self.concurrency, job.traffic, watch)
        feed = Feed(
            block=packer.pack_size * _PACKS_IN_A_BLOCK,
            ahead=lambda: packer.pack_size * packer.width * 2,
            patience=1.0,
        )
        if packer.is_deferred:
            return packer, replace(feed, held=_DEFERRED_ROWS, patience=math.inf)
        # Free text differs from one reply to the next, so only choices can be compared.
        if size or info.is_dry_run or not context.result.has_choices:
            return packer, feed
        check = PackSizeCheck(context, packer, self.vault_journal)
        check.foresee(job.part_of)
        # Enough to tell a large job before any row is answered, even if some are in the journal.
        return check, replace(feed, first_block=LARGE_JOB * 3)


async def _collect(job: Job, items: list[Any], outcomes: list[Outcome[Any]]) -> list[Outcome[Any]]:
    async with aclosing(job.outcomes(_stream(items))) as ready:
        async for finished in ready:
            outcomes += finished
    return outcomes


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
