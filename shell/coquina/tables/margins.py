"""The rows of an export that are no data: a survey's further header rows, and a report's footer.

They are written back around the output's rows, and must be told again when that is read.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

from more_itertools import chunked

from coquina.tables.columns import TEXT_NAMES, count_subheaders, fold, is_blank, is_value

_ROWS_AT_ONCE = 64
_LONGEST_FOOTER = 20
_LONGEST_NOTICE = 300
_KEY = re.compile(r"(?=\D*\d)[!-~]{1,40}")
_TOTAL = re.compile(
    r"(grand |sub)?totals?( general| général)?|totale|totaal|gesamt(summe|ergebnis)?|summe"
    r"|sum|count|avg|average|anzahl",
    re.IGNORECASE,
)
_NOTICE = re.compile(
    r"(grand totals? |total:? )?\(?\d[\d,.]* (rows?|records?)( affected| selected)?\)?\.?$"
    r"|(total|number of) (rows|records|tickets|cases)\b[:\d,. ]*$|(record|row) count\b"
    r"|(copyright )?(©|\(c\)) ?\d{4}|copyright \d{4}|end of report\W*$|page \d+ of \d+$"
    r"|(strictly )?(confidential|vertraulich|confidenti?el|confidencial|riservato)\W*$"
    r"|confidential information\W+do not|vertrauliche informationen\W+nicht"
    r"|(for )?internal use only\W*$|(applied filters|filtered by)(:|$)"
    r"|(report )?(generated|exported|printed|run) (by|on|at)(:|\b.*\d)"
    r"|(erstellt|generiert|exportiert) (von|am)(:|\b.*\d)"
    r"|(généré|exporté|generado|exportado|generato) (par|le|por|el|da|il)(:|\b.*\d)",
    re.IGNORECASE,
)


@dataclass
class Margins:
    """What stands between the header and the data, and below the data with the gap before it."""

    subheaders: list[list[str]] = field(default_factory=list)
    footer: list[list[str]] = field(default_factory=list)

    def take_from(
        self, header: list[str], rows: Iterable[list[str]], expected: Sequence[str]
    ) -> Iterator[list[str]]:
        """The data among the rows below `header`. The margins are known once it is all read."""
        return chain.from_iterable(self._batches(header, rows, expected))

    def _batches(
        self, header: list[str], rows: Iterable[list[str]], expected: Sequence[str]
    ) -> Iterator[list[list[str]]]:
        batches = chunked(rows, _ROWS_AT_ONCE)
        first = next(batches, [])
        filled = [at for at, row in enumerate(first) if not is_blank(row)]
        if count := count_subheaders(header, [first[at] for at in filled]):
            self.subheaders = [first[at] for at in filled[:count]]
            first = first[filled[count - 1] + 1 :]
        earlier, last = list[list[str]](), first
        for batch in batches:
            if not all(map(is_blank, batch)):
                yield earlier
                earlier, last = last, batch
            elif not last or last[-1]:
                last = [*last, []]
        end = earlier + last
        while end and is_blank(end[-1]):
            end.pop()
        start = _footer_start(header, first, end, expected)
        self.footer = end[start:]
        yield end[:start]


def _footer_start(
    header: list[str], top: list[list[str]], end: list[list[str]], expected: Sequence[str]
) -> int:
    """Where the footer starts among the last rows, given the first ones."""
    data = [cells for row in top if len(cells := _filled(row)) > 1]
    if not data:
        return len(end)
    lead = min(min(cells) for cells in data)
    name = fold(header[lead]) if lead < len(header) else ""
    leads = [
        cell
        for cells in data
        if (cell := cells.get(lead)) and not (_is_notice(cells) or _is_remark(cells, lead))
    ]
    is_named = name in TEXT_NAMES or name in map(fold, expected)
    has_keys = name not in TEXT_NAMES and 2 * sum(map(_is_key, leads)) > len(leads)
    # Then a row that has only its first cell may well be a ticket.
    may_be_text = not has_keys and (is_named or any(len(cell.split()) > 2 for cell in leads))

    def is_footer(block: list[dict[int, str]]) -> bool:
        if len({at for cells in block for at in cells}) == 1 and sum(map(_is_notice, block)) > 1:
            return True  # In any one column, as somebody may have moved them.
        notices = [min(cells) <= lead and _is_notice(cells) for cells in block]
        others = [cells for cells, is_notice in zip(block, notices, strict=True) if not is_notice]
        if not all(_is_remark(cells, lead) for cells in others):
            return False
        if has_keys:
            unannounced = block[: notices.index(True)] if any(notices) else block
            return not any(_is_key(cells[min(cells)]) for cells in unannounced)
        return sum(notices) > may_be_text

    rows, start = list(map(_filled, end)), len(end)
    first_data = next((at for at, cells in enumerate(rows) if cells), start)
    for at in range(len(rows) - 1, first_data, -1):
        if not rows[at] and at + 1 == start:
            start = at
        elif not rows[at - 1] and rows[at]:
            if start - at > _LONGEST_FOOTER or not is_footer(rows[at:start]):
                break
            start = at
    # With no gap above it, a row must say by itself what it is.
    while not may_be_text and start - 1 > first_data and (cells := rows[start - 1]):
        if min(cells) > lead or not _is_notice(cells):
            break
        start -= 1
    return start


def _filled(row: list[str]) -> dict[int, str]:
    return {at: text for at, cell in enumerate(row) if (text := cell.strip())}


def _is_key(cell: str) -> bool:
    return is_value(cell) or _KEY.fullmatch(cell) is not None


def _is_remark(cells: dict[int, str], lead: int) -> bool:
    """Whether a row has nothing but its first cell, or is a detail such as "Owner:, Ilse"."""
    first = min(cells)
    is_detail = len(cells) == 2 and cells[first].endswith(":") and len(cells[max(cells)]) < 40
    return first <= lead and (len(cells) == 1 or is_detail)


def _is_notice(cells: dict[int, str]) -> bool:
    """Whether a row is worded as a total, a count, a legal notice or the export's own details."""
    first, *others = cells.values()
    if not (_TOTAL.fullmatch(first.rstrip(": ")) or _NOTICE.match(first[:_LONGEST_NOTICE])):
        return False
    return _is_remark(cells, min(cells)) or all(
        is_value(cell) or _TOTAL.fullmatch(cell) for cell in others
    )
