"""Everything that a run leaves behind, and a search of it for a planted person."""

import base64
import logging
import traceback
from contextlib import contextmanager

NAME, EMAIL = "Dana Quillfeather", "zorvexian@example.com"
TEXT = f"billing problem: my name is {NAME}, write to {EMAIL}"
_MARKERS = ("Quillfeather", "zorvexian")


def _spellings(marker):
    for word in {marker, marker.lower(), marker.upper()}:
        data = word.encode()
        yield from (data, word.encode("utf-16-le"), word.encode("utf-16-be"), data.hex().encode())
        yield "".join(f"\\u{ord(letter):04x}" for letter in word).encode()
        # Base64 spells a word in three ways, by where it starts. The ends depend on its neighbours.
        yield from (base64.b64encode(b"." * shift + data)[4:-4] for shift in range(3))


_SPELLINGS = {spelling.lower() for marker in _MARKERS for spelling in _spellings(marker)}


def holds_marker(content):
    data = content if isinstance(content, bytes) else str(content).encode(errors="replace")
    return any(spelling in data.lower() for spelling in _SPELLINGS)


class Traces(logging.Handler):
    """Takes log records as a handler, and anything else through `add`."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def add(self, place, *contents):
        self.seen += [(place, content) for content in contents]

    def emit(self, record):
        # Structured handlers write the arguments and the extra fields too.
        self.add(f"log {record.name}", self.format(record), repr(vars(record)))

    def outcomes(self, *outcomes):
        for outcome in outcomes:
            self.add("outcome", repr(outcome.failure), outcome.review_reason)
            if not outcome.ok:
                with self.raising():
                    outcome.unwrap()
        return outcomes

    @contextmanager
    def raising(self):
        try:
            yield
        except Exception as error:
            self.add("traceback", "".join(traceback.format_exception(error)), repr(error))
        else:
            raise AssertionError("Nothing was raised.")

    def files(self, folder):
        for path in folder.rglob("*"):
            self.add(f"file {path.name}", path.name, path.read_bytes() if path.is_file() else b"")

    def leaks(self):
        return [(place, content) for place, content in self.seen if holds_marker(content)]
