"""Each client's true accuracy, from a reviewed output or from a table of exported decisions."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import Any, BinaryIO

from more_itertools import map_reduce

from coquina.batch.columns import RESULT_COLUMNS
from coquina.batch.decisions import text_digest
from coquina.batch.evaluation import page
from coquina.batch.evaluation.report import Grid, interval_cell
from coquina.batch.labels import names_in
from coquina.errors import ConfigurationError, counted
from coquina.labelling.audit import Accuracy, Check, FileAudit, estimate
from coquina.labelling.draft import refuse_inputs
from coquina.labelling.edits import identify, under_key
from coquina.labelling.ledger import Ledger, decisions_on
from coquina.labelling.options import (
    AuditOptions,
    FilePath,
    OutputOptions,
    Storage,
    listed,
    read_options,
    refuse_unknown,
)
from coquina.labelling.rows import client_in
from coquina.loop.prompts import checked_client
from coquina.tables import Table, TableError, read_table
from coquina.tables.columns import matching_columns
from coquina.tables.target import open_target, reporting

_MEANING = (
    "People checked a random sample of the ok rows, as they were labelled then. "
    "Doubtful rows are not in this figure."
)

# A spreadsheet may save these in its own words.
_NO = ("", "no", "false", "0")


@dataclass(frozen=True)
class AuditReport:
    """What `Workspace.audit` found."""

    file: str
    """The file's name, without its folder."""
    clients: dict[str | None, Accuracy]
    """Each client's figures, the least accurate first. None stands for rows of no client."""

    @property
    def is_empty(self) -> bool:
        """Whether people have decided no row of an audit."""
        return not any(own.count or own.conflicts for own in self.clients.values())

    def summary(self) -> list[str]:
        """Return the findings in words. With several clients, `clients` has the rest."""
        (client, worst), *others = self.clients.items()
        lines = ["No true accuracy yet: no row of an audit is decided and free of conflict."]
        if worst.accuracy is not None:
            whose = f" for {client}" if client else ""
            whose = f" is lowest{whose}" if others else whose
            lines = [
                f"True accuracy of the ok rows{whose}: {worst.accuracy:.1%} (95% interval "
                f"{interval_cell(worst.interval)}). {worst.right:,} of {worst.count:,} checked "
                "were right.",
                _MEANING,
            ]
        figures = self.clients.values()
        if any(own.count and own.accuracy != own.right / own.count for own in figures):
            lines.append("A text that many rows hold counts for more than one.")
        if conflicts := sum(own.conflicts for own in figures):
            lines.append(f"Left out until people agree: {counted(conflicts, 'row')} in conflict.")
        return lines

    def to_json(self) -> list[dict[str, Any]]:
        """Return what `coquina eval --json` prints under "audit"."""
        return [{"client": client} | own.to_json() for client, own in self.clients.items()]


def client_grid(report: AuditReport) -> Grid:
    """It has no rows if there is only one client."""
    rows = [
        [client or "", f"{own.accuracy:.1%}", interval_cell(own.interval)]
        if own.accuracy is not None
        else [client or "", "not checked", "-"]
        for client, own in report.clients.items()
    ]
    for row, own in zip(rows, report.clients.values(), strict=True):
        row += [f"{own.count:,}", f"{own.right:,}"]
    header = ["client", "true accuracy", "95% interval", "checked", "right"]
    return Grid(header, rows if len(rows) > 1 else [])


def audit_section(report: AuditReport) -> str:
    verdict, *notes = report.summary()
    parts = page.paragraph(verdict, "verdict"), page.paragraph(" ".join(notes), "quiet")
    return page.section("", *parts, page.table(client_grid(report)), is_whole=True)


def audit(
    storage: Storage, path: str, report: FilePath | None, options: AuditOptions
) -> AuditReport:
    refuse_unknown(options, AuditOptions)
    if options.get("client") and options.get("client_column"):
        raise ConfigurationError("Give `client` or `client_column`, not both.")
    expected = ["label", *listed(options.get("column"))]
    with read_table(path, columns=expected, **read_options(options)) as table:
        found = audit_of(storage, table, path, options)
        if report is not None and not found.is_empty:
            with open_page(target := os.fspath(report), table, path) as file, reporting(target):
                file.write(page.page(found.file, [audit_section(found)]).encode(errors="replace"))
    return found


@contextmanager
def open_page(path: str, table: Table, *inputs: FilePath | None) -> Iterator[BinaryIO]:
    """The file appears, whole, when the block ends without an error."""
    with ExitStack() as stack:
        try:
            refuse_inputs(path, *inputs)
            if not path.lower().endswith((".html", ".htm")):
                raise ConfigurationError("`report` takes a file name that ends in .html.")
            file = stack.enter_context(open_target(path, table.file_status))
        except (ConfigurationError, TableError) as error:
            raise ConfigurationError(str(error).replace("`output`", "`report`")) from None
        yield file


def audit_of(storage: Storage, table: Table, path: str, options: AuditOptions) -> AuditReport:
    if is_export(table):
        found = _exported(table, options)
    elif result_columns(table):
        found = _reviewed(storage, table, path, options)
    else:
        raise ConfigurationError(
            f"{table.name} is neither a reviewed output nor exported decisions. To score a "
            "classifier on it, name the column with the true labels in `label_column`."
        )
    ranked = sorted(found.items(), key=lambda of: inf if of[1].accuracy is None else of[1].accuracy)
    return AuditReport(Path(table.name).name, dict(ranked) or {None: Accuracy()})


def is_export(table: Table) -> bool:
    return all(matching_columns(table.header, name) for name in ("text", "label", "decided_at"))


def result_columns(table: Table) -> dict[str, int]:
    """If `classify` seems to have written the table, return the places of the columns it added."""
    # Where a name was taken, ours has one prefix more.
    names = sorted(enumerate(table.header), key=lambda each: len(each[1]))
    found = {name.replace("coquina_", ""): at for at, name in names}
    ours = {name: found[name] for name in RESULT_COLUMNS if name in found}
    has_marks = {"label", "status", "source"} <= ours.keys()
    return ours if has_marks and ours.keys() & {"confidence", "prompt_version"} else {}


def disputed_rows(table: Table, client_column: int | None) -> set[int]:
    """The data rows of an export on which people disagree."""
    names = ("text", "label", "id", "conflict")
    rows = dict(enumerate(_cells(table, names, client_column), 1))
    chosen = defaultdict[object, set[frozenset[str]]](set)
    items = {n: (client, id or text_digest(text)) for n, (client, text, _, id, _) in rows.items()}
    for number, (_, _, label, _, _) in rows.items():
        chosen[items[number]].add(frozenset(_labels_in(label.casefold())))
    return {n for n, row in rows.items() if _is_yes(row[-1]) or len(chosen[items[n]]) > 1}


def _exported(table: Table, options: AuditOptions) -> dict[str | None, Accuracy]:
    by_column = options.get("client_column")
    column = table.column(by_column) if by_column else None
    own, disputed = checked_client(options.get("client")), disputed_rows(table, column)
    checks = defaultdict[str | None, dict[object, Check]](dict)
    names = ("text", "id", "label", "saw", "audit", "audit_weight")
    for number, cells in enumerate(_cells(table, names, column), 1):
        client, text, id, label, saw, is_audit, weight = cells
        found = checks[own or client_in(client)]
        if _is_yes(is_audit):
            given, truth = _labels_in(saw), _labels_in(label)
            place = f"{table.name}, data row {number}"
            check = Check(given, None if number in disputed else truth, _weight(weight, place))
            found[id or text_digest(text)] = check
    return {client: estimate([*found.values()]) for client, found in checks.items()}


def _cells(table: Table, names: Sequence[str], client_column: int | None) -> list[list[str]]:
    """Each row's client cell, then its cells in these columns. One that is not there is blank."""
    columns = [client_column, *(next(iter(matching_columns(table.header, n)), None) for n in names)]
    return [["" if at is None else row[at].strip() for at in columns] for row in table.rows()]


def _labels_in(cell: str) -> tuple[str, ...]:
    # An apostrophe keeps a spreadsheet from taking a label for a formula.
    return tuple(names_in(cell.removeprefix("'"), multi=True))


def _is_yes(cell: str) -> bool:
    return cell.casefold() not in _NO


def _weight(cell: str, place: str) -> float:
    with suppress(ValueError):
        if 0 < (weight := float(cell.replace(",", ".") or 1)) < inf:
            return weight
    raise ConfigurationError(f'{place}: "audit_weight" is not a number above 0. Export it again.')


def _reviewed(
    storage: Storage, table: Table, path: str, options: AuditOptions
) -> dict[str | None, Accuracy]:
    vault = storage.existing_vault()
    named = OutputOptions(
        column=options.get("column"),
        client=options.get("client"),
        key=options.get("key"),
        prompts=options.get("prompts"),
    )
    file = identify(Ledger(vault), table, path, named)
    file = file.with_parts(under_key(file.parts, storage, named))
    rows = ((number, row) for number, row in enumerate(table.rows(), 1) if number in file.lines)
    items = map_reduce(rows, lambda of: file.lines[of[0]].client, lambda of: file.item_of(of[1]))
    found = {}
    for client, own in items.items():
        decisions = decisions_on(vault, file.parts[client])
        distinct = {(item.id, str(item)): item for item in own}.values()
        found[client] = FileAudit(decisions).accuracy(decisions.histories(distinct))
    return found
