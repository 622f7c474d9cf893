"""From the shared options to a job that is ready to run."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any

from coquina.batch.cascade import CascadeReport
from coquina.batch.classifier import Classifier
from coquina.batch.decisions import Decisions
from coquina.batch.journal import Journal, personal_columns
from coquina.cli import options
from coquina.cli.batch_api import Batches
from coquina.cli.dry_run import stand_in
from coquina.cli.job_settings import JobSettings
from coquina.cli.labelling import Labelling
from coquina.cli.preflight import Pinned, StandIn, preflight
from coquina.cli.terminal import announcing, say
from coquina.cost import Budget, Meter
from coquina.credentials import Credentials
from coquina.errors import ConfigurationError
from coquina.labelling.rows import SavedOcr, TokenColumns
from coquina.masking import make_masker
from coquina.tables import Table, read_examples, read_labels, read_table
from coquina.workspace import Workspace
from coquina_prompts import PromptSource

if TYPE_CHECKING:
    from coquina.tables.documents import Ocr
    from coquina_privacy import Vault

_LIMITS = ("requests_per_minute", "tokens_per_minute", "timeout")
_ROWS_SAMPLED = 200


class JobInput:
    """Reads a job's file, which needs neither labels nor a model."""

    def __init__(self, settings: JobSettings) -> None:
        if settings.client and settings.client_column:
            raise ConfigurationError("Give --client or --client-column, not both.")
        if settings.prompts and not settings.key:
            raise ConfigurationError("--prompts needs --key, the name of the prompt to use.")
        if settings.decided_examples and settings.client_column:
            raise ConfigurationError(
                "--decided-examples would show one client's rows to another. Use it with --client."
            )
        if settings.dry_run and settings.ocr == "azure":
            raise ConfigurationError(
                "--ocr azure uploads pages, and --dry-run sends nothing. Drop one."
            )
        self.settings, self.workspace = settings, Workspace()
        self.masker = make_masker(settings.keep, settings.allow, settings.ner)

    def read(self, also_expected: Sequence[str] = ()) -> Table:
        given = self.settings
        engine: Ocr | str | None = given.ocr
        if given.ocr == "azure":
            vault, is_owned = self.workspace.vault, not given.client_column
            engine = SavedOcr(
                vault, given.client, self.masker, is_owned=is_owned, fresh=given.fresh
            )
        with announcing(f"Reading {given.source}") if given.source != "-" else nullcontext():
            return read_table(
                given.source,
                columns=[
                    *(given.column or ()),
                    *filter(None, [given.client_column]),
                    *also_expected,
                ],
                encoding=given.encoding,
                separator=given.separator,
                sheet=given.sheet,
                ocr=engine,
            )


class JobSetup(JobInput):
    """Making one checks the options, before a large file is read and before any state is made."""

    def __init__(self, settings: JobSettings, prompts: PromptSource | None = None) -> None:
        """`prompts` stands in for the store that the options name."""
        super().__init__(settings)
        self.budget = None if settings.budget is None else Budget(settings.budget)
        self.cascades: list[CascadeReport] = []
        self._store = None
        if settings.key:
            self._store = Pinned(prompts or self.workspace.open_prompts(settings.prompts))
        self._examples = read_examples(settings.examples) if settings.examples else []
        self._classifier: partial[Classifier[Any]] = partial(
            Classifier,
            None if settings.labels is None else read_labels(settings.labels),
            settings.model,
            instructions=settings.instructions,
            examples=self._examples,
            key=settings.key,
            prompts=self._store,
            masker=self.masker,
            pack_size=settings.pack_size,
            concurrency=settings.concurrency,
            max_output_tokens=settings.max_output_tokens,
            cascade=settings.cascade,
            on_cascade=self.cascades.append,
            review_share=settings.review_share,
            review_below=settings.review_below,
            max_outage=settings.max_outage,
            **dict[str, Any](multi=settings.multi),
        )
        self._classifier()
        if settings.dry_run and settings.cascade:
            say("The cascade chooses rows by their answers, so this shows the job without it.")
            self._classifier = partial(self._classifier, cascade=None)

    def vault(self) -> Vault | None:
        """A dry run reads a vault that is there, and makes none."""
        is_spared = self.settings.dry_run and not self.workspace.has_vault()
        return None if is_spared else self.workspace.vault

    def job(
        self,
        table: Table,
        columns: list[int],
        vault: Vault | None,
        meter: Meter,
        *,
        tokenise: Sequence[str] | None = None,
        batches: Batches | None = None,
    ) -> Labelling:
        """Check each client's prompt and model, and announce them."""
        given = self.settings
        private = [table.column(name) for name in tokenise or ()]
        by_column = table.column(given.client_column) if given.client_column else None
        if by_column in private:
            raise ConfigurationError(
                "The client column cannot be tokenised: it says whose tokens a row holds."
            )
        classifier = self._classifier(
            examples=self._examples + self._decided_examples(vault),
            journal=Journal(vault, fresh=given.fresh) if vault else None,
            credentials=Credentials(vault) if vault else None,
            meter=meter,
        )
        variables = options.assignments(given.var, "--var")
        job = Labelling(classifier, table, columns, given.client, by_column, variables)
        if journal := vault and Journal(vault):
            for client in job.clients():
                journal.check_spelling(client)
        swap: StandIn | None = batches.stand_in if batches else None
        if given.dry_run:
            swap = partial(stand_in, batches)
        limits = {name: getattr(given, name) for name in _LIMITS}
        preflight(job, self._store, limits=limits, budget=self.budget, stand_in=swap)
        if vault and not given.dry_run:
            job.budget = self.budget
            finder, sample = (
                self.masker.without_exceptions(),
                [*islice(table.rows(), _ROWS_SAMPLED)],
            )
            others = [at for at in range(len(table.header)) if at not in (*columns, by_column)]
            found = personal_columns(table.header, sample, others, finder)
            job.personal = sorted({*private, *found} - {*columns})
            if private:
                job.tokens = TokenColumns(vault, finder, table.header, private, columns)
        return job

    def _decided_examples(self, vault: Vault | None) -> list[tuple[str, str]]:
        if not (vault and self.settings.decided_examples):
            return []
        plain, client = self._classifier(), self.settings.client
        labels = plain.labels_for(client)
        decided = Decisions(vault, labels=labels, key=plain.key, client=client).examples()
        return [(text, label) for text, label in decided if label in (plain.labels or labels)]
