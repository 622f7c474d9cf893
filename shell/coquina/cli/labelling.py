"""Labels a table's rows, for one client or for a column of them."""

import asyncio
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, field
from functools import partial
from itertools import repeat
from typing import Any

from more_itertools import chunked, map_reduce

from coquina.batch.agent import JobOptions
from coquina.batch.classifier import Classifier
from coquina.batch.journal import RowText
from coquina.batch.stoppages import Stoppages
from coquina.cli.terminal import progress_bar
from coquina.concurrency import run_blocking
from coquina.cost import Budget
from coquina.errors import ConfigurationError, Failure, FailureKind
from coquina.labelling.rows import TokenColumns, client_in, distinct_clients, text_of
from coquina.models.protocol import info_of
from coquina.models.specs import AnyModel
from coquina.outcome import Outcome
from coquina.tables import Table

Row = list[str]
Labelled = Generator[tuple[Row, Outcome[Any]], None, None]
Report = Callable[[int], None]

_ROWS_IN_A_ROUND = 20_000
_CLIENTS_AT_ONCE = 4
_NO_CLIENT = Failure(FailureKind.INPUT_ERROR, "The client cell is blank.")


@dataclass
class Labelling:
    """`stand_ins` replace clients' models, and `refused` clients' rows fail unasked.

    `fallbacks` name the later models of each client's chain, and `personal` the columns that say
    whose a row is.
    """

    classifier: Classifier[Any]
    table: Table
    columns: list[int]
    client: str | None
    client_column: int | None
    variables: Mapping[str, str]
    tokens: TokenColumns | None = None
    budget: Budget | None = None
    stand_ins: dict[str | None, AnyModel] = field(default_factory=dict)
    refused: dict[str | None, Failure] = field(default_factory=dict)
    fallbacks: dict[str | None, set[str]] = field(default_factory=dict)
    personal: list[int] = field(default_factory=list)
    stoppages: Stoppages = field(default_factory=Stoppages)

    def clients(self) -> list[str | None]:
        if self.client_column is None:
            return [self.client]
        return distinct_clients(row[self.client_column] for row in self.table.rows())

    def row_clients(self) -> Iterable[str | None]:
        if self.client_column is None:
            return repeat(self.client, len(self.table))
        return map(self._client_of, self.table.rows())

    def check(self, client: str | None) -> None:
        """Raise what a run for this client would raise, before anything is sent."""
        self.classifier.run_sync([], **self._options(client))

    def refuse(self, client: str | None, error: ConfigurationError) -> None:
        self.refused[client] = Failure(FailureKind.BAD_REQUEST, f"Client {client}: {error}")

    def progress(self, title: str) -> AbstractContextManager[Report]:
        # A cascade answers nothing while it learns, and most rows at once when it has.
        if self.classifier.cascade:
            return progress_bar(f"{title} and learning", len(self.table), is_steady=False)
        return progress_bar(title, len(self.table))

    def rows(self, report: Report) -> Labelled:
        return self._one_client(report) if self.client_column is None else self._mixed(report)

    @property
    def _is_slow(self) -> bool:
        """A batch may take a day, so no row waits for another's."""
        return any(info_of(model).is_deferred for model in self.stand_ins.values())

    def _options(self, client: str | None) -> JobOptions:
        model = self.stand_ins.get(client)
        return JobOptions(client=client, variables=self.variables, model=model, budget=self.budget)

    def _client_of(self, row: Row) -> str | None:
        return self.client if self.client_column is None else client_in(row[self.client_column])

    def _item(self, row: Row) -> str:
        text = text_of(row, self.columns)
        return RowText(text, [row[column] for column in self.personal]) if self.personal else text

    def _one_client(self, report: Report) -> Labelled:
        items = map(self._item, self.table.rows())
        options = self._options(self.client) | JobOptions(progress=report)
        rows = (
            self.tokens.apply(self.table.rows(), self.client) if self.tokens else self.table.rows()
        )
        with closing(self.classifier.iterate_sync(items, **options)) as outcomes:
            yield from zip(rows, outcomes, strict=True)

    def _mixed(self, report: Report) -> Labelled:
        done = 0
        # These two need all of a client's rows together.
        ranks = self.classifier.cascade or self.classifier.review_share is not None
        has_rounds = len(self.table) > _ROWS_IN_A_ROUND and not (ranks or self._is_slow)
        totals = Counter(self.row_clients() if has_rounds else ())
        for rows in chunked(self.table.rows(), _ROWS_IN_A_ROUND if has_rounds else None):
            groups = map_reduce(rows, self._client_of)
            outcomes = run_blocking(self._ask_each(groups, totals, report, done))
            finished = {}
            for client, own in groups.items():
                written = self.tokens.apply(own, client) if self.tokens else own
                finished[client] = zip(written, outcomes[client], strict=True)
            yield from (next(finished[self._client_of(row)]) for row in rows)
            done += len(rows)

    async def _ask_each(
        self,
        groups: Mapping[str | None, list[Row]],
        totals: Mapping[str | None, int],
        report: Report,
        before: int,
    ) -> dict[str | None, list[Outcome[Any]]]:
        turns = asyncio.Semaphore(len(groups) if self._is_slow else _CLIENTS_AT_ONCE)
        done = Counter[str | None]()

        def note(client: str | None, count: int) -> None:
            done[client] = count
            report(before + done.total())

        async def ask(client: str | None) -> list[Outcome[Any]]:
            if failure := self.refused.get(client) if client else _NO_CLIENT:
                unasked = Outcome(None, failure=failure, needs_review=True, prompt_version="")
                return [unasked] * len(groups[client])
            async with turns:
                items = list(map(self._item, groups[client]))
                own = JobOptions(
                    progress=partial(note, client), part_of=totals[client], stoppages=self.stoppages
                )
                return await self.classifier.run(items, **self._options(client) | own)

        tasks = {client: asyncio.create_task(ask(client)) for client in groups}
        try:
            return dict(zip(tasks, await asyncio.gather(*tasks.values()), strict=True))
        finally:
            for task in tasks.values():
                task.cancel()
