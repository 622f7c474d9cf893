"""The rows of a file to label: each one's text and client, and tokens for its personal data."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import lru_cache
from hashlib import sha256
from itertools import repeat
from typing import TYPE_CHECKING, Self

from more_itertools import chunked, map_reduce

from coquina.batch.decisions import plain_id, text_digest
from coquina.errors import ConfigurationError, counted
from coquina.labelling.options import (
    FilePath,
    LabelOptions,
    Observer,
    Storage,
    listed,
    read_options,
)
from coquina.loop.prompts import checked_client
from coquina.tables import Table, read_table
from coquina.tables.frames import joined_text
from coquina_privacy import BUILT_IN_KINDS, Masker
from coquina_privacy.vault.record import UNOWNED, Record
from coquina_prompts.prompt import Spellings, client_name

if TYPE_CHECKING:
    from PIL.Image import Image

    from coquina.tables.documents import Page
    from coquina_privacy import Vault

Row = list[str]

_ROWS_IN_A_COMMIT = 2000
# Blank, or all that a spreadsheet has left of a long number.
_NO_ID = re.compile(r"|\d[.,]\d+[eE]\+\d+")


class InputFile:
    """A file that has been read, with the options for labelling it and the notices so far.

    `expected` names further columns that help to find the header.
    """

    def __init__(
        self,
        storage: Storage,
        path: FilePath,
        masker: Masker,
        options: LabelOptions,
        *,
        is_dry_run: bool = False,
        expected: Sequence[str] = (),
    ) -> None:
        self.storage, self.path, self.options = storage, os.fspath(path), options
        self.is_dry_run, self.observer = is_dry_run, options.get("observer") or Observer()
        self.client, by_column = checked_client(options.get("client")), options.get("client_column")
        self.notices: list[str] = []
        self.id_column: int | None = None
        self._shared_ids: set[tuple[str | None, str]] = set()
        by_id = options.get("id_column")
        if self.client and by_column:
            raise ConfigurationError("Give `client` or `client_column`, not both.")
        if (ocr := options.get("ocr")) == "azure":
            if is_dry_run:
                raise ConfigurationError(
                    '`ocr="azure"` uploads pages, and `dry_run` sends nothing. Drop one.'
                )
            fresh = options.get("fresh", False)
            ocr = SavedOcr(storage.vault, self.client, masker, is_owned=not by_column, fresh=fresh)
        names = [*listed(options.get("column")), *filter(None, [by_column, by_id]), *expected]
        with self.observer.waiting(f"Reading {self.path}") if self.path != "-" else nullcontext():
            self.table = read_table(self.path, columns=names, ocr=ocr, **read_options(options))
        try:
            self.client_column = self.table.column(by_column) if by_column else None
            self.columns = self._text_columns()
            if by_id:
                self.take_ids(by_id)
        except BaseException:
            self.table.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.table.close()

    def notify(self, notice: str) -> None:
        """Add a notice to `notices`, and tell the observer at once."""
        self.notices.append(notice)
        self.observer.notice(notice)

    def clients(self) -> list[str | None]:
        """Two ids that differ only in letter case are refused."""
        if self.client_column is None:
            return [self.client]
        cells = dict.fromkeys(row[self.client_column] for row in self.table.rows())
        names, spellings = list(filter(None, map(client_in, cells))), Spellings()
        for name in names:
            spellings.add(name)
        return list(dict.fromkeys(names))

    def client_of(self, row: Row) -> str | None:
        """Return the client that a row belongs to, or None if it has none."""
        return self.client if self.client_column is None else client_in(row[self.client_column])

    def take_ids(self, name: str) -> None:
        """Let decisions follow the ids in this column, save those that tell no one ticket."""
        self.id_column = column = self.table.column(name)
        texts, rows = dict[tuple[str | None, str], int](), Counter[tuple[str | None, str]]()
        for row in self.table.rows():
            rows[ticket := (self.client_of(row), plain_id(row[column]))] += 1
            text = hash(text_digest(text_of(row, self.columns)))
            if texts.setdefault(ticket, text) != text or _NO_ID.fullmatch(ticket[1]):
                self._shared_ids.add(ticket)
        if count := sum(rows[ticket] for ticket in self._shared_ids):
            self.notify(
                f"Warning: {counted(count, 'row')} with an id that is blank, rounded, or also "
                "another text's. Decisions on those go by their text."
            )

    def id_of(self, row: Row) -> str:
        """Return a row's ticket id, or "" if it has none or the id tells no one ticket."""
        if self.id_column is None:
            return ""
        id = row[self.id_column].strip()
        return "" if (self.client_of(row), plain_id(id)) in self._shared_ids else id

    def row_clients(self) -> Iterable[str | None]:
        """Return the client of every row, in the order of the file."""
        if self.client_column is None:
            return repeat(self.client, len(self.table))
        return map(self.client_of, self.table.rows())

    def _text_columns(self) -> list[int]:
        return choose_columns(self.table, listed(self.options.get("column")), self.notify)


def choose_columns(table: Table, names: Sequence[str], notify: Callable[[str], None]) -> list[int]:
    """Find the text columns, and tell `notify` what was assumed about the file."""
    columns = table.columns(names) or [table.text_column()]
    if not names:
        if (name := table.header[columns[0]]).strip():
            columns = table.columns([name])
        notify(f'Text column: "{name}" (change it with `column`).')
    if table.sheet is not None:
        notify(f'Sheet: "{table.sheet}" (change it with `sheet`).')
    if table.encoding and table.encoding.lower() not in ("utf-8", "utf-8-sig", "ascii"):
        notify(f"Encoding: {table.encoding} (change it with `encoding`).")
    if table.has_title:
        notify("What stands above the header was taken for a title, and left out.")
    if table.subheaders:
        notify(f"Taken for more of the header: {counted(len(table.subheaders), 'row')} below it.")
    if count := sum(any(row) for row in table.footer):
        notify(f"Taken for a footer: {counted(count, 'row')} at the end.")
    if table.overlong_rows:
        notify(f"Warning: {counted(table.overlong_rows, 'row')} with more cells than the header.")
    return columns


def text_of(row: list[str], columns: Sequence[int]) -> str:
    return joined_text([row[column] for column in columns])


@lru_cache(maxsize=4096)
def client_in(cell: str) -> str | None:
    return client_name(cell.replace("\0", "").strip() or None)


class SavedOcr:
    """Azure's OCR. Unless `is_owned`, a page may be any client's, and is kept as nobody's."""

    def __init__(
        self,
        vault: Vault,
        client: str | None,
        masker: Masker,
        *,
        is_owned: bool,
        fresh: bool = False,
    ) -> None:
        from pydantic import TypeAdapter

        from coquina.tables.documents import AzureOcr, Page

        self._engine = AzureOcr()
        owned, unowned = vault.store("scanned pages"), vault.store(UNOWNED)
        self._store, self._client = (owned, client) if is_owned else (unowned, None)
        owners = [client] if is_owned else owned.clients()
        self._places = [] if fresh else [(unowned, None), *((owned, each) for each in owners)]
        self._masker = masker.without_exceptions()
        self._pages = TypeAdapter(Page)

    def read(self, image: Image) -> Page:
        key = sha256(repr(image.size).encode() + image.tobytes()).digest()
        for store, client in self._places:
            if saved := store.get([key], client=client)[0]:
                return self._pages.validate_python(saved)
        page = self._engine.read(image)
        text = "\n\n".join(block.text for block in page.blocks)
        mentions = [text[start:end] for start, end, _ in self._masker.find(text)]
        data = self._pages.dump_python(page, mode="json")
        self._store.put([Record(key, data, mentions)], client=self._client)
        return page


@dataclass(frozen=True)
class TokenColumns:
    """A column that is classified keeps its text around the tokens; any other is replaced whole."""

    vault: Vault
    masker_for: Callable[[str | None], Masker]
    header: Sequence[str]
    columns: Sequence[int]
    text_columns: Sequence[int]

    def apply(self, rows: Iterable[list[str]], client: str | None) -> Iterator[list[str]]:
        masker = self.masker_for(client).without_exceptions()
        for some in chunked(map(list, rows), _ROWS_IN_A_COMMIT):
            for column in dict.fromkeys(self.columns):
                filled = [row for row in some if row[column].strip()]
                cells = [row[column] for row in filled]
                if column in self.text_columns:
                    cells = self.vault.tokenise_texts(cells, client=client, masker=masker)
                else:
                    cells = self._whole(cells, self.header[column], client, masker)
                for row, cell in zip(filled, cells, strict=True):
                    row[column] = cell
            yield from some

    def _whole(self, cells: list[str], name: str, client: str | None, masker: Masker) -> list[str]:
        token_of = {cell: cell for cell in self.vault.own_tokens(cells, client=client)}
        new = [cell for cell in dict.fromkeys(cells) if cell not in token_of]
        found = {cell: _values_in(cell, name, masker) for cell in new}
        for kind, same in map_reduce(found, lambda cell: _kind(cell, name, found[cell])).items():
            inside = [[cell, *(value for _, value in found[cell])] for cell in same]
            tokens = self.vault.tokenise(same, kind=kind, client=client, containing=inside)
            token_of.update(zip(same, tokens, strict=True))
        return [token_of[cell] for cell in cells]


def _values_in(cell: str, name: str, masker: Masker) -> list[tuple[str, str]]:
    session = masker.session()
    session.mask_data({name: cell})
    return [(kind, value) for kind, value in session.values() if value in cell]


def _kind(cell: str, name: str, found: list[tuple[str, str]]) -> str:
    """Name the kind after the header, else after the cell if it is one detected value."""
    words: list[str] = re.findall("[A-Z]+", name.upper().replace("E-MAIL", "EMAIL"))
    if named := [word for word in words if word in BUILT_IN_KINDS]:
        return named[0]
    return next((kind for kind, value in found if value == cell.strip()), "VALUE")
