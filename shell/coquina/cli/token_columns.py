"""`--tokenise COLUMN`: tokens in place of a column's personal data."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from more_itertools import chunked, map_reduce

from coquina_privacy import BUILT_IN_KINDS, Masker

if TYPE_CHECKING:
    from coquina_privacy import Vault

_ROWS_IN_A_COMMIT = 2000


@dataclass(frozen=True)
class TokenColumns:
    """A column that is classified keeps its text around the tokens; any other is replaced whole."""

    vault: Vault
    masker: Masker
    header: Sequence[str]
    columns: Sequence[int]
    text_columns: Sequence[int]

    def apply(self, rows: Iterable[list[str]], client: str | None) -> Iterator[list[str]]:
        for some in chunked(map(list, rows), _ROWS_IN_A_COMMIT):
            for column in dict.fromkeys(self.columns):
                filled = [row for row in some if row[column].strip()]
                cells = [row[column] for row in filled]
                if column in self.text_columns:
                    cells = self.vault.tokenise_texts(cells, client=client, masker=self.masker)
                else:
                    cells = self._whole(cells, self.header[column], client)
                for row, cell in zip(filled, cells, strict=True):
                    row[column] = cell
            yield from some

    def _whole(self, cells: list[str], name: str, client: str | None) -> list[str]:
        token_of = {cell: cell for cell in self.vault.own_tokens(cells, client=client)}
        new = [cell for cell in dict.fromkeys(cells) if cell not in token_of]
        found = {cell: self._values_in(cell, name) for cell in new}
        for kind, same in map_reduce(found, lambda cell: _kind(cell, name, found[cell])).items():
            inside = [[cell, *(value for _, value in found[cell])] for cell in same]
            tokens = self.vault.tokenise(same, kind=kind, client=client, containing=inside)
            token_of.update(zip(same, tokens, strict=True))
        return [token_of[cell] for cell in cells]

    def _values_in(self, cell: str, name: str) -> list[tuple[str, str]]:
        session = self.masker.session()
        session.mask_data({name: cell})
        return [(kind, value) for kind, value in session.values() if value in cell]


def _kind(cell: str, name: str, found: list[tuple[str, str]]) -> str:
    """Name the kind after the header, else after the cell if it is one detected value."""
    words: list[str] = re.findall("[A-Z]+", name.upper().replace("E-MAIL", "EMAIL"))
    if named := [word for word in words if word in BUILT_IN_KINDS]:
        return named[0]
    return next((kind for kind, value in found if value == cell.strip()), "VALUE")
