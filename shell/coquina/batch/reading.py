"""What a classifier reads of an item: the newest message of each cell or field."""

import json
from collections.abc import Iterable
from typing import Any

from coquina.loop.items import Excerpt, JsonExcerpt, JsonText, json_data
from coquina.mail import Thread, read_thread
from coquina.mail.markup import attribute_values
from coquina.tables.frames import CELL_GAP, cells_in, lengths_in


def thread_of(text: str) -> Thread:
    """Read joined cells each on its own, so that one's history cannot swallow the next."""
    if not lengths_in(text):
        return read_thread(text)
    threads, spans, offset = list(map(read_thread, cells_in(text))), list[tuple[int, int]](), 0
    for thread in threads:
        for start, end in thread.spans:
            if spans and start == 0 and spans[-1][1] + len(CELL_GAP) == offset:
                spans[-1] = spans[-1][0], offset + end
            elif start < end:
                spans.append((offset + start, offset + end))
        offset += len(thread.whole) + len(CELL_GAP)
    return Thread(CELL_GAP.join(thread.whole for thread in threads), tuple(spans))


def newest_of(text: str) -> str:
    """Return an `Excerpt`, or the very same text if all of it is read."""
    if isinstance(text, JsonText):
        return _newest_of_fields(text)
    thread = thread_of(text)
    if (newest := thread.newest) == text:
        return text
    return Excerpt.of(newest, _searched(text, thread))


def _searched(text: str, thread: Thread) -> str:
    """All that may hold personal values, by which `forget` must reach the row."""
    if thread.whole == text:
        return text
    return "\n\n".join([thread.whole, *attribute_values(text)])


def newest_of_pairs(pairs: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """Read examples or decisions as their items are read. A structured item is there as JSON."""
    return [(newest_of(_typed(text)), label) for text, label in pairs]


def _typed(text: str) -> str:
    return JsonText(text) if text.startswith(("{", "[")) and json_data(text) else text


def _newest_of_fields(text: JsonText) -> str:
    newest, whole = _read_fields(data := json.loads(text))
    if newest == data:
        return text
    return JsonExcerpt.of(_as_json(newest), JsonText(_as_json(whole)))


def _read_fields(data: Any) -> tuple[Any, Any]:
    """Return the data with each string's newest message, and with each one's whole text."""
    if isinstance(data, str):
        thread = read_thread(data)
        return thread.newest, _searched(data, thread)
    if isinstance(data, list):
        read = list(map(_read_fields, data))
        return [newest for newest, _ in read], [whole for _, whole in read]
    if isinstance(data, dict):
        newest, whole = _read_fields(list(data.values()))
        return dict(zip(data, newest, strict=True)), dict(zip(data, whole, strict=True))
    return data, data


def _as_json(data: Any) -> str:
    return json.dumps(data, ensure_ascii=False, separators=(",", ":"))
