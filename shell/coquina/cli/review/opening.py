"""From a file's name to a session, unless reviewing it could lose somebody's work."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from coquina.batch.columns import label_cell
from coquina.cli.outputs.finding import identify, under_key
from coquina.cli.outputs.labelled_file import LabelledFile
from coquina.cli.outputs.ledger import Ledger, stamp_of
from coquina.cli.review.items import Item, count_rows, read_items
from coquina.cli.review.lossless import refuse_rich_workbook, refuse_titled
from coquina.cli.review.rewriting import Rewriter
from coquina.cli.review.saved import SavedDecisions
from coquina.cli.review.saver import Saver
from coquina.cli.review.session import Session
from coquina.cli.terminal import counted, say
from coquina.errors import ConfigurationError
from coquina.tables import read_table
from coquina_privacy import Vault

# Up to here, rewriting the file is too quick for a person to notice.
_SMALL_ROWS, _SMALL_BYTES = 2000, 2_000_000


@contextmanager
def open_review(
    vault: Vault,
    path: str,
    *,
    client: str | None,
    key: str | None,
    prompts: str | None,
    columns: Sequence[str],
) -> Iterator[Session]:
    if not (stamp := stamp_of(path)):
        raise ConfigurationError(f"{path} is not a file. Name an output of `coquina classify`.")
    refuse_rich_workbook(path)
    is_light, ledger = Path(path).stat().st_size <= _SMALL_BYTES, Ledger(vault)
    with read_table(path, columns=["label", "status", *columns]) as table:
        refuse_titled(table)
        found = identify(ledger, table, path, client=client, key=key, columns=columns)
        file = _whole_file(ledger, found, key, prompts)
        items = read_items(file)
        saved = SavedDecisions(vault, file)
        saved.load_into(items)
        _refuse_edits(path, file, items)
        rewriter = Rewriter(path, stamp, file, ledger)
        if file.comparison.edits:
            rewriter.remember({})
        if left_out := len(table) - count_rows(items):
            say(f"Left out: {counted(left_out, 'row')} with no text, or no labels to choose from.")
        items = [item for item in items if client in (item.client, None)]
        saver = Saver(rewriter, at_once=is_light and len(table) <= _SMALL_ROWS)
        saver.update(*(item for item in items if item.decided is not None))
        with closing(Session(file, items, saved, saver)) as session:
            yield session


def _whole_file(
    ledger: Ledger, found: LabelledFile, key: str | None, prompts: str | None
) -> LabelledFile:
    """Every client's rows are rewritten and recorded, even if only one's are reviewed."""
    written, table = found.written, found.table
    everyone = under_key(ledger.file_of(written), key, prompts)
    parts = {
        name: replace(part, text_columns=written.text_columns) for name, part in everyone.items()
    }
    file = found.with_parts(parts)
    if missing := [written.results[n] for n in ("status", "source") if n not in file.results]:
        raise ConfigurationError(
            f'{table.name} has lost its column "{missing[0]}", which marks decisions. Put it back.'
        )
    return file


def _refuse_edits(path: str, file: LabelledFile, items: list[Item]) -> None:
    if file.strays:
        raise ConfigurationError(
            f"{path} has {counted(len(file.strays), 'edited row')} of a client that its job did "
            f"not label, from data row {file.strays[0].number}. Undo the edit."
        )
    # A review that was killed between the file and the ledger leaves rows that look edited.
    taken = {n: label_cell(i.decided) for i in items if i.decided is not None for n in i.numbers}
    untaken = [edit for edit in file.comparison.edits if taken.get(edit.number) != edit.mark.label]
    if not untaken:
        return
    advice = f"Take the labels with `coquina correct {path}` first."
    if not any(edit.can_be_taken for edit in untaken):
        advice = "`coquina correct` cannot take a row whose text is new or empty: undo the edit."
    raise ConfigurationError(
        f"{path} has {counted(len(untaken), 'edited row')}, from data row {untaken[0].number}. "
        + advice
    )
