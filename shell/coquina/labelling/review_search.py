"""Finding a review's items: by their words, from a decision, and by who decided them when."""

from __future__ import annotations

import re
import threading
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import date, datetime, time

from more_itertools import chunked

from coquina.batch.decision_events import Event
from coquina.batch.decisions import Decisions, id_digest
from coquina.errors import ConfigurationError
from coquina.labelling.ledger import DIGEST_BYTES, row_digest
from coquina.labelling.review_items import Entry
from coquina.responsiveness import give_way

_REVEALED_AT_ONCE = 200
_ACCENTS = re.compile("[\u0300-\u036f]")
# Unicode does not take these apart into a letter and a mark.
_PLAIN = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ħ": "h", "\u0131": "i", "æ": "ae", "œ": "oe", "\u2019": "'"}
)


def folded(text: str) -> str:
    """The same whatever the letter case and the accents."""
    if text.isascii():
        return text.lower()
    return _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold()).translate(_PLAIN)


class TextSearch:
    """Reads the texts at the first search, since most reviews have none."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self._entries, self._texts, self._lock = entries, list[str](), threading.Lock()

    def positions(self, query: str) -> Sequence[int]:
        """Return where each word is found, whole or in part, in the text, id or shown cells."""
        found: Sequence[int] = range(len(self._entries))
        for word in sorted(set(folded(query).split()), key=len, reverse=True):
            texts = self._read()
            found = [at for at in found if word in texts[at]]
        return found

    def _read(self) -> list[str]:
        with self._lock:
            self._texts = self._texts or [
                folded(" ".join((_shown(entry), entry.id, *entry.cells))) for entry in self._entries
            ]
        return self._texts


def _shown(entry: Entry) -> str:
    """Markup and inline images would match almost any short word."""
    return entry.thread.whole if "</" in entry.text else entry.text


class NameIndex:
    """One client's entries, by all that a decision on them may have been saved under.

    It reads them when it is first asked, since that reveals their tokens.
    """

    def __init__(self, entries: Sequence[Entry], decisions: Decisions) -> None:
        self._entries, self._decisions, self._lock = entries, decisions, threading.Lock()
        # A list for every digest would keep the garbage collector busy.
        self._first: dict[bytes, Entry] = {}
        self._others: dict[bytes, list[Entry]] = {}

    def entries_of(self, text: str, id: str = "") -> list[Entry]:
        with self._lock:
            if not self._first:
                self._read()
        digests = [digest for digest in _digests(id, text) if digest in self._first]
        return [e for one in digests for e in (self._first[one], *self._others.get(one, ()))]

    def _read(self) -> None:
        first, others = dict[bytes, Entry](), defaultdict[bytes, list[Entry]](list)
        for some in chunked(self._entries, _REVEALED_AT_ONCE):
            give_way()
            names = self._decisions.revealed([[e.id, e.text, *e.formerly] for e in some])
            for entry, own in zip(some, names, strict=True):
                for digest in _digests(*own):
                    if first.setdefault(digest, entry) is not entry:
                        others[digest].append(entry)
        self._first, self._others = first, others


def ticket_digest(id: str) -> bytes:
    return id_digest(id)[:DIGEST_BYTES]


def _digests(id: str, *texts: str) -> list[bytes]:
    return [*map(row_digest, texts), *([ticket_digest(id)] if id else ())]


def decided_by(
    reviewer: str | None, since: date | None, until: date | None
) -> Callable[[Event], bool]:
    """Return a test of a decision. A date is a whole day in this machine's time zone."""
    name = folded(reviewer.strip()) if reviewer else None
    first, last = _moment(since, time.min), _moment(until, time.max)
    return lambda event: (
        (name is None or name == folded(event.reviewer))
        and (first is None or first <= event.at)
        and (last is None or event.at <= last)
    )


def _moment(when: date | None, of_day: time) -> datetime | None:
    if when is None:
        return None
    try:
        moment = when if isinstance(when, datetime) else datetime.combine(when, of_day)
        return moment if moment.tzinfo else moment.astimezone()
    except (TypeError, ValueError, OverflowError, OSError):
        raise ConfigurationError("`since` and `until` each take a date or a datetime.") from None
