"""JSON and JSON Lines, read and written: each record is a row, and each key a column."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from coquina.tables.cells import (
    ABSENT,
    MAX_ROW_CHARACTERS,
    TypedCell,
    as_json,
    cell_of,
    typed,
    within_row_limit,
)
from coquina.tables.columns import distinct_names, fold, list_columns, matching_columns
from coquina.tables.errors import TableError
from coquina.tables.source import ReadOptions, Source
from coquina.tables.table import Contents, Table
from coquina.tables.target import Sink

MAX_DEPTH = 100
MAX_DOCUMENT_CHARACTERS = 500_000_000

_LINES_SUFFIXES = (".jsonl", ".ndjson")
_GAP = re.compile(r"[\s\ufeff]*")
_SHAPE = 'Write a list of records, such as [{"text": "..."}], or one record a line.'


@dataclass(frozen=True)
class _Envelope:
    """The JSON text around a list of records."""

    before: str = ""
    after: str = ""


class _RepeatedKey(ValueError):
    pass


def _object(pairs: list[tuple[str, object]]) -> dict[str, object]:
    record = dict(pairs)
    if len(record) < len(pairs):
        raise _RepeatedKey
    return record


def _fraction(text: str) -> str:
    return typed(text, float(text))


def _integer(text: str) -> str:
    # Python refuses to convert thousands of digits. The text is what gets written.
    return typed(text, int(text) if len(text) < 600 else float(text))


# Not strict: a raw tab or line break inside a string has only one possible meaning.
_DECODER = json.JSONDecoder(
    object_pairs_hook=_object,
    parse_float=_fraction,
    parse_int=_integer,
    parse_constant=_fraction,
    strict=False,
)


def read(source: Source, options: ReadOptions) -> Contents:
    """JSON Lines are streamed. A single document has to fit in memory."""
    records: Iterable[object]
    envelope = _Envelope()
    if _is_one_record_a_line(source):
        records = (
            value
            for number, line in source.lines()
            for value in _values(line.rstrip("\r\n"), source.name, number)
        )
    else:
        document = source.text.read(MAX_DOCUMENT_CHARACTERS + 1)
        if len(document) > MAX_DOCUMENT_CHARACTERS:
            raise TableError(
                f"{source.name} is over the limit of {MAX_DOCUMENT_CHARACTERS:,} characters for "
                "one JSON document. Save it as JSON Lines."
            )
        records = values = list(_values(document, source.name, 1))
        if not values:
            raise TableError(f"{source.name} is empty. {_SHAPE}")
        if len(values) == 1:
            records, envelope = _unwrap(values[0], source.name, options.columns, options.sheet)
    header: list[str] = []
    rows = within_row_limit(_rows(records, header, source.name), source.name)
    return Contents(header, rows, keyed=True, layout=envelope)


def _is_one_record_a_line(source: Source) -> bool:
    lines = iter(partial(source.text.readline, MAX_ROW_CHARACTERS + 1), "")
    first = list(islice((line for line in lines if not _GAP.fullmatch(line)), 2))
    source.text.seek(0)
    if len(first) < (1 if source.suffix in _LINES_SUFFIXES else 2):
        return False
    try:
        return not isinstance(next(_values(first[0], "", 1)), list)
    except TableError:
        return False


def _values(text: str, name: str, first_line: int) -> Iterator[object]:
    """The JSON values that follow one another in `text`."""
    position = 0
    while (gap := _GAP.match(text, position)) and gap.end() < len(text):
        try:
            value, position = _DECODER.raw_decode(text, gap.end())
        except json.JSONDecodeError as error:
            raise TableError(
                f"{name}, line {first_line + error.lineno - 1}, character {error.colno}: not valid "
                f"JSON ({error.msg.removesuffix(' at')}). Fix it, or export the file again."
            ) from None
        except _RepeatedKey:
            line = first_line + text.count("\n", 0, gap.end())
            raise TableError(
                f"{name}: the JSON that starts on line {line} has an object with the same key "
                "twice, so one value would be lost. Rename or delete one."
            ) from None
        except RecursionError:
            raise _too_deep(name) from None
        yield value


def _too_deep(name: str) -> TableError:
    return TableError(f"{name} is nested beyond the limit of {MAX_DEPTH} levels. Flatten it.")


def _check_depth(values: Iterable[object], name: str) -> None:
    for _ in range(MAX_DEPTH):
        nested = [value for value in values if isinstance(value, dict | list)]
        if not nested:
            return
        values = [
            item for one in nested for item in (one.values() if isinstance(one, dict) else one)
        ]
    raise _too_deep(name)


def _unwrap(
    document: object, name: str, expected: Sequence[str], sheet: str | None
) -> tuple[list[object], _Envelope]:
    """The records of a list, of an export such as {"tickets": [...]}, or of a lone record."""
    if isinstance(document, list):
        return document, _Envelope()
    if not isinstance(document, dict):
        raise TableError(f"{name} holds no records. {_SHAPE}")
    lists = [key for key, value in document.items() if isinstance(value, list)]
    if sheet is not None:
        chosen = [lists[index] for index in matching_columns(lists, sheet)]
    else:
        text_names = {"text", "body", *map(fold, expected)}
        if any(fold(key) in text_names and isinstance(v, str) for key, v in document.items()):
            return [document], _Envelope()
        chosen = [key for key in lists if any(isinstance(item, dict) for item in document[key])]
        if not chosen and len(document) > len(lists) == 1 and not document[lists[0]]:
            chosen = lists  # an export that found nothing
        if not chosen and len(document) == len(lists) == 1:
            chosen = lists
        if not chosen and all(isinstance(value, dict | list) for value in document.values()):
            raise TableError(f"{name} holds no list of records. {_SHAPE}")
        if not chosen:
            return [document], _Envelope()
    if len(chosen) != 1:
        names = list_columns(lists, range(len(lists))) or "none"
        raise TableError(f"Choose the list of records in {name} with `sheet`. It has: {names}.")
    return document[chosen[0]], _envelope(document, chosen[0], name)


def _envelope(document: dict[str, object], key: str, name: str) -> _Envelope:
    others = {other: value for other, value in document.items() if other != key}
    _check_depth(others.values(), name)
    pairs = [f"{as_json(other)}: {as_json(cell_of(value))}" for other, value in others.items()]
    place = list(document).index(key)
    before = ", ".join([*pairs[:place], f"{as_json(key)}: "])
    return _Envelope("{" + before, ", ".join(["", *pairs[place:]]) + "}")


def _rows(records: Iterable[object], header: list[str], name: str) -> Iterator[list[str]]:
    """Each new key is added to `header`."""
    known: set[str] = set()
    for number, record in enumerate(records, 1):
        if record is None or type(record) is str:
            record = {"text": record}
        if not isinstance(record, dict):
            raise TableError(f"{name}: record {number} is neither an object nor a text. {_SHAPE}")
        _check_depth(record.values(), name)
        if not known.issuperset(record):
            header += [key for key in record if key not in known]
            known.update(record)
        yield [cell_of(record.get(key, ABSENT)) for key in header]
    if not header:
        header.append("text")


class Writer(Sink):
    """One record a line, or else a list inside whatever object held the input's list."""

    def __init__(self, stream: BinaryIO, name: str, header: Sequence[str], like: Table) -> None:
        self._stream = stream
        self._keys = [f"{as_json(column)}: " for column in distinct_names(header)]
        self._is_list = Path(name).suffix.lower() not in _LINES_SUFFIXES
        self._envelope = like.layout if isinstance(like.layout, _Envelope) else _Envelope()
        self._comma = ""
        if self._is_list:
            self._put(self._envelope.before + "[")

    def write(self, row: list[str]) -> None:
        pairs = ", ".join(
            key + as_json(cell)
            for key, cell in zip(self._keys, row, strict=True)
            if not (isinstance(cell, TypedCell) and cell.value is ...)
        )
        self._put(f"{self._comma}\n  {{{pairs}}}" if self._is_list else f"{{{pairs}}}\n")
        self._comma = ","

    def finish(self) -> None:
        if self._is_list:
            self._put(f"\n]{self._envelope.after}\n")

    def _put(self, text: str) -> None:
        # For a lone surrogate, Python's escape is also JSON's.
        self._stream.write(text.encode(errors="backslashreplace"))
