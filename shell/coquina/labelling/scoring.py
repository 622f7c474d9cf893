"""Scoring a classifier against a file's column of known labels, or comparing two."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack, get_args
from urllib.parse import urlsplit

from coquina.batch.cascade import CascadeReport
from coquina.batch.classifier import Classifier
from coquina.batch.evaluation import Comparison, Evaluation, page
from coquina.batch.evaluation.report import NO_SAMPLE
from coquina.batch.evaluation.scores import KnownRow
from coquina.batch.evaluation.trial import Trial, name_of
from coquina.batch.labels import is_blank, names_in
from coquina.errors import ConfigurationError, counted
from coquina.labelling.audit_report import (
    AuditReport,
    audit_of,
    audit_section,
    disputed_rows,
    is_export,
    open_page,
    result_columns,
)
from coquina.labelling.draft import refuse_inputs
from coquina.labelling.labeller import Labelling, LabelsAtStake
from coquina.labelling.options import (
    AuditOptions,
    FilePath,
    LabelOptions,
    Storage,
    listed,
    refuse_unknown,
)
from coquina.labelling.rows import InputFile, Row, choose_columns, text_of
from coquina.labelling.stand_ins import DryRunReport, OnRequest
from coquina.outcome import Outcome, Source
from coquina.results.schema import fold
from coquina.tables import Table, TableError, read_labels
from coquina.tables.columns import is_sentence, matching_columns
from coquina.tables.target import reporting
from coquina_privacy import Masker, VaultError
from coquina_prompts import Prompt, PromptsUnavailable, client_name
from coquina_prompts.cache import CachedSource
from coquina_prompts.prompt import inherit

if TYPE_CHECKING:
    from coquina_prompts import SqlPrompts

_MOST_LABELS = 500


@dataclass(frozen=True)
class ScoreReport:
    """What `Workspace.evaluate` found. Failed rows count as wrong, so check `evaluation.failed`."""

    evaluation: Evaluation
    """The classifier's scores."""
    comparison: Comparison | None
    """Those scores as the new, beside those of `against` as the old."""
    notices: list[str] = field(repr=False)
    """What was assumed or chosen, such as the text column, the prompt and the model."""
    cascades: list[CascadeReport]
    """What the classifier's cascade did for each client."""
    unwritten: str
    """Why the `output` was left as it was, or "" if it was not."""
    audit: AuditReport | None = None
    """The true accuracy, if the file holds the decisions of an audit."""


class EarlierVersion:
    """A database of prompts as it would be with one rolled back. Pass it as `prompts=`.

    `client` is whose prompt has that version number. Without it, it is the shared prompt's.
    """

    def __init__(
        self, store: SqlPrompts, key: str, number: int, *, client: str | None = None
    ) -> None:
        self._store, self.prompt = store, store.version(key, number, client=client)

    def get(self, key: str, *, client: str | None = None) -> Prompt | None:
        """Return the prompt that this client would get."""
        own = self._stored(key, client_name(client)) if client else None
        return inherit(own, self._stored(key, None))

    def _stored(self, key: str, client: str | None) -> Prompt | None:
        if (key, client) == (self.prompt.key, self.prompt.client):
            return self.prompt
        return next(reversed(self._store.history(key, client=client)), None)


class ScoredFile(InputFile):
    """The rows of a file that have both a text and a true label, held in memory.

    `Workspace.evaluate` makes one. Make it yourself to take the labels from the file, or for a
    dry run. Give it the classifier's `masker` and `multi`.
    """

    def __init__(
        self,
        workspace: Storage,
        path: FilePath,
        label_column: str,
        *,
        masker: Masker | None = None,
        multi: bool = False,
        dry_run: bool = False,
        **options: Unpack[LabelOptions],
    ) -> None:
        refuse_unknown(options, LabelOptions)
        self._label_column, self._masker = label_column, masker or Masker()
        super().__init__(
            workspace, path, self._masker, options, is_dry_run=dry_run, expected=[label_column]
        )
        with self.table as file:
            label, rows = file.column(label_column), list(file.rows())
        whole = _Excerpt(file, rows)
        if label in (*self.columns, self.client_column):
            raise ConfigurationError(
                "The label column cannot also be the text or the client, since that gives the "
                "answer away. Check `label_column`, `column` and `client_column`."
            )
        self._caveat, disputed = _doubts(whole, label, self.client_column)
        # There, a blank is somebody's decision that no label fits.
        has_nones = multi and is_export(whole)
        self._cells = {
            number: row[label]
            for number, row in enumerate(rows, 1)
            if (has_nones or not is_blank(row[label])) and text_of(row, self.columns)
            if number not in disputed
        }
        if disputed and not self._cells:
            raise ConfigurationError(
                f"The rows of {whole.name} are in conflict. Settle them first."
            )
        if not self._cells:
            raise ConfigurationError(
                f"No row of {whole.name} has both a text and a label. Check `label_column`."
            )
        self.table = _Excerpt(whole, [rows[number - 1] for number in self._cells])
        self.table.unsure_rows = {
            place for place, number in enumerate(self._cells, 1) if number in whole.unsure_rows
        }
        self._conflicts = len(disputed)
        self._skipped = len(rows) - len(self._cells) - len(disputed)
        self._audit = None
        if not dry_run and (is_export(whole) or result_columns(whole).get("label") == label):
            # The classifier can be scored even on an output that this workspace does not know.
            with suppress(ConfigurationError, TableError, VaultError):
                named = AuditOptions(client=self.client, client_column=options.get("client_column"))
                found = audit_of(workspace, whole, self.path, named)
                self._audit = None if found.is_empty else found

    def labels(self, *, multi: bool = False) -> dict[str, str]:
        """Return the labels in the label column. Raises if they look like slips, or like text."""
        found: dict[str, str] = {}
        first_rows: dict[str, int] = {}
        for number, cell in self._cells.items():
            for name in names_in(cell, multi=multi):
                if fold(name) in found:
                    continue
                found[fold(name)] = name
                # A slip of the keyboard would become a label, and lower the score unseen.
                bare = fold(name).rstrip(".:;!? ")
                if bare in first_rows:
                    raise ConfigurationError(
                        f"{self.table.name}, data rows {first_rows[bare]} and {number}: the labels "
                        "differ only in a closing mark. Make them agree, or give `labels`."
                    )
                first_rows[bare] = number
                # Labels are sent and reported as written, so a column of text must not pass.
                if "," in name or is_sentence(name) or self._masker.find(name):
                    raise ConfigurationError(
                        f"{self.table.name}, data row {number}: the label has a comma, or reads "
                        "like text or personal data. Check `label_column`, or give `labels`."
                    )
                if len(found) > _MOST_LABELS:
                    raise ConfigurationError(
                        f"The label column has over {_MOST_LABELS} different values. Check "
                        "`label_column`, or give `labels`."
                    )
        if len(found) < 2:
            raise ConfigurationError("The label column has only one label. Give all with `labels`.")
        self.notify(f"Labels: the {len(found)} in the label column (change them with `labels`).")
        # The last comma keeps a label such as "readme.md" from being taken for a file.
        return read_labels("".join(f"{name}," for name in sorted(found.values(), key=str.casefold)))

    def evaluate(
        self,
        classifier: Classifier[Any],
        against: Classifier[Any] | None = None,
        *,
        renamed: Mapping[str, str] | None = None,
        output: FilePath | None = None,
        report: FilePath | None = None,
    ) -> ScoreReport:
        """Do the work of `Workspace.evaluate`, which describes it."""
        if self.is_dry_run:
            raise ConfigurationError("This file was read for a dry run. Call `preview`.")
        inputs = self.options.get("inputs", ())
        if output:
            refuse_inputs(os.fspath(output), *inputs)
        (new, trial), *others = self._sides(classifier, against)
        known, comparison, unwritten = self._known(trial), None, ""
        clients = list(self.row_clients())
        as_old = [other.follow(trial, known, clients, renamed or {}) for _, other in others]
        if renamed and not others:
            raise ConfigurationError("`renamed` is for a comparison. Name the other side too.")
        with ExitStack() as stack:
            # Opened first, so that a bad path shows before anything is paid for.
            if report is not None:
                report = os.fspath(report)
                file = stack.enter_context(open_page(report, self.table, self.path, *inputs))
            outcomes = [] if output else _outcomes(new)
            try:
                if output:
                    new.write(os.fspath(output), outcomes)
            except LabelsAtStake as kept:
                unwritten = str(kept)
            beside = others[0][0] if others else None
            result = self._scored(trial, known, outcomes, _name(new, outcomes, beside))
            for (old, other), same in zip(others, as_old, strict=True):
                outcomes = list(map(other.translated, _outcomes(old), clients))
                comparison = result.compare(
                    self._scored(other, same, outcomes, _name(old, outcomes, new))
                )
                result = comparison.new
            if report is not None:
                parts = [audit_section(self._audit)] if self._audit else []
                html = page.page(result.file, parts + page.sections(comparison or result))
                with reporting(report):
                    file.write(html.encode(errors="replace"))
        notices = list(self.notices)
        return ScoreReport(result, comparison, notices, new.cascades, unwritten, self._audit)

    def preview(
        self,
        classifier: Classifier[Any],
        against: Classifier[Any] | None = None,
        *,
        renamed: Mapping[str, str] | None = None,
        on_request: OnRequest | None = None,
    ) -> list[DryRunReport]:
        """Tell what each side would send, as `Workspace.dry_run` does. It needs `dry_run=True`."""
        if not self.is_dry_run:
            raise ConfigurationError("A preview needs a file that was read with `dry_run=True`.")
        sides = self._sides(classifier, against, on_request)
        # Labels that do not fit are an error here too.
        known = self._known(sides[0][1])
        for _, other in sides[1:]:
            other.follow(sides[0][1], known, list(self.row_clients()), renamed or {})
        return [labelling.preview() for labelling, _ in sides]

    def _text_columns(self) -> list[int]:
        """The label column is never taken for the text, however wordy it is."""
        at = self.table.column(self._label_column)
        unlabelled = _Excerpt(
            self.table, [[*row[:at], "", *row[at + 1 :]] for row in self.table.rows()]
        )
        return choose_columns(unlabelled, listed(self.options.get("column")), self.notify)

    def _sides(
        self,
        classifier: Classifier[Any],
        against: Classifier[Any] | None,
        on_request: OnRequest | None = None,
    ) -> list[tuple[Labelling, Trial]]:
        """Check the prompts and models of the new side and of any old one. Nothing is sent."""
        labellings = [Labelling(self, each) for each in (classifier, against) if each is not None]
        sizes = {each.classifier.coquina_definition.chosen_pack_size for each in labellings}
        sides = []
        if against is not None:
            _refuse_missing_prompts(labellings, self.clients())
        for labelling in labellings:
            labelling.budget = labellings[0].budget
            labelling.check(on_request=on_request)
            labels = {}
            for client in self.clients():
                # A client without a usable prompt has no labels, and its rows fail.
                with suppress(ConfigurationError, PromptsUnavailable):
                    labels[client] = labelling.classifier.labels_for(client)
            trial = Trial(
                labelling.classifier,
                self._texts(),
                labels,
                labelling.meter,
                compares_packs=len(sizes) > 1,
            )
            labelling.adapt(trial.blinded)
            sides.append((labelling, trial))
        if len(sizes) > 1 and labellings[-1].local_clients:
            raise ConfigurationError('"local" reads no packs, so pack sizes cannot be compared.')
        return sides

    def _known(self, trial: Trial) -> list[KnownRow]:
        rows = zip(self._cells.items(), self.table.rows(), strict=True)
        return [
            KnownRow(
                number,
                text_of(row, self.columns),
                trial.truth(cell, self.client_of(row), f"{self.table.name}, data row {number}"),
            )
            for (number, cell), row in rows
        ]

    def _scored(
        self, trial: Trial, known: list[KnownRow], outcomes: list[Outcome[Any]], name: str
    ) -> Evaluation:
        result, file = trial.evaluation(known, outcomes, self._skipped, name), self.table.name
        return replace(result, file=Path(file).name, caveat=self._caveat, conflicts=self._conflicts)

    def _texts(self) -> Iterator[str]:
        """Every form in which a scored row might be among the examples."""
        # An examples file is read by its `text` column, whichever column is scored.
        parts = {*self.columns, *matching_columns(self.table.header, "text")}
        for row in self.table.rows():
            yield from {text_of(row, self.columns), *(row[part] for part in parts)}


class _Excerpt(Table):
    """Some rows of a table, held in memory."""

    def __init__(self, table: Table, rows: list[Row]) -> None:
        self.__dict__.update(table.__dict__)
        self._rows = rows

    def __len__(self) -> int:
        return len(self._rows)

    def rows(self) -> Iterator[Row]:
        return iter(self._rows)


def _outcomes(labelling: Labelling) -> list[Outcome[Any]]:
    with labelling.rows("Scoring") as labelled:
        return [outcome for _, outcome in labelled]


def _doubts(table: Table, label: int, client_column: int | None) -> tuple[str, set[int]]:
    """Return why the true labels are not to be trusted, and the rows that are in conflict."""
    if is_export(table):
        return NO_SAMPLE, disputed_rows(table, client_column)
    if (ours := result_columns(table)).get("label") != label:
        return "", set()
    rows, source, status = dict(enumerate(table.rows(), 1)), ours["source"], ours["status"]
    disputed = {n for n, row in rows.items() if (row[source], row[status]) == ("human", "review")}
    sources = Counter(row[source] for row in rows.values() if not is_blank(row[label]))
    if guessed := sum(sources[each] for each in get_args(Source) if each != "human"):
        return (
            f"This file is an output, and the labels of {counted(guessed, 'row')} were written by "
            "a model. Unless a person checked them all, they are no truth to score against. An "
            "audit gives the true accuracy."
        ), disputed
    return NO_SAMPLE if sources["human"] else "", disputed


def _refuse_missing_prompts(sides: Sequence[Labelling], clients: Sequence[str | None]) -> None:
    """The fallback would be scored in place of a prompt that is to be compared."""
    new, old = sides
    if not (new.prompts and old.prompts) or isinstance(old.prompts, EarlierVersion):
        return
    if new.prompts is old.prompts and new.classifier.key == old.classifier.key:
        return
    lacking = {}
    for title, side in (("old", old), ("new", new)):
        try:
            stored = side.classifier.coquina_definition.stored_prompt
            lacking[title] = side, [client for client in clients if stored(client) is None]
        except PromptsUnavailable as outage:
            raise ConfigurationError(
                f"The {title} side's prompt cannot be read. {outage}"
            ) from None
    # A client that has a prompt on neither side is treated alike by both.
    alike = set(lacking["old"][1]) & set(lacking["new"][1])
    for title, (side, own) in lacking.items():
        if len(own) == len(clients) or (own := [each for each in own if each not in alike]):
            whose = f" for client {own[0]}" if own and own[0] else ""
            place = side.prompts.name if isinstance(side.prompts, CachedSource) else "its store"
            raise ConfigurationError(
                f"The {title} side has no prompt {side.classifier.key}{whose} in {place}, so "
                "there is nothing to compare. Check `key`, and where that side's prompts are."
            )


def _name(side: Labelling, outcomes: Sequence[Outcome[Any]], beside: Labelling | None) -> str:
    """Without a client's name or a whole path, since it goes into the report."""
    parts, key = [name_of(outcomes)], side.classifier.key
    if key and not any("@" in outcome.prompt_version for outcome in outcomes):
        parts.append("fallback prompt")
    if key and beside and beside.classifier.key not in ("", key):
        parts.append(f"key {key}")
    stores = [each.prompts for each in (side, beside) if each]
    names = [store.name for store in stores if isinstance(store, CachedSource)]
    if len(set(names)) > 1:
        host = urlsplit(names[0]).hostname if "://" in names[0] else None
        parts.append(f"from {host or Path(names[0]).name}")
    if size := side.classifier.coquina_definition.chosen_pack_size:
        parts.append(f"packs of {size}")
    return ", ".join(parts)
