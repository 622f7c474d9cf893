"""One classifier's run over the scored rows."""

from collections.abc import Sequence
from contextlib import closing, suppress
from typing import Any

from coquina.batch.evaluation import Evaluation
from coquina.batch.evaluation.scores import KnownRow, scored_rows
from coquina.batch.evaluation.trial import TruthReader, blinded, models_of
from coquina.cli.evaluate.known_table import KnownTable
from coquina.cli.job_setup import JobSetup
from coquina.cli.outputs.writing import write_labelled
from coquina.cost import Meter
from coquina.errors import ConfigurationError
from coquina.labelling.edits import LabelsAtStake
from coquina.labelling.ledger import Ledger
from coquina.labelling.rows import text_of
from coquina.models import LocalModel
from coquina.outcome import Outcome
from coquina_prompts import PromptsUnavailable

_UNCHECKED = ("(unknown)",)


class Side:
    """Making one checks its prompts and models, and sends nothing."""

    def __init__(
        self,
        setup: JobSetup,
        known: KnownTable,
        *,
        compares_packs: bool,
        tokenise: Sequence[str] | None = None,
    ) -> None:
        self.setup, self._known = setup, known
        self._vault = vault = setup.vault()
        self._meter = Meter(vault)
        job = setup.job(known.table, known.columns, vault, self._meter, tokenise=tokenise)
        self.job = job
        job.classifier, self._left_out = blinded(
            job.classifier, known.texts(), compares_packs=compares_packs
        )
        self._labels: dict[str | None, list[str]] = {}
        self.is_local, self.why_unwritten = False, ""
        for client in job.clients():
            # A client without a usable prompt has no labels, and its rows fail.
            with suppress(ConfigurationError, PromptsUnavailable):
                self._labels[client] = list(job.classifier.labels_for(client))
                self.is_local |= isinstance(job.classifier.model_for(client), LocalModel)
        self._all_labels = list(dict.fromkeys(n for own in self._labels.values() for n in own))

    def truth(self, like: Sequence[KnownRow] | None = None) -> list[KnownRow]:
        """Read the true labels. One that is unknown is an error, unless `like` has read it."""
        job, multi, rows = self.job, self.job.classifier.multi, []
        readers = {client: TruthReader(own, multi=multi) for client, own in self._labels.items()}
        anyones = TruthReader(self._all_labels, multi=multi)
        cells = zip(self._known.cells.items(), job.table.rows(), job.row_clients(), strict=True)
        for place, ((number, cell), row, client) in enumerate(cells):
            if client in readers and like is None:
                truth = readers[client].read(cell, f"{job.table.name}, data row {number}")
            elif like is None:
                truth = anyones.match(cell) or _UNCHECKED
            else:
                truth = readers.get(client, anyones).match(like[place].truth) or like[place].truth
            rows.append(KnownRow(number, text_of(row, job.columns), truth))
        return rows

    def run(
        self, truth: Sequence[KnownRow], described: Sequence[str] = (), *, output: str | None = None
    ) -> Evaluation:
        with self._meter:
            outcomes = self._outcomes(output)
        size = self.setup.settings.pack_size
        return Evaluation(
            name=", ".join([models_of(outcomes), *described, *[f"packs of {size}"] * bool(size)]),
            rows=scored_rows(truth, outcomes),
            labels=self._all_labels,
            multi=self.job.classifier.multi,
            skipped=self._known.skipped,
            examples_left_out=self._left_out,
            usage=self._meter.usage,
            cost=self._meter.cost,
        )

    def _outcomes(self, output: str | None) -> list[Outcome[Any]]:
        if output and self._vault:
            found: list[Outcome[Any]] = []
            try:
                write_labelled(self.job, output, Ledger(self._vault), lambda o, _: found.append(o))
            except LabelsAtStake as kept:
                self.why_unwritten = str(kept)
            return found
        with self.job.progress("Scoring") as report, closing(self.job.rows(report)) as labelled:
            return [outcome for _, outcome in labelled]
