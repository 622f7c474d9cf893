"""The rows of a table that can be scored, and their true labels."""

from collections.abc import Iterator
from dataclasses import replace

from coquina.batch.labels import is_blank, names_in
from coquina.cli.job_settings import JobSettings
from coquina.cli.job_setup import JobInput
from coquina.cli.terminal import say
from coquina.errors import ConfigurationError
from coquina.labelling.rows import choose_columns, text_of
from coquina.results.schema import fold
from coquina.tables import Table
from coquina.tables.columns import is_sentence, matching_columns
from coquina_privacy import Masker

_MOST_LABELS = 500


class _Excerpt(Table):
    """Some rows of a table, held in memory."""

    def __init__(self, table: Table, rows: list[list[str]]) -> None:
        vars(self).update(vars(table), _length=len(rows))
        self._rows = rows

    def rows(self) -> Iterator[list[str]]:
        return iter(self._rows)


class KnownTable:
    """`table` has the scored rows. Its label column is never one of the text `columns`.

    `settings` are those given, with labels from the label column if they name none.
    """

    def __init__(self, settings: JobSettings, label_column: str) -> None:
        has_labels = settings.labels is not None or bool(settings.key)
        source = JobInput(settings)
        with source.read([label_column]) as whole:
            label = whole.column(label_column)
            rows = list(whole.rows())
        cells = [row[label] for row in rows]
        unlabelled = [[*row[:label], "", *row[label + 1 :]] for row in rows]
        self.columns = choose_columns(_Excerpt(whole, unlabelled), settings.column or (), say)
        clients = [whole.column(settings.client_column)] if settings.client_column else []
        if label in self.columns + clients:
            raise ConfigurationError(
                "The label column cannot also be the text or the client, since that gives the "
                "answer away. Check --label-column, --column and --client-column."
            )
        self.cells = {
            number: cell
            for number, (row, cell) in enumerate(zip(rows, cells, strict=True), 1)
            if not is_blank(cell) and text_of(row, self.columns)
        }
        if not self.cells:
            raise ConfigurationError(
                f"No row of {whole.name} has both a text and a label. Check --label-column."
            )
        self.table: Table = _Excerpt(whole, [rows[number - 1] for number in self.cells])
        self.table.unsure_rows = {
            place for place, number in enumerate(self.cells, 1) if number in whole.unsure_rows
        }
        self.skipped = len(rows) - len(self.cells)
        self.settings = settings
        if not has_labels:
            self.settings = replace(settings, labels=self._labels(settings.multi, source.masker))

    def texts(self) -> Iterator[str]:
        """Every form in which a scored row might be among the examples."""
        # An examples file is read by its `text` column, whatever --column says.
        parts = {*self.columns, *matching_columns(self.table.header, "text")}
        for row in self.table.rows():
            yield from {text_of(row, self.columns), *(row[part] for part in parts)}

    def _labels(self, multi: bool, masker: Masker) -> str:
        """Return the column's labels as --labels takes them."""
        found: dict[str, str] = {}
        first_rows: dict[str, int] = {}
        for number, cell in self.cells.items():
            for name in names_in(cell, multi=multi):
                if fold(name) in found:
                    continue
                found[fold(name)] = name
                # A slip of the keyboard would become a label, and lower the score unseen.
                bare = fold(name).rstrip(".:;!? ")
                if bare in first_rows:
                    raise ConfigurationError(
                        f"{self.table.name}, data rows {first_rows[bare]} and {number}: the labels "
                        "differ only in a closing mark. Make them agree, or give --labels."
                    )
                first_rows[bare] = number
                # Labels are sent and reported as written, so a column of text must not pass.
                if "," in name or is_sentence(name) or masker.find(name):
                    raise ConfigurationError(
                        f"{self.table.name}, data row {number}: the label has a comma, or reads "
                        "like text or personal data. Check --label-column, or give --labels."
                    )
                if len(found) > _MOST_LABELS:
                    raise ConfigurationError(
                        f"The label column has over {_MOST_LABELS} different values. Check "
                        "--label-column, or give --labels."
                    )
        if len(found) < 2:
            raise ConfigurationError("The label column has only one label. Give all with --labels.")
        say(f"Labels: the {len(found)} in the label column (change them with --labels).")
        # The last comma keeps a label such as "readme.md" from being taken for a file.
        return "".join(f"{name}," for name in sorted(found.values(), key=str.casefold))
