"""Columns: finding the header, matching and showing names, and telling which holds the text."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import count
from statistics import fmean

from coquina.tables.errors import TableError

TEXT_NAMES = frozenset(
    {"text", "body", "message", "description", "comment", "comments", "content", "feedback"}
    | {"subject", "summary", "title", "question", "review", "complaint", "tweet", "utterance"}
    | {"texte", "texto", "testo", "tekst", "nachricht", "beschreibung", "betreff", "mensaje"}
)

_VALUE = re.compile(r"[-+$€£]?\d[\d\s.,:/TZ+%-]*|.*\w@[\w-]+\.\w.*|https?://.*", re.DOTALL)
# Chinese, Japanese and Thai put no spaces between words, so two characters count as one.
_WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]{2}|(?<!\S)[^\W\d_]\S*")
_PROSE_WORDS = 4
_PHRASE_WORDS = 2
_MOST_LISTED = 40

SAMPLE_ROWS = 200
_SEARCHED_ROWS = 30
_MOST_FULL_WIDTH_DETAILS = 8
_LONGEST_NAME = 1000
_DIGITS = re.compile(r"\d+")
_CUSTOMARY_NAMES = TEXT_NAMES | {"id", "ticketid", "label", "category", "date", "created", "status"}
_IMPORT_ID = re.compile(r"""\{\s*["']ImportId["']""")
_ANSWER_KINDS = {"Response", "Open-Ended Response"}
_SURVEY_IDS = {"responseid", "respondentid", "collectorid"}
_SURVEY_DATES = {"startdate", "enddate", "recordeddate"}


def fold(name: str) -> str:
    """The form in which names are compared: no letter case, spaces or underscores."""
    return re.sub(r"[\s_\ufeff\u200b]+", "", unicodedata.normalize("NFKC", name).casefold())


def is_value(cell: str) -> bool:
    """Whether a cell is a number, date, email address or link, as column names seldom are."""
    return _VALUE.fullmatch(cell.strip()[:300]) is not None


def is_sentence(cell: str) -> bool:
    """Whether a cell reads as a statement. A question does not: surveys name columns so."""
    cell = cell.strip()
    words = len(cell.split(maxsplit=30))
    return words > 30 or (words > 2 and not cell.endswith("?") and (words > 6 or cell[-1] in ".!"))


def matching_columns(header: Sequence[str], name: str) -> list[int]:
    """The columns called exactly `name`, else those that differ only in case and spaces."""
    exact = [index for index, cell in enumerate(header) if cell == name]
    return exact or [index for index, cell in enumerate(header) if fold(cell) == fold(name)]


def text_candidates(header: Sequence[str], sample: Sequence[Sequence[str]]) -> list[int]:
    """The columns that may hold the text to work on, by their names and their first rows."""
    if len(header) == 1:
        return [0]
    words = {index: _mean_words(row[index] for row in sample) for index in range(len(header))}
    named = [i for i in words if fold(header[i]) in TEXT_NAMES and (words[i] or not sample)]
    # Where `text` is empty, as for files that could not be read, other prose is no stand-in.
    return (
        [i for i in named if fold(header[i]) == "text"]
        or ([] if named else matching_columns(header, "text"))
        or [i for i in words if i in named or words[i] >= _PROSE_WORDS]
        or [i for i in words if words[i] > _PHRASE_WORDS]
    )


def _mean_words(cells: Iterable[str]) -> float:
    return fmean([len(_WORD.findall(cell[:500])) for cell in cells if cell.strip()] or [0])


def list_columns(header: Sequence[str], indexes: Sequence[int]) -> str:
    """Columns for a message. One whose name may really be data is given by its position."""
    shown = [
        f'"{name}"'
        if (name := header[index].strip()) and not is_value(name) and not is_sentence(name)
        else f"column {index + 1}"
        for index in indexes[:_MOST_LISTED]
    ]
    more = len(indexes) - len(shown)
    return ", ".join(name[:120] for name in shown) + (f" and {more} more" if more else "")


def distinct_names(header: Sequence[str]) -> list[str]:
    """The header for a format whose names are keys: a second `note` becomes `note_2`."""
    taken = set(header)
    names: dict[str, None] = {}
    for name in header:
        if name in names:
            name = next(new for n in count(2) if (new := f"{name}_{n}") not in taken)
            taken.add(name)
        names[name] = None
    return list(names)


def added_names(header: Sequence[str], names: Sequence[str]) -> list[str]:
    """Names for new columns, each prefixed `coquina_` as often as it takes to be unique.

    Names that differ only in letter case, spaces or underscores count as the same. So use the names
    that come back: `label` is `coquina_label` in a file that has a column `Label`.
    """
    taken = {fold(name) for name in header}
    result = []
    for name in names:
        while fold(name) in taken:
            name = f"coquina_{name}"
        taken.add(fold(name))
        result.append(name)
    return result


@dataclass(frozen=True)
class Header:
    """Where the header is. It is `recognised` if it holds an expected name or a text column's."""

    index: int
    recognised: bool


def is_blank(row: Sequence[str]) -> bool:
    return not (row and row[0].strip()) and not any(map(str.strip, row))


def count_subheaders(header: Sequence[str], below: Sequence[Sequence[str]]) -> int:
    """How many of the filled rows below a survey's header go on describing its columns."""
    for number, row in enumerate(below[:2], 1):
        if 2 * sum(bool(_IMPORT_ID.match(cell)) for cell in row) > sum(map(bool, row)):
            return number  # Qualtrics
    if not below or is_blank(header[:1]):
        return 0
    names = [fold(name[:_LONGEST_NAME]) for name in header]
    cells = dict(zip(names, map(str.strip, below[0]), strict=False))
    # Every answer has these filled in by the survey tool.
    stamps = {name: cells[name] for name in cells.keys() & (_SURVEY_IDS | _SURVEY_DATES)}
    if not any(stamps.values()) and is_blank(below[0][:1]):  # SurveyMonkey
        kinds = _ANSWER_KINDS.intersection(below[0])
        return int(
            "Open-Ended Response" in kinds or "collectorid" in stamps or bool(kinds and stamps)
        )
    if not all(cell and not _DIGITS.search(cell) for cell in stamps.values()):
        return 0
    # Qualtrics' workbooks have the questions alone, in the account's language.
    is_restated = any(fold(cell) == name for name, cell in stamps.items())
    return int(is_restated or ("responseid" in stamps and len(stamps) > 1))


def find_header(rows: Sequence[Sequence[str]], expected: Sequence[str]) -> Header | None:
    """Look past titles, export details and group names. `None` if the rows start with data."""
    if all(map(is_blank, rows)):
        return None
    top = _Top(rows)
    wanted = {fold(name) for name in expected}
    for place, index in enumerate(top.used[:_MOST_FULL_WIDTH_DETAILS]):
        # A survey's questions, and its gaps under them, would pass for data or for a title.
        below = [rows[at] for at in top.used[place + 1 : place + 3]]
        is_title = len(top.filled[index]) < 2 or _is_caption(top.filled[index])
        if not is_title and count_subheaders(rows[index], below):
            return Header(index, recognised=True)
        if len(top.filled[index]) > 2:
            break
    found = top.by_expected_names(wanted)
    if found is None:
        found = top.by_evidence()
    index = top.by_position() if found is None else found
    recognised = top.count(index, wanted | TEXT_NAMES) > 0
    return Header(index, recognised) if recognised or not _is_data(top.filled[index]) else None


def no_header(name: str) -> TableError:
    return TableError(
        f"{name} seems to have no header: its first row looks like data. Add a "
        "row of column names, or, if it has one, name a column with `columns`."
    )


class _Top:
    """The first rows of a table.

    The header is one of the `leading` rows, which end with the first full one at the latest, or
    else the row `after_gap`. Anything further down is data, even if a cell says "message".
    """

    def __init__(self, rows: Sequence[Sequence[str]]) -> None:
        self.rows = rows
        self.filled = [[cell for cell in row if cell.strip()] for row in rows]
        self.used = [index for index, cells in enumerate(self.filled) if cells][:_SEARCHED_ROWS]
        widths = Counter(len(cells) for cells in _without_footer(self.filled) if cells)
        self.width = max(widths, key=lambda width: (widths[width], width))

        first_full = next((index for index in self.used if self._is_full(index)), self.used[0])
        self._until_full = [index for index in self.used if index <= first_full]
        self.leading = self._until_full[: self._end_of_names(self._until_full)]
        below = [index for index in self.used if index > first_full][:_MOST_FULL_WIDTH_DETAILS]
        # Export details can be as wide as a narrow table. Then only a gap tells them apart.
        self.after_gap = [index for index in below if not self.filled[index - 1]][:1]
        if self.width > 2 or self.count(first_full, {"text"}):
            self.after_gap = []

    def count(self, index: int, names: Collection[str]) -> int:
        return sum(fold(cell[:_LONGEST_NAME]) in names for cell in self.filled[index])

    def by_expected_names(self, wanted: Collection[str]) -> int | None:
        places = self.used if self.width == 1 else self.leading + self.after_gap
        matches = [index for index in places if self.count(index, wanted)]
        # Naming a column is the way out when a header was taken for data.
        matches = matches or [index for index in self._until_full if self.count(index, wanted)]
        return max(matches, key=lambda i: (self.count(i, wanted), self._weight(i)), default=None)

    def by_evidence(self) -> int | None:
        """The best row that consists of customary names, or sets a name above numbers or dates."""
        matches = [
            index
            for index in self.leading + self.after_gap
            if not self._is_title(index)
            and not _is_data(self.filled[index])
            and (self._is_customary(index) or self._names_values(index))
        ]
        return max(matches, key=self._weight, default=None)

    def by_position(self) -> int:
        """The first row that is neither a title, nor set apart above the table, nor mostly gaps."""
        last = self.leading[-1]
        for index in self.leading:
            cells = self.filled[index]
            set_apart = not all(self.filled[index:last]) and not _is_data(self.filled[last])
            if self._is_title(index) or set_apart or _is_caption(cells):
                continue
            if self.count(index, TEXT_NAMES) or (
                len(cells) > self.width / 2 and not _is_data(cells)
            ):
                return index
        return last

    def _end_of_names(self, indexes: Sequence[int]) -> int | None:
        """Where a header that leaves a column unnamed gives way to data, which is fuller."""
        for place, index in enumerate(indexes[:-1], 1):
            below = range(index + 1, indexes[-1] + 1)
            if self._may_name_columns(index) and all(map(self._is_like_data, below)):
                return place
        return None

    def _may_name_columns(self, index: int) -> bool:
        row, cells = self.rows[index], self.filled[index]
        if _is_caption(cells) or any(map(is_value, cells)):
            return False
        # pandas leaves the columns of an index unnamed, however many they are.
        return 2 * len(cells) > self.width or (
            len(row) == self.width and bool(row[-1]) and not row[0]
        )

    def _is_like_data(self, index: int) -> bool:
        """Whether a row has a value, a statement, or a cell that recurs below, digits apart."""
        row = self.rows[index]
        return any(is_value(cell) or is_sentence(cell) for cell in row) or any(
            _DIGITS.sub("0", cell) == _DIGITS.sub("0", again)
            for below in self.rows[index + 1 :]
            if below != row
            for cell, again in zip(row, below, strict=False)
            if cell.strip()
        )

    def _weight(self, index: int) -> tuple[int, bool]:
        return self.count(index, _CUSTOMARY_NAMES), len(self.filled[index]) == self.width

    def _is_full(self, index: int) -> bool:
        return len(self.filled[index]) >= self.width and not _is_caption(self.filled[index])

    def _is_title(self, index: int) -> bool:
        """A lone cell above a wider table. Not `,text`, which is how pandas heads an index."""
        row = self.rows[index]
        return self.width > 1 and len(self.filled[index]) == 1 and (self.width > 2 or bool(row[0]))

    def _is_customary(self, index: int) -> bool:
        if self.width == 1 and index in self.after_gap and len(self.rows[index]) == 1:
            # In a single column, a text such as "feedback" is likelier than a late header.
            return self.count(index, {"text"}) == 1
        return self.count(index, _CUSTOMARY_NAMES) >= min(2, len(self.filled[index]))

    def _names_values(self, index: int) -> bool:
        for column, name in enumerate(self.rows[index]):
            below = [row[column] for row in self.rows[index + 1 :] if column < len(row)]
            below = [cell for cell in below if cell.strip()]
            if name.strip() and not is_value(name) and len(below) > 1 and all(map(is_value, below)):
                return 2 * len(self.filled[index]) > self.width
        return False


def _without_footer(filled: list[list[str]]) -> list[list[str]]:
    """Lone cells that a gap sets apart below a short table say nothing of its width."""
    end = max((at for at, cells in enumerate(filled, 1) if len(cells) > 1), default=0)
    is_set_apart = 1 < end < len(filled) and not filled[end] and len(filled[end - 2]) > 1
    return filled[:end] if is_set_apart else filled


def _is_caption(cells: Sequence[str]) -> bool:
    """Whether a row is an export detail such as "Report:, Tickets"."""
    return len(cells) == 2 and cells[0].endswith(":") and not cells[1].endswith(":")


def _is_data(cells: Sequence[str]) -> bool:
    """Whether a row holds values or statements. A few year columns in a wide header do not."""
    if fold(cells[0][:_LONGEST_NAME]) in ("id", "timestamp") and not any(map(is_value, cells)):
        return False  # a survey, whose columns are named by whole sentences
    values = sum(is_value(cell) or is_sentence(cell) for cell in cells)
    return is_value(cells[0]) or 3 * values >= len(cells)
