"""Labelling a table's rows, for one client or for a column of them, into an output file."""

from __future__ import annotations

import asyncio
import os
from collections import Counter, defaultdict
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
from coquina.batch.columns import RESULT_COLUMNS, result_cells
from coquina.batch.journal import Journal, RowText, basis_digest, personal_columns
from coquina.batch.stoppages import Stoppages
from coquina.concurrency import gather, run_blocking
from coquina.cost import Budget, Meter
from coquina.cost.budget import as_budget
from coquina.cost.meter import SubMeter
from coquina.errors import ConfigurationError, Failure, FailureKind, counted
from coquina.labelling.edits import labels_at_stake, refuse_edited, refuse_inputs
from coquina.labelling.ledger import Ledger, Mark, Marks, Output, full_path, row_digest, stamp_of
from coquina.labelling.options import (
    BatchApiOptions,
    FilePath,
    LabelOptions,
    Storage,
    listed,
    refuse_unknown,
)
from coquina.labelling.report import LabelReport, count_row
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
from coquina.models import LocalModel, Model
from coquina.models.protocol import Described, info_of, members_of
from coquina.models.specs import AnyModel, set_limits
from coquina.outcome import NO_USAGE, Outcome
from coquina.tables import added_names, default_output, write_table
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
    from filelock import FileLock

    path = file.storage.folder / f"{name.hex()[:16]}.lock"

    def remove() -> None:
        with suppress(OSError):
            path.unlink()

    with ExitStack() as held:
        # Where there are no locks, go ahead. A soft lock could outlast a killed process.
        with (
            suppress(OSError),
            file.observer.waiting("Waiting for another command on the same job"),
        ):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            held.enter_context(FileLock(path, mode=0o600, fallback_to_soft=False))
            held.callback(remove)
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
        self.local_clients: set[str | None] = set()
        self._stoppages = Stoppages()
        self._tokenised = [file.table.column(name) for name in listed(options.get("tokenise"))]
        if file.client_column in self._tokenised:
            raise ConfigurationError(
                "The client column cannot be tokenised: it says whose tokens a row holds."
            )
        self._personal = [] if file.is_dry_run else self._personal_columns()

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
        twin = with_options(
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
        if not (vault and file.options.get("decided_examples")):
            return twin
        labels = twin.labels_for(file.client)
        decided = twin.coquina_definition.decisions(vault, labels, file.client).examples()
        usable = [pair for pair in decided if pair[1] in (own.labels or labels)]
        return with_options(twin, examples=[*own.examples, *usable])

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
                self.classifier.run_sync([], **self._options(client) | JobOptions(budget=None))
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
            self.local_clients.add(client)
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
        if self.local_clients and not previews:
            notice = f"Dry run: nothing would be sent. {STAYS_HERE.message}"
            report = DryRunReport(len(file.table), 0, NO_USAGE, 0.0, Counter(), [notice])
        else:
            with self.rows("Masking") as labelled:
                failures = Counter(outcome.failure for _, outcome in labelled)
            report = estimate(previews, failures, self.budget)
        for notice in report.notices:
            file.notify(notice)
        return replace(report, notices=list(file.notices))

    # Asking

    @contextmanager
    def rows(self, title: str, tokens: TokenColumns | None = None) -> Iterator[Labelled]:
        """Give each row with its outcome, in order. `title` is that of the progress."""
        file, is_steady = self._file, not self.classifier.cascade
        # A cascade answers nothing while it learns, and most rows at once when it has.
        title = title if is_steady else f"{title} and learning"
        ask = self._one_client if file.client_column is None else self._mixed
        with (
            self.meter,
            file.observer.progress(title, len(file.table), is_steady=is_steady) as progress,
            closing(ask(progress, tokens)) as labelled,
        ):
            yield labelled

    def _options(self, client: str | None) -> JobOptions:
        return JobOptions(
            client=client,
            variables=self._file.options.get("variables"),
            model=self._stand_ins.get(client),
            budget=None if self._file.is_dry_run else self.budget,
        )

    def _item(self, row: Row) -> str:
        text = text_of(row, self._file.columns)
        return RowText(text, [row[column] for column in self._personal]) if self._personal else text

    def _one_client(self, progress: Progress, tokens: TokenColumns | None) -> Labelled:
        table, client = self._file.table, self._file.client
        options = self._options(client) | JobOptions(progress=progress)
        rows = tokens.apply(table.rows(), client) if tokens else table.rows()
        items = map(self._item, table.rows())
        with closing(self.classifier.iterate_sync(items, **options)) as outcomes:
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
                return await self.classifier.run(items, **self._options(client) | own)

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
            report.charges, report.seconds = self.meter.charges, monotonic() - started
        return report

    def _write(self, report: LabelReport, outcomes: list[Outcome[Any]] | None) -> None:
        file, table, output = self._file, self._file.table, report.output
        vault, text_columns = file.storage.vault, [table.header[at] for at in file.columns]
        ledger, tokens = Ledger(vault), None
        if self._tokenised:
            finder = self._masker.without_exceptions()
            tokens = TokenColumns(vault, finder, table.header, self._tokenised, file.columns)
        results = dict(zip(RESULT_COLUMNS, added_names(table.header, RESULT_COLUMNS), strict=True))
        marks: defaultdict[str | None, Marks] = defaultdict(Marks)
        failed, has_labels, is_rerun = Counter[bytes](), False, bool(stamp_of(output))
        refuse_edited(output, ledger)
        with ExitStack() as stack:
            # A file is opened first, so that a bad path shows before anything is paid for.
            # Standard output cannot be taken back, so it waits until there is something to write.
            opening = write_table(output, [*table.header, *results.values()], like=table)
            writer = None if self._batches and output == "-" else stack.enter_context(opening)
            labelled: Iterable[tuple[Row, Outcome[Any]]]
            labelled = stack.enter_context(self.rows("Labelling", tokens))
            if self._batches:
                labelled = list(labelled)
                self._batches.refuse_if_pending()
            writer = writer or stack.enter_context(opening)
            rows = zip(labelled, file.row_clients(), strict=True)
            for number, ((row, answer), client) in enumerate(rows, 1):
                outcome = _doubted(answer) if number in table.unsure_rows else answer
                label, status, _, source, version, _ = cells = result_cells(outcome)
                if outcome.failure:
                    cells[-1] = file.observer.reworded(cells[-1])
                writer.write(row, cells)
                digest = row_digest(text_of(row, file.columns))
                marks[client].add(digest, Mark(label, status, source, version))
                count_row(report, outcome, client, self._fallbacks.get(client, ()))
                if outcomes is not None:
                    outcomes.append(outcome)
                has_labels = has_labels or outcome.ok
                if is_rerun and status == "failed":
                    failed[digest] += 1
            # Somebody may have saved edits while the rows were labelled.
            refuse_edited(output, ledger)
            if lost := failed and labels_at_stake(
                output, failed, text_columns if has_labels else None, results
            ):
                raise LabelsAtStake(
                    f"{output} was left as it was, since {counted(lost, 'label')} in it would be "
                    "lost. Run it again once the cause is mended: answered rows are free. To have "
                    "this run's rows as they are, choose another `output`.",
                    report,
                )
        client_column = None if file.client_column is None else table.header[file.client_column]
        key, multi, parts = self.classifier.key or None, self.classifier.multi, []
        for client, own in marks.items():
            # Without labels, all of a client's rows have failed and none can be corrected.
            with suppress(ConfigurationError, PromptsUnavailable):
                labels = self.classifier.labels_for(client)
                part = Output(client, client_column, text_columns, results, labels, key, multi)
                parts.append((part, own))
        ledger.record(output, parts)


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
