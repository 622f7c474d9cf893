"""What every store shares: look-ups from memory, and the last good copy during an outage."""

import logging
import math
import os
import threading
import weakref
from abc import ABC, abstractmethod
from concurrent.futures import Future
from time import monotonic
from typing import NamedTuple, Protocol

from coquina_prompts.prompt import (
    Prompt,
    PromptError,
    PromptsUnavailable,
    client_name,
    refuse_second_spelling,
)

log = logging.getLogger("coquina.prompts")

_WAIT_SECONDS = 1.8
_SLOW_FAILURE_SECONDS = 0.25
_RETRY_SECONDS = 1.0
_LONGEST_FETCH_SECONDS = 15.0
_MOST_ENTRIES = 100_000

_Name = tuple[str, str | None]

# Replaced by each save in this process, which outdates what any store object holds.
_last_save = object()
_sources: weakref.WeakSet["CachedSource"] = weakref.WeakSet()


class Found(NamedTuple):
    """What the store said. That it has no such prompt is an answer too."""

    prompt: Prompt | None


class Copies(Protocol):
    """Somewhere to keep the last good answers between processes."""

    def load(self, source: str, key: str, client: str | None) -> Found | None: ...

    def save(self, source: str, key: str, client: str | None, found: Found) -> None: ...


class _Entry(NamedTuple):
    found: Found
    fresh_until: float
    last_save: object


class CachedSource(ABC):
    """A `PromptSource` that answers from memory, and outlasts an outage. A store adds `_fetch`."""

    def __init__(self, name: str, cache_seconds: float, copies: Copies | None) -> None:
        self.name = name
        self._cache_seconds, self._copies = cache_seconds, copies
        self._entries: dict[_Name, _Entry] = {}
        self._fetches: dict[_Name, tuple[Future[Found], float, object]] = {}
        self._lock = threading.Lock()
        self._outage: str | None = None
        self._hanging = False
        self._next_probe: threading.Timer | None = None
        _sources.add(self)

    def _leave_parent(self) -> None:
        """After a fork, drop the parent's connections, on which it could get another's reply."""
        self._lock, self._fetches = threading.Lock(), {}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

    @abstractmethod
    def _fetch(self, key: str, client: str | None) -> Prompt | None:
        """Ask the store. Raise `PromptError` for a mistake; anything else is an outage."""

    def cached(self, key: str, *, client: str | None = None) -> Found | None:
        """Return what `get` would, if that takes no I/O, and else None.

        That the store has no such prompt is a `Found` whose `prompt` is None.
        """
        entry = self._entries.get((key, client_name(client)))
        if entry and entry.last_save is _last_save and monotonic() < entry.fresh_until:
            return _for(client, entry.found)
        return None

    def get(self, key: str, *, client: str | None = None) -> Prompt | None:
        """Return the client's prompt, else the shared one, else None.

        What the client's leaves out is filled in from the shared one. The answer may be
        `cache_seconds` old. During an outage, return the last good copy, or raise
        `PromptsUnavailable`.
        """
        if found := self.cached(key, client=client):
            return found.prompt
        name = key, client_name(client)
        fetch, started = self._start_fetch(name)
        try:
            # A store that has hung once is only tried in the background, until it answers.
            found = fetch.result(0 if self._hanging else started + _WAIT_SECONDS - monotonic())
        except TimeoutError:
            if not fetch.done():
                self._hanging = True
            self._report("it does not answer")
        except PromptsUnavailable as outage:
            self._report(str(outage))
        else:
            if self._copies:
                self._copies.save(self.name, *name, found)
            return _for(client, found).prompt
        return _for(client, self._last_good(name)).prompt

    def _start_fetch(self, name: _Name) -> tuple[Future[Found], float]:
        with self._lock:
            fetch, started, last_save = self._fetches.get(name, (None, -math.inf, None))
            age = monotonic() - started
            if fetch and last_save is _last_save:
                is_resting = self._hanging and age < _RETRY_SECONDS
                if is_resting or (not fetch.done() and age < _LONGEST_FETCH_SECONDS):
                    return fetch, started
            if len(self._fetches) >= _MOST_ENTRIES:
                oldest = next(iter(self._fetches))
                del self._fetches[oldest]
                self._entries.pop(oldest, None)
            fetch, started, last_save = self._fetches[name] = Future(), monotonic(), _last_save
        # A daemon, so that a fetch that never returns cannot keep the process from ending.
        threading.Thread(target=self._run_fetch, args=(name, fetch, last_save), daemon=True).start()
        return fetch, started

    def _run_fetch(self, name: _Name, fetch: Future[Found], last_save: object) -> None:
        started = monotonic()
        try:
            found = Found(self._fetch(*name))
        except PromptError as mistake:
            self._hanging = False
            fetch.set_exception(mistake)
        except Exception as error:
            self._hanging |= monotonic() - started > _SLOW_FAILURE_SECONDS
            cause = str(error) if isinstance(error, PromptsUnavailable) else type(error).__name__
            fetch.set_exception(PromptsUnavailable(cause))
            if self._hanging:
                self._probe_later(name)
        else:
            with self._lock:
                # A fetch that was overtaken may hold an older version.
                if self._fetches.get(name, (None,))[0] is fetch:
                    self._entries[name] = _Entry(found, started + self._cache_seconds, last_save)
            if monotonic() - started < _WAIT_SECONDS:
                self._hanging, self._outage = False, None
            fetch.set_result(found)

    def _probe_later(self, name: _Name) -> None:
        """Nobody waits for a hanging store, so only this can find that it has recovered."""
        store = weakref.ref(self)

        def probe() -> None:
            if (alive := store()) and alive._hanging:
                alive._start_fetch(name)

        with self._lock:
            if self._next_probe is None or not self._next_probe.is_alive():
                self._next_probe = threading.Timer(_RETRY_SECONDS, probe)
                self._next_probe.daemon = True
                self._next_probe.start()

    def _report(self, cause: str) -> None:
        with self._lock:
            is_news, self._outage = self._outage is None, cause
        if is_news:
            log.warning(
                "The prompt store %s is unavailable (%s). Using any last good copies.",
                self.name,
                cause,
            )

    def _last_good(self, name: _Name) -> Found:
        entry = self._entries.get(name)
        found = entry.found if entry else self._copies and self._copies.load(self.name, *name)
        if not found:
            raise PromptsUnavailable(f"The prompt store {self.name} is unavailable.")
        with self._lock:
            if self._entries.get(name) is entry:
                self._entries[name] = _Entry(found, monotonic() + _RETRY_SECONDS, _last_save)
        return found


def outdate_all() -> None:
    global _last_save
    _last_save = object()


def _for(client: str | None, found: Found) -> Found:
    if found.prompt and found.prompt.client:
        refuse_second_spelling(found.prompt.client, client)
    return found


def _leave_parents() -> None:
    for source in _sources:
        source._leave_parent()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_parents)
