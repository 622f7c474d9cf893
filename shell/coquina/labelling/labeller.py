"""Labelling a table's rows, for one client or for a column of them, into an output file."""

from __future__ import annotations

import asyncio
import os
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from time import monotonic
from typing import Any

from more_itertools import chunked, map_reduce

from coquina.batch.agent import JobOptions
from coquina.batch.cascade import CascadeReport
from coquina.batch.classifier import Classifier
from coquina.batch.columns import result_cells
from coquina.batch.decisions import Task
from coquina.batch.journal import Journal, RowText, basis_digest, personal_columns
from coquina.batch.overmasking import WordsToKeep
from coquina.batch.reading import newest_of
from coquina.batch.stoppages import Stoppages
from coquina.concurrency import gather, run_blocking
from coquina.cost import Budget, Meter
from coquina.cost.budget import as_budget
from coquina.cost.meter import SubMeter
from coquina.errors import ConfigurationError, Failure, FailureKind, counted
from coquina.labelling.draft import Draft, refuse_inputs
from coquina.labelling.ledger import Ledger, Output, Parts, decisions_on, first_part, full_path
from coquina.labelling.lessons import keep_examples
from coquina.labelling.options import (
    BatchApiOptions,
    FilePath,
    LabelOptions,
    Storage,
    listed,
    refuse_unknown,
)
from coquina.labelling.report import LabelReport, Saving, count_row
from coquina.labelling.rewriting import locked, sole_writer
from coquina.labelling.rows import InputFile, Row, TokenColumns, text_of
from coquina.labelling.stand_ins import (
    STAYS_HERE,
    BatchApiModels,
    DryRunReport,
    OnRequest,
    Preview,
    estimate,
    refuse_if_waiting,
)
from coquina.loop.definition import with_options
from coquina.loop.items import Excerpt
from coquina.models import LocalModel, Model
from coquina.models.protocol import Described, info_of, members_of
from coquina.models.specs import AnyModel, set_limits
from coquina.outcome import NO_USAGE, Outcome, estimate_tokens
from coquina.tables import TableError, default_output, write_table
from coquina_privacy import Masker
from coquina_privacy.vault.work import working
from coquina_prompts import Prompt, PromptSource, PromptsUnavailable
from coquina_prompts.cache import Found

Labelled = Generator[tuple[Row, Outcome[Any]], None, None]
Progress = Callable[[int], None]

_ROWS_IN_A_ROUND = 20_000
_ROWS_SAMPLED = 200
_CLIENTS_AT_ONCE = 4
_MOST_NAMED = 20
_NO_CLIENT = Failure(FailureKind.INPUT_ERROR, "The client cell is blank.")
_MISREAD = "OCR is unsure of this text. Check the original."


class LabelsAtStake(Exception):
    """The output was left as it was, since rows failed that have labels in it.

    `report` tells what the labelling did. Its answers are in the journal.
    """

    def __init__(self, message: str, report: LabelReport) -> None:
        super().__init__(message)
        self.report = report


def label(
    storage: Storage,
    path: FilePath,
    classifier: Classifier[Any],
    output: FilePath | None,
    options: BatchApiOptions,
) -> LabelReport:
    refuse_unknown(options, BatchApiOptions)
    if (by_id := options.get("id")) is not None:
        if options.get("id_column") not in (None, by_id):
            raise ConfigurationError("`id` is another name for `id_column`. Give one of them.")
        options = options | BatchApiOptions(id_column=by_id)
    batch_api, wait = options.get("batch_api"), options.get("wait", False)
    if wait and not batch_api:
        raise ConfigurationError("`wait` needs `batch_api`.")
    target = os.fspath(output or default_output(os.fspath(path)))
    refuse_inputs(target, *options.get("inputs", ()))
    with working(), InputFile(storage, path, masker_of(classifier), options) as file:
        labelling = Labelling(file, classifier)
        names = [labelling.name, *filter(None, [options.get("former_name")])]
        with _locked(file, labelling.name):
            if not batch_api:
                refuse_if_waiting(storage.vault, names, give_up=batch_api is False)
                labelling.check()
                return labelling.write(target)
            batches = BatchApiModels(storage.vault, names, wait=wait, fresh=labelling.is_fresh)
            labelling.check(batches)
            with batches.resumed(labelling.budget):
                return labelling.write(target)


def dry_run(
    storage: Storage,
    path: FilePath,
    classifier: Classifier[Any],
    batch_api: bool,
    on_request: OnRequest | None,
    options: LabelOptions,
) -> DryRunReport:
    refuse_unknown(options, LabelOptions)
    with (
        working(),
        InputFile(storage, path, masker_of(classifier), options, is_dry_run=True) as file,
    ):
        labelling, batches = Labelling(file, classifier), None
        if batch_api:
            batches = BatchApiModels(storage.vault, [], wait=False, fresh=labelling.is_fresh)
        labelling.check(batches, on_request)
        return labelling.preview()


def masker_of(classifier: Classifier[Any]) -> Masker:
    if not isinstance(classifier, Classifier):
        raise ConfigurationError("Labelling a file needs a Classifier, as in Classifier(labels).")
    return classifier.coquina_definition.masker


@contextmanager
def _locked(file: InputFile, name: bytes) -> Iterator[None]:
    """Wait for any other process or thread on this labelling, whose answers are then free."""
    with ExitStack() as held:
        with file.observer.waiting("Waiting for another command on the same job"):
            with suppress(OSError):
                file.storage.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            held.enter_context(locked(file.storage.folder / f"{name.hex()[:16]}.lock", 0o600))
        yield


class Labelling:
    """One classifier's pass over a file. `check` comes first, then `write`, `rows` or `preview`.

    `classifier` is a copy of the caller's, with the workspace's stores in place of any it lacks.
    """

    def __init__(self, file: InputFile, classifier: Classifier[Any]) -> None:
        own, storage, options = classifier.coquina_definition, file.storage, file.options
        self._file, self._masker = file, masker_of(classifier)
        self.is_fresh = options.get("fresh", False)
        budget = own.budget if options.get("budget") is None else options["budget"]
        self.budget = None if budget is None else as_budget(budget)
        # A dry run reads a vault that is there, and makes none.
        self._vault = vault = None if file.is_dry_run and not storage.has_vault() else storage.vault
        # With a meter to itself, a labelling is a run of its own in the report of usage.
        is_workspaces = vault and own.meter is storage.meter
        self.meter = SubMeter(own.meter) if own.meter and not is_workspaces else Meter(vault)
        self._prompts = _Pinned(own.prompts or storage.prompts) if classifier.key else None
        self.cascades: list[CascadeReport] = []
        self.classifier = self._equipped(classifier)
        self._batches: BatchApiModels | None = None
        self._stand_ins: dict[str | None, AnyModel] = {}
        self._refused: dict[str | None, Failure] = {}
        # The later models of each client's chain.
        self._fallbacks: dict[str | None, set[str]] = {}
        self.local_clients: dict[str | None, LocalModel] = {}
        self._stoppages, self._saving = Stoppages(), Saving()
        self._on_request: OnRequest | None = None
        self._tokenised = file.table.columns(listed(options.get("tokenise")))
        if file.client_column in self._tokenised:
            raise ConfigurationError(
                "The client column cannot be tokenised: it says whose tokens a row holds."
            )
        self._personal = [] if file.is_dry_run else self._personal_columns()
        self._taught: dict[str | None, Classifier[Any]] = {}
        self._former_columns: list[list[int]] = []

    def _equipped(self, classifier: Classifier[Any]) -> Classifier[Any]:
        own, file, vault = classifier.coquina_definition, self._file, self._vault
        journal = own.journal or (vault and file.storage.journal)
        if self.is_fresh and isinstance(journal, Journal):
            journal = Journal(journal.vault, fresh=True)

        def note_cascade(report: CascadeReport) -> None:
            self.cascades.append(report)
            if own.on_cascade:
                own.on_cascade(report)

        if file.is_dry_run and own.cascade:
            file.notify(
                "The cascade chooses rows by their answers, so this shows the job without it."
            )
        return with_options(
            classifier,
            journal=journal,
            decided_in=vault,
            prompts=self._prompts,
            credentials=own.credentials or (vault and file.storage.credentials),
            meter=self.meter,
            budget=None,  # As a number it would be counted afresh for each client.
            cascade=None if file.is_dry_run else own.cascade,
            on_cascade=note_cascade,
        )

    def _classifier_for(self, client: str | None) -> Classifier[Any]:
        """With `decided_examples`, each client has a copy that knows only its own decisions."""
        if not (self._vault and self._file.options.get("decided_examples")):
            return self.classifier
        if client not in self._taught:
            own, usable = self.classifier.coquina_definition, []
            # Without its prompt, the client's rows will fail.
            with suppress(PromptsUnavailable):
                labels = self.classifier.labels_for(client)
                known = {*(own.labels or labels), *[""] * own.multi}
                decided = own.decisions(self._vault, labels, client).examples()
                usable = [pair for pair in decided if pair[1] in known]
            self._taught[client] = with_options(self.classifier, examples=[*own.examples, *usable])
        return self._taught[client]

    def adapt(self, change: Callable[[Classifier[Any]], Classifier[Any]]) -> None:
        """After `check`, replace the classifier and each client's copy of it."""
        self.classifier = change(self.classifier)
        self._taught = {client: change(own) for client, own in self._taught.items()}

    @property
    def name(self) -> bytes:
        """The same for a labelling that is done again, even with another output or budget."""
        own, file = self.classifier.coquina_definition, self._file
        model = own.fixed_model and own.fixed_model.name
        task = self.classifier.key, sorted(own.labels or ()), model
        return basis_digest([full_path(file.path), file.client, *task, self.is_fresh])

    @property
    def prompts(self) -> PromptSource | None:
        return self._prompts and self._prompts.source

    def _masker_for(self, client: str | None) -> Masker:
        own = self.classifier.coquina_definition
        with suppress(PromptsUnavailable):
            return own.masker_for(own.stored_prompt(client))
        return own.masker

    def _personal_columns(self) -> list[int]:
        """The other columns that say whose a row is, by which an erasure finds its answer."""
        file, table = self._file, self._file.table
        used, sample = (*file.columns, file.client_column), [*islice(table.rows(), _ROWS_SAMPLED)]
        others = [at for at in range(len(table.header)) if at not in used]
        found = personal_columns(table.header, sample, others, self._masker.without_exceptions())
        return sorted({*self._tokenised, *found} - {*file.columns})

    # Before anything is sent

    def check(
        self, batches: BatchApiModels | None = None, on_request: OnRequest | None = None
    ) -> None:
        """Check each client's prompt and model, and announce them.

        A client's mistake fails its own rows, unless every client has one.
        """
        self._batches, clients, key = batches, self._file.clients(), self.classifier.key
        for client in clients if self._vault else ():
            self._file.storage.journal.check_spelling(client)
        self._former_columns = self._earlier_text_columns(clients)
        notices: list[str] = []
        models: list[Model] = []
        unprompted = set()
        for client in clients:
            # Asked outside the `try`, since a refused token is an error for the whole file.
            with suppress(PromptsUnavailable):
                prompt = self._prompts.get(key, client=client) if self._prompts else None
                if self._prompts and len(clients) == 1:
                    notices.append(_prompt_notice(self.classifier, prompt))
                elif self._prompts and prompt is None:
                    unprompted.add(client)
            try:
                with suppress(PromptsUnavailable):
                    model = self.classifier.model_for(client)
                    notices.append(_model_notice(model, self._masker))
                    models += [] if isinstance(model, LocalModel) else [model]
                    self._prepare(model, client, on_request)
                # An unpriced model under a budget is an error for the whole file, below.
                options = self._options(client) | JobOptions(budget=None)
                self._classifier_for(client).run_sync([], **options)
            except ConfigurationError as error:
                self._refused[client] = Failure(
                    FailureKind.BAD_REQUEST, f"Client {client}: {error}"
                )
                if len(self._refused) == len(clients):
                    raise
        for each in models if self.budget else ():
            Budget.check(each)
        served = [client for client in clients if client and client not in self._refused]
        if count := len(unprompted.intersection(served)):
            whom = counted(count, "client")
            notices.append(f"Prompt: none is stored for {key}, so the fallback is used for {whom}.")
        for client in list(self._refused)[:_MOST_NAMED]:
            from coquina_prompts.agent_file import suggestion

            notices.append(
                f"The rows of client {client} will fail: it has no labels or usable model."
                + suggestion(client or "", served)
            )
        for notice in dict.fromkeys(notices):
            self._file.notify(notice)

    def _earlier_text_columns(self, clients: list[str | None]) -> list[list[int]]:
        """What this task's rows were decided under, before a text column was added or dropped."""
        file, own = self._file, self.classifier.coquina_definition
        if not (self._vault and own.heeds_decisions and (self.classifier.key or own.labels)):
            return []
        task = Task.of(own.labels, self.classifier.key, self.classifier.fallback_prompt, own.multi)
        earlier = {
            tuple(names)
            for parts in Ledger(self._vault).files()
            for part in map(parts.get, clients)
            if part and part.question.fits(task)
            for names in (part.text_columns, *part.former_columns)
        }
        found, now = [], {*file.columns}
        for names in sorted(earlier):
            with suppress(TableError):
                columns = file.table.columns(names)
                if columns != file.columns and ({*columns} <= now or now <= {*columns}):
                    found.append(columns)
        return found

    def _prepare(self, model: AnyModel, client: str | None, on_request: OnRequest | None) -> None:
        options = self._file.options
        set_limits(
            model,
            requests_per_minute=options.get("requests_per_minute"),
            tokens_per_minute=options.get("tokens_per_minute"),
            timeout=options.get("timeout"),
        )
        if self._batches:
            self._stand_ins[client] = self._batches.stand_in(model, client)
        if isinstance(model, LocalModel):
            self.local_clients[client], self._on_request = model, on_request
            return
        first, *later = (member.name for member in members_of(model))
        self._fallbacks[client] = set(later) - {first}
        if self._file.is_dry_run:
            factor = info_of(self._stand_ins[client]).price_factor if self._batches else 1.0
            self._stand_ins[client] = Preview(model, factor, on_request)

    def preview(self) -> DryRunReport:
        """Do a dry run: all that a labelling does, up to the point of sending."""
        file = self._file
        previews = [model for model in self._stand_ins.values() if isinstance(model, Preview)]
        self._refused |= dict.fromkeys(self.local_clients, STAYS_HERE)
        if self.local_clients and self.classifier.coquina_definition.reads_newest:
            self._show_local_excerpts()
        if self.local_clients and not previews:
            notice = f"Dry run: nothing would be sent. {STAYS_HERE.message}"
            report = DryRunReport(len(file.table), 0, NO_USAGE, 0.0, Counter(), [notice])
        else:
            with self.rows("Masking") as labelled:
                failures = Counter(outcome.failure for _, outcome in labelled)
            report = estimate(previews, failures, self.budget)
        for notice in (*self._saving.summary(), *report.notices):
            file.notify(notice)
        return replace(report, notices=list(file.notices), saving=self._saving)

    def _show_local_excerpts(self) -> None:
        """The embedded model has no request that would show what is read of a thread."""
        file = self._file
        for row in file.table.rows():
            if (client := file.client_of(row)) not in self.local_clients:
                continue
            if isinstance(read := newest_of(text := text_of(row, file.columns)), Excerpt):
                self._saving.add(text, estimate_tokens(text) - estimate_tokens(read))
                if self._on_request:
                    session = self._masker_for(client).session()
                    session.mask(read.whole)  # Its signature may show that a word is a name.
                    self._on_request({"model": "local", "sent": False, "reads": session.mask(read)})

    # Asking

    @contextmanager
    def rows(self, title: str, tokens: TokenColumns | None = None) -> Iterator[Labelled]:
        """Give each row with its outcome, in order. `title` is that of the progress."""
        file, is_steady = self._file, not self.classifier.cascade
        # A cascade answers nothing while it learns, and most rows at once when it has.
        title = title if is_steady else f"{title} and learning"
        ask = self._one_client if file.client_column is None else self._mixed
        to_keep = WordsToKeep()

        def noting(labelled: Labelled) -> Labelled:
            for row, outcome in labelled:
                self._saving.add(outcome.item, outcome.unread_tokens)
                if outcome.hidden_words:
                    to_keep.add(file.client_of(row), outcome.hidden_words)
                yield row, outcome

        with (
            self.meter,
            file.observer.progress(title, len(file.table), is_steady=is_steady) as progress,
            closing(ask(progress, tokens)) as labelled,
        ):
            yield noting(labelled)
        for notice in to_keep.notices():
            if notice not in file.notices:  # The two sides of a comparison mask alike.
                file.notify(notice)

    def _options(self, client: str | None) -> JobOptions:
        return JobOptions(
            client=client,
            variables=self._file.options.get("variables"),
            model=self._stand_ins.get(client),
            budget=None if self._file.is_dry_run else self.budget,
        )

    def _item(self, row: Row) -> str:
        text = text_of(row, self._file.columns)
        if not (self._personal or self._former_columns or self._file.id_column is not None):
            return text
        formerly = [text_of(row, columns) for columns in self._former_columns]
        return RowText(text, [row[at] for at in self._personal], self._file.id_of(row), formerly)

    def _one_client(self, progress: Progress, tokens: TokenColumns | None) -> Labelled:
        table, client = self._file.table, self._file.client
        options = self._options(client) | JobOptions(progress=progress)
        rows = tokens.apply(table.rows(), client) if tokens else table.rows()
        items = map(self._item, table.rows())
        with closing(self._classifier_for(client).iterate_sync(items, **options)) as outcomes:
            yield from zip(rows, outcomes, strict=True)

    def _mixed(self, progress: Progress, tokens: TokenColumns | None) -> Labelled:
        file, done = self._file, 0
        # These need all of a client's rows together, and a batch may take a day.
        ranks = self.classifier.cascade or self.classifier.review_share is not None
        has_rounds = len(file.table) > _ROWS_IN_A_ROUND and not (ranks or self._is_deferred)
        totals = Counter(file.row_clients() if has_rounds else ())
        for rows in chunked(file.table.rows(), _ROWS_IN_A_ROUND if has_rounds else None):
            groups = map_reduce(rows, file.client_of)
            outcomes = run_blocking(self._ask_each(groups, totals, progress, done))
            finished = {
                client: zip(tokens.apply(own, client) if tokens else own, answers, strict=True)
                for (client, own), answers in zip(groups.items(), outcomes, strict=True)
            }
            yield from (next(finished[file.client_of(row)]) for row in rows)
            done += len(rows)

    @property
    def _is_deferred(self) -> bool:
        return self._batches is not None and not self._file.is_dry_run

    async def _ask_each(
        self,
        groups: Mapping[str | None, list[Row]],
        totals: Mapping[str | None, int],
        progress: Progress,
        before: int,
    ) -> list[list[Outcome[Any]]]:
        slots = asyncio.Semaphore(len(groups) if self._is_deferred else _CLIENTS_AT_ONCE)
        done = Counter[str | None]()

        def note(client: str | None, count: int) -> None:
            done[client] = count
            progress(before + done.total())

        async def ask(client: str | None) -> list[Outcome[Any]]:
            if failure := self._refused.get(client) if client else _NO_CLIENT:
                unasked = Outcome(None, failure=failure, needs_review=True, prompt_version="")
                return [unasked] * len(groups[client])
            async with slots:
                items = list(map(self._item, groups[client]))
                own = JobOptions(
                    progress=partial(note, client),
                    part_of=totals[client],
                    stoppages=self._stoppages,
                )
                return await self._classifier_for(client).run(items, **self._options(client) | own)

        return await gather(map(ask, groups))

    # Writing

    def write(self, output: str, outcomes: list[Outcome[Any]] | None = None) -> LabelReport:
        """Label the rows into a file, and add their outcomes to any list that is given."""
        file, started = self._file, monotonic()
        report = LabelReport(
            output, file.client_column is not None, notices=file.notices, cascades=self.cascades
        )
        try:
            self._write(report, outcomes)
        except KeyboardInterrupt:
            file.observer.interrupted(self.meter.charges)
            raise
        finally:
            report.saving = self._saving
            report.charges, report.seconds = self.meter.charges, monotonic() - started
        return report

    def _write(self, report: LabelReport, outcomes: list[Outcome[Any]] | None) -> None:
        file, output, ledger = self._file, report.output, Ledger(self._file.storage.vault)
        heeds = self.classifier.coquina_definition.heeds_decisions
        if heeds and (latest := ledger.latest_at(output)):
            self._follow(latest)
        with closing(Draft(file, output, heeds_decisions=heeds)) as draft, ExitStack() as lock:
            if draft.refuse_peoples_work():
                file.notify(
                    f"{output} was not written from this workspace, so it is replaced only if "
                    "this run says the same of all its rows."
                )
            with ExitStack() as stack:
                # A file is opened first, so that a bad path shows before anything is paid for.
                # Standard output cannot be taken back, so it waits until there is something.
                opening, is_stream = (
                    write_table(output, draft.header, like=file.table),
                    output == "-",
                )
                writer = None if self._batches and is_stream else stack.enter_context(opening)
                with closing(self._results(outcomes)) as results:
                    for row, cells, outcome in results:
                        draft.add(row, cells, outcome)
                        if is_stream:
                            writer = writer or stack.enter_context(opening)
                            writer.write(row, cells)
                writer = writer or stack.enter_context(opening)
                if own := self._tokenised:  # A footer may name people too.
                    tokens = TokenColumns(
                        file.storage.vault, self._masker_for, draft.header, own, own
                    )
                    writer.footer = list(tokens.apply(writer.footer, file.client))
                lock.enter_context(sole_writer(output))
                # Somebody may have saved edits while the rows were labelled.
                is_unknown = draft.refuse_peoples_work()
                finals = draft.final_rows(self._parts(draft), self._item, may_change=not is_stream)
                for row, cells, client, outcome in finals:
                    count_row(report, outcome, client, self._fallbacks.get(client, ()))
                    if not is_stream:
                        writer.write(row, cells)
                if lost := draft.labels_at_stake():
                    raise LabelsAtStake(
                        f"{output} was left as it was, since {counted(lost, 'label')} in it would "
                        "be lost. Run it again once the cause is mended: answered rows are free. "
                        "To have this run's rows as they are, choose another `output`.",
                        report,
                    )
                if is_unknown:
                    draft.refuse_differences()
                parts = draft.record()
            ledger.confirm(output, parts)

    def _results(
        self, outcomes: list[Outcome[Any]] | None
    ) -> Generator[tuple[Row, list[str], Outcome[Any]], None, None]:
        """Yield each row as the output has it, with its result cells and its outcome."""
        file, table, tokens = self._file, self._file.table, None
        if self._tokenised:
            vault = file.storage.vault
            tokens = TokenColumns(
                vault, self._masker_for, table.header, self._tokenised, file.columns
            )
        labelled: Iterable[tuple[Row, Outcome[Any]]]
        with self.rows("Labelling", tokens) as labelled:
            if self._batches:
                labelled = list(labelled)
                self._batches.refuse_if_pending()
            for number, (row, answer) in enumerate(labelled, 1):
                outcome = _doubted(answer) if number in table.unsure_rows else answer
                cells = result_cells(outcome)
                if outcome.failure or outcome.hidden_words:
                    cells[-1] = file.observer.reworded(cells[-1])
                if outcomes is not None:
                    outcomes.append(outcome)
                yield row, cells, outcome

    def _follow(self, latest: Parts) -> None:
        """Keep the id column of the labelling that this one replaces, or say what does not hold."""
        file, classifier, written = self._file, self.classifier, first_part(latest)
        if not (classifier.key or classifier.labels):
            return
        task = Task.of(
            classifier.labels, classifier.key, classifier.fallback_prompt, classifier.multi
        )
        is_same_task, unused = written.question.fits(task), ""
        if not is_same_task:
            unused = (
                "The output's last job was another task, so what people decided there is kept "
                "but not used. A `key` makes one task of jobs whose instructions differ."
            )
        elif (None in latest) != (file.client is None and file.client_column is None):
            unused = (
                f"The output's last job had {'no' if None in latest else 'a'} `client` or "
                "`client_column`, so what people decided there is kept but not used."
            )
        vault = file.storage.vault
        if unused and any(decisions_on(vault, part).all_histories() for part in latest.values()):
            file.notify(unused)
        if is_same_task and written.id_column and file.options.get("id_column") is None:
            with suppress(TableError):
                file.take_ids(written.id_column)
                file.notify(
                    f'Id column: "{written.id_column}", as in this output\'s last job (change it '
                    "with `id_column`)."
                )

    def _parts(self, draft: Draft) -> Parts:
        file, classifier, parts = self._file, self.classifier, {}

        def name(column: int | None) -> str | None:
            return None if column is None else file.table.header[column]

        text, *former = (
            [draft.header[at] for at in own] for own in (file.columns, *self._former_columns)
        )
        for client in file.clients():
            # Without labels, all of a client's rows have failed and none can be corrected.
            with suppress(ConfigurationError, PromptsUnavailable):
                parts[client] = Output(
                    client,
                    name(file.client_column),
                    text,
                    draft.results,
                    classifier.labels_for(client),
                    classifier.key or None,
                    classifier.multi,
                    id_column=name(file.id_column),
                    instructions=classifier.fallback_prompt,
                    former_columns=former,
                    whole_text=not classifier.coquina_definition.reads_newest,
                )
        return {client: self._with_lesson(part) for client, part in parts.items()}

    def _with_lesson(self, part: Output) -> Output:
        """Note what the embedded model was taught, for a review to go on from."""
        if not (model := self.local_clients.get(part.client)):
            return part
        examples = self.classifier.coquina_definition.examples_for(part.labels)
        id = keep_examples(
            self._file.storage.vault, part.client, examples, self._masker_for(part.client)
        )
        folder = str(model.folder) if model.folder else None
        return replace(part, model_folder=folder, examples_id=id)


class _Pinned:
    """Gives the same answer for as long as it lives, so that one labelling uses one version."""

    def __init__(self, source: PromptSource) -> None:
        self.source = source
        self._answers: dict[tuple[str, str | None], Found | PromptsUnavailable] = {}

    def get(self, key: str, *, client: str | None = None) -> Prompt | None:
        if (key, client) not in self._answers:
            try:
                self._answers[key, client] = Found(self.source.get(key, client=client))
            except PromptsUnavailable as outage:
                self._answers[key, client] = outage
        answer = self._answers[key, client]
        if isinstance(answer, PromptsUnavailable):
            raise answer
        return answer.prompt


def _doubted(outcome: Outcome[Any]) -> Outcome[Any]:
    if not outcome or outcome.source == "human":
        return outcome
    return replace(
        outcome, needs_review=True, review_reason=f"{_MISREAD} {outcome.review_reason}".strip()
    )


def _prompt_notice(classifier: Classifier[Any], prompt: Prompt | None) -> str:
    if prompt is None:
        return f"Prompt: none is stored for {classifier.key}, so the fallback is used."
    replaced = ", whose labels replace `labels`" if prompt.labels and classifier.labels else ""
    unused = (
        " Its text replaces `instructions`." if prompt.text and classifier.fallback_prompt else ""
    )
    return f"Prompt: {prompt.version_label}{replaced}.{unused}"


def _model_notice(model: AnyModel, masker: Masker) -> str:
    if isinstance(model, LocalModel):
        return "Model: local (embedded; no text leaves this machine)."
    # The repr of a model of the user's own may hold its API key.
    name = repr(model) if isinstance(model, Described) else model.name
    masking = "personal data is masked first" if masker.enabled else "nothing is masked"
    return f"Model: {name} ({masking})."
