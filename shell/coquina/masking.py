"""Masking as the commands set it up, and whole files masked or revealed."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Unpack

from more_itertools import chunked

from coquina import tables
from coquina.errors import ConfigurationError
from coquina.labelling.options import (
    FilePath,
    ReadOptions,
    Storage,
    listed,
    read_options,
    refuse_unknown,
)
from coquina.labelling.rows import SavedOcr, choose_columns, text_of
from coquina_privacy import Masker, Span
from coquina_privacy.ner import TransformerNames

if TYPE_CHECKING:
    from coquina_privacy import Vault

__all__ = ["MaskedText", "MaskedValue", "Tally", "make_masker", "mask_file"]

_ROWS_IN_A_REVEAL = 10_000


class FileOptions(ReadOptions, total=False):
    """How to read a file. `ocr` is "local" or "azure", which sees the scans unmasked."""

    ocr: str | None


@dataclass(frozen=True)
class MaskedText:
    """One text of a file. `text` is the real one, and `spans` are what is hidden in it."""

    text: str = field(repr=False)
    spans: list[Span]
    _masker: Masker = field(repr=False)

    @cached_property
    def masked(self) -> str:
        """The text with pseudonyms, which are numbered afresh in each text."""
        return self._masker.session().mask(self.text)


class MaskedValue(NamedTuple):
    """A real value that masking hid, as it was first spelt, and how many times it was hidden."""

    value: str
    kind: str
    times: int


class Tally:
    """Counts what is hidden in `texts`, and in any that are added, to show what to `keep`."""

    def __init__(self, texts: Iterable[MaskedText] = ()) -> None:
        self.kinds = Counter[str]()
        """How many values were hidden, by kind."""
        self._times = Counter[tuple[str, str]]()
        self._spellings: dict[str, str] = {}
        for text in texts:
            self.add(text)

    def add(self, text: MaskedText) -> None:
        """Count one more text. Letter case and spacing make no difference, as in `keep`."""
        for start, end, kind in text.spans:
            value = " ".join(text.text[start:end].split())
            self._spellings.setdefault(folded := value.casefold(), value)
            self._times[folded, kind] += 1
            self.kinds[kind] += 1

    def commonest(self, count: int | None = None) -> list[MaskedValue]:
        """Return that many values, or all, the commonest first. They are real: log none."""
        return [
            MaskedValue(self._spellings[folded], kind, times)
            for (folded, kind), times in self._times.most_common(count)
        ]


def make_masker(keep: Iterable[str] | None, allow: Iterable[str] | None, ner: bool) -> Masker:
    """Build a masker from plain settings. An entry may list several, divided by commas."""
    try:
        return Masker(
            keep=comma_separated(keep),
            allow=comma_separated(allow),
            detectors=[TransformerNames()] if ner else [],
        )
    except (ValueError, ImportError) as error:
        raise ConfigurationError(str(error)) from None


def mask_file(
    path: FilePath,
    masker: Masker | None = None,
    *,
    column: str | Sequence[str] | None = None,
    vault: Vault | None = None,
    notify: Callable[[str], None] = lambda notice: None,
    **options: Unpack[FileOptions],
) -> Iterator[MaskedText]:
    """Yield what `masker` hides in a text file, or in each row of a table or folder.

    Without `column`, a row is all of its cells. `notify` is told what was assumed about the file.
    A `vault` keeps the pages that `ocr="azure"` reads, so that none is paid for twice.
    """
    refuse_unknown(options, FileOptions)
    path, masker, names = os.fspath(path), masker or Masker(), listed(column)
    if not (names or options.get("separator")) and tables.is_plain_text(path):
        text = tables.read_text(path, encoding=options.get("encoding")).rstrip("\r\n")
        yield MaskedText(text, masker.find(text), masker)
        return
    ocr = options.get("ocr")
    engine = SavedOcr(vault, None, masker, is_owned=False) if vault and ocr == "azure" else ocr
    with tables.read_table(path, columns=names, ocr=engine, **read_options(options)) as table:
        columns = choose_columns(table, names, notify) if names else None
        for row in table.rows():
            text = text_of(row, columns) if columns else " | ".join(row)
            yield MaskedText(text, masker.find(text), masker)


def reveal_file(
    workspace: Storage, path: str, output: str, client: str | None, options: FileOptions
) -> int:
    from coquina.labelling.draft import refuse_edited
    from coquina.labelling.ledger import Ledger

    refuse_unknown(options, FileOptions)
    vault, ocr, unknown = workspace.existing_vault(), options.get("ocr"), 0
    refuse_edited(vault, output)
    engine = SavedOcr(vault, client, Masker(), is_owned=True) if ocr == "azure" else ocr
    source = tables.read_table(path, ocr=engine, **read_options(options))
    with source, tables.write_table(output, source.header, like=source) as writer:
        writer.footer = vault.reveal_data(writer.footer, client=client)
        for rows in chunked(source.rows(), _ROWS_IN_A_REVEAL):
            revealed = vault.reveal_data(rows, client=client)
            unknown += len(vault.tokens_in(revealed))
            for before, after in zip(rows, revealed, strict=True):
                # A cell that held no token is written as it was read, with its type.
                pairs = zip(before, after, strict=True)
                writer.write([old if old == new else new for old, new in pairs])
    Ledger(vault).note_export(output, client)
    return unknown


def comma_separated(values: Iterable[str] | None) -> list[str]:
    return [part.strip() for value in values or () for part in value.split(",") if part.strip()]
